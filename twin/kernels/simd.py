"""A float32 vector type for numba kernels, as wide as this CPU's registers.

Numba's own vectoriser gives up on the short loops of a 32-antenna problem. These few operations
let a kernel say what stays in registers; LLVM lowers them for whichever CPU it runs on.
Arrays are C-contiguous float32 and are addressed by flat index, without bounds checks.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from twin.arrays import Real
from twin.kernels.jit import CPU_FEATURES, inline, kernel

LANES = 16 if "+avx512f" in CPU_FEATURES.split(",") else 8
TILE = 2 * LANES
"""`multiply_add` needs a multiple of this many columns."""


_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):
    pass


_vector = _VectorType("vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]])


def _broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_LLVM_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _call(builder: Any, name: str, args: Any) -> Any:
    kind = ir.FunctionType(_LLVM_VECTOR, [_LLVM_VECTOR] * len(args))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, args)


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """The LANES values from a flat index on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        return builder.load(builder.bitcast(address, _LLVM_VECTOR.as_pointer()), align=4)

    return _vector(array, types.intp), emit


@intrinsic
def store(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector from a flat index on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        builder.store(args[2], builder.bitcast(address, _LLVM_VECTOR.as_pointer()), align=4)

    return types.void(array, types.intp, _vector), emit


@intrinsic
def repeat(_typing: Any, array: Any, index: Any) -> Any:
    """The value at a flat index, in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(builder, builder.load(_address(context, builder, signature, args)))

    return _vector(array, types.intp), emit


@intrinsic
def splat(_typing: Any, value: Any) -> Any:
    """A number in every lane."""
    return _vector(types.float32), lambda _c, builder, _s, args: _broadcast(builder, args[0])


@intrinsic
def if_greater(_typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then` if a > b."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return _vector(_vector, _vector, _vector, _vector), emit


@intrinsic
def lane_sum(_typing: Any, a: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        lanes = [builder.extract_element(args[0], ir.IntType(32)(k)) for k in range(LANES)]
        while len(lanes) > 1:
            lanes = list(
                map(builder.fadd, lanes[: len(lanes) // 2], lanes[len(lanes) // 2 :], strict=True)
            )
        return lanes[0]

    return types.float32(_vector), emit


@intrinsic
def _exceeding(_typing: Any, a: Any, b: Any) -> Any:
    """The bit mask of the lanes in which a > b."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *args), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(_vector, _vector), emit


@intrinsic
def _lane_maximum(_typing: Any, a: Any) -> Any:
    """The greatest lane, in every lane."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        top, places = args[0], ir.VectorType(ir.IntType(32), LANES)
        for bit in range(LANES.bit_length() - 1):
            other = builder.shuffle_vector(top, top, places([k ^ 1 << bit for k in range(LANES)]))
            top = builder.select(builder.fcmp_ordered("<", top, other), other, top)
        return top

    return _vector(_vector), emit


@intrinsic
def _bit_count(_typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _c, builder, _s, args: builder.ctpop(args[0])


@intrinsic
def _nearest_integer(_typing: Any, a: Any) -> Any:
    return _vector(_vector), lambda _c, builder, _s, args: _call(builder, "rint", args)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_typing: Any, a: Any, b: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=["contract"])

        return _vector(_vector, _vector), emit

    @overload(operation, jit_options={"forceinline": True})
    def on_vectors(a: Any, b: Any) -> Any:
        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return implementation if a == b == _vector else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@inline
def maximum(a: Any, b: Any) -> Any:
    return if_greater(b, a, b, a)


@inline
def phasor(turns: Any) -> tuple[Any, Any]:
    """The cosine and sine of 2 pi turns, to within 1e-6."""
    x = (turns - _nearest_integer(turns)) * splat(np.pi)
    xx = x * x
    # Taylor series of the half angle, which lies within +-pi/2.
    sine, cosine = splat(-1 / 39916800), splat(1 / 479001600)
    for term in (1 / 362880, -1 / 5040, 1 / 120, -1 / 6, 1.0):
        sine = sine * xx + splat(term)
    for term in (-1 / 3628800, 1 / 40320, -1 / 720, 1 / 24, -1 / 2, 1.0):
        cosine = cosine * xx + splat(term)
    sine = sine * x
    return cosine * cosine - sine * sine, (sine + sine) * cosine


@inline
def count_greater(a: Any, b: Any) -> int:
    return _bit_count(_exceeding(a, b))


@inline
def first_greatest(values: Real) -> int:
    """The argmax of whole vectors."""
    tops = load(values, 0)
    for at in range(LANES, len(values), LANES):
        tops = maximum(tops, load(values, at))
    top = _lane_maximum(tops)
    for at in range(0, len(values), LANES):
        below = _exceeding(top, load(values, at))
        if below != (1 << LANES) - 1:
            return at + _bit_count(below & ~(below + 1))
    return 0


@inline
def rank(values: Real, first: int, count: int, own: int) -> int:
    """How many of `count` values from `first` on precede one, by falling size and rising index.

    The array must go on for LANES values beyond them.
    """
    value, ahead = repeat(values, first + own), 0
    for at in range(0, count, LANES):
        others = load(values, first + at)
        listed, earlier = (1 << min(count - at, LANES)) - 1, (1 << min(max(own - at, 0), LANES)) - 1
        ahead += _bit_count(
            _exceeding(others, value) & listed | ~_exceeding(value, others) & earlier
        )
    return ahead


@inline
def round_up(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


@kernel
def zeros(rows: int, columns: int) -> Real:
    """A matrix of zeros that starts on a cache line."""
    size = rows * columns
    spare = np.zeros(size + 16, np.float32)
    skip = np.intp(-np.intp(spare.ctypes.data) % 64 // 4)
    return spare[skip : skip + size].reshape(rows, columns)


@inline
def _load_pair(array: Real, index: int) -> Any:
    return load(array, index), load(array, index + LANES)


@inline
def _store_pair(array: Real, index: int, pair: Any, floor: Any) -> None:
    store(array, index, maximum(pair[0], floor))
    store(array, index + LANES, maximum(pair[1], floor))


@inline
def _add_scaled(total: Any, factor: Any, pair: Any) -> Any:
    return total[0] + factor * pair[0], total[1] + factor * pair[1]


@kernel
def multiply_add(a: Real, b: Real, out: Real, rows: int, inner: Any, floor: float) -> None:
    """out[:rows] = max(out[:rows] + a[:rows, inner] @ b[inner], floor), in place.

    `inner` is a range or an array of indices. Six rows by two vectors stay in registers, and a
    row's result does not depend on the other rows.
    """
    a_width, b_width, width, low = a.shape[1], b.shape[1], out.shape[1], splat(floor)
    last = rows - 1
    for column in range(0, b_width, TILE):
        for r0 in range(0, rows, 6):
            r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
            r4, r5 = min(r0 + 4, last), min(r0 + 5, last)
            t0, t1 = _load_pair(out, r0 * width + column), _load_pair(out, r1 * width + column)
            t2, t3 = _load_pair(out, r2 * width + column), _load_pair(out, r3 * width + column)
            t4, t5 = _load_pair(out, r4 * width + column), _load_pair(out, r5 * width + column)
            for k in inner:
                pair = _load_pair(b, k * b_width + column)
                t0 = _add_scaled(t0, repeat(a, r0 * a_width + k), pair)
                t1 = _add_scaled(t1, repeat(a, r1 * a_width + k), pair)
                t2 = _add_scaled(t2, repeat(a, r2 * a_width + k), pair)
                t3 = _add_scaled(t3, repeat(a, r3 * a_width + k), pair)
                t4 = _add_scaled(t4, repeat(a, r4 * a_width + k), pair)
                t5 = _add_scaled(t5, repeat(a, r5 * a_width + k), pair)
            for row, total in ((r0, t0), (r1, t1), (r2, t2), (r3, t3), (r4, t4), (r5, t5)):
                _store_pair(out, row * width + column, total, low)

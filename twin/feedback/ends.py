"""The two ends of a feedback scheme. Nothing passes between them but checked whole numbers."""

import copy

import numpy as np

from twin.arrays import Complex, Index, Real
from twin.errors import PartError
from twin.exchange import Context
from twin.kernels.jit import kernel
from twin.nr.cqi import reported_snr
from twin.nr.report import Message, Occasion, Report, choose_cqi
from twin.parts import FeedbackScheme

_WIDEST_FIELD = 63


class End:
    """One side's own copy of a started scheme."""

    def __init__(self, scheme: FeedbackScheme, context: Context) -> None:
        self.asked, self.own = scheme, copy.deepcopy(scheme)
        self._name, self._cell = type(scheme).__name__, context.cell

    def _decode(self, payload: Index, occasion: Occasion) -> Complex:
        found = np.asarray(self.own.decode(payload.copy(), occasion.occasion()), np.complex64)
        wanted = len(payload), self._cell.subbands, self._cell.ports
        if found.shape not in (wanted, (len(payload), 1, wanted[2])):
            raise PartError(
                f"{self._name}.decode gave shape {found.shape}, not (ue, subband, port) = {wanted}"
            )
        vectors, finite = _unit(np.ascontiguousarray(found))
        if not finite:
            raise PartError(f"{self._name}.decode gave NaN or infinity in slot {occasion.slot}")
        return vectors


class Encoder(End):
    """The UEs' end, which counts the bits."""

    def __init__(self, scheme: FeedbackScheme, context: Context) -> None:
        super().__init__(scheme, context)
        self._feedback = context.feedback
        self._cqi_bits = context.feedback.cqi_bits(context.cell.subbands)
        self._widths = self._whole(scheme.field_bits(), "field_bits").reshape(1, -1)
        self._most_bits = scheme.most_bits()

    def send(self, snapshots: Complex, occasion: Occasion) -> tuple[Message, Complex]:
        """The message on (snapshot, ue, subband, port) estimates at a noise power of 1, and the
        vectors that it stands for."""
        payload = self._whole(
            self.own.encode_window(snapshots.copy(), occasion.occasion()), "encode"
        )
        bits = self._count(payload, len(occasion.ues))
        vectors = self._decode(payload, occasion)
        cqi, subband_cqi = choose_cqi(vectors, snapshots, self._feedback)
        message = Message(
            **vars(occasion),
            scheme=self.asked,
            payload=payload,
            pmi_bits=bits,
            cqi_bits=np.full(len(bits), self._cqi_bits),
            cqi=cqi,
            subband_cqi=subband_cqi,
            levels=None,
        )
        return message, vectors

    def _whole(self, values: object, method: str) -> Index:
        array = np.asarray(values)
        if array.dtype.kind not in "iub" and array.size:
            raise PartError(
                f"{self._name}.{method} gave {array.dtype} values, but only whole numbers can be "
                "sent; quantise them, and give an integer array"
            )
        return array.astype(np.int64, order="C")

    def _count(self, payload: Index, ues: int) -> Index:
        """Part 2's widths come from a copy that has seen no channel, and from Part 1 alone."""
        widths, fixed = self._widths, self._widths.shape[1]
        if payload.ndim == 2 and len(payload) == ues and payload.shape[1] >= fixed:
            more = self.asked.more_field_bits(payload[:, :fixed].copy())
            if more is not None:
                widths = np.hstack(
                    [widths.repeat(ues, axis=0), self._whole(more, "more_field_bits")]
                )
        if payload.shape != (wanted := (ues, widths.shape[1])):
            raise PartError(
                f"{self._name}.encode gave shape {payload.shape}, not (ue, field) = {wanted}"
            )
        bits, row, field = _count_bits(payload, widths, self._most_bits)
        if field >= 0:
            raise PartError(
                f"{self._name}.encode put {payload[row, field]} in field {field}, which has "
                f"{widths[row % len(widths), field]} bits; a field of b bits holds 0 to 2^b - 1"
            )
        if row >= 0:
            raise PartError(
                f"{self._name} sent {bits[row]} bits, but its most_bits() is {self._most_bits}"
            )
        return bits


class Decoder(End):
    """The base station's end."""

    def receive(self, message: Message, port_snr: Real) -> Report:
        """`port_snr` is each of the cell's UEs' SINR on one port by its latest levels, or 0."""
        vectors, error = self._decode(message.payload, message), float(self.own.error())
        if not 0 <= error < 1:
            raise PartError(f"{self._name}.error gave {error}; it must be from 0 to below 1")
        headroom, saturated = np.ones(len(vectors)), message.saturated
        if np.count_nonzero(saturated):
            by_levels = port_snr[message.ues] * (self._cell.ports * (1 - error))
            np.maximum(by_levels / reported_snr(message.cqi), 1, out=headroom, where=saturated)
        return Report(**vars(message), vectors=vectors, error=error, headroom=headroom)


@kernel
def _count_bits(payload: Index, widths: Index, most: int) -> tuple[Index, int, int]:
    """Each row's bits; and the first row that is too long, with any field that overflows, or -1."""
    bits = np.zeros(len(payload), np.int64)
    for row in range(len(payload)):
        for field, width in enumerate(widths[row % len(widths)]):
            if not 0 <= width <= _WIDEST_FIELD or payload[row, field] >> width:
                return bits, row, field
            bits[row] += width
        if bits[row] > most:
            return bits, row, -1
    return bits, -1, -1


@kernel
def _unit(vectors: Complex) -> tuple[Complex, bool]:
    """The vectors at norm 1, unless zero, and whether all are finite."""
    scaled, finite = np.empty_like(vectors), True
    for ue, subband in np.ndindex(vectors.shape[:2]):
        total = 0.0
        for x in vectors[ue, subband]:
            total += np.float64(x.real) ** 2 + np.float64(x.imag) ** 2
        finite, scale = finite and np.isfinite(total), total**-0.5 if total else 0.0
        for port, x in enumerate(vectors[ue, subband]):
            scaled[ue, subband, port] = x * scale
    return scaled, finite

"""The fields of a Type II report (TS 38.212 Table 6.3.2.1.2-1).

A PMI is a row of q1, q2, i12, i13, k1, k2 and c. Its payload has the same places, but leaves out
the strongest coefficient's k1 and ends that group with the count of the others that are not zero.
It holds 1 - k2, so that every field that is not sent is zero.
"""

import numpy as np

from twin.arrays import Index
from twin.kernels.jit import kernel
from twin.kernels.type2_search import strong_mask

_I13, _K1, _STRONGEST = 3, 4, 7


@kernel
def pack(pmi: Index, count: int) -> Index:
    payload, k2 = pmi.astype(np.int64), _K1 + count
    for ue in range(len(pmi)):
        nonzero = 0
        for i in range(count - 1):
            payload[ue, _K1 + i] = pmi[ue, _K1 + i + (i >= pmi[ue, _I13])]
            nonzero += payload[ue, _K1 + i] > 0
        payload[ue, k2 - 1] = nonzero
        for at in range(k2, (k2 + pmi.shape[1]) // 2):
            payload[ue, at] = 1 - pmi[ue, at]
    return payload


@kernel
def unpack(payload: Index, count: int) -> Index:
    pmi, k2 = payload.astype(np.int16), _K1 + count
    for ue in range(len(pmi)):
        strongest = payload[ue, _I13]
        for i in range(count):
            sent = payload[ue, _K1 + i - (i > strongest)]
            pmi[ue, _K1 + i] = _STRONGEST if i == strongest else sent
        for at in range(k2, (k2 + pmi.shape[1]) // 2):
            pmi[ue, at] = 1 - payload[ue, at]
    return pmi


@kernel
def widths(fixed: Index, subbands: int, phase_bits: int, strong: int, amplitude: bool) -> Index:
    """Of each k2 and c, from the fields before them."""
    count = fixed.shape[1] - _K1
    pmi, bits = unpack(fixed, count), np.zeros((len(fixed), 2, subbands, count), np.int64)
    for ue in range(len(pmi)):
        k1, strongest = pmi[ue, _K1:], pmi[ue, _I13]
        mask = strong_mask(k1, strongest, strong)
        for i in range(count):
            if k1[i] and i != strongest:
                is_strong = mask >> i & 1
                for t in range(subbands):
                    bits[ue, 0, t, i] = amplitude * is_strong
                    bits[ue, 1, t, i] = phase_bits if is_strong else 2
    return bits.reshape(len(pmi), -1)

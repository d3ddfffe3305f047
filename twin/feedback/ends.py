"""The two ends of a feedback scheme. Nothing passes between them but checked whole numbers."""

import copy
from dataclasses import replace

import numpy as np

from twin.arrays import Complex, Index, Real, in_groups
from twin.errors import PartError
from twin.exchange import Context
from twin.kernels.jit import kernel
from twin.nr.codebook import field_bits
from twin.nr.cqi import efficiency, reported_snr
from twin.nr.report import Message, Occasion, Report, choose_cqi
from twin.parts import FeedbackScheme
from twin.phy.modes import eigenmodes, whitened
from twin.phy.reception import single_user_sinrs

_WIDEST_FIELD = 63
_NEXT_MODE = 0.5  # of the one before, in the SNR of an eigenmode that is worth reporting
_MODES_SHARE = 0.6  # of the power at several antennas, the reported modes' worth


class End:
    """One side's own copy of a started scheme."""

    def __init__(self, scheme: FeedbackScheme, context: Context) -> None:
        self.asked, self.own = scheme, copy.deepcopy(scheme)
        self._name, self._cell, self._context = type(scheme).__name__, context.cell, context
        self._step, self.intervals = scheme.subband_step(), scheme.intervals()
        self._ranks = range(1, min(scheme.max_rank(), context.max_rank) + 1)

    def _decode(self, payload: Index, rank: int, occasion: Occasion) -> Complex:
        """(ue, interval, subband, layer, port) unit vectors."""
        found = self.own.at_rank(rank).decode(payload.copy(), occasion.occasion())
        found = np.asarray(found, np.complex64, order="C")
        own = -(-self._cell.subbands // self._step)
        wanted = len(payload), own * self.intervals, *[rank] * (rank > 1), self._cell.ports
        if found.shape not in (wanted, (len(payload), 1, *wanted[2:])):
            axes = "ue, subband, " + "layer, " * (rank > 1) + "port"
            raise PartError(
                f"{self._name}.decode gave shape {found.shape}, not ({axes}) = {wanted}"
            )
        vectors, finite = _unit(found.reshape(-1, self._cell.ports))
        if not finite:
            raise PartError(f"{self._name}.decode gave NaN or infinity in slot {occasion.slot}")
        layers = vectors.reshape(
            len(payload), min(self.intervals, found.shape[1]), -1, rank, self._cell.ports
        )
        if self._step > 1 and layers.shape[2] > 1:
            layers = layers.repeat(self._step, axis=2)[:, :, : self._cell.subbands]
        return layers


class Encoder(End):
    """The UEs' end, which chooses the rank and counts the bits."""

    def __init__(self, scheme: FeedbackScheme, context: Context, least_rank: int = 1) -> None:
        super().__init__(scheme, context)
        self._ranks = self._ranks[min(least_rank, len(self._ranks)) - 1 :]
        self._cqi_bits = context.feedback.cqi_bits(context.cell.cqi_subbands)
        self._cqi_bits += field_bits(len(self._ranks))
        views = {rank: scheme.at_rank(rank) for rank in self._ranks}
        self._widths = {
            rank: self._whole(view.field_bits(), "field_bits").reshape(1, -1)
            for rank, view in views.items()
        }
        self._most_bits = {rank: view.most_bits() for rank, view in views.items()}

    def send(
        self, snapshots: Complex, occasion: Occasion, noise: Complex | None = None
    ) -> list[tuple[Message, Complex]]:
        """The message of each rank that some UEs choose, with the (ue, interval, subband, layer,
        port) vectors that it stands for.

        `snapshots` holds (snapshot, ue, subband, rx, port) estimates at a noise power of 1, with
        any intervals along the subbands. The RI and the CQI are the first interval's, and the
        noise's (ue, subband, rx, rx) covariance enters them if it is not white.
        """
        modes = _modes(snapshots if self._step == 1 else self._grouped(snapshots))
        first = snapshots[:, :, : self._cell.subbands]
        heard = first if noise is None else whitened(first, noise)
        if len(self._ranks) == 1:
            return [self._message(self._ranks[0], modes, heard, occasion)]
        rates = [self._rate(rank, modes, heard) for rank in self._ranks]
        chosen = self._ranks.start + np.argmax(rates, axis=0)
        return [
            self._message(rank, modes[:, rows], heard[:, rows], occasion.only(rows))
            for rank in self._ranks
            if np.count_nonzero(rows := chosen == rank)
        ]

    def _grouped(self, snapshots: Complex) -> Complex:
        """The subbands that share a precoder become snapshots of one."""
        count, ues, _, *rest = snapshots.shape
        by_interval = snapshots.reshape(count, ues, self.intervals, -1, *rest)
        return in_groups(by_interval, self._step, axis=3).reshape(
            count * self._step, ues, -1, *rest
        )

    def _rate(self, rank: int, modes: Complex, heard: Complex) -> Real:
        """What each UE would get alone at this rank, after an MMSE receiver."""
        layers, share = self.own.at_rank(rank).preview(modes)
        if self._step > 1:
            layers = layers.repeat(self._step, axis=1)
        sinrs = share * single_user_sinrs(layers, heard)
        bits = efficiency(sinrs) if self._context.coded else np.log2(1 + sinrs)
        return bits.sum(axis=(1, 2))

    def _message(
        self, rank: int, modes: Complex, heard: Complex, occasion: Occasion
    ) -> tuple[Message, Complex]:
        payload = self.own.at_rank(rank).encode_modes(modes.copy(), occasion.occasion())
        payload = self._whole(payload, "encode")
        bits = self._count(payload, rank, len(occasion.ues))
        layers = self._decode(payload, rank, occasion)
        sinrs, step = single_user_sinrs(layers[:, 0], heard), self._cell.precoders_per_subband
        cqi, subband_cqi = choose_cqi(sinrs, self._context.feedback, step)
        message = Message(
            **vars(occasion),
            scheme=self.asked,
            rank=rank,
            payload=payload,
            pmi_bits=bits,
            cqi_bits=np.full(len(bits), self._cqi_bits),
            cqi=cqi,
            subband_cqi=subband_cqi,
            levels=None,
            monitoring=None,
        )
        return message, layers

    def _whole(self, values: object, method: str) -> Index:
        array = np.asarray(values)
        if array.dtype.kind not in "iub" and array.size:
            raise PartError(
                f"{self._name}.{method} gave {array.dtype} values, but only whole numbers can be "
                "sent; quantise them, and give an integer array"
            )
        return array.astype(np.int64, order="C")

    def _count(self, payload: Index, rank: int, ues: int) -> Index:
        """Part 2's widths come from a copy that has seen no channel, and from Part 1 alone."""
        widths, most_bits = self._widths[rank], self._most_bits[rank]
        fixed = widths.shape[1]
        if payload.ndim == 2 and len(payload) == ues and payload.shape[1] >= fixed:
            more = self.asked.at_rank(rank).more_field_bits(payload[:, :fixed].copy())
            if more is not None:
                widths = np.hstack(
                    [widths.repeat(ues, axis=0), self._whole(more, "more_field_bits")]
                )
        if payload.shape != (wanted := (ues, widths.shape[1])):
            raise PartError(
                f"{self._name}.encode gave shape {payload.shape}, not (ue, field) = {wanted}"
            )
        bits, row, field = _count_bits(payload, widths, most_bits)
        if field >= 0:
            raise PartError(
                f"{self._name}.encode put {payload[row, field]} in field {field}, which has "
                f"{widths[row % len(widths), field]} bits; a field of b bits holds 0 to 2^b - 1"
            )
        if row >= 0:
            raise PartError(
                f"{self._name} sent {bits[row]} bits, but its most_bits() is {most_bits}"
            )
        return bits


class Decoder(End):
    """The base station's end."""

    def receive(self, message: Message, port_snr: Real) -> list[Report]:
        """A report for each interval. `port_snr` is each of the cell's UEs' SINR on one port by its
        latest levels, or 0."""
        rank, scheme = message.rank, self.own.at_rank(message.rank)
        layers, error = self._decode(message.payload, rank, message), float(scheme.error())
        if not 0 <= error < 1:
            raise PartError(f"{self._name}.error gave {error}; it must be from 0 to below 1")
        gains, saturated = np.full((len(layers), rank), float(rank)), message.saturated
        if np.count_nonzero(saturated):
            antennas = self._context.ue_antennas
            caught = self._cell.ports * (1 - error) * max(_MODES_SHARE * antennas, 1) / rank**2
            headroom = np.maximum(port_snr[message.ues] * caught / reported_snr(message.cqi), 1)
            gains[saturated] *= headroom[saturated, None]
        if rank > 1 and scheme.has_ordered_layers():
            gains *= _NEXT_MODE ** (np.arange(rank) - (rank - 1) / 2)
        first = Report(**vars(message), layers=layers[:, 0], error=error, gains=gains)
        period = self._context.pilot_period_slots
        return [first] + [
            replace(first, layers=layers[:, k], target_slot=first.target_slot + k * period)
            for k in range(1, layers.shape[1])
        ]


def _modes(snapshots: Complex) -> Complex:
    """The (mode, ue, subband, port) eigenmodes of (snapshot, ue, subband, rx, port) estimates."""
    count, ues, subbands, antennas, ports = snapshots.shape
    if count == antennas == 1:
        return snapshots[:, :, :, 0]
    rows = np.moveaxis(snapshots, 0, 2).reshape(ues, subbands, -1, ports) / count**0.5
    return np.moveaxis(eigenmodes(rows), 2, 0)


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
    for row, vector in enumerate(vectors):
        total = 0.0
        for x in vector:
            total += np.float64(x.real) ** 2 + np.float64(x.imag) ** 2
        finite, scale = finite and np.isfinite(total), total**-0.5 if total else 0.0
        for port, x in enumerate(vector):
            scaled[row, port] = x * scale
    return scaled, finite

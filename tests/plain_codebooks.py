"""The codebook searches in plain vectorised NumPy, for (ue, subband, port) channels.

Each gives what it chose, and a function that builds the vectors. Above rank 1 a channel's subband
axis holds its eigenmodes one after the other, and so does that of the vectors.
"""

import numpy as np


def power(values):
    return values.real**2 + values.imag**2


def unit(vectors):
    return vectors / np.sqrt(power(vectors).sum(axis=-1, keepdims=True) + 1e-30)


def strongest(values, count):
    return np.argsort(-values, kind="stable")[..., :count]


class Type1:
    """Every codeword's gain from one product."""

    def __init__(self, codebook):
        indices, precoders = codebook.codewords()
        self.words = precoders[..., 0].astype(np.complex64)
        self.matched, self.phases = self.words.conj().T.copy(), indices[-1, 3] + 1

    def search(self, h):
        ues, subbands, ports = h.shape
        gains = np.abs(h.reshape(-1, ports) @ self.matched)
        if subbands == 1:
            word = gains.argmax(axis=1)[:, None]
        else:
            gains = gains.reshape(ues, subbands, -1, self.phases)
            best = np.maximum.reduce([gains[..., n] for n in range(self.phases)])
            beam = (best**2).sum(axis=1).argmax(axis=1)
            word = beam[:, None] * self.phases + gains[np.arange(ues), :, beam].argmax(axis=2)
        return word, lambda: self.words[word]


class Type1Layers:
    """Every distinct column's gain from one product, and each codeword's as their sum."""

    def __init__(self, codebook):
        indices, precoders = codebook.codewords()
        self.words, self.phases = precoders.mT.astype(np.complex64), indices[-1, 3] + 1
        columns, self.which = np.unique(
            self.words.reshape(-1, codebook.ports).round(5) + 0, return_inverse=True, axis=0
        )
        self.matched, self.rank = columns.conj().T.copy(), codebook.rank

    def search(self, h):
        ues, _, ports = h.shape
        gains = power(h.reshape(-1, ports) @ self.matched)
        gains = gains.reshape(ues, self.rank, -1, gains.shape[1]).sum(axis=1)
        gains = sum(gains[..., column] for column in self.which.reshape(-1, self.rank).T)
        gains = gains.reshape(*gains.shape[:2], -1, self.phases)
        best = np.maximum.reduce([gains[..., n] for n in range(self.phases)])
        beam = best.sum(axis=1).argmax(axis=1)
        word = beam[:, None] * self.phases + gains[np.arange(ues), :, beam].argmax(axis=2)
        return word, lambda: unit(self.words[word].swapaxes(1, 2).reshape(h.shape))


class Beams:
    def __init__(self, codebook):
        n1, n2, o1, o2 = codebook.n1, codebook.n2, codebook.o1, codebook.o2
        q1, q2, up, across = np.indices((o1, o2, n2, n1))
        grids = codebook.beam(o1 * across + q1, o2 * up + q2) / np.sqrt(n1 * n2)
        self.book, self.grids = codebook, grids.reshape(o1 * o2, n1 * n2, -1).astype(np.complex64)
        self.matched = self.grids.reshape(-1, n1 * n2).conj().T.copy()

    def on_beams(self, h, tried=None):
        """The strongest beams of each (ue, rotation, layer), and its (subband, 2 L) coefficients on
        them. Only the `tried` strongest rotations are kept."""
        (ues, subbands, ports), rotations, rank = h.shape, len(self.grids), self.book.rank
        x = (h.reshape(-1, ports // 2) @ self.matched).reshape(ues, subbands, 2, rotations, -1)
        x = x.transpose(0, 3, 1, 2, 4).reshape(ues * rotations, subbands, 2, -1)
        energy = power(x).sum(axis=(1, 2))
        beams, self.rows = np.sort(strongest(energy, self.book.beams)), np.arange(len(x))
        if tried:
            caught = np.take_along_axis(energy, beams, 1).sum(axis=1).reshape(ues, -1)
            self.rows = (strongest(caught, tried) + rotations * np.arange(ues)[:, None]).ravel()
            x, beams = x[self.rows], beams[self.rows]
        self.ues, x = ues, np.take_along_axis(x, beams[:, None, None], 3)
        return beams.repeat(rank, axis=0), x.reshape(len(x) * rank, subbands // rank, -1)

    def best(self, fits):
        fits = fits.reshape(self.ues, -1, rank := self.book.rank).sum(axis=2)
        first = np.arange(self.ues) * fits.shape[1] + fits.argmax(axis=1)
        return (first[:, None] * rank + np.arange(rank)).ravel()

    def vectors(self, rows, beams, weights):
        rotations = self.rows[rows // self.book.rank] % len(self.grids)
        chosen = self.grids[rotations[:, None], beams[rows]]
        halves = weights.reshape(len(rows), -1, self.book.beams) @ chosen
        return unit(halves.reshape(self.ues, -1, self.book.ports))


class Type2(Beams):
    """Every rotation quantised at once, without subband amplitudes."""

    levels = np.sqrt([0, 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1], dtype=np.float32)

    def search(self, h):
        (beams, x), psk = self.on_beams(h), self.book.psk
        sizes = np.sqrt(power(x).sum(axis=1))
        i13 = sizes.argmax(axis=1)[:, None]
        ratios = sizes / np.take_along_axis(sizes, i13, 1)
        k1 = np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, ratios)
        turned = x * np.take_along_axis(x, i13[:, None], 2).conj()
        c = np.rint(np.angle(turned) * (psk / 2 / np.pi)).astype(int) % psk
        phases = np.exp(2j * np.pi * np.arange(psk) / psk).astype(np.complex64)
        weights = self.levels[k1][:, None] * phases[c]
        fits = power(np.vecdot(weights, x)).sum(axis=1) / (self.levels[k1] ** 2).sum(axis=1)
        rows = self.best(fits)
        return (i13[rows], k1[rows], c[rows]), lambda: self.vectors(rows, beams, weights[rows])


class EnhancedType2(Beams):
    """Four rounds of turning the subbands and keeping the strongest taps and coefficients."""

    def __init__(self, codebook):
        super().__init__(codebook)
        count = codebook.precoders
        self.dft = np.fft.ifft(np.eye(count), norm="forward").astype(np.complex64)
        width = min(2 * codebook.taps, count) if count > 19 else count
        starts = np.arange(1 - width, 1) if count > 19 else np.zeros(1, int)
        self.windows = (starts[:, None] + np.arange(width)) % count

    def search(self, h):
        beams, x = self.on_beams(unit(h), 3 if self.book.rank > 1 else None)
        most = self.book.most_coefficients * min(self.book.rank, 2) // self.book.rank
        rows, count = np.arange(len(x))[:, None], self.book.precoders
        guide = np.zeros_like(x[:, :1])
        guide[rows, 0, power(x).sum(axis=1).argmax(axis=1)[:, None]] = 1
        for _ in range(4):
            overlap = np.vecdot(x, guide)[..., None]
            spectrum = self.dft.conj() @ (x * (overlap / (np.abs(overlap) + 1e-30)))
            peak = power(spectrum).reshape(len(x), -1).argmax(axis=1)[:, None] // x.shape[2]
            spectrum = spectrum[rows, (np.arange(count) + peak) % count]
            taps = self.best_taps(power(spectrum).sum(axis=2))
            flat = spectrum[rows, taps].reshape(len(x), -1)
            flat[rows, np.argsort(-power(flat))[:, most:]] = 0
            kept = flat.reshape(len(x), self.book.taps, -1)
            guide = self.dft[taps].swapaxes(1, 2) @ kept
        best = self.best(power(np.vecdot(x, unit(guide))).sum(axis=1))
        sent = self.quantised(kept[best])
        return sent, lambda: self.vectors(best, beams, self.dft[taps[best]].swapaxes(1, 2) @ sent)

    def best_taps(self, energy):
        energy[:, 0] += energy.sum(axis=1)
        order, rows = strongest(energy[:, self.windows], self.book.taps), np.arange(len(energy))
        taps = self.windows[np.arange(len(self.windows))[:, None], order]
        return np.sort(taps[rows, energy[rows[:, None, None], taps].sum(axis=2).argmax(axis=1)])

    def quantised(self, kept):
        first = kept[:, :1]
        relative = kept / np.take_along_axis(first, power(first).argmax(axis=2)[..., None], 2)
        octaves = np.log2(np.abs(relative) + 1e-9).reshape(*kept.shape[:2], 2, -1)
        reference = np.clip(np.rint(4 * octaves.max(axis=(1, 3), keepdims=True)), -14, 0) / 4
        steps = 2 * (octaves - reference)
        sizes = (steps > -9) * 2 ** (reference + np.clip(np.rint(steps), -7, 0) / 2)
        turns = np.rint(np.angle(relative) * 8 / np.pi) / 16
        return sizes.reshape(kept.shape) * np.exp(2j * np.pi * turns)

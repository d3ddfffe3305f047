"""Learned feedback: `python autoencoder.py [DROPS STEPS]`, then `twin run autoencoder.toml`."""

import sys

import torch
from torch.nn import GELU, Linear, Sequential, Sigmoid
from torch.nn.functional import normalize

import twin

SHAPE, SIZE, FIELDS = (-1, 13, 8), 13 * 8 * 2, 29  # 13 subbands, 8 ports, real and imaginary parts


class Autoencoder(twin.FeedbackScheme):
    path: str

    def start(self, context):
        self.encoder, self.decoder, self.missed = torch.load(self.path, weights_only=False)

    def field_bits(self):
        return [2] * FIELDS  # 58 bits, as eType II sends

    def encode(self, channel, occasion):
        return (3 * self.encoder(aligned(torch.tensor(channel)))).round().long().numpy()

    def decode(self, payload, occasion):
        return self.decoder(torch.tensor(payload) - 1.5).view(torch.cfloat).view(SHAPE).numpy()

    def error(self):
        return self.missed


def aligned(h):  # a subband's phase is free, so turn each towards the strongest wideband direction
    top = torch.linalg.eigh(h.mT @ h.conj())[1][..., -1:]
    return (3 * normalize(h, dim=2) * (h.conj() @ top).sgn()).view(torch.float).flatten(1)


def train(drops=40, steps=5000):
    world = {"seed": 1000, "seeds": drops, "slots": 10, "ues.count": 100, "ues.speed_kmh": 60}
    rows = aligned(torch.tensor(twin.dataset("autoencoder.toml", None, world)["estimate"]))
    encoder = Sequential(Linear(SIZE, 256), GELU(), Linear(256, FIELDS), Sigmoid())
    decoder = Sequential(Linear(FIELDS, 256), GELU(), Linear(256, SIZE))
    adam = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 3e-3, fused=True)
    for step in range(steps):
        levels = 3 * encoder(batch := rows[torch.randint(len(rows), (256,))])
        decoded = decoder(levels + (levels.round() - levels).detach() - 1.5)  # straight through
        sent, got = (x.view(-1, 8, 2) for x in (batch / 3, normalize(decoded.view(-1, 16))))
        cosines = torch.linalg.vecdot(torch.view_as_complex(sent), torch.view_as_complex(got))
        (missed := 1 - cosines.abs().square().mean()).backward()
        adam.param_groups[0]["lr"] = 3e-3 * (1 - step / steps)
        adam.step()
        adam.zero_grad()
    frozen = [half.requires_grad_(False) for half in (encoder, decoder)]
    torch.save([*frozen, missed.item()], "autoencoder.pt")


if __name__ == "__main__":
    torch.manual_seed(0)
    train(*map(int, sys.argv[1:]))

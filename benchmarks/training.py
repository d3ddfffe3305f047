"""Ten per-UE CVAEs, trained together and one after another."""

import numpy as np
import torch

import twin
from benchmarks.measure import Row, seconds
from tests import plain_cvae
from twin.learning import Architecture, Examples, Recipe, train


def validation_loss(networks, sets, recipe):
    losses = []
    for network, examples in zip(networks, sets, strict=True):
        noise = torch.from_numpy(
            np.random.default_rng(0).standard_normal((len(examples), 2), np.float32)
        )
        losses.append(
            network.eval()
            .loss(torch.from_numpy(examples.features()), noise, recipe.kl_weight)
            .item()
        )
    return np.mean(losses)


def rows(scratch):
    data, architecture, recipe = twin.dataset("paper"), Architecture(8, 64), Recipe()

    def examples(offset):
        chosen = [(data["ue"] == ue) & (data["slot"] % 10 == offset) for ue in range(10)]
        return [
            Examples(data["type2"][k, 0], data["type1"][k, 0], data["type1_snr"][k, 0])
            for k in chosen
        ]

    training, validation, results = examples(0), examples(5), {}

    def together():
        results["together"] = train(
            architecture, recipe, training, [np.random.default_rng(ue) for ue in range(10)]
        )

    def one_by_one():
        results["plain"] = [
            plain_cvae.train(architecture, recipe, training[ue], np.random.default_rng(ue))[0]
            for ue in range(10)
        ]

    ours, slow = seconds(together, 3), seconds(one_by_one, 2)
    stacked = [plain_cvae.Cvae(architecture, each.weights) for each in results["together"]]
    losses = [
        validation_loss(networks, validation, recipe) for networks in (stacked, results["plain"])
    ]
    yield Row(
        "training 10 online CVAEs, 10 epochs on 1,000 labels each",
        f"{ours:.2f} s, validation loss {losses[0]:.4f}",
        f"a torch loop over modules, {slow:.2f} s, {losses[1]:.4f}",
        slow / ours,
        "≥ 4",
    )

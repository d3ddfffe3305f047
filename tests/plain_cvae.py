"""The CVAE as one would first write it: torch modules, one network at a time."""

import numpy as np
import torch
from torch import nn


class Cvae(nn.Module):
    def __init__(self, architecture, weights):
        super().__init__()
        self.architecture, self.layers = architecture, nn.ModuleDict()
        self.heads = nn.Linear(architecture.width, 2 * architecture.latent)
        state = {"heads.weight": weights["heads.weight"], "heads.bias": weights["heads.shift"]}
        names = {
            "0.weight": "weight",
            "1.weight": "scale",
            "1.bias": "shift",
            "1.running_mean": "mean",
            "1.running_var": "variance",
        }
        self.encoder, self.decoder = architecture.encoder(), architecture.decoder()
        for layer in self.encoder + self.decoder:
            linear = nn.Linear(layer.inputs, layer.outputs, bias=False)
            self.layers[layer.name] = nn.Sequential(linear, nn.BatchNorm1d(layer.outputs))
            state |= {
                f"layers.{layer.name}.{k}": weights[f"{layer.name}.{v}"] for k, v in names.items()
            }
        self.load_state_dict({k: torch.from_numpy(v) for k, v in state.items()}, strict=False)

    def decode(self, latents, given):
        x = self.layers["decoder0"](torch.cat([latents, given], 1)).relu()
        hidden = [self.layers[layer.name] for layer in self.decoder[1:-1]]
        for k in range(self.architecture.residual_blocks):
            x = (x + hidden[2 * k + 1](hidden[2 * k](x).relu())).relu()
        for unit in hidden[-4:]:
            x = unit(x).relu()
        x = self.layers["output"](x)
        if self.architecture.anchored:
            x = x + given[:, :-1]
        return torch.view_as_complex(x.view(len(x), -1, 2))

    def loss(self, features, noise, kl_weight):
        pairs, x = 2 * self.architecture.size, features
        for layer in self.encoder:
            x = self.layers[layer.name](x).relu()
        mean, log_variance = self.heads(x).chunk(2, 1)
        output = self.decode(mean + (log_variance / 2).exp() * noise, features[:, pairs:])
        label = torch.complex(features[:, :pairs:2], features[:, 1:pairs:2])
        cosine = (label.conj() * output).sum(1).abs() / label.norm(dim=1) / output.norm(dim=1)
        kl = (mean**2 + log_variance.exp() - log_variance - 1).sum(1) / 2
        return (1 - cosine + kl_weight * kl).mean()


@torch.inference_mode()
def sample(networks, given, count):
    """(sample, ue, size) unit vectors, from one network and one row of conditions for each UE."""
    drawn = []
    for network, row in zip(networks, given, strict=True):
        latents = torch.randn(count, network.architecture.latent)
        pairs = torch.view_as_real(network.decode(latents, row.expand(count, -1)))
        drawn.append(pairs / pairs.norm(dim=(1, 2), keepdim=True))
    return torch.view_as_complex(torch.stack(drawn, dim=1))


def train(architecture, recipe, examples, rng):
    """The trained module and each epoch's loss, from the same random draws as twin makes."""
    network, features = (
        Cvae(architecture, architecture.initial(rng)),
        torch.from_numpy(examples.features()),
    )
    optimiser = torch.optim.Adam(network.parameters(), recipe.learning_rate)
    milestones = [-(-tenths * recipe.epochs // 10) for tenths in (3, 7)]
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, milestones, 0.1)
    steps, history = -(-len(features) // recipe.batch), []
    for _ in range(recipe.epochs):
        order = np.resize(rng.permutation(len(features)), (steps, recipe.batch))
        noise = rng.standard_normal((steps, recipe.batch, architecture.latent), np.float32)
        total = 0.0
        for rows, draws in zip(order, torch.from_numpy(noise), strict=True):
            optimiser.zero_grad()
            loss = network.loss(features[rows], draws, recipe.kl_weight)
            loss.backward()
            optimiser.step()
            total += loss.item() / steps
        schedule.step()
        history.append(total)
    return network, history

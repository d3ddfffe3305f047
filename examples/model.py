"""A learned channel model of one's own: a small network that weighs the history's matrices."""

import torch

import twin


class Weighing(twin.Model):
    def __init__(self, sizes, width=32):
        super().__init__(sizes)
        self.network = torch.nn.Sequential(
            torch.nn.Linear(11 * 11, width), torch.nn.SiLU(), torch.nn.Linear(width, 12)
        )

    def forward(self, history):
        """The covariance on the ports, as a weighted sum of reports, their means and white."""
        reports = history.reports[..., None]
        matrices = torch.cat([reports @ reports.mH, history.means], dim=1)
        rows = torch.nn.functional.normalize(torch.view_as_real(matrices).flatten(2), dim=2)
        weights = self.network((rows @ rows.mT).flatten(1)).softmax(dim=1)[..., None, None]
        white = torch.eye(self.sizes.ports) / self.sizes.ports
        return (weights[:, 1:] * matrices).sum(dim=1) + weights[:, 0] * white

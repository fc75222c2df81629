"""A method of your own: least squares with Gaussian residuals."""

from dataclasses import dataclass
from typing import ClassVar

import torch

import cgmmd


@dataclass(frozen=True)
class LinearOptions(cgmmd.Options):
    ridge: float = 1e-3


class LinearGaussian(cgmmd.Sampler):
    options: LinearOptions
    exempt: ClassVar = {"two_modes": "It is Gaussian.", "awkward_columns": "Outliers pull on it."}

    def _build(self):  # only for saving: all that is learned lives in this module
        d, p = self.x_features, self.y_features
        return torch.nn.ParameterDict({"weight": torch.zeros(d, p), "root": torch.zeros(p, p)})

    @torch.no_grad()
    def _train(self, x, y):  # centred and scaled, with shapes (N, d) and (N, p)
        gram = x.T @ x + self.options.ridge * len(x) * torch.eye(x.shape[1], device=x.device)
        weight = torch.linalg.solve(gram, x.T @ y)
        root = torch.linalg.qr(y - x @ weight).R / len(x) ** 0.5
        self.network = torch.nn.ParameterDict({"weight": weight, "root": root})

    def _draw(self, x, n):  # from (B, d) to (B, n, p)
        noise = torch.randn(len(x), n, self.y_features, device=x.device)
        return (x @ self.network["weight"])[:, None] + noise @ self.network["root"]

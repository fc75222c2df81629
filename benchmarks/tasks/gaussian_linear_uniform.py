r"""The mean of a Gaussian, under a uniform prior."""

import torch
from torch import Tensor
from torch.special import ndtr, ndtri

from benchmarks.tasks.sbibm import SbibmTask, box

__all__ = ["GaussianLinearUniform"]

DEVIATION = 0.1**0.5


class GaussianLinearUniform(SbibmTask):
    r"""The posterior of :math:`Y \sim U[-1, 1]^{10}` given :math:`X \sim N(Y, 0.1 I)`."""

    version = 1
    folder = "gaussian_linear_uniform"
    bounds = (-1.0, 1.0)
    prior = box(bounds, 10)

    def simulator(self, y: Tensor) -> Tensor:
        return y + DEVIATION * torch.randn_like(y)

    def conditional(self, x: Tensor, n: int) -> Tensor:
        center = x[:, None].double()
        low, high = (ndtr((side - center) / DEVIATION) for side in self.bounds)
        level = low + (high - low) * torch.rand(len(x), n, 10, dtype=torch.float64)

        return (center + DEVIATION * ndtri(level)).clamp(*self.bounds).float()

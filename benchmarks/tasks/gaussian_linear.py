r"""The mean of a Gaussian, under a Gaussian prior."""

import torch
from torch import Tensor
from torch.distributions import Independent, Normal

from benchmarks.tasks.sbibm import SbibmTask

__all__ = ["GaussianLinear"]

VARIANCE = 0.1


class GaussianLinear(SbibmTask):
    r"""The posterior of :math:`Y \sim N(0, 0.1 I_{10})` given :math:`X \sim N(Y, 0.1 I)`."""

    version = 1
    folder = "gaussian_linear"
    prior = Independent(Normal(torch.zeros(10), VARIANCE**0.5), 1)

    def simulator(self, y: Tensor) -> Tensor:
        return y + VARIANCE**0.5 * torch.randn_like(y)

    def conditional(self, x: Tensor, n: int) -> Tensor:
        return x[:, None] / 2 + (VARIANCE / 2) ** 0.5 * torch.randn(len(x), n, 10)

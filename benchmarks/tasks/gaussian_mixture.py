r"""The common mean of a broad and a narrow Gaussian."""

import torch
from torch import Tensor

from benchmarks.tasks.rejection import draw_until_valid
from benchmarks.tasks.sbibm import SbibmTask, box

__all__ = ["GaussianMixture"]


class GaussianMixture(SbibmTask):
    r"""The posterior of :math:`Y \sim U[-10, 10]^2` given
    :math:`X \sim \frac{1}{2} N(Y, I) + \frac{1}{2} N(Y, 0.01 I)`.
    """

    version = 1
    folder = "gaussian_mixture"
    bounds = (-10.0, 10.0)
    prior = box(bounds, 2)

    def simulator(self, y: Tensor) -> Tensor:
        return y + torch.where(torch.rand(len(y), 1) < 0.5, 1.0, 0.1) * torch.randn_like(y)

    def conditional(self, x: Tensor, n: int) -> Tensor:
        r"""The noise is symmetric, so the posterior is the simulator at x, within the box."""

        def propose(x: Tensor) -> tuple[Tensor, Tensor]:
            y = self.simulator(x)
            return y, (y.abs() <= self.bounds[1]).all(dim=1)

        return draw_until_valid(propose, x, n)

r"""A simple likelihood with a complex posterior."""

import torch
from torch import Tensor

from benchmarks.tasks.sbibm import SbibmTask, box

__all__ = ["SLCP"]

JITTER = 1e-6  # on the diagonal of the covariance


class SLCP(SbibmTask):
    r"""The posterior of :math:`Y \sim U[-3, 3]^5` given four draws from a bivariate Gaussian with
    mean :math:`(Y_1, Y_2)`, deviations :math:`(Y_3^2, Y_4^2)` and correlation :math:`\tanh Y_5`.
    """

    version = 1
    folder = "slcp"
    bounds = (-3.0, 3.0)
    prior = box(bounds, 5)
    pictured_targets = (2, 3)  # whose signs make the four modes

    def simulator(self, y: Tensor) -> Tensor:
        first, other = torch.randn(2, len(y), 4)
        correlation = y[:, 4, None].tanh()
        second = correlation * first + (1 - correlation**2).sqrt() * other

        points = y[:, None, :2] + y[:, None, 2:4] ** 2 * torch.stack((first, second), dim=-1)

        return (points + JITTER**0.5 * torch.randn_like(points)).flatten(1)

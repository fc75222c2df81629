r"""A small task with two modes and a closed form, which every method can learn in seconds."""

import torch
from torch import Tensor
from torch.distributions import Independent, Normal

from benchmarks.tasks.base import SimulatorTask

__all__ = ["Mirror"]

NOISE = 0.3


class Mirror(SimulatorTask):
    r"""The posterior of :math:`Y \sim N(0, I_2)` given :math:`X = (S Y_1, Y_2) + \sigma \epsilon`,
    where :math:`S` is a random sign and :math:`\sigma = 0.3`.

    It is :math:`N((\pm x_1, x_2) / (1 + \sigma^2), \sigma^2 I / (1 + \sigma^2))`, with either sign
    equally likely.
    """

    version = 1
    is_pure = True
    prior = Independent(Normal(torch.zeros(2), torch.ones(2)), 1)
    observations = torch.tensor([[1.0, 0.5], [-0.8, -1.0], [1.2, -0.3], [-1.1, 0.9], [0.7, 0.0]])

    def simulator(self, y: Tensor) -> Tensor:
        return _mirrored(y) + NOISE * torch.randn_like(y)

    def conditional(self, x: Tensor, n: int) -> Tensor:
        centers, variance = _mirrored(x[:, None].expand(-1, n, -1)), 1 + NOISE**2

        return centers / variance + NOISE / variance**0.5 * torch.randn_like(centers)


def _mirrored(points: Tensor) -> Tensor:
    signs = 2 * torch.randint(2, points.shape[:-1]) - 1

    return torch.stack((signs * points[..., 0], points[..., 1]), dim=-1)

r"""Two thin crescents, mirrored in a diagonal."""

import math

import torch
from torch import Tensor

from benchmarks.tasks.rejection import draw_until_valid
from benchmarks.tasks.sbibm import SbibmTask, box

__all__ = ["TwoMoons"]


class TwoMoons(SbibmTask):
    r"""The posterior of :math:`Y \sim U[-1, 1]^2` given
    :math:`X = (r \cos a + 0.25, r \sin a) + (-|Y_1 + Y_2|, Y_2 - Y_1) / \sqrt{2}`, where
    :math:`a \sim U[-\pi / 2, \pi / 2]` and :math:`r \sim N(0.1, 0.01^2)`.
    """

    version = 1
    folder = "two_moons"
    bounds = (-1.0, 1.0)
    prior = box(bounds, 2)
    pictured_observations = (0, 3)  # those of the paper's Figure 10

    def simulator(self, y: Tensor) -> Tensor:
        first, second = y.T / math.sqrt(2)

        return _crescent(len(y)) + torch.stack((-(first + second).abs(), second - first), dim=1)

    def conditional(self, x: Tensor, n: int) -> Tensor:
        r"""Draws a crescent point and a sign, and solves for y."""

        def propose(x: Tensor) -> tuple[Tensor, Tensor]:
            folded, across = (x - _crescent(len(x))).T
            along = folded * torch.randn(len(x)).sign()
            y = torch.stack((along - across, along + across), dim=1) / math.sqrt(2)

            return y, (folded <= 0) & (y.abs() <= 1).all(dim=1)

        return draw_until_valid(propose, x, n)


def _crescent(n: int) -> Tensor:
    angle, radius = math.pi * (torch.rand(n) - 0.5), 0.1 + 0.01 * torch.randn(n)

    return torch.stack((radius * angle.cos() + 0.25, radius * angle.sin()), dim=1)

r"""The paper's synthetic tasks: a noisy curve that moves with the condition."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from benchmarks.tasks.base import Task
from cgmmd.options import NonNegative, Options

__all__ = ["CurveOptions", "CurveTask"]


@dataclass(frozen=True)
class CurveOptions(Options):
    r"""
    Arguments:
        sigma: The deviation of the noise around the curve.
    """

    sigma: NonNegative = 0.2


class CurveTask(Task):
    r"""The law of :math:`Y = c(X, U) + \sigma \epsilon`, where :math:`X \sim N(0, 1)`,
    :math:`U \sim U[0, 2\pi]` and :math:`\epsilon \sim N(0, I_2)`.
    """

    options: CurveOptions
    is_pure = True
    observations = torch.tensor([1.0, -1.8, -1.4, -1.0, -0.6, -0.2, 0.2, 0.6, 1.4, 1.8])[:, None]

    @abstractmethod
    def curve(self, x: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
        r"""Returns the two coordinates of :math:`c(x, u)`."""

    def conditional(self, x: Tensor, n: int) -> Tensor:
        points = torch.stack(self.curve(x, 2 * math.pi * torch.rand(len(x), n)), dim=-1)

        return points + self.options.sigma * torch.randn_like(points)

    def _pairs(self, n: int) -> tuple[Tensor, Tensor]:
        x = torch.randn(n, 1)

        return x, self.conditional(x, 1)[:, 0]

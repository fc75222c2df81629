r"""A raw time series, which may oscillate."""

from dataclasses import dataclass
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from benchmarks.tasks.linear_model import LinearModelTask
from cgmmd.options import Options

__all__ = ["Autoregression"]


@dataclass(frozen=True)
class AutoregressionOptions(Options):
    r"""
    Arguments:
        length: The number of steps.
    """

    length: Annotated[int, Field(ge=8)] = 100


class Autoregression(LinearModelTask):
    r"""The posterior of :math:`Y = (c, a, b, \log \sigma)` given the series
    :math:`x_t = c + a x_{t - 1} + b x_{t - 2} + \sigma \epsilon_t`, which starts from zeros.
    """

    version = 1
    bounds = torch.tensor([-1.0, -0.9, -0.9, -1.0]), torch.tensor([1.0, 0.9, 0.0, 0.5])

    options: AutoregressionOptions

    def simulator(self, y: Tensor) -> Tensor:
        c, a, b, log_scale = y.T
        x = F.pad(c + log_scale.exp() * torch.randn(self.options.length, len(y)), (0, 0, 2, 0))

        for t in range(2, len(x)):
            x[t].addcmul_(a, x[t - 1]).addcmul_(b, x[t - 2])

        return x[2:].T.contiguous()

    def _regression(self, x: Tensor) -> tuple[Tensor, Tensor]:
        past = F.pad(x, (2, 0))

        return torch.stack((torch.ones_like(x), past[:, 1:-1], past[:, :-2]), dim=2), x

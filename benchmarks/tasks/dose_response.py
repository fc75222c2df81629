r"""A set of trials, in no order."""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from benchmarks.tasks.linear_model import LinearModelTask
from cgmmd.options import Options

__all__ = ["DoseResponse"]


@dataclass(frozen=True)
class DoseResponseOptions(Options):
    r"""
    Arguments:
        trials: The number of trials.
    """

    trials: Annotated[int, Field(ge=5)] = 20


class DoseResponse(LinearModelTask):
    r"""The posterior of :math:`Y = (c, a, b, \log \sigma)` given trials :math:`(u, v)`, each with a
    dose :math:`u \sim N(0, 1)` and a response :math:`v = c + a u + b \sin 2u + \sigma \epsilon`.
    """

    version = 1
    bounds = torch.tensor([-2.0, -2.0, -2.0, -1.5]), torch.tensor([2.0, 2.0, 2.0, 0.5])

    options: DoseResponseOptions

    def simulator(self, y: Tensor) -> Tensor:
        dose, noise = torch.randn(2, len(y), self.options.trials)
        response = (_design(dose) @ y[:, :3, None])[..., 0] + y[:, 3:].exp() * noise

        return torch.stack((dose, response), dim=2)

    def _regression(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return _design(x[..., 0]), x[..., 1]


def _design(dose: Tensor) -> Tensor:
    return torch.stack((torch.ones_like(dose), dose, (2 * dose).sin()), dim=2)

r"""The reference row that has no spread."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn

from cgmmd.networks import LeastSquares, ResidualMLP, zeroed
from cgmmd.neural import NeuralSampler
from cgmmd.options import Count
from cgmmd.training import TrainingOptions

__all__ = ["Regression"]


@dataclass(frozen=True)
class RegressionOptions(TrainingOptions):
    r"""
    Arguments:
        width: The width of the network.
        depth: Its number of residual blocks.
    """

    width: Count = 64
    depth: Count = 2

    steps: Count = 1000


class Regression(NeuralSampler):
    r"""Returns an estimate of :math:`E[Y \mid X]`, fitted by least squares, as every draw."""

    exempt: ClassVar[dict[str, str]] = dict.fromkeys(
        ("two_modes", "tails", "repeated_conditions"), "Its draws are all the conditional mean."
    )

    options: RegressionOptions
    network: nn.ModuleDict

    def _build(self) -> nn.ModuleDict:
        o, d, p = self.options, self.x_features, self.y_features
        offset = zeroed(ResidualMLP(d, p, o.width, o.depth, gated=True))

        return nn.ModuleDict({"start": LeastSquares(d, p), "offset": offset})

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        return (self._mean(x) - y).square().mean()

    def _draw(self, x: Tensor, n: int) -> Tensor:
        return self._mean(x)[:, None].expand(-1, n, -1)

    def _mean(self, x: Tensor) -> Tensor:
        return self.network["start"](x) + self.network["offset"](x)

r"""The reference row that has no spread."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from cgmmd.data.images import image_budget
from cgmmd.networks.features import Features
from cgmmd.networks.generators import Generator
from cgmmd.networks.layers import ResidualMLP, zeroed
from cgmmd.networks.patchwise import image_generator
from cgmmd.neural import NeuralSampler
from cgmmd.options import Count
from cgmmd.training.loop import TrainingOptions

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
    r"""Returns an estimate of :math:`E[Y \mid X]`, fitted by least squares, as every draw.

    On images, its network is CGMMD's generator without noise.
    """

    exempt: ClassVar[dict[str, str]] = dict.fromkeys(
        ("two_modes", "tails", "repeated_conditions", "atoms", "positivity"),
        "Its draws are all the conditional mean.",
    )
    has_own_generator = True
    target_units = "standard"
    is_static = True

    options: RegressionOptions
    network: nn.ModuleDict | Generator

    def _image_options(self) -> dict[str, Any]:
        budget = image_budget(self.preset, self.image_shape or (), self.n_train, steps=4000)

        return {**budget, "width": 96 if self.preset == "full" else 48, "depth": 3}

    def _reads_batches(self) -> bool:
        return True

    def _build(self) -> nn.ModuleDict | Generator:
        o, d, p = self.options, self.x_features, self.y_features

        if self.image_shape:
            return image_generator(
                self.x_shape or (1,), self.encoding.y.standard_bounds, o.width, o.depth
            )

        features = Features(d, p)
        offset = zeroed(ResidualMLP(features.size, p, o.width, o.depth, gated=True))

        return nn.ModuleDict({"features": features, "offset": offset})

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        return (self._mean(x) - y).square().mean()

    def _draw(self, x: Tensor, n: int) -> Tensor:
        return self._mean(x)[:, None].expand(-1, n, -1)

    def _mean(self, x: Tensor) -> Tensor:
        if isinstance(self.network, Generator):
            return self.network(x.new_zeros(len(x), 1, self.network.noise_features), x)[:, 0]

        features, guess = self.network["features"](x)

        return guess + self.network["offset"](features)

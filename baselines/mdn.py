r"""The mixture density network."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from cgmmd.images import is_image
from cgmmd.mixture import MixtureGenerator
from cgmmd.neural import NeuralSampler
from cgmmd.options import Count, NonNegative, Positive
from cgmmd.training import TrainingOptions

__all__ = ["MDN"]


@dataclass(frozen=True)
class MDNOptions(TrainingOptions):
    r"""
    Arguments:
        components: The number of Gaussians.
        diagonal: Whether the targets are independent within a Gaussian, as pixels must be.
        width: The width of the encoder.
        depth: Its number of residual blocks.
    """

    components: Count = 16
    diagonal: bool = False
    width: Count = 32
    depth: Count = 3

    steps: Count = 3000
    learning_rate: Positive = 8e-3
    weight_decay: NonNegative = 0.3


class MDN(NeuralSampler):
    r"""Fits CGMMD's mixture generator by maximising
    :math:`E \log \sum_k \pi_k(X) N(Y; \mu_k(X), \Sigma_k(X))`.

    References:
        | Mixture Density Networks (Bishop, 1994)
    """

    fits_density = True

    options: MDNOptions
    network: MixtureGenerator

    def _image_options(self) -> dict[str, Any]:
        return {"diagonal": is_image(self.y_shape), "batch_size": 64, "learning_rate": 2e-3}

    def _build(self) -> MixtureGenerator:
        o, d, p, walls = self.options, self.x_features, self.y_features, self.support.walls_if_any

        return MixtureGenerator(d, p, o.width, o.depth, o.components, walls, o.diagonal)

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        return -self.network.log_prob(x, y).mean()

    def _draw(self, x: Tensor, n: int) -> Tensor:
        return self.network.draw(x, n)

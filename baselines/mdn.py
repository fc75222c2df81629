r"""The mixture density network."""

from dataclasses import dataclass

from torch import Tensor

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
        width: The width of the encoder.
        depth: Its number of residual blocks.
    """

    components: Count = 16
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

    options: MDNOptions
    network: MixtureGenerator

    def _build(self) -> MixtureGenerator:
        o, d, p = self.options, self.x_features, self.y_features

        return MixtureGenerator(d, p, o.width, o.depth, o.components, self.support.walls_if_any)

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        return -self.network.log_prob(x, y).mean()

    def _draw(self, x: Tensor, n: int) -> Tensor:
        return self.network.draw(x, n)

r"""The mixture density network."""

from typing import Any

from torch import Tensor

from cgmmd.mixture_sampler import MixtureSampler
from cgmmd.networks.mixture import MixtureGenerator

__all__ = ["MDN"]


class MDN(MixtureSampler):
    r"""Fits CGMMD's generator, with straight components, by maximising
    :math:`E \log \sum_k \pi_k(X) N(Y; \mu_k(X), \Sigma_k(X))`.

    References:
        | Mixture Density Networks (Bishop, 1994)
    """

    fits_density = True
    has_own_generator = True
    is_static = True

    network: MixtureGenerator

    def _vector_options(self) -> dict[str, Any]:
        options = super()._vector_options()

        # A likelihood costs in proportion to the components, and not to their pairs.
        return options | {"components": min(16, max(8, 96 // self.y_features))}

    def _image_options(self) -> dict[str, Any]:
        return {"components": 4, "batch_size": 64, "learning_rate": 5e-3, "patience": 10}

    def _build(self) -> MixtureGenerator:
        o, d, p, walls = self.options, self.x_features, self.y_features, self.support.walls_if_any

        # Among many targets, fast weights drop components before these have found their modes.
        pace = max(1 / p, 0.1)

        return MixtureGenerator(d, p, o.width, o.depth, o.components, walls, False, pace, o.members)

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        return -self.network.log_prob(x, y).mean()

    def _draw(self, x: Tensor, n: int) -> Tensor:
        return self.network.draw(x, n)

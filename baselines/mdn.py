r"""The mixture density network."""

from typing import Any

from torch import Tensor

from cgmmd.mixture import MixtureGenerator
from cgmmd.mixture_sampler import MixtureSampler

__all__ = ["MDN"]


class MDN(MixtureSampler):
    r"""Fits CGMMD's generator, with straight components, by maximising
    :math:`E \log \sum_k \pi_k(X) N(Y; \mu_k(X), \Sigma_k(X))`.

    References:
        | Mixture Density Networks (Bishop, 1994)
    """

    fits_density = True
    is_static = True

    network: MixtureGenerator

    def _image_options(self) -> dict[str, Any]:
        return {"components": 4, "batch_size": 64, "learning_rate": 5e-3, "patience": 10}

    def _build(self) -> MixtureGenerator:
        o, d, p, walls = self.options, self.x_features, self.y_features, self.support.walls_if_any

        return MixtureGenerator(d, p, o.width, o.depth, o.components, walls)

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        return -self.network.log_prob(x, y).mean()

    def _draw(self, x: Tensor, n: int) -> Tensor:
        return self.network.draw(x, n)

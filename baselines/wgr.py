r"""Wasserstein generative regression (WGR)."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from baselines.adversarial import Critic
from baselines.wgan import WGAN, WGANOptions
from cgmmd.options import Count, Fraction, LogRange, SearchSpace

__all__ = ["WGR"]


@dataclass(frozen=True)
class WGROptions(WGANOptions):
    r"""
    Arguments:
        regression_weight: The weight :math:`\lambda_l`. The critic's term has the rest.
        mean_draws: The number :math:`J` of draws whose mean is compared with the target.
    """

    regression_weight: Fraction = 0.01
    mean_draws: Count = 16

    search_space: ClassVar[SearchSpace] = {
        **WGANOptions.search_space,
        "regression_weight": LogRange(0.01, 0.3),
    }


class WGR(WGAN):
    r"""The conditional Wasserstein GAN whose generator minimises
    :math:`(1 - \lambda_l) E D(X, G(\eta, X)) + \lambda_l E \|Y - \bar G(X)\|^2`, where
    :math:`\bar G` is the mean of :math:`J` draws.

    References:
        | Wasserstein Generative Regression (Song et al., 2025)
        | https://arxiv.org/abs/2306.15163
    """

    tuning = "24 trials on two_moons and random problem 112"
    has_own_generator = True

    options: WGROptions

    def _image_options(self) -> dict[str, Any]:
        return super()._image_options() | {"regression_weight": 0.05}

    def _generator_loss(self, critic: Critic, x: Tensor, y: Tensor) -> Tensor:
        z, weight = self._weighted_draws(x, self.options.mean_draws)
        error = (y - (weight[..., None] * z).sum(dim=1)).square().sum(dim=1).mean()

        return super()._generator_loss(critic, x, y).lerp(error, self.options.regression_weight)

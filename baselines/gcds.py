r"""The generative conditional distribution sampler (GCDS)."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from baselines.adversarial import AdversarialOptions, AdversarialSampler, Critic
from cgmmd.options import Positive

__all__ = ["GCDS"]

STRAIGHT_BEYOND = 10.0  # the exponential goes on as its tangent, so that no outlier overflows it


@dataclass(frozen=True)
class GCDSOptions(AdversarialOptions):
    r"""Clipping and the straightened exponential are our additions to the authors' method."""

    critic_rate: Positive = 2.2
    learning_rate: Positive = 5.4e-3
    clip: Positive | None = 10.0


class GCDS(AdversarialSampler):
    r"""Solves :math:`\min_G \max_D E D(X, G(\eta, X)) - E \exp D(X, Y)`, the dual form of the
    Kullback-Leibler divergence of generated pairs from real ones.

    References:
        | A Deep Generative Approach to Conditional Sampling (Zhou et al., 2023)
        | https://doi.org/10.1080/01621459.2021.2016424
    """

    tuning = "24 trials on two_moons and random problem 112"
    has_own_generator = True

    options: GCDSOptions

    def _image_options(self) -> dict[str, Any]:
        return {"learning_rate": 3e-3} | super()._image_options()

    def _critic_loss(self, critic: Critic, real: Tensor, generated: Tensor) -> Tensor:
        score = critic(real)
        capped = score.clamp(max=STRAIGHT_BEYOND)

        return (capped.exp() * (1 + score - capped)).mean() - critic(generated).mean()

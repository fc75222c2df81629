r"""The conditional Wasserstein GAN."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from baselines.adversarial import AdversarialOptions, AdversarialSampler, Critic
from cgmmd.options import LogRange, Positive, SearchSpace
from cgmmd.randomness import uniform

__all__ = ["WGAN", "WGANOptions"]


@dataclass(frozen=True)
class WGANOptions(AdversarialOptions):
    r"""
    Arguments:
        penalty: The weight :math:`\lambda` of the gradient penalty.
    """

    penalty: Positive = 0.0051

    search_space: ClassVar[SearchSpace] = {
        **AdversarialOptions.search_space,
        "penalty": LogRange(0.002, 1),
    }


class WGAN(AdversarialSampler):
    r"""Solves
    :math:`\min_G \max_D E D(X, G(\eta, X)) - E D(X, Y) - \lambda E (\|\nabla D\| - 1)^2`.

    The gradient is over both arguments, at a uniform point between a real and a generated pair.

    References:
        | Wasserstein Generative Learning of Conditional Distribution (Liu et al., 2021)
        | https://arxiv.org/abs/2112.10039

        | Improved Training of Wasserstein GANs (Gulrajani et al., 2017)
        | https://arxiv.org/abs/1704.00028
    """

    tuning = "24 trials on two_moons and random problem 112"
    has_own_generator = True

    options: WGANOptions

    def _image_options(self) -> dict[str, Any]:
        return {"learning_rate": 1e-3, "penalty": 0.002} | super()._image_options()

    def _critic_loss(self, critic: Critic, real: Tensor, generated: Tensor) -> Tensor:
        between = real.lerp(generated, uniform(len(real), 1, device=real.device)).requires_grad_()
        (gradient,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
        penalty = (gradient.norm(dim=1) - 1).square().mean()

        return critic(real).mean() - critic(generated).mean() + self.options.penalty * penalty

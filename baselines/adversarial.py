r"""What the conditional GANs share: two networks that are trained in turn."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any, Literal

import torch
from torch import Tensor, nn

from baselines.location_scale import LocationScaleGenerator
from cgmmd.data.images import Rows, Shape, image_budget, is_image
from cgmmd.losses.discrepancy import kernel_score
from cgmmd.losses.kernels import distance
from cgmmd.networks.generators import Generator, JoinedGenerator
from cgmmd.networks.layers import MLP
from cgmmd.networks.patches import Patches
from cgmmd.networks.patchwise import SIDE, PatchEncoder, image_generator, patch_blocks
from cgmmd.neural import NeuralSampler
from cgmmd.options import Count, Fraction, NonNegative, Positive
from cgmmd.randomness import Initialisation
from cgmmd.training.loop import Objective, TrainingOptions

__all__ = ["AdversarialOptions", "AdversarialSampler", "Critic"]

Critic = Callable[[Tensor], Tensor]

VALIDATION_DRAWS = 8


@dataclass(frozen=True)
class AdversarialOptions(TrainingOptions):
    r"""
    Arguments:
        generator: The papers' `"mlp"`, our `"location_scale"` or, for images, CGMMD's `"patches"`.
        width: The width of both networks.
        depth: The number of hidden layers or residual blocks of the generator.
        critic_depth: The number of hidden layers of the critic.
        slope: The leak of the ReLUs.
        extra_noise: The number of noise values beyond one for each target.
        critic_steps: The updates of the critic for each update of the generator.
        critic_rate: The critic's learning rate, as a multiple of the generator's.
    """

    generator: Literal["mlp", "location_scale", "patches"] = "location_scale"
    width: Count = 64
    depth: Count = 2
    critic_depth: Count = 3
    slope: Fraction = 0.1
    extra_noise: Count = 2
    critic_steps: Count = 5
    critic_rate: Positive = 5.0

    steps: Count = 2000
    learning_rate: Positive = 1e-3
    betas: tuple[Fraction, Fraction] = (0.5, 0.99)
    weight_decay: NonNegative = 0.01
    patience: Count | None = None


class AdversarialSampler(NeuralSampler):
    r"""A generator :math:`G(\eta, X)` that is trained against a critic :math:`D(X, Y)`.

    A critic's loss cannot compare two sets of weights, so the energy score on held-out pairs
    does. Only the generator is kept.
    """

    is_static = True

    options: AdversarialOptions
    network: Generator

    @abstractmethod
    def _critic_loss(self, critic: Critic, real: Tensor, generated: Tensor) -> Tensor:
        r"""Returns the critic's loss on joined pairs with shape :math:`(N, d + p)`."""

    def _generator_loss(self, critic: Critic, x: Tensor, y: Tensor) -> Tensor:
        r"""Returns :math:`E D(X, G(\eta, X))`: both critics score generated pairs high."""

        return critic(self._generated_pairs(x)).mean()

    def _image_options(self) -> dict[str, Any]:
        budget = image_budget(self.preset, self.image_shape or (), self.n_train, steps=2000)
        width = 96 if self.preset == "full" else 48
        networks = {"generator": "patches", "width": width, "depth": 3, "critic_depth": 2}

        return budget | networks | {"betas": (0.5, 0.99), "patience": None, "critic_rate": 1.0}

    def _reads_batches(self) -> bool:
        return self.options.generator != "location_scale"

    def _build(self) -> Generator:
        o, d, p = self.options, self.x_features, self.y_features

        if o.generator == "patches":
            return image_generator(
                self.x_shape or (1,), self.encoding.y.standard_bounds, o.width, o.depth
            )
        if o.generator == "mlp":
            m = p + o.extra_noise
            return JoinedGenerator(MLP(m + d, p, o.width, o.depth, o.slope), m)

        walls = self.support.walls_if_any

        return LocationScaleGenerator(d, p, o.width, o.depth, o.extra_noise, walls)

    def _build_critic(self) -> nn.Module:
        o = self.options

        if is_image(self.y_shape):
            return PatchCritic(self.x_shape or (1,), self.y_shape, o.width, o.critic_depth)

        return MLP(self.x_features + self.y_features, 1, o.width, o.critic_depth, o.slope)

    def _learn(self, x: Rows, y: Rows, held_out: tuple[Tensor, Tensor] | None) -> None:
        with Initialisation():
            o, critic = self.options, self._build_critic().to(self.device)

        def critic_loss(rows: Tensor) -> Tensor:
            with torch.no_grad():
                generated = self._generated_pairs(x[rows])

            return self._critic_loss(critic, torch.cat((x[rows], y[rows]), dim=1), generated)

        objectives = [
            Objective(critic, critic_loss, o.critic_steps, o.critic_rate),
            Objective(self.network, lambda rows: self._generator_loss(critic, x[rows], y[rows])),
        ]
        self._optimize(objectives, len(x), held_out)

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        return kernel_score(distance, y, self._draw(x, VALIDATION_DRAWS))

    def _draw(self, x: Tensor, n: int) -> Tensor:
        return self.network.draw(x, n)

    def _generated_pairs(self, x: Tensor) -> Tensor:
        return torch.cat((x, self._draw(x, 1)[:, 0]), dim=1)


class PatchCritic(nn.Module):
    r"""Scores conditions joined to flat images, from :math:`(B, d + p)` to :math:`(B, 1)`."""

    def __init__(self, x_shape: Shape, y_shape: Shape, width: int, depth: int) -> None:
        super().__init__()

        patches = Patches(y_shape, SIDE)
        self.sizes = [prod(x_shape), prod(y_shape)]
        self.encoders = nn.ModuleList(
            PatchEncoder(s, patches, width, 0) for s in (x_shape, y_shape)
        )
        self.body = nn.Sequential(patch_blocks(patches.grid, width, depth), nn.Linear(width, 1))

    def forward(self, pairs: Tensor) -> Tensor:
        x, y = pairs.split(self.sizes, dim=1)

        return self.body(self.encoders[0](x) + self.encoders[1](y)).mean(dim=(1, 2))

r"""What the conditional GANs share: two networks that are trained in turn."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, prod
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from baselines.location_scale import LocationScaleGenerator
from cgmmd.data.images import Rows, Shape, image_budget, is_image
from cgmmd.networks.generators import Generator, JoinedGenerator
from cgmmd.networks.layers import MLP
from cgmmd.networks.mixture import MixtureGenerator
from cgmmd.networks.patches import Patches
from cgmmd.networks.patchwise import SIDE, PatchEncoder, image_generator, patch_blocks
from cgmmd.neural import NeuralSampler
from cgmmd.options import Count, Fraction, LogRange, NonNegative, Positive, SearchSpace
from cgmmd.randomness import Initialisation, normal
from cgmmd.training.loop import Objective, TrainingOptions
from cgmmd.training.validation import score_of_draws

__all__ = ["AdversarialOptions", "AdversarialSampler", "Critic"]

Critic = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class AdversarialOptions(TrainingOptions):
    r"""
    Arguments:
        generator: The papers' `"mlp"`, our `"location_scale"`, or CGMMD's `"mixture"` and, for
            images, `"patches"`.
        components: The number of components of a mixture.
        logit_pace: The factor on the logits of their weights, which sets how fast those move.
        width: The width of both networks.
        depth: The number of hidden layers or residual blocks of the generator.
        critic_depth: The number of hidden layers of the critic.
        slope: The leak of the ReLUs.
        extra_noise: The number of noise values beyond one for each target.
        critic_steps: The updates of the critic for each update of the generator.
        critic_rate: The critic's learning rate, as a multiple of the generator's.
    """

    generator: Literal["mlp", "location_scale", "mixture", "patches"] = "mixture"
    components: Count = 6
    logit_pace: Positive = 0.3
    width: Count = 64
    depth: Count = 2
    critic_depth: Count = 3
    slope: Fraction = 0.1
    extra_noise: Count = 2
    critic_steps: Count = 5
    critic_rate: Positive = 4.1

    steps: Count = 2000
    learning_rate: Positive = 7.5e-4
    betas: tuple[Fraction, Fraction] = (0.5, 0.99)
    weight_decay: NonNegative = 0.01
    patience: Count | None = None

    search_space: ClassVar[SearchSpace] = {
        "generator": ("location_scale", "mixture"),
        "learning_rate": LogRange(5e-4, 6e-3),
        "critic_rate": LogRange(1, 10),
        "critic_steps": (2, 3, 5),
        "width": (32, 48, 64),
    }


class AdversarialSampler(NeuralSampler):
    r"""A generator :math:`G(\eta, X)` that is trained against a critic :math:`D(X, Y)`.

    A critic's loss cannot compare two sets of weights, so a score of draws at held-out pairs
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

        z, weight = self._weighted_draws(x, 1)
        pairs = torch.cat((x[:, None].expand(-1, z.shape[1], -1), z), dim=2)

        return critic(pairs.flatten(0, 1)).view(weight.shape).mul(weight).sum(dim=1).mean()

    def _weighted_draws(self, x: Tensor, n: int) -> tuple[Tensor, Tensor]:
        r"""Returns at least `n` draws :math:`(B, M, p)`, with weights that add up to 1 in a row.

        Every component of a mixture is drawn from, which gives its weight an exact gradient.
        """

        if not isinstance(self.network, MixtureGenerator):
            return self._draw(x, n), x.new_full((len(x), n), 1 / n)

        log_weight, components = self.network.mixture(x)
        each = ceil(n / len(log_weight))
        noise = normal(each, self.y_features + 1, *log_weight.shape, device=x.device)
        z = components.draws(noise, self.network.walls).permute(3, 0, 2, 1).flatten(1, 2)

        return z, log_weight.exp().T.repeat(1, each) / each

    def _image_options(self) -> dict[str, Any]:
        budget = image_budget(self.preset, self.image_shape or (), self.n_train, steps=2000)
        width = 96 if self.preset == "full" else 48
        networks = {"generator": "patches", "width": width, "depth": 3, "critic_depth": 2}

        return budget | networks | {"betas": (0.5, 0.99), "patience": None, "critic_rate": 1.0}

    def _reads_batches(self) -> bool:
        return self.options.generator in ("mlp", "patches")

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

        if o.generator == "mixture":
            return MixtureGenerator(d, p, o.width, o.depth, o.components, walls, True, o.logit_pace)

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
                generated = torch.cat((x[rows], self._draw(x[rows], 1)[:, 0]), dim=1)

            return self._critic_loss(critic, torch.cat((x[rows], y[rows]), dim=1), generated)

        objectives = [
            Objective(critic, critic_loss, o.critic_steps, o.critic_rate),
            Objective(self.network, lambda rows: self._generator_loss(critic, x[rows], y[rows])),
        ]
        self._optimize(objectives, len(x), held_out)

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        return score_of_draws(self._draw, x, y, self.y_shape)

    def _draw(self, x: Tensor, n: int) -> Tensor:
        return self.network.draw(x, n)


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

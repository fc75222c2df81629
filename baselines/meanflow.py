r"""MeanFlow: a flow that draws in one step."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from cgmmd.data.images import Rows
from cgmmd.networks.features import Features
from cgmmd.networks.layers import ResidualMLP, zeroed
from cgmmd.neural import NeuralSampler
from cgmmd.options import Count, Fraction, LogRange, NonNegative, Positive, SearchSpace
from cgmmd.randomness import normal, uniform
from cgmmd.training.loop import Objective, TrainingOptions
from cgmmd.training.validation import score_of_draws

__all__ = ["MeanFlow", "mean_velocity_target"]

FREQUENCIES = 3
STEP = 2e-3  # of a central difference: forward-mode derivatives warn on Python 3.14

Field = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class MeanFlowOptions(TrainingOptions):
    r"""
    Arguments:
        width: The width of the network.
        depth: Its number of residual blocks.
        instant_share: The share of rows with :math:`r = t`, which is plain flow matching.
        time_spread: The deviation of the logits of :math:`r` and :math:`t`.
    """

    width: Count = 64
    depth: Count = 3
    instant_share: Fraction = 0.75
    time_spread: Positive = 3.0

    steps: Count = 4000
    learning_rate: Positive = 4.2e-3
    weight_decay: NonNegative = 0.052
    clip: Positive | None = 1.0
    validate_every: Count = 200

    search_space: ClassVar[SearchSpace] = {
        "learning_rate": LogRange(2e-3, 2e-2),
        "weight_decay": LogRange(0.01, 0.5),
        "width": (32, 48, 64),
        "instant_share": (0.25, 0.5, 0.75),
        "time_spread": (1.0, 2.0, 3.0),
    }


class MeanFlow(NeuralSampler):
    r"""Learns the mean velocity :math:`u(z_t, r, t)` from :math:`r` to :math:`t` of the flow along
    :math:`z_t = (1 - t) Y + t \epsilon`, and draws :math:`\epsilon - u(\epsilon, 0, 1)`.

    The flow is on the residuals of a least-squares fit. Its loss moves with its weights, so a
    score of held-out draws chooses them.

    References:
        | Mean Flows for One-step Generative Modeling (Geng et al., 2025)
        | https://arxiv.org/abs/2505.13447

        | Improved Mean Flows (Geng et al., 2025)
        | https://arxiv.org/abs/2512.02012
    """

    tuning = "12 trials on two_moons and random problem 112"
    has_own_generator = True
    is_static = True

    options: MeanFlowOptions
    network: "MeanVelocity"

    def _build(self) -> "MeanVelocity":
        o = self.options

        return MeanVelocity(self.x_features, self.y_features, o.width, o.depth)

    def _training_pairs(self, x: Any, y: Any) -> tuple[Rows, Rows]:
        x, y = super()._training_pairs(x, y)

        return x, self.support.unfold(y[:])

    def _objective(self, x: Rows, y: Rows) -> Objective:
        return Objective(self.network, lambda rows: self._flow_loss(*self._batch(x, y, rows)))

    def _flow_loss(self, x: Tensor, y: Tensor) -> Tensor:
        o, (u, guess, scale) = self.options, self.network.given(x)
        y, noise = ((y - guess) / scale)[:, None], normal(*y.shape, device=y.device)[:, None]

        logits = o.time_spread * normal(len(y), 1, 2, device=y.device) - 0.4
        r, t = logits.sigmoid().aminmax(dim=2, keepdim=True)
        r = t.where(uniform(*t.shape, device=y.device) < o.instant_share, r)
        z, times = y.lerp(noise, t), torch.cat((r, t), dim=2)

        return (u(z, times) - mean_velocity_target(u, z, times, noise - y)).square().mean()

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        return score_of_draws(self._draw, x, self.support.fold(y), self.y_shape)

    def _draw(self, x: Tensor, n: int) -> Tensor:
        u, guess, scale = self.network.given(x)
        noise = normal(len(x), n, self.y_features, device=x.device)
        times = torch.arange(2.0, device=x.device).view(1, 1, 2)

        return self.support.fold(guess[:, None] + scale * (noise - u(noise, times)))


@torch.no_grad()
def mean_velocity_target(u: Field, z: Tensor, times: Tensor, velocity: Tensor) -> Tensor:
    r"""Returns :math:`v - (t - r) \, du / dt`, which the true mean velocity equals on average.

    The derivative follows the network's own velocity :math:`u(z, t, t)`, and not the noisy
    :math:`v` of one pair.

    Arguments:
        u: The mean velocity, as a function of :math:`z` and the times.
        z: The points :math:`z_t`, with shape :math:`(B, 1, p)`.
        times: :math:`(r, t)`, with shape :math:`(B, 1, 2)`.
        velocity: :math:`v = \epsilon - y`, with the shape of z.
    """

    r, t = times.chunk(2, dim=2)
    steps = STEP * torch.arange(-1, 2, 2, device=z.device)[:, None]
    around = torch.cat((r.expand(-1, 2, -1), t + steps), dim=2)
    change = u(z + steps * u(z, t.expand_as(times)), around).diff(dim=1)

    return velocity - (t - r) * change / (2 * STEP)


class MeanVelocity(nn.Module):
    r"""A residual perceptron, whose first layer is shifted by the condition and both times."""

    def __init__(self, x_features: int, y_features: int, width: int, depth: int) -> None:
        super().__init__()

        self.features = Features(x_features, y_features)
        self.encoder = ResidualMLP(self.features.size, width, width, 1, gated=True)
        self.time = nn.Linear(4 * FREQUENCIES, width)
        self.body = zeroed(ResidualMLP(y_features, y_features, width, depth, gated=True))

    def given(self, x: Tensor) -> tuple[Field, Tensor, Tensor]:
        r"""Returns the field at conditions :math:`(B, d)`, and their guess with its error."""

        features, guess = self.features(x)
        context = self.encoder(features)[:, None]
        frequencies = torch.arange(1, FREQUENCIES + 1, device=x.device) * (math.pi / 2)

        def u(z: Tensor, times: Tensor) -> Tensor:
            angles = (times[..., None] * frequencies).flatten(-2)
            return self.body(z, context + self.time(torch.cat((angles.sin(), angles.cos()), -1)))

        return u, guess, self.features.start.scale

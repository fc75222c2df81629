r"""The conditional masked autoregressive flow (MAF)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch.nn.functional as F
from nflows import transforms
from nflows.distributions import StandardNormal
from nflows.flows import Flow
from torch import Tensor, nn

from cgmmd.data.images import Rows
from cgmmd.networks.features import Features
from cgmmd.neural import NeuralSampler
from cgmmd.options import Count, LogRange, NonNegative, Positive, SearchSpace
from cgmmd.randomness import normal
from cgmmd.training.loop import TrainingOptions

__all__ = ["MAF"]

# With far fewer rows for each target than its search had, the tuned flow's draws can explode.
ROWS_PER_TARGET = 1000
CAUTIOUS = {"layers": 8, "batch_size": 256, "learning_rate": 8e-3, "weight_decay": 0.1}


@dataclass(frozen=True)
class MAFOptions(TrainingOptions):
    r"""
    Arguments:
        layers: The number of autoregressive layers.
        width: The width of each layer's network.
        depth: Its number of residual blocks.
    """

    layers: Count = 12
    width: Count = 32
    depth: Count = 1

    batch_size: Count = 512
    learning_rate: Positive = 1.1e-2
    weight_decay: NonNegative = 0.06
    clip: Positive | None = 5.0

    search_space: ClassVar[SearchSpace] = {
        "learning_rate": LogRange(3e-3, 3e-2),
        "weight_decay": LogRange(0.02, 1),
        "layers": (5, 8, 12),
        "width": (16, 24, 32, 48),
        "batch_size": (256, 512),
    }


class _AffineLayer(transforms.MaskedAffineAutoregressiveTransform):
    r"""nflows' layer, which starts as the identity and can stretch a draw about threefold at most.

    Without those, stretches multiply over the targets and the layers until draws overflow.
    """

    def __init__(self, features: int, width: int, **sizes: Any) -> None:
        super().__init__(features, width, **sizes)

        for parameter in self.autoregressive_net.final_layer.parameters():
            nn.init.zeros_(parameter)

    def _unconstrained_scale_and_shift(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        scale, shift = super()._unconstrained_scale_and_shift(outputs)

        return math.log(math.e - 1) + F.celu(scale, 1.5), shift  # nflows takes its softplus


class _ResidualFlow(nn.Module):
    def __init__(self, features: Features, flow: Flow) -> None:
        super().__init__()

        self.features, self.flow = features, flow


class MAF(NeuralSampler):
    r"""Maximises :math:`E \log N(f(Y; X)) + \log |\det \partial f / \partial Y|`, where :math:`f`
    is a stack of autoregressive affine layers on the residuals of a least-squares fit.

    For a single target, affine layers could only give a Gaussian, so splines take their place.

    References:
        | Masked Autoregressive Flow for Density Estimation (Papamakarios et al., 2017)
        | https://arxiv.org/abs/1705.07057
    """

    tuning = "24 trials on two_moons and random problem 112"
    fits_density = True
    has_own_generator = True
    image_limit = 2048, "A draw passes through each layer once for each of them."

    options: MAFOptions
    network: _ResidualFlow

    @property
    def network_calls(self) -> float:  # type: ignore[override]
        return self.options.layers * self.y_features

    @property
    def is_static(self) -> bool:  # type: ignore[override]
        return self.y_features > 1  # nflows' splines select rows by their values

    def _image_options(self) -> dict[str, Any]:
        return dict(CAUTIOUS)

    def _vector_options(self) -> dict[str, Any]:
        is_scarce = self.n_train < ROWS_PER_TARGET * self.y_features

        return super()._vector_options() | (CAUTIOUS if is_scarce else {})

    def _build(self) -> _ResidualFlow:
        o, p = self.options, self.y_features
        features = Features(self.x_features, p)
        context = self.x_features if self.image_shape else features.size
        sizes = {"context_features": context, "num_blocks": o.depth, "activation": F.silu}
        layers = []

        for _ in range(o.layers):
            if p > 1:
                layers.append(_AffineLayer(p, o.width, **sizes))
                layers.append(transforms.ReversePermutation(p))  # the first target cannot see x
            else:
                layers.append(
                    transforms.MaskedPiecewiseRationalQuadraticAutoregressiveTransform(
                        p, o.width, tails="linear", tail_bound=5.0, **sizes
                    )
                )

        return _ResidualFlow(
            features, Flow(transforms.CompositeTransform(layers), StandardNormal([p]))
        )

    def _training_pairs(self, x: Any, y: Any) -> tuple[Rows, Rows]:
        x, y = super()._training_pairs(x, y)

        return x, self.support.unfold(y[:])

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        context, guess, scale = self._given(x)

        return -self.network.flow.log_prob((y - guess) / scale, context).mean()

    def _draw(self, x: Tensor, n: int) -> Tensor:
        context, guess, scale = self._given(x)
        noise = normal(len(x) * n, self.y_features, device=x.device)  # nflows takes no generator
        u, _ = self.network.flow._transform.inverse(noise, context.repeat_interleave(n, dim=0))

        return self.support.fold(guess[:, None] + scale * u.view(len(x), n, -1))

    def _given(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        r"""Returns what the flow sees of x, and the least-squares guess with its error."""

        features, guess = self.network.features(x)

        return x if self.image_shape else features, guess, self.network.features.start.scale

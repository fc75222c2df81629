r"""The generator for vectors: a mixture whose components may be long and curved."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cgmmd.features import Features
from cgmmd.generators import Generator, soft_exp
from cgmmd.networks import ClosedForm, ResidualMLP, zeroed
from cgmmd.truncation import TruncatedNormal

__all__ = ["Components", "MixtureGenerator"]

MOST_RELATED = 32  # with more targets, their shared correlation no longer depends on x
SPREAD = 0.5  # of the first centres, in deviations of the residuals
LOGIT_PACE, SLOPE_PACE = 0.2, 0.5  # slow weights keep components from dying before they settle


class Components(NamedTuple):
    r"""The laws of :math:`\mu + \sigma \odot A (s \odot \eta + w t + b (t^2 - 1))` at :math:`B`
    conditions. Components lie along the last axis, on which operations are vectorised.

    Arguments:
        center: :math:`\mu`, with shape :math:`(B, p, K)`.
        scale: The shared :math:`\sigma`, with shape :math:`(B, p, 1)`.
        slopes: The shared lower triangle :math:`A`, with shape :math:`(B, p, p)` or :math:`(p, p)`.
        width: :math:`s`, with shape :math:`(B, p, K)`.
        axis: :math:`w`, likewise.
        bend: :math:`b`, likewise, if the components are curved.
    """

    center: Tensor
    scale: Tensor
    slopes: Tensor
    width: Tensor
    axis: Tensor
    bend: Tensor | None = None

    def draws(self, noise: Tensor, walls: Tensor | None) -> Tensor:
        r"""Maps normal noise :math:`(*, B, p + 1, K)` to draws :math:`(*, B, p, K)`."""

        eta, t = noise[..., :-1, :], noise[..., -1:, :]

        if self.bend is None:
            u = torch.addcmul(self.width * eta, self.axis, t)
        else:  # a uniform t gives pieces with sharp ends, which join into a curve
            t = math.sqrt(3) * torch.erf(t / math.sqrt(2))
            u = torch.addcmul(torch.addcmul(self.width * eta, self.axis, t), self.bend, t * t - 1)

        if walls is None:
            return torch.addcmul(self.center, self.scale, self.slopes @ u)

        law, deviation = self._cut(walls)

        return law.transport(self.slopes @ u / deviation)

    def log_prob(self, y: Tensor, walls: Tensor | None) -> Tensor:
        r"""Returns the log-densities :math:`(B, K)` of straight components at :math:`(B, p, 1)`."""

        if walls is None:
            offset, log_slope = (y - self.center) / self.scale, y.new_zeros(())
        else:
            law, deviation = self._cut(walls)
            noise, cut = law.noise_of(y), (y - law.center) / law.scale
            offset = noise * deviation
            log_slope = 0.5 * (noise.square() - cut.square()) - law.mass.log()

        # The covariance in units of the widths is I + w wᵀ, which has a closed inverse.
        u, w = self.unmixed(offset) / self.width, self.axis / self.width
        stretch = 1 + w.square().sum(dim=1)
        across = log_slope - 0.5 * u.square() - (math.sqrt(2 * math.pi) * self.scale).log()
        along = 0.5 * ((u * w).sum(dim=1).square() / stretch - stretch.log())

        return (across - self.width.log()).sum(dim=1) + along

    def unmixed(self, offsets: Tensor) -> Tensor:
        r"""Returns :math:`A^{-1}` times offsets with shape :math:`(B, p, *)`."""

        def solve(right: Tensor) -> Tensor:
            return torch.linalg.solve_triangular(
                self.slopes, right, upper=False, unitriangular=True
            )

        if self.slopes.ndim == 3:
            return solve(offsets)

        return (
            solve(offsets.transpose(0, 1).flatten(1)).unflatten(1, (len(offsets), -1)).movedim(1, 0)
        )

    def _cut(self, walls: Tensor) -> tuple[TruncatedNormal, Tensor]:
        r"""Returns each target's law within the walls, and its deviation in units of the scale."""

        variance = self.slopes.square() @ self.width.square() + (self.slopes @ self.axis).square()
        deviation = variance.sqrt()
        law = TruncatedNormal.between(self.center, self.scale * deviation, walls[..., None])

        return law, deviation


class MixtureGenerator(Generator, ClosedForm):
    r"""Draws from :math:`\sum_k \pi_k(x) P_k(x)`, where :math:`P_k` are :class:`Components`.

    Straight components are Gaussians, as in Appendix C.2.2. They share one covariance, which each
    rescales and stretches along an axis of its own: that takes :math:`O(p)` values a component,
    and spans all covariances of two targets. Walls cut each target off smoothly, and keep the
    density exact. All is learned as an offset from the least-squares fit. The last noise value
    picks the component.

    References:
        | Mixture Density Networks (Bishop, 1994)

    Arguments:
        x_features: The number :math:`d` of conditions.
        y_features: The number :math:`p` of targets.
        width: The width of the encoder.
        depth: Its number of residual blocks.
        components: The number :math:`K` of components.
        walls: The lower and upper walls with shape :math:`(2, p)`, if there are any.
        curved: Whether components can bend, after which they have no density.
    """

    walls: Tensor | None
    pace: Tensor
    start_factor: Tensor
    start_slopes: Tensor
    start_scale: Tensor

    def __init__(
        self,
        x_features: int,
        y_features: int,
        width: int,
        depth: int,
        components: int,
        walls: Tensor | None = None,
        curved: bool = False,
    ) -> None:
        super().__init__()

        p, related = y_features, y_features * (1 < y_features <= MOST_RELATED)
        self.noise_features, self.components = p + 2, components
        self.sizes = (components, p, p, related**2, (3 + curved) * p * components)

        self.features = Features(x_features, p)
        self.encoder = ResidualMLP(self.features.size, sum(self.sizes), width, depth, gated=True)
        zeroed(self.encoder)

        # The components start apart, and together have the variance of the residuals.
        own = self.encoder.last.bias.data[-self.sizes[-1] :].view(-1, p, components)
        offsets = torch.randn(p, components)
        own[0] = F.normalize(offsets - offsets.mean(1, keepdim=True)) * SPREAD * components**0.5
        own[1] = 0.5 * math.log(1 - SPREAD**2) * (components > 1)
        own[2].normal_(std=0.1 / math.sqrt(p))

        pace = torch.full((related, related), SLOPE_PACE).tril(-1)
        self.register_buffer("pace", pace, persistent=False)
        self.register_buffer("walls", walls, persistent=False)
        self.register_buffer("start_factor", torch.eye(p))
        self.register_buffer("start_slopes", torch.eye(p))
        self.register_buffer("start_scale", torch.ones(p, 1))

    def start_from(self, x: Tensor, y: Tensor) -> None:
        factor = self.features.start.scale[:, None] * self.features.start.correlation

        self.start_factor.copy_(factor)
        self.start_scale.copy_(factor.diagonal()[:, None])
        self.start_slopes.copy_(factor / self.start_scale)

    def forward(self, noise: Tensor, x: Tensor) -> Tensor:
        return self._chosen(noise, x)[0]

    def with_choices(self, noise: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        z, logits, chosen = self._chosen(noise, x)

        return z, logits.log_softmax(dim=1).gather(1, chosen)

    def draw(self, x: Tensor, n: int) -> Tensor:
        return self(torch.randn(len(x), self.noise_features, n, device=x.device).mT, x)

    def mixture(self, x: Tensor) -> tuple[Tensor, Components]:
        r"""Returns :math:`\log \pi` with shape :math:`(B, K)`, and all the components."""

        logits, own, shared = self._outputs(x)

        return logits.log_softmax(dim=1), self._components(own, *shared)

    def log_prob(self, x: Tensor, y: Tensor) -> Tensor:
        r"""Returns the log-densities :math:`(B,)` of pairs :math:`(B, d)` and :math:`(B, p)`."""

        log_weight, components = self.mixture(x)

        return (log_weight + components.log_prob(y[..., None], self.walls)).logsumexp(dim=1)

    def _chosen(self, noise: Tensor, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        r"""Returns the draws, the logits, and the component :math:`(B, M)` of each draw."""

        logits, own, shared = self._outputs(x)

        ends = logits.detach().softmax(dim=1).cumsum(dim=1)[:, :-1].contiguous()
        chosen = torch.searchsorted(ends, torch.special.ndtr(noise[..., -1]).contiguous())
        own = own.gather(2, chosen[:, None].expand(-1, own.shape[1], -1))

        return self._components(own, *shared).draws(noise.mT[:, :-1], self.walls).mT, logits, chosen

    def _outputs(self, x: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        features, guess = self.features(x)
        logits, *shared, own = self.encoder(features).split_with_sizes(self.sizes, dim=1)

        return LOGIT_PACE * logits, own.view(len(x), -1, self.components), [guess, *shared]

    def _components(
        self, own: Tensor, guess: Tensor, shift: Tensor, log_scale: Tensor, slopes: Tensor
    ) -> Components:
        offset, log_width, *shape = own.unflatten(1, (-1, guess.shape[1])).unbind(1)
        center = guess[..., None] + self.start_factor @ (offset + shift[..., None])
        scale = self.start_scale * soft_exp(log_scale[..., None])

        if len(self.pace):
            slopes = torch.addcmul(self.start_slopes, slopes.view(-1, *self.pace.shape), self.pace)
        else:
            slopes = self.start_slopes

        return Components(center, scale, slopes, log_width.clamp(-7, 7).exp(), *shape)

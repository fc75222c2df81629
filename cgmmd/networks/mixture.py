r"""A generator for vectors: a mixture whose components may be long and curved."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from cgmmd.networks.components import Components, mixed
from cgmmd.networks.conditionals import Conditionals
from cgmmd.networks.generators import soft_exp
from cgmmd.networks.layers import zeroed
from cgmmd.networks.trunk import TrunkGenerator, picked
from cgmmd.randomness import generator, normal, permutation

__all__ = ["MixtureGenerator"]

MOST_RELATED = 32  # with more targets, their shared correlation no longer depends on x
SPREAD = 0.5  # of the first centres, in deviations of the residuals
SLOPE_PACE = 0.5
SHARED_RANGE = 3.0  # of the log-scale: a component on an atom must not shrink the others with it
LEAST_FAR = 3
CHUNK_DRAWS, CHUNK_VALUES = 2**15, {"cpu": 2**21, "cuda": 2**26}
PROBED_ROWS, FAR = 20_000, 1.5  # in deviations beyond the usual length of a whitened residual


class MixtureGenerator(TrunkGenerator):
    r"""Draws from :math:`\sum_k \pi_k(x) P_k(x)`, with :class:`Components`.

    Straight components are Gaussians, as in Appendix C.2.2. They share one covariance, which each
    rescales and stretches along an axis of its own: that takes :math:`O(p)` values a component,
    and spans all covariances of two targets. Walls cut each target off smoothly, and keep the
    density exact. A component loses weight as it passes a wall, where it would otherwise pile up:
    :math:`\pi_k` has the factor :math:`m_k^{\min(1, 2 / p)}`, with its mass :math:`m_k` inside.

    References:
        | Mixture Density Networks (Bishop, 1994)

    Arguments:
        components: The number :math:`K` of components.
        curved: Whether components can bend, after which they have no density.
        logit_pace: The factor on the logits of :math:`\pi`, which sets how fast they are learned.
            The other arguments are those of :class:`TrunkGenerator`.
    """

    pace: Tensor
    mass_exponent: Tensor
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
        logit_pace: float = 1.0,
    ) -> None:
        p, related = y_features, y_features * (1 < y_features <= MOST_RELATED)
        sizes = components, p, p, related**2, (3 + curved) * p * components

        super().__init__(x_features, p, sizes, width, depth, walls)
        zeroed(self.encoder)

        self.noise_features, self.components, self.logit_pace = p + 2, components, logit_pace

        pace = torch.full((related, related), SLOPE_PACE).tril(-1)[..., None]
        self.register_buffer("pace", pace, persistent=False)
        self.register_buffer("mass_exponent", torch.tensor(min(2 / p, 1.0)))
        self.register_buffer("start_slopes", torch.eye(p))
        self.register_buffer("start_scale", torch.ones(p, 1, 1))

    def start_from(self, x: Tensor, y: Tensor) -> None:
        super().start_from(x, y)

        factor = self.start_factor
        self.start_scale.copy_(factor.diagonal()[:, None, None])
        self.start_slopes.copy_(factor / factor.diagonal()[:, None])

        if self.components == 1:  # which is the least-squares fit itself
            return

        with torch.no_grad():
            rows = permutation(len(x), x.device)[:PROBED_ROWS]
            residuals = (y[rows] - self.features.start(self.features.columns(x[rows]))).T
            residuals = torch.linalg.solve_triangular(factor, residuals, upper=False).T

            self._place(self.encoder.last.bias, residuals)

    def _place(self, bias: Tensor, residuals: Tensor) -> None:
        r"""Spreads the components over whitened residuals :math:`(N, p)`, with their variance."""

        p, own = residuals.shape[1], bias[-self.sizes[-1] :]
        offset, log_width, axis, *_ = own.view(-1, p, self.components)

        # Gradients cannot carry a component across a gap, so some start on the far residuals.
        far = residuals[residuals.norm(dim=1) > math.sqrt(p) + FAR]
        groups = _groups(far, (self.components + 2) // 4)
        near = self.components - len(groups)

        directions = normal(p, near, device=bias.device)
        directions = F.normalize(directions - directions.mean(dim=1, keepdim=True))
        offset[:, :near] = SPREAD * near**0.5 * directions
        log_width[:, :near] = 0.5 * math.log(1 - SPREAD**2) * (near > 1)
        axis.normal_(std=0.1 / math.sqrt(p), generator=generator(bias.device))

        for k, group in enumerate(groups, near):
            deviation, offset[:, k] = torch.std_mean(group, dim=0, correction=0)
            log_width[:, k] = deviation.clamp(min=0.3).log()
            log_share = math.log(near * len(group) / len(residuals))
            bias[k] = log_share / self.logit_pace

    def forward(self, noise: Tensor, x: Tensor) -> Tensor:
        return self._chosen(noise, x)[0]

    def chunk(self, n: int, rows: int, copies: int = 1) -> int:
        r"""Further draws at a condition need little memory, unless several `copies` share them."""

        p, values = len(self.gain), CHUNK_VALUES[self.gain.device.type]
        rows = 1 + min(rows - 1, values // sum(self.sizes)) // copies
        values //= 1 + (copies > 1) * (p // 4)

        return min(n * rows, max(CHUNK_DRAWS, rows), 1 + values // (4 * p))

    def with_choices(self, noise: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        z, logits, chosen = self._chosen(noise, x)

        return z, logits.log_softmax(dim=0).gather(0, chosen).T

    def mixture(self, x: Tensor) -> tuple[Tensor, Components]:
        r"""Returns :math:`\log \pi` with shape :math:`(K, B)`, and all the components."""

        logits, own, shared = self._parts(x)
        components = self._components(own, *shared)

        return self._logits(logits, lambda: components).log_softmax(dim=0), components

    def log_prob(self, x: Tensor, y: Tensor) -> Tensor:
        (log_weight, components), y = self.mixture(x), y.T.contiguous()[:, None]

        return (log_weight + components.log_prob(y, self.walls)).logsumexp(dim=0)

    def conditionals(self, x: Tensor, y: Tensor) -> Conditionals:
        log_weight, components = self.mixture(x)

        return components.conditionals(log_weight, y.T.contiguous()[:, None], self.walls)

    def _chosen(self, noise: Tensor, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        r"""Returns the draws, the logits, and the component :math:`(M, B)` of each draw."""

        (logits, own, shared), noise = self._parts(x), noise.permute(2, 1, 0)
        logits = self._logits(logits, lambda: self._components(own, *shared))
        chosen = picked(logits.detach()[:, None], torch.special.ndtr(noise[-1]))

        if len(logits) > 1:
            places = torch.arange(len(x), device=x.device).add(chosen, alpha=len(x)).flatten()
            own = own.flatten(1).index_select(1, places).view(-1, *chosen.shape)

        z = self._components(own, *shared).draws(noise[:-1], self.walls)

        return z.permute(2, 1, 0), logits, chosen

    def _parts(self, x: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        r"""Returns the logits, each component's own values, and those that all share."""

        guess, logits, *shared, own = self._outputs(x)
        own = own.view(-1, self.components, len(x))

        return self.logit_pace * logits, own, [guess, *shared]

    def _logits(self, logits: Tensor, components: Callable[[], Components]) -> Tensor:
        if self.walls is not None and self.components > 1:
            logits = torch.addcmul(logits, components().log_mass(self.walls), self.mass_exponent)

        return self._pruned(logits)

    def _components(
        self, own: Tensor, guess: Tensor, shift: Tensor, log_scale: Tensor, slopes: Tensor
    ) -> Components:
        offset, log_width, *shape = own.split(len(guess))
        center = self._center(guess, shift)[:, None] + mixed(self.start_factor, offset)
        scale = (
            self.start_scale * self.log_widening.exp() * soft_exp(log_scale[:, None], SHARED_RANGE)
        )

        if p := len(self.pace):
            slopes = torch.addcmul(self.start_slopes[..., None], slopes.view(p, p, -1), self.pace)
        else:
            slopes = self.start_slopes

        return Components(center, scale, slopes, F.hardtanh(log_width, -7, 7).exp(), *shape)


def _groups(points: Tensor, most: int) -> list[Tensor]:
    r"""Splits points :math:`(N, p)` among seeds, each of which is far from the earlier ones."""

    if len(points) < LEAST_FAR or not most:
        return []

    distances = (points - points[0]).norm(dim=1, keepdim=True)

    while distances.shape[1] < most and (nearest := distances.amin(dim=1)).max() > 1:
        seed = points[nearest.double().square().multinomial(1, generator=generator(points.device))]
        distances = torch.cat((distances, (points - seed).norm(dim=1, keepdim=True)), dim=1)

    return [points[distances.argmin(dim=1) == k] for k in range(distances.shape[1])]

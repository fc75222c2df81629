r"""The generator for vectors: a mixture whose components may be long and curved."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cgmmd.networks.committee import StackedLinear
from cgmmd.networks.components import Components, mixed
from cgmmd.networks.features import Features
from cgmmd.networks.generators import Generator, soft_exp
from cgmmd.networks.layers import ClosedForm, ResidualMLP, zeroed
from cgmmd.randomness import generator, normal, permutation

__all__ = ["MixtureGenerator"]

MOST_RELATED = 32  # with more targets, their shared correlation no longer depends on x
SPREAD = 0.5  # of the first centres, in deviations of the residuals
SLOPE_PACE = 0.5
SHARED_RANGE = 3.0  # of the log-scale: a component on an atom must not shrink the others with it
LEAST_FAR = 3
LEAST_COVERAGE, WIDENING, MOST_WIDENINGS, RANK_DRAWS, ATOM = 0.74, 1.1, 12, 32, 0.1
PROBED_ROWS, FAR = 20_000, 1.5  # in deviations beyond the usual length of a whitened residual


class MixtureGenerator(Generator, ClosedForm):
    r"""Draws from :math:`\sum_k \pi_k(x) P_k(x)`, with :class:`Components`.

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
        logit_pace: The factor on the logits of :math:`\pi`, which sets how fast they are learned.
        members: The number of encoders in a committee. Each draw picks one at random.
            :meth:`mixture` and :meth:`log_prob` then take the rows of each member in turn.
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
        logit_pace: float = 1.0,
        members: int = 1,
    ) -> None:
        super().__init__()

        p, related = y_features, y_features * (1 < y_features <= MOST_RELATED)
        self.noise_features, self.components, self.logit_pace = p + 2, components, logit_pace
        self.sizes = (components, p, p, related**2, (3 + curved) * p * components)

        self.features = Features(x_features, p, members)
        self.members = members
        linear = nn.Linear if members == 1 else partial(StackedLinear, members=members)
        self.encoder = ResidualMLP(self.features.size, sum(self.sizes), width, depth, True, linear)
        zeroed(self.encoder)

        # Where only the weights shift with x, the guess moves, and the modes must not follow it.
        self.gain = nn.Parameter(torch.zeros(p))

        pace = torch.full((related, related), SLOPE_PACE).tril(-1)[..., None]
        self.register_buffer("pace", pace, persistent=False)
        self.register_buffer("walls", walls, persistent=False)
        self.register_buffer("start_factor", torch.eye(p))
        self.register_buffer("start_slopes", torch.eye(p))
        self.register_buffer("start_scale", torch.ones(p, 1, 1))

    def start_from(self, x: Tensor, y: Tensor) -> None:
        factor = self.features.start.scale[:, None] * self.features.start.correlation

        self.start_factor.copy_(factor)
        self.start_scale.copy_(factor.diagonal()[:, None, None])
        self.start_slopes.copy_(factor / factor.diagonal()[:, None])

        with torch.no_grad():
            rows = permutation(len(x), x.device)[:PROBED_ROWS]
            residuals = (y[rows] - self.features.start(self.features.columns(x[rows]))).T
            residuals = torch.linalg.solve_triangular(factor, residuals, upper=False).T

            for bias in self.encoder.last.bias.view(self.members, -1):
                self._place(bias, residuals)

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

    def with_choices(self, noise: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        z, logits, chosen = self._chosen(noise, x)

        return z, logits.log_softmax(dim=0).gather(0, chosen).T

    def draw(self, x: Tensor, n: int) -> Tensor:
        return self(normal(self.noise_features, n, len(x), device=x.device).permute(2, 1, 0), x)

    def mixture(self, x: Tensor) -> tuple[Tensor, Components]:
        r"""Returns :math:`\log \pi` with shape :math:`(K, B)`, and all the components."""

        logits, own, shared = self._outputs(x)

        return logits.log_softmax(dim=0), self._components(own, *shared)

    def log_prob(self, x: Tensor, y: Tensor) -> Tensor:
        r"""Returns the log-densities :math:`(B,)` of pairs :math:`(B, d)` and :math:`(B, p)`."""

        (log_weight, components), y = self.mixture(x), y.T.contiguous()[:, None]

        return (log_weight + components.log_prob(y, self.walls)).logsumexp(dim=0)

    @torch.no_grad()
    def widen(self, x: Tensor, y: Tensor) -> None:
        r"""Widens each target until the members' 90% intervals hold 74% of their held-out pairs.

        Their disagreement adds about the rest. A target with an atom has no such intervals.
        """

        has_atom = (y == y.mode(dim=0).values).float().mean(dim=0) > ATOM

        for _ in range(MOST_WIDENINGS):
            log_weight, components = self.mixture(x)
            noise = normal(RANK_DRAWS, y.shape[1] + 1, *log_weight.shape, device=x.device)
            below = (components.draws(noise, self.walls) < y.T[:, None]).float().mean(dim=0)
            ranks = (below * log_weight.exp()).sum(dim=1)
            covered = ((ranks - 0.5).abs() < 0.45).float().mean(dim=1)

            if not (is_narrow := (covered < LEAST_COVERAGE) & ~has_atom).any():
                break

            self.start_scale[is_narrow] *= WIDENING

    def _chosen(self, noise: Tensor, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        r"""Returns the draws, the logits, and the component :math:`(M, B)` of each draw."""

        rows, noise = len(x), noise.permute(2, 1, 0)
        logits, own, shared = self._outputs(x if self.members == 1 else x.repeat(self.members, 1))

        if self.members > 1:  # the components of all members make one mixture
            logits = logits.log_softmax(dim=0).view(-1, rows)

        ends = logits.detach().softmax(dim=0).cumsum(dim=0)[:-1, None].clamp(max=1 - 1e-6)
        chosen = (torch.special.ndtr(noise[-1]) - ends).ceil_().sum(dim=0).long()
        noise = noise[:-1]

        if len(logits) > 1:
            places = torch.arange(rows, device=x.device).add(chosen, alpha=rows).flatten()
            own = own.flatten(1).index_select(1, places).view(-1, *chosen.shape)
        if self.members > 1:  # and each draw becomes a row, with what its member shares
            shared = [part.index_select(1, places % (self.members * rows)) for part in shared]
            own, noise = own.flatten(1)[:, None], noise.flatten(1)[:, None]

        z = self._components(own, *shared).draws(noise, self.walls)

        return z.view(-1, *chosen.shape).permute(2, 1, 0), logits, chosen

    def _outputs(self, x: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        (features, guess), last = self.features(x), self.encoder.last
        hidden = self.encoder.hidden(features)

        if self.members == 1:
            outputs = torch.addmm(last.bias[:, None], last.weight, hidden.T)
        else:
            outputs = last(hidden).T.contiguous()

        logits, *shared, own = outputs.split_with_sizes(self.sizes)
        own = own.view(-1, self.components, len(guess))

        return self.logit_pace * logits, own, [guess.T, *shared]

    def _components(
        self, own: Tensor, guess: Tensor, shift: Tensor, log_scale: Tensor, slopes: Tensor
    ) -> Components:
        offset, log_width, *shape = own.split(len(guess))
        center = torch.addmm(guess.addcmul(guess, self.gain[:, None]), self.start_factor, shift)[
            :, None
        ]
        center = center + mixed(self.start_factor, offset)
        scale = self.start_scale * soft_exp(log_scale[:, None], SHARED_RANGE)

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

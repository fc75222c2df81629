r"""A generator that draws from a mixture of full-covariance Gaussians."""

import math

import torch
from torch import Tensor

from cgmmd.generators import Generator, soft_exp
from cgmmd.networks import ClosedForm, LeastSquares, ResidualMLP, zeroed
from cgmmd.truncation import TruncatedNormal

__all__ = ["MixtureGenerator"]


class MixtureGenerator(Generator, ClosedForm):
    r"""Draws from :math:`\sum_k \pi_k(x) N(\mu_k(x), \Sigma_k(x))` (Appendix C.2.2).

    Within a component, each target is a regression on the earlier ones,
    :math:`y_i = \mu_i + \sum_{j < i} A_{ij} (y_j - \mu_j) + \sigma_i \eta_i`, which spans every
    covariance and lets walls cut one target at a time with an exact density. The components start
    around the least-squares fit. The last noise value picks one.

    References:
        | Mixture Density Networks (Bishop, 1994)

    Arguments:
        x_features: The number :math:`d` of conditions.
        y_features: The number :math:`p` of targets.
        width: The width of the encoder.
        depth: Its number of residual blocks.
        components: The number :math:`K` of components.
        walls: The lower and upper walls with shape :math:`(2, p)`, if there are any.
        diagonal: Whether :math:`A` is zero, for targets that are too many to relate in pairs.
    """

    walls: Tensor | None
    below: Tensor
    offsets: Tensor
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
        diagonal: bool = False,
    ) -> None:
        super().__init__()

        p, self.diagonal = y_features, diagonal
        below = torch.tril_indices(0 if diagonal else p, p, -1)
        self.noise_features, self.sizes = p + 1, (1, p, p, below.shape[1])

        self.start = LeastSquares(x_features, p)
        self.encoder = zeroed(
            ResidualMLP(x_features, components * sum(self.sizes), width, depth, gated=True)
        )

        self.register_buffer("walls", walls, persistent=False)
        self.register_buffer("below", below, persistent=False)
        self.register_buffer("offsets", torch.randn(components, p) * 0.3 / math.sqrt(p))
        self.register_buffer("start_slopes", torch.zeros(self.sizes[-1]))
        self.register_buffer("start_scale", torch.ones(p))

    def start_from(self, x: Tensor, y: Tensor) -> None:
        factor = torch.eye(y.shape[1]).to(y) if self.diagonal else self.start.correlation
        self.start_slopes.copy_(-(factor / factor.diagonal()).inverse()[*self.below])
        self.start_scale.copy_(self.start.scale * factor.diagonal())
        self.offsets.copy_(self.offsets @ factor.T)

    def forward(self, noise: Tensor, x: Tensor) -> Tensor:
        return self.with_choices(noise, x)[0]

    def with_choices(
        self, noise: Tensor, x: Tensor, in_turn: bool = False
    ) -> tuple[Tensor, Tensor]:
        log_weight, *parameters = self._components(x)

        thresholds = log_weight.detach().exp().cumsum(dim=1)[:, :-1].contiguous()
        chosen = torch.searchsorted(thresholds, torch.special.ndtr(noise[..., -1]))
        mean, scale, slopes = (t.take_along_dim(chosen[..., None], dim=1) for t in parameters)

        def draw(center: Tensor, i: int | slice) -> Tensor:
            if self.walls is None:
                return center + scale[..., i] * noise[..., i]

            law = TruncatedNormal.between(center, scale[..., i], self.walls[:, i])

            return law.transport(noise[..., i])

        if self.diagonal:
            return draw(mean, slice(mean.shape[-1])), log_weight.gather(1, chosen)

        z = noise[..., :0]

        for i, row in enumerate(slopes.split(list(range(mean.shape[-1])), dim=-1)):
            center = mean[..., i] + (row * (z - mean[..., :i])).sum(dim=-1)
            z = torch.cat((z, draw(center, i)[..., None]), dim=-1)

        return z, log_weight.gather(1, chosen)

    def log_prob(self, x: Tensor, y: Tensor) -> Tensor:
        r"""Returns the log-densities :math:`(B,)` of pairs :math:`(B, d)` and :math:`(B, p)`."""

        log_weight, mean, scale, slopes = self._components(x)

        rows, columns = self.below
        center = mean.index_add(2, rows, slopes * (y[:, None] - mean).index_select(2, columns))
        normaliser = scale * math.sqrt(2 * math.pi)

        if self.walls is not None:
            law = TruncatedNormal.between(center, scale, self.walls)
            center, normaliser = law.center, normaliser * law.mass()

        log_density = -0.5 * ((y[:, None] - center) / scale).square() - normaliser.log()

        return torch.logsumexp(log_weight + log_density.sum(dim=-1), dim=1)

    def _components(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        r"""Returns :math:`\log \pi`, :math:`\mu`, :math:`\sigma` and the entries of :math:`A`."""

        outputs = self.encoder(x).unflatten(1, (len(self.offsets), -1))
        logits, shift, log_scale, slopes = outputs.split(self.sizes, dim=-1)
        rows, columns = self.start.scale[self.below]

        return (
            logits[..., 0].log_softmax(dim=1),
            self.start(x)[:, None] + self.start.scale * (shift + self.offsets),
            self.start_scale * soft_exp(log_scale),
            (self.start_slopes + slopes) * (rows / columns),
        )

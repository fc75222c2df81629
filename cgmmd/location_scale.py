r"""The default generator: a location, a scale and a shape in each of a few branches."""

import torch
from torch import Tensor, nn

from cgmmd.generators import Generator, soft_exp
from cgmmd.modes import separate_modes
from cgmmd.networks import LeastSquares, ResidualMLP, zeroed
from cgmmd.truncation import TruncatedNormal

__all__ = ["LocationScaleGenerator"]

PROBED_ROWS, PROBING_DRAWS = 4096, 16
FAR = 2.5  # from a missed target to the nearest draw, in radii that hold three quarters of them
LEAST_MISSED, LEAST_MISSED_SHARE = 3, 0.005


class LocationScaleGenerator(Generator):
    r"""The generator :math:`\mu_c(x, s_1) + \sigma_c(x, s_1) \odot (C \eta + f_c(\eta, s, x))`,
    where :math:`s` holds the signs of the noise, and the branch :math:`c` has chance
    :math:`\pi_c(x)`.

    It starts as the least-squares fit with Gaussian residuals, and learns offsets from that. The
    signs let it cut a Gaussian into modes with no bridge between them. Gradients through draws
    lose a rare, far mode, so it has one branch until :meth:`branch_out` finds such modes. The
    condition is encoded once for all its draws. Walls cut the draws off smoothly.

    Arguments:
        x_features: The number :math:`d` of conditions.
        y_features: The number :math:`p` of targets.
        width: The width of the encoder and of the shape network :math:`f`.
        depth: The number of residual blocks in each.
        extra_noise: The number of noise values beyond :math:`p`, which only :math:`f` sees.
        walls: The lower and upper walls with shape :math:`(2, p)`, if there are any.
        most_branches: The most branches to have.
    """

    walls: Tensor | None
    weights: Tensor
    modes: Tensor

    def __init__(
        self,
        x_features: int,
        y_features: int,
        width: int,
        depth: int,
        extra_noise: int,
        walls: Tensor | None = None,
        most_branches: int = 1,
    ) -> None:
        super().__init__()

        p = y_features
        self.noise_features = p + extra_noise
        self.sizes = (most_branches, most_branches * 4 * p, width)

        self.start = LeastSquares(x_features, p)
        self.encoder = ResidualMLP(x_features, sum(self.sizes), width, depth, gated=True)
        self.shape = zeroed(ResidualMLP(2 * self.noise_features, p, width, depth))
        self.branch_context = nn.Parameter(torch.zeros(most_branches * width))
        zeroed(self.encoder, sum(self.sizes[:2]))

        # Each branch starts with a weight, a mean and a deviation. Unused ones have no weight.
        self.register_buffer("weights", torch.eye(most_branches)[0].clone())
        self.register_buffer("modes", torch.ones(most_branches, 2, p))
        self.register_buffer("walls", walls, persistent=False)
        self.modes[:, 0] = 0

    @property
    def branches(self) -> int:
        return int(self.weights.count_nonzero())

    @torch.no_grad()
    def branch_out(self, x: Tensor, y: Tensor) -> None:
        r"""Adds a branch for each mode of the targets that no draw comes near."""

        x, y, most = x[:PROBED_ROWS], y[:PROBED_ROWS], len(self.weights)
        z = torch.cat([self.draw(part, PROBING_DRAWS) for part in x.split(256)]) / self.start.scale
        y, center = y / self.start.scale, z.median(dim=1).values

        radius = (z - center[:, None]).norm(dim=2).quantile(0.75, dim=1)
        missed = (z - y[:, None]).norm(dim=2).amin(dim=1) > FAR * radius

        if most == 1 or missed.sum() < max(LEAST_MISSED, LEAST_MISSED_SHARE * len(y)):
            return

        weights, mean, variance = separate_modes((y - center)[missed], most - 1)
        new, share = slice(1, 1 + len(weights)), missed.float().mean().clamp(max=0.5)

        self.weights[0], self.weights[new] = 1 - share, share * weights
        self.modes[new] = torch.stack((mean, variance.sqrt()), dim=1)

        # The new branches move with x as the first one does, and have no other offset yet.
        for parameter in self.encoder.last.parameters():
            logits, offsets, _ = parameter.split(self.sizes)
            offsets = offsets.unflatten(0, (most, 4, -1))
            logits[:], offsets[1:], offsets[1:, 0] = 0, 0, offsets[0, 0]

    def forward(self, noise: Tensor, x: Tensor) -> Tensor:
        return self.with_choices(noise, x)[0]

    def with_choices(
        self, noise: Tensor, x: Tensor, in_turn: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        logits, offsets, context = self.encoder(x).split(self.sizes, dim=-1)
        offsets = offsets.unflatten(1, (len(self.weights), -1))

        if (count := self.branches) == 1:
            return self._shaped(noise, x, offsets[:, :1], context[:, None], None), None

        log_weight = (self.weights[:count].log() + logits[:, :count]).log_softmax(dim=1)

        if in_turn:
            branch = torch.arange(noise.shape[1], device=x.device).expand(len(x), -1) % count
        else:
            thresholds = log_weight.detach().exp().cumsum(dim=1)[:, :-1].contiguous()
            branch = torch.searchsorted(thresholds, torch.rand(noise.shape[:2], device=x.device))

        offsets = offsets.take_along_dim(branch[..., None], dim=1)
        context = context[:, None] + self.branch_context.view(len(self.weights), -1)[branch]
        z = self._shaped(noise, x, offsets, context, self.modes[branch])

        return z, log_weight.gather(1, branch)

    def _shaped(
        self, noise: Tensor, x: Tensor, offsets: Tensor, context: Tensor, modes: Tensor | None
    ) -> Tensor:
        (common, by_sign), signs = offsets.chunk(2, dim=-1), noise.sign()
        shift, log_scale = torch.addcmul(common, signs[..., :1], by_sign).chunk(2, dim=-1)
        scale = self.start.scale * soft_exp(log_scale)

        if modes is not None:
            shift, scale = shift + modes[..., 0, :], scale * modes[..., 1, :]

        center = torch.addcmul(self.start(x)[:, None], shift, self.start.scale)
        u = noise[..., : shift.shape[-1]] @ self.start.correlation.T
        u = u + self.shape(torch.cat((noise, signs), dim=-1), context)

        if self.walls is None:
            return torch.addcmul(center, scale, u)

        return TruncatedNormal.between(center, scale, self.walls).transport(u)

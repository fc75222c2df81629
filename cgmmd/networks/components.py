r"""The components of a mixture: Gaussians that may be long, curved and cut off at walls.

Tensors have the axes (targets, components, rows). With rows last, operations stay vectorised
however few the targets and the components are.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from cgmmd.data.truncation import NO_WALL, TruncatedNormal
from cgmmd.networks.conditionals import Conditionals

__all__ = ["Components", "mixed", "unmixed"]

FEW_TARGETS = 5  # up to here, plain products and sums beat a batch of tiny matrix products


class Components(NamedTuple):
    r"""The laws of :math:`\mu + \sigma \odot A (s \odot \eta + w t + b (t^2 - 1))`.

    Arguments:
        center: :math:`\mu`, with shape :math:`(p, K, B)`.
        scale: The shared :math:`\sigma`, with shape :math:`(p, 1, B)`.
        slopes: The shared unit lower triangle :math:`A`: :math:`(p, p, B)`, or :math:`(p, p)`.
        width: :math:`s`, with shape :math:`(p, K, B)`.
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
        r"""Maps normal noise :math:`(*, p + 1, K, B)` to draws :math:`(*, p, K, B)`."""

        eta, t = noise.split_with_sizes((len(self.center), 1), dim=-3)

        if self.bend is None:
            u = torch.addcmul(self.width * eta, self.axis, t)
        else:  # a uniform t gives pieces with sharp ends, which join into a curve
            t = math.sqrt(3) * torch.erf(t / math.sqrt(2))
            u = torch.addcmul(torch.addcmul(self.width * eta, self.axis, t), self.bend, t * t - 1)

        if walls is None:
            return torch.addcmul(self.center, self.scale, mixed(self.slopes, u))

        law, deviation = self._cut(walls)

        return law.transport(mixed(self.slopes, u) / deviation)

    def log_prob(self, y: Tensor, walls: Tensor | None) -> Tensor:
        r"""Returns the log-densities :math:`(K, B)` of straight components at :math:`(p, 1, B)`."""

        offset, log_slope, _ = self._offsets(y, walls)
        log_slope = log_slope - (math.sqrt(2 * math.pi) * self.scale).log()

        # In units of the widths the covariance is I + w wᵀ, which has a closed inverse.
        u, w = unmixed(self.slopes, offset) / self.width, self.axis / self.width
        stretch = 1 + (w * w).sum(dim=0)
        along = (u * w).sum(dim=0) / stretch

        # As a sum of squares, the form cannot round to a negative value that training would seek.
        u = torch.addcmul(u, w, along, value=-1)
        across = torch.addcmul(log_slope, u, u, value=-0.5) - self.width.log()

        return across.sum(dim=0).sub(along * along + stretch.log(), alpha=0.5)

    def conditionals(self, log_weight: Tensor, y: Tensor, walls: Tensor | None) -> Conditionals:
        r"""Conditions straight components on each target of :math:`(p, 1, B)` in turn."""

        offset, log_slope, cut = self._offsets(y, walls)
        earlier = torch.ones(len(y), len(y), device=y.device).tril(-1)

        # The earlier targets tell how far along its axis a component's draw lies.
        u, w = unmixed(self.slopes, offset), self.axis / self.width
        slope = self.axis / (1 + mixed(earlier, w * w))
        residual = torch.addcmul(u, slope, mixed(earlier, w * u / self.width), value=-1)
        scale = torch.addcmul(self.width * self.width, slope, self.axis).sqrt()

        z = residual / scale
        log_density = torch.addcmul(log_slope - scale.log(), z, z, value=-0.5)
        log_weight = (log_weight + mixed(earlier, log_density.clamp(min=-1e4))).log_softmax(dim=1)

        if cut is None:
            mean = torch.addcmul(y, self.scale, residual, value=-1)
            return Conditionals(log_weight, mean, self.scale * scale)

        law, deviation = cut

        return Conditionals(log_weight, (offset - residual) / deviation, scale / deviation, law)

    def log_mass(self, walls: Tensor) -> Tensor:
        r"""Returns roughly the log-mass :math:`(K, B)` that each has inside its nearest walls."""

        low, high = walls.clamp(-NO_WALL, NO_WALL)[..., None, None]
        inside = torch.minimum(self.center - low, high - self.center) / self.scale
        inside = inside * torch.addcmul(self.width * self.width, self.axis, self.axis).rsqrt()

        return F.hardtanh(inside * -math.sqrt(0.5), -4, 4).erfc().mul(0.5).log().sum(dim=0)

    def _offsets(
        self, y: Tensor, walls: Tensor | None
    ) -> tuple[Tensor, Tensor | float, tuple[TruncatedNormal, Tensor] | None]:
        r"""Undoes the walls, centre and scale. Also returns the walls' log-slope and the cut."""

        if walls is None:
            return (y - self.center) / self.scale, 0.0, None

        law, deviation = self._cut(walls)
        noise, log_slope = law.inverse(y)

        return noise * deviation, log_slope, (law, deviation)

    def _cut(self, walls: Tensor) -> tuple[TruncatedNormal, Tensor]:
        r"""Returns each target's law within the walls, and its deviation in units of the scale."""

        across = mixed(self.slopes * self.slopes, self.width * self.width)
        along = mixed(self.slopes, self.axis)
        deviation = torch.addcmul(across, along, along).sqrt()
        law = TruncatedNormal.between(self.center, self.scale * deviation, walls[..., None, None])

        return law, deviation


def mixed(matrix: Tensor, u: Tensor) -> Tensor:
    r"""Multiplies :math:`(*, p, K, B)` by one :math:`(p, p)` matrix, or by one for each row."""

    if matrix.ndim == 2 or matrix.shape[2] == 1:
        return (matrix.flatten(1) @ u.flatten(-2)).view(u.shape)
    if len(matrix) <= FEW_TARGETS:
        return (matrix[:, :, None] * u.unsqueeze(-4)).sum(dim=-3)

    return torch.einsum(
        "ijb,...jkb->...ikb", matrix.permute(2, 0, 1).contiguous().movedim(0, 2), u
    ).contiguous()


def unmixed(slopes: Tensor, u: Tensor) -> Tensor:
    r"""Inverts :func:`mixed` for unit lower triangles."""

    def solve(left: Tensor, right: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(left, right, upper=False, unitriangular=True)

    if slopes.ndim == 2:
        return solve(slopes, u.flatten(-2)).contiguous().view(u.shape)

    inverse = solve(slopes.movedim(2, 0), torch.eye(len(slopes), device=u.device))

    return mixed(inverse.movedim(0, 2).contiguous(), u)

r"""The standard normal law, cut off at walls."""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor

__all__ = ["TruncatedNormal"]

NO_WALL = 1e6  # stands for an infinite wall, which would spoil gradients
MARGIN = 3.0  # how many deviations a centre may lie beyond a wall
CORE = 5.0  # the deviations within which float32 resolves probabilities
LEAST_TAIL = 0.5 * math.erfc(CORE / math.sqrt(2))


class TruncatedNormal(NamedTuple):
    r"""The law of :math:`\mu + \sigma U`, where :math:`U` is normal and cut off at :math:`[a, b]`.

    Arguments:
        center: The centres :math:`\mu`.
        scale: The scales :math:`\sigma`.
        a: The lower walls, in deviations from the centre.
        b: The upper walls, likewise.
    """

    center: Tensor
    scale: Tensor
    a: Tensor
    b: Tensor

    @classmethod
    def between(cls, center: Tensor, scale: Tensor, walls: Tensor) -> Self:
        r"""Cuts off at `walls`, after moving the centre near enough to leave mass between them."""

        low, high = walls.clamp(-NO_WALL, NO_WALL)
        center = center.clamp(low - MARGIN * scale, high + MARGIN * scale)

        return cls(center, scale, (low - center) / scale, (high - center) / scale)

    def mass(self) -> Tensor:
        r"""Returns :math:`\Phi(b) - \Phi(a)`."""

        return (_cdf(self.b) - _cdf(self.a)).clamp(min=1e-7)

    def transport(self, u: Tensor) -> Tensor:
        r"""Maps normal noise to draws by :math:`U = \Phi^{-1}(\Phi(a) + \Phi(u) \, mass)`."""

        # Count from the nearer tail, where probabilities keep their precision.
        upper = u > 0
        sign, core = 1 - 2 * upper.to(u.dtype), u.clamp(-CORE, CORE)
        tail = torch.where(upper, _cdf(-self.b), _cdf(self.a)) + self.mass() * _cdf(sign * core)
        cut = sign * torch.special.ndtri(tail.clamp(1e-12, 1 - 1e-7)) + (u - core)

        return self.center + self.scale * cut.clamp(self.a, self.b)

    def noise_of(self, y: Tensor) -> Tensor:
        r"""Inverts :meth:`transport`, which takes the walls to infinity."""

        cut = (y - self.center) / self.scale
        below, above = _cdf(cut) - _cdf(self.a), _cdf(-cut) - _cdf(-self.b)
        u = torch.special.ndtri((below.minimum(above) / self.mass()).clamp(min=LEAST_TAIL))
        u = u.where(below < above, -u)

        return torch.where((cut.abs() > CORE) & (u.abs() >= CORE - 1e-3), cut, u)


def _cdf(u: Tensor) -> Tensor:
    return 0.5 * torch.erfc(u.clamp(-9, 9) / -math.sqrt(2))

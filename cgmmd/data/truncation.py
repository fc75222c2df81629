r"""The standard normal law, cut off at walls."""

import math
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

__all__ = ["NO_WALL", "TruncatedNormal"]

NO_WALL = 1e6  # stands for an infinite wall, which would spoil gradients
MARGIN = 3.0  # how many deviations a centre may lie beyond a wall
CORE = 5.0  # the deviations within which float32 resolves probabilities: beyond, maps are linear
ROOT_2 = math.sqrt(2)


class TruncatedNormal(NamedTuple):
    r"""The law of :math:`\mu + \sigma U`, where :math:`U` is normal and cut off at :math:`[a, b]`.

    Arguments:
        center: The centres :math:`\mu`.
        scale: The scales :math:`\sigma`.
        walls: The lower and the upper walls.
        lower: :math:`2 \Phi(a) - 1`, in float64, in which levels near ±1 keep their precision.
        mass: :math:`\Phi(b) - \Phi(a)`.
    """

    center: Tensor
    scale: Tensor
    walls: tuple[Tensor, Tensor]
    lower: Tensor
    mass: Tensor

    @classmethod
    def between(cls, center: Tensor, scale: Tensor, walls: Tensor) -> Self:
        r"""Cuts off at `walls`, after moving the centre near enough to leave mass between them."""

        low, high = walls.clamp(-NO_WALL, NO_WALL)
        center = center + F.relu(low - center.add(scale, alpha=MARGIN))
        center = center - F.relu(center.sub(scale, alpha=MARGIN) - high)

        unit = 1 / (ROOT_2 * scale)
        lower, upper = (F.hardtanh((wall - center) * unit, -5, 5).erf() for wall in (low, high))
        mass = F.threshold((upper - lower) / 2, 1e-6, 1e-6)

        return cls(center, scale, (low, high), lower.double(), mass)

    def transport(self, u: Tensor) -> Tensor:
        r"""Maps normal noise to draws by :math:`U = \Phi^{-1}(\Phi(a) + \Phi(u) \, mass)`."""

        core = F.hardtanh(u, -CORE, CORE)
        level = self.lower + torch.addcmul(self.mass, self.mass, torch.erf(core / ROOT_2)).double()
        cut = _inverse(level, 1e-12).to(u.dtype)
        y = torch.addcmul(self.center, self.scale, (u - core).add(cut, alpha=ROOT_2))

        with torch.no_grad():  # only rounding and the linear tails pass a wall
            return y.clamp_(*self.walls)

    def noise_of(self, y: Tensor) -> Tensor:
        r"""Inverts :meth:`transport`, and takes the walls five deviations out."""

        cut = (y - self.center) / self.scale
        core = F.hardtanh(cut, -CORE, CORE)
        level = (torch.erf(core.double() / ROOT_2) - self.lower) / self.mass - 1

        return (cut - core).add(_inverse(level, math.erfc(CORE / ROOT_2)).to(y.dtype), alpha=ROOT_2)

    def inverse(self, y: Tensor) -> tuple[Tensor, Tensor]:
        r"""Returns :meth:`noise_of`, and the logarithm of its slope in units of the scale."""

        noise, cut = self.noise_of(y), (y - self.center) / self.scale

        return noise, torch.addcmul(-self.mass.log(), noise - cut, noise + cut, value=0.5)


def _inverse(level: Tensor, margin: float) -> Tensor:
    return F.hardtanh(level, margin - 1, 1 - margin).erfinv()  # unlike clamp, one pass backwards

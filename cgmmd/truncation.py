r"""The standard normal law, cut off at walls."""

import math
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

__all__ = ["TruncatedNormal"]

NO_WALL = 1e6  # stands for an infinite wall, which would spoil gradients
MARGIN = 3.0  # how many deviations a centre may lie beyond a wall
CORE = 4.0  # the deviations within which float32 resolves probabilities: beyond, maps are linear
ROOT_2 = math.sqrt(2)


class TruncatedNormal(NamedTuple):
    r"""The law of :math:`\mu + \sigma U`, where :math:`U` is normal and cut off at :math:`[a, b]`.

    Arguments:
        center: The centres :math:`\mu`.
        scale: The scales :math:`\sigma`.
        walls: The lower and the upper walls.
        middle: :math:`\Phi(a) + \Phi(b) - 1`.
        mass: :math:`\Phi(b) - \Phi(a)`.
    """

    center: Tensor
    scale: Tensor
    walls: tuple[Tensor, Tensor]
    middle: Tensor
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

        return cls(center, scale, (low, high), lower + mass, mass)

    def transport(self, u: Tensor) -> Tensor:
        r"""Maps normal noise to draws by :math:`U = \Phi^{-1}(\Phi(a) + \Phi(u) \, mass)`."""

        core = F.hardtanh(u, -CORE, CORE)
        cut = _inverse(torch.addcmul(self.middle, self.mass, torch.erf(core / ROOT_2)))
        y = torch.addcmul(self.center, self.scale, (u - core).add(cut, alpha=ROOT_2))

        return y + (y.detach().clamp(*self.walls) - y.detach())

    def noise_of(self, y: Tensor) -> Tensor:
        r"""Inverts :meth:`transport`, and takes the walls about five deviations out."""

        cut = (y - self.center) / self.scale
        core = F.hardtanh(cut, -CORE, CORE)
        u = _inverse((torch.erf(core / ROOT_2) - self.middle) / self.mass)

        return (cut - core).add(u, alpha=ROOT_2)


def _inverse(level: Tensor) -> Tensor:
    return F.hardtanh(level, -1 + 1e-6, 1 - 1e-6).erfinv()  # unlike clamp, one pass backwards

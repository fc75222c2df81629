r"""Seeded problems of many shapes, on which to judge a default that was chosen on others."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor
from torch.distributions import Chi2

from benchmarks.tasks.base import Task
from cgmmd.options import Options
from cgmmd.randomness import derive_seed, seeded

__all__ = ["RandomOptions", "RandomProblem"]

OBSERVATIONS, UNITS = 5, 6


@dataclass(frozen=True)
class RandomOptions(Options):
    r"""
    Arguments:
        problem: The seed of the problem. Those from 0 to 11 are for reports, so tune from 100.
    """

    problem: Annotated[int, Field(ge=0)] = 0


class RandomProblem(Task):
    r"""The distribution of :math:`Y = \mu(X) + \sigma(X) \odot Q (c_K(X) + B(\epsilon))`, for
    normal :math:`X`.

    The noise :math:`\epsilon` may be skewed and have Student's tails. :math:`B` bends some targets
    along others and splits some in two, :math:`K` is one of up to four modes, and :math:`Q` may
    rotate. :math:`\mu`, :math:`\sigma`, :math:`c_K`, the bends and the modes' probabilities are
    smooth random functions of a few columns of x, and other columns are idle. Bounds reflect a
    target.

    Attributes:
        traits: What the seed chose.
    """

    version = 1
    options: RandomOptions
    is_pure = True

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)

        with seeded(derive_seed("random problem", self.options.problem)):
            self.traits = traits = {
                "targets": _one_of(1, 2, 2, 3, 3, 4, 5, 6, 8),
                "active": _one_of(1, 2, 3, 4, 6),
                "idle": _one_of(0, 0, 0, 3, 10, 30),
                "modes": _one_of(1, 1, 2, 3, 4),
                "split": _one_of(0, 0, 0.4),
                "bent": _one_of(0, 0.4, 0.8),
                "skew": _one_of(0, 0.4, 0.8),
                "freedom": _one_of(math.inf, math.inf, 8, 3),
                "heteroscedasticity": _one_of(0, 0.3, 0.6),
                "bounded": _one_of(0, 0, 0.5, 1),
                "rotated": _one_of(False, True),
            }
            p, d, modes = traits["targets"], traits["active"], traits["modes"]

            self._columns = torch.randperm(d + traits["idle"])
            self._waves = torch.randn(d, UNITS) / math.sqrt(d), 2 * math.pi * torch.rand(UNITS)
            self._mixing = torch.randn(d + UNITS, 3 * p + modes * (p + 1)) / math.sqrt(d + UNITS)
            self._centers = 2.5 * torch.randn(modes, p)
            self._widths = (0.3 * torch.randn(modes, p)).exp()
            self._skew = traits["skew"] * (2 * torch.rand(p) - 1)
            self._is_split = torch.rand(p) < traits["split"]
            self._parents = {
                j: int(torch.randint(j, ())) for j in range(1, p) if torch.rand(()) < traits["bent"]
            }
            self._rotation = torch.linalg.qr(torch.randn(p, p)).Q
            self._order, self._noise = torch.randperm(p), _one_of(0.2, 0.5, 1.0)

            self._box = torch.tensor([[-math.inf], [math.inf]]).repeat(1, p)
            box = self._pairs(4000)[1].quantile(torch.tensor([0.08, 0.92]), dim=0)
            is_bounded = torch.rand(p) < traits["bounded"]
            self._box = box.where(is_bounded & (torch.rand(2, p) < 0.75), self._box)

            self.bounds = tuple(self._box.tolist()) if self._box.isfinite().any() else None
            self.observations = torch.randn(OBSERVATIONS, len(self._columns))

    def _pairs(self, n: int) -> tuple[Tensor, Tensor]:
        x = torch.randn(n, len(self._columns))

        return x, self.conditional(x, 1)[:, 0]

    def conditional(self, x: Tensor, n: int) -> Tensor:
        p, modes = self.traits["targets"], self.traits["modes"]
        active, (frequencies, phases) = x[:, self._columns[: self.traits["active"]]], self._waves

        functions = torch.cat((active, (active @ frequencies + phases).sin()), dim=1) @ self._mixing
        mean, log_scale, bend, logits, shifts = functions.split([p, p, p, modes, modes * p], dim=1)
        mode, rows = logits.softmax(dim=1).multinomial(n, True), torch.arange(len(x))[:, None]

        centers = self._centers + shifts.view(-1, modes, p)
        u = centers[rows, mode] + self._widths[mode] * self._shape(bend[:, None], n)
        u = (u @ self._rotation if self.traits["rotated"] else u)[..., self._order]
        scale = self._noise * (self.traits["heteroscedasticity"] * log_scale).exp()

        return _reflected(1.5 * mean[:, None] + scale[:, None] * u, *self._box)

    def _shape(self, bend: Tensor, n: int) -> Tensor:
        r"""Returns :math:`B(\epsilon)` with shape :math:`(B, n, p)`."""

        noise = torch.randn(len(bend), n, bend.shape[2])

        if math.isfinite(freedom := self.traits["freedom"]):
            noise = noise * (freedom / Chi2(float(freedom)).sample(noise.shape)).sqrt()

        noise = (noise.asinh() + self._skew).sinh()
        noise = (0.35 * noise + 1.2 * torch.randn_like(noise).sign()).where(self._is_split, noise)

        for j, parent in self._parents.items():
            along, strength = noise[..., parent], 1 + 0.5 * bend[..., j].tanh()
            curve = 1.5 * (1.5 * along).sin() if j % 2 == 0 else 2 * (1 + along**2).sqrt() - 3
            noise[..., j] = 0.35 * noise[..., j] + strength * curve

        return noise


def _one_of(*values: Any) -> Any:
    return values[int(torch.randint(len(values), ()))]


def _reflected(y: Tensor, low: Tensor, high: Tensor) -> Tensor:
    y = torch.where(y < low, 2 * low - y, torch.where(y > high, 2 * high - y, y))
    room = high - low
    folded = high - ((y - low) % (2 * room) - room).abs()

    return folded.where(room.isfinite(), y).clamp(low, high)

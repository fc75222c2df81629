r"""A fitted method before a task, and the draws that the metrics share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from benchmarks.tasks.base import Reference, Task
from cgmmd.randomness import derive_seed
from cgmmd.sampler import Sampler

__all__ = ["Exam", "HeldOut", "Trial"]

HELD_OUT_PAIRS, SMOKE_SIZE = 2000, 200
DRAWS_PER_PAIR = 19  # they cut the line into 20 equally likely parts
HELD_OUT_IMAGES, SMOKE_IMAGES = 1000, 8
MANY_DRAWS_IMAGES, MANY_DRAWS_VALUES = 256, 2**21  # larger images are fewer, to fit in memory


class Exam(NamedTuple):
    r"""What every method is asked, for one task and seed.

    Arguments:
        x: The held-out conditions.
        y: The held-out targets.
        reference: Exact draws at some observations, if the task has them.
        quick: Whether the metrics only need to show that they run.
    """

    x: Tensor
    y: Tensor
    reference: Reference | None
    quick: bool

    @classmethod
    def of(cls, task: Task, seed: int, quick: bool) -> "Exam":
        reference = task.reference

        if quick and reference is not None:
            reference = Reference(reference.observations, reference.draws[:, :SMOKE_SIZE])

        if task.pixel_range is None:
            count = SMOKE_SIZE if quick else HELD_OUT_PAIRS
        else:
            count = SMOKE_IMAGES if quick else HELD_OUT_IMAGES

        x, y = task.pairs(min(count, task.available("held out") or count), seed, "held out")

        return cls(x, y, reference, quick)

    def to(self, device: torch.device) -> "Exam":
        reference = self.reference and Reference(*(part.to(device) for part in self.reference))

        return Exam(self.x.to(device), self.y.to(device), reference, self.quick)


class HeldOut(NamedTuple):
    r"""Pairs and draws in the task's standard units: :math:`(N, d), (N, p), (N, M, p)`."""

    x: Tensor
    y: Tensor
    draws: Tensor


@dataclass
class Trial:
    r"""
    Arguments:
        task: The task.
        exam: Its questions.
        samplers: One fitted sampler, or one for each observation if the method needs that.
        seed: The seed of the draws.
    """

    task: Task
    exam: Exam
    samplers: Sequence[Sampler]
    seed: int

    def __post_init__(self) -> None:
        self.exam = self.exam.to(self.samplers[0].device)  # draws and metrics follow it there

    @property
    def is_amortised(self) -> bool:
        return "observation" not in self.samplers[0].needs

    @cached_property
    def draws(self) -> Tensor:
        r"""As many draws at each observation as the reference has, in the task's own units."""

        assert self.exam.reference is not None
        observations, exact = self.exam.reference
        samplers = [*self.samplers] * (len(observations) if self.is_amortised else 1)

        return torch.cat([
            sampler.sample(x[None], exact.shape[1], derive_seed(self.seed, "observation", i))
            for i, (sampler, x) in enumerate(zip(samplers, observations, strict=True))
        ])  # fmt: skip

    @cached_property
    def one_draw(self) -> Tensor:
        r"""One draw at each held-out condition, in the task's own units."""

        return self.samplers[0].sample(self.exam.x, 1, derive_seed(self.seed, "one draw"))[:, 0]

    @cached_property
    def many_draws(self) -> Tensor:
        r"""19 draws at each held-out condition or, of images, at the first few hundred."""

        x = self.exam.x

        if self.task.pixel_range is not None:
            x = x[: min(MANY_DRAWS_IMAGES, MANY_DRAWS_VALUES // self.exam.y[0].numel())]

        return self.samplers[0].sample(x, DRAWS_PER_PAIR, derive_seed(self.seed, "held out"))

    @cached_property
    def held_out(self) -> HeldOut:
        draws, units = self.many_draws, self.task.units
        x, y = self.exam.x[: len(draws)], self.exam.y[: len(draws)]

        of_x, of_y = units.x.to(x.device).encode, units.y.to(x.device).encode

        return HeldOut(of_x(x.flatten(1)), of_y(y.flatten(1)), of_y(draws.flatten(2)))

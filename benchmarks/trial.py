r"""A fitted method before a task, and the draws that the metrics share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchmarks.tasks.base import Reference, Task
from benchmarks.tasks.units import Units
from cgmmd.randomness import derive_seed
from cgmmd.sampler import Sampler

__all__ = ["Exam", "HeldOut", "NotApplicable", "Trial", "supplies_of", "training_size"]

N_TRAIN, SMOKE_N_TRAIN = 10_000, 500
HELD_OUT_PAIRS, SMOKE_SIZE = 2000, 200
DRAWS_PER_PAIR, MORE_DRAWS = 19, 99  # they cut the line into 20 or 100 equally likely parts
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
    r"""Pairs and draws in standard units, :math:`(N, d), (N, p), (N, M, p)`, and a bandwidth."""

    x: Tensor
    y: Tensor
    draws: Tensor
    bandwidth: float

    @classmethod
    def of(cls, x: Tensor, y: Tensor, draws: Tensor, units: Units) -> "HeldOut":
        of_x, of_y = units.x.to(x.device).encode, units.of_targets

        return cls(of_x(x.flatten(1)), of_y(y.flatten(1)), of_y(draws.flatten(2)), units.bandwidth)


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
        r"""19 draws at each held-out condition, or 99 at few. Of images, at a few hundred."""

        x, n = self.exam.x, DRAWS_PER_PAIR

        if self.task.pixel_range is not None:
            x = x[: min(MANY_DRAWS_IMAGES, MANY_DRAWS_VALUES // self.exam.y[0].numel())]
        elif len(x) < HELD_OUT_PAIRS and not self.exam.quick and self.exam.y[0].numel() <= 100:
            n = MORE_DRAWS

        return self.samplers[0].sample(x, n, derive_seed(self.seed, "held out"))

    @cached_property
    def held_out(self) -> HeldOut:
        draws, units = self.many_draws, self.task.units_of(self.seed)

        if not self.exam.y.is_floating_point():  # or no draw would tie with a black pixel
            draws = draws.round()

        return HeldOut.of(self.exam.x[: len(draws)], self.exam.y[: len(draws)], draws, units)


class NotApplicable(ValueError):
    r"""A method cannot run on a task, through no fault of its own."""


def training_size(task: Task, preset: str, asked: int | None) -> int:
    available = task.available()

    if available and asked and asked > available:
        raise ValueError(f"The task has {available:,} training pairs, not {asked:,}.")

    default = available or N_TRAIN

    return asked or (min(default, SMOKE_N_TRAIN) if preset == "smoke" else default)


def supplies_of(method: type[Sampler], task: Task) -> list[dict[str, Any]]:
    r"""Returns what a method declares that it needs from the task, once for each fit."""

    names = ["reference" if need == "observation" else need for need in method.needs]
    supply = {name: getattr(task, name, None) for name in names}

    if missing := [name for name, value in supply.items() if value is None]:
        raise NotApplicable(f"The task has no {' and no '.join(missing)}.")
    if (reference := supply.pop("reference", None)) is None:
        return [supply]

    return [{**supply, "observation": observation} for observation in reference.observations]

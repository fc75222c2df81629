r"""Scoring a method's options on pairs that no run tests on."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from benchmarks.cells import Cell
from benchmarks.metrics import scores
from benchmarks.plugins import method_class
from benchmarks.sweep.keys import task_of
from benchmarks.tasks.base import Task
from benchmarks.tasks.splits import TUNING_SEED, Split
from benchmarks.tasks.units import Units
from benchmarks.trial import DRAWS_PER_PAIR, MANY_DRAWS_IMAGES, SMOKE_SIZE, HeldOut, training_size

__all__ = ["Validation", "validations"]


class Validation(NamedTuple):
    r"""One split of a task, with the scales of its scores."""

    task: Task
    split: Split
    units: Units

    def score(
        self, cell: Cell, options: Mapping[str, Any], metric: str, progress: bool
    ) -> tuple[float, float]:
        r"""Fits a cell's method with further options, and returns its score and its fit time."""

        task, (fitted, (x, y)) = self.task, self.split
        options = {**task.method_options.get(cell.method, {}), **cell.method_options, **options}
        settings: dict[str, Any] = {"device": cell.device, "preset": cell.preset}

        sampler = method_class(cell.method)(seed=TUNING_SEED, **settings, **options)
        sampler.fit(*fitted, task.bounds, kinds=task.kinds, progress=progress)
        draws = sampler.sample(x, DRAWS_PER_PAIR, TUNING_SEED)

        return scores.score(HeldOut.of(x, y, draws, self.units))[metric], sampler.fit_seconds


def validations(cell: Cell, seeds: int) -> list[Validation]:
    r"""Returns the splits of a cell's task, without the test pairs of the first `seeds` seeds."""

    task, found = task_of(cell), []
    most = SMOKE_SIZE if cell.preset == "smoke" else task.pixel_range and MANY_DRAWS_IMAGES

    for fitted, (x, y) in task.tuning_splits(training_size(task, cell.preset, cell.n_train), seeds):
        units = task.units if task.pixel_range else Units.of(*fitted, task.bounds, task.kinds)
        found.append(Validation(task, (fitted, (x[:most], y[:most])), units))

    return found

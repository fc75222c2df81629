r"""The fitted models of cells: loaded where they still hold, and else fitted and kept."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from benchmarks.cells import Cell
from benchmarks.fingerprint import fingerprint
from benchmarks.plugins import method_class, module_of
from benchmarks.store import Store
from benchmarks.tasks.base import Task
from cgmmd.files import digest
from cgmmd.registry import load
from cgmmd.sampler import Sampler

__all__ = ["Models", "model_key", "model_sources", "options_of"]

WARM_UP_ROWS = 100

Supply = dict[str, Any]


def options_of(cell: Cell, task: Task) -> dict[str, Any]:
    r"""Returns the options that the task gives the method, under those that the cell sets."""

    return {**task.method_options.get(cell.method, {}), **cell.method_options}


def model_sources(cell: Cell) -> dict[str, str]:
    return {
        "task": fingerprint(module_of("task", cell.task)),
        "method": fingerprint(module_of("method", cell.method)),
    }


def model_key(cell: Cell, x: Tensor, y: Tensor, supplies: Sequence[Supply]) -> str:
    r"""Hashes a cell, its training data, and the source of its method and its task."""

    observations = [supply.get("observation") for supply in supplies]

    return digest(cell.identity, model_sources(cell), x, y, observations)


class Models:
    r"""
    Arguments:
        store: Where models and checkpoints are kept.
        force: Whether to fit again what an earlier run has kept.
        progress: Whether to show the progress of training.
    """

    def __init__(self, store: Store, force: bool, progress: bool) -> None:
        self.store, self.force, self.progress = store, force, progress
        self.warm: set[str] = set()
        self.fresh: set[Path] = set()

    def get(
        self, cell: Cell, task: Task, x: Tensor, y: Tensor, supplies: Sequence[Supply]
    ) -> tuple[list[Sampler], bool]:
        r"""Returns one sampler for each supply, and whether any was fitted in this run."""

        key, method, samplers = model_key(cell, x, y, supplies), method_class(cell.method), []
        paths = [self.store.model_path(cell, key, part) for part in range(len(supplies))]

        for path, supply in zip(paths, supplies, strict=True):
            with suppress(FileNotFoundError, ValueError):  # a damaged model is fitted again
                if not self.force or path in self.fresh:
                    samplers.append(load(path, cell.device, method, **supply))
                    continue

            samplers.append(self._fit(cell, task, x, y, supply, path))
            self.fresh.add(path)

        return samplers, not self.fresh.isdisjoint(paths)

    def _fit(
        self, cell: Cell, task: Task, x: Tensor, y: Tensor, supply: Supply, path: Path
    ) -> Sampler:
        method, options = method_class(cell.method), {**options_of(cell, task), **supply}

        # A teacher is the model of another cell, so that the two cells train it once.
        if teacher := method.teacher_of(cell.method_options):
            teachers_cell = replace(cell, method=teacher[0], method_options=teacher[1])
            options["teacher"] = self.get(teachers_cell, task, x, y, [{}])[0][0]

        if cell.method not in self.warm and cell.preset != "smoke" and "smoke" in method.presets:
            self.warm.add(cell.method)

            # The first fit in a process pays for imports, which are no part of a fit time.
            with suppress(Exception):
                trial_fit = method(device=cell.device, preset="smoke", **supply)
                trial_fit.fit(x[:WARM_UP_ROWS], y[:WARM_UP_ROWS], task.bounds)

        sampler = method(seed=cell.seed, device=cell.device, preset=cell.preset, **options)
        checkpoint = path.with_suffix(".checkpoint")
        sampler.fit(x, y, task.bounds, checkpoint=checkpoint, progress=self.progress)

        if sampler.can_save():
            sampler.save(path)

        return sampler

r"""The fitted models of cells: loaded where they still hold, and else fitted and kept."""

import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from benchmarks.cells import Cell
from benchmarks.plugins import method_class
from benchmarks.store import Store
from benchmarks.sweep.keys import Keys, data_of, task_of
from benchmarks.trial import supplies_of
from cgmmd.registry import load
from cgmmd.sampler import Sampler

__all__ = ["Fit", "Models", "options_of"]

WARM_UP_ROWS = 100

_warm: set[str] = set()


def options_of(cell: Cell) -> dict[str, Any]:
    r"""Returns the options that the task gives the method, under those that the cell sets."""

    return {**task_of(cell).method_options.get(cell.method, {}), **cell.method_options}


class Fit(NamedTuple):
    r"""
    Arguments:
        samplers: One sampler, or one for each observation.
        is_new: Whether any was fitted just now.
        under_load: Whether any was fitted beside other work.
        is_borrowed: Whether they were fitted on another device.
    """

    samplers: list[Sampler]
    is_new: bool = False
    under_load: bool = False
    is_borrowed: bool = False


class Models:
    r"""
    Arguments:
        store: Where models and checkpoints are kept.
        since: The time before which a kept model does not count.
        under_load: Whether other cells run at the same time.
        progress: Whether to show the progress of training.
    """

    def __init__(self, store: Store, since: float, under_load: bool, progress: bool) -> None:
        self.store, self.since, self.under_load, self.progress = store, since, under_load, progress
        self.unsaved: dict[Path, Sampler] = {}

    def get(self, cell: Cell, borrow: bool = False) -> Fit:
        r"""Returns a cell's samplers. With `borrow`, those of another device spare a fit."""

        key, method = Keys.of(cell, ()).model, method_class(cell.method)
        parts = []

        for part, supply in enumerate(supplies_of(method, task_of(cell))):
            path = self.store.model_path(cell, key, part)
            others = self.store.models_with(cell, key, part, True) if borrow else []

            # Whoever needs the same model, in this run or another, waits for it.
            with FileLock(path.with_suffix(".lock")):
                kept = (self._kept(cell, supply, p, p != path) for p in (path, *others))
                parts.append(next(filter(None, kept), None) or self._fit(cell, supply, path))

        samplers, *flags = zip(*parts, strict=True)

        return Fit([sampler for (sampler,) in samplers], *map(any, flags))

    def _kept(self, cell: Cell, supply: dict[str, Any], path: Path, borrowed: bool) -> Fit | None:
        sampler = self.unsaved.get(path)

        with suppress(FileNotFoundError, ValueError):  # a damaged model is fitted again
            if path.stat().st_mtime >= self.since:
                sampler = load(path, cell.device, method_class(cell.method), **supply)

        was_busy = path.with_suffix(".busy").exists()

        return None if sampler is None else Fit([sampler], False, was_busy, borrowed)

    def _fit(self, cell: Cell, supply: dict[str, Any], path: Path) -> Fit:
        method, options = method_class(cell.method), {**options_of(cell), **supply}
        (x, y), task = data_of(cell).pairs, task_of(cell)
        checkpoint, busy = path.with_suffix(".checkpoint"), path.with_suffix(".busy")
        under_load = self.under_load or (checkpoint.exists() and busy.exists())

        # A teacher is the model of another cell, so that the two cells train it once.
        if named := method.teacher_of(cell.method_options):
            teacher = self.get(replace(cell, method=named[0], method_options=named[1]))
            options["teacher"], under_load = teacher.samplers[0], under_load or teacher.under_load

        if cell.method not in _warm and cell.preset != "smoke" and "smoke" in method.presets:
            _warm.add(cell.method)

            # The first fit in a process pays for imports, which are no part of a fit time.
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                trial_fit = method(device=cell.device, preset="smoke", **supply)
                trial_fit.fit(x[:WARM_UP_ROWS], y[:WARM_UP_ROWS], task.bounds, kinds=task.kinds)

        busy.touch() if under_load else busy.unlink(missing_ok=True)
        sampler = method(seed=cell.seed, device=cell.device, preset=cell.preset, **options)
        sampler.fit(
            x, y, task.bounds, kinds=task.kinds, checkpoint=checkpoint, progress=self.progress
        )

        if sampler.can_save():
            sampler.save(path)
        else:
            self.unsaved[path] = sampler

        return Fit([sampler], True, under_load)

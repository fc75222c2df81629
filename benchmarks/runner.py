r"""Running one cell: reuse what still holds, fit or load, measure, record."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, lru_cache
from importlib import import_module

from torch import Tensor

from benchmarks.cells import Cell
from benchmarks.environment import describe_environment
from benchmarks.fingerprint import fingerprint
from benchmarks.metrics import MODULES
from benchmarks.models import Models, model_key, model_sources, options_of
from benchmarks.plugins import method_class
from benchmarks.store import Record, Store
from benchmarks.tasks.base import Task, make_task
from benchmarks.trial import Exam, NotApplicable, Trial, supplies_of, training_size
from cgmmd.devices import resolve_device
from cgmmd.files import digest
from cgmmd.images import OutOfReach
from cgmmd.options import is_plain, options_for

__all__ = ["Runner", "checked_cell", "lacks_task"]


def checked_cell(cell: Cell) -> Cell:
    r"""Checks a cell's options and data before any training, and spells the options one way."""

    task, method = _task(cell), method_class(cell.method)
    options = options_for(method, {**method.presets.get(cell.preset, {}), **options_of(cell, task)})
    _ = task.reference

    return replace(
        cell,
        n_train=training_size(task, cell.preset, cell.n_train),
        task_options={name: getattr(task.options, name) for name in cell.task_options},
        method_options={name: getattr(options, name) for name in cell.method_options},
    )


def forget_tasks() -> None:
    r"""Lets a later run in this process see the files that have changed."""

    _cached_task.cache_clear()


def lacks_task(cell: Cell) -> bool:
    r"""Tells whether a cell's task cannot be imported here, or cannot find its data."""

    try:
        _ = _task(cell).reference, _task(cell).available()
    except (ImportError, FileNotFoundError):
        return True

    return False


class Runner:
    r"""Runs cells into a store.

    A score is reused while its key holds: a hash of the model's key, the held-out data and the
    metric's source.

    Arguments:
        store: Where records and models are kept.
        force: Whether to fit and measure again what could be reused.
        progress: Whether to show the progress of training.
        modules: The modules of metrics to measure.
        retime: Whether to take the generation times of kept models again.
    """

    def __init__(
        self,
        store: Store,
        force: bool = False,
        progress: bool = False,
        modules: Sequence[str] = MODULES,
        retime: bool = False,
    ) -> None:
        self.store, self.force, self.modules, self.retime = store, force, modules, retime
        self.models = Models(store, force, progress)

    def run(self, cell: Cell) -> tuple[Record, bool]:
        r"""Returns the cell's record, and whether it was reused whole."""

        earlier = None if self.force else self.store.read(cell)

        try:
            outcome = self._measure(cell, earlier)
        except (NotApplicable, OutOfReach) as reason:
            outcome = {"status": "skipped", "reason": str(reason)}
        except Exception as error:
            words = f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())
            outcome = {"status": "failed", "reason": " ".join(words)}

        if outcome is earlier:
            if cell.title and cell.title != outcome.get("title"):
                self.store.write(cell, outcome := outcome | {"title": cell.title})

            return outcome, True

        return self._record(cell, outcome), False

    def skip(self, cell: Cell, reason: str) -> tuple[Record, bool]:
        r"""Records why a cell cannot run here, unless it has scores from a place where it could."""

        outcome, earlier = {"status": "skipped", "reason": reason}, self.store.read(cell)

        if earlier and earlier["status"] == "ok":
            return {**cell.identity, **outcome}, False

        return self._record(cell, outcome), False

    def _record(self, cell: Cell, outcome: Record) -> Record:
        sources = self._sources(cell)
        record = {
            **cell.identity,
            "title": cell.title,
            "created": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "source": digest(sources),
            "exam_source": digest(sources | {"method": None}),
            **describe_environment(resolve_device(cell.device)),
            "scores": {},
            "details": {},
            **outcome,
        }
        self.store.write(cell, record)

        return record

    def _sources(self, cell: Cell) -> dict[str, str]:
        metrics = {name: fingerprint(f"benchmarks.metrics.{name}") for name in self.modules}

        return model_sources(cell) | metrics

    def _measure(self, cell: Cell, earlier: Record | None) -> Record:
        task, sources = _task(cell), self._sources(cell)
        supplies = supplies_of(method_class(cell.method), task)
        x, y, exam = _data(task, cell.n_train, cell.seed, cell.preset == "smoke")

        key = model_key(cell, x, y, supplies)
        questions = digest(key, exam)
        keys = {name: digest(questions, sources[name]) for name in self.modules}

        known: Record = earlier if earlier and earlier.get("model_key") == key else {}
        measured = known.get("measured", {})
        stale = [name for name in keys if measured.get(name, {}).get("key") != keys[name]]
        stale += ["costs"] * self.retime

        if not stale and list(measured) == list(keys):
            return known

        samplers, fitted = self.models.get(cell, task, x, y, supplies)
        trial, values = Trial(task, exam, samplers, cell.seed), {}

        for name in self.modules:
            if fitted or name in stale:
                try:
                    values[name] = import_module(f"benchmarks.metrics.{name}").measure(trial)
                except Exception as error:
                    error.add_note(f"(while measuring {name})")
                    raise
            else:
                stored = known["scores"] | known["details"]
                values[name] = {entry: stored[entry] for entry in measured[name]["entries"]}

        entries = {entry: value for found in values.values() for entry, value in found.items()}
        scores = {entry: v for entry, v in entries.items() if isinstance(v, int | float)}

        if broken := [entry for entry, value in scores.items() if not math.isfinite(value)]:
            raise FloatingPointError(f"These scores are NaN or infinite: {', '.join(broken)}.")

        for entry, value in entries.items():
            if isinstance(value, bytes):
                entries[entry] = self.store.write_picture(cell, value)

        self.store.remove_models(cell, keep=key)
        of_the_fit = [] if fitted or not known else ["versions", "commit", "hardware"]

        return {
            "status": "ok",
            "label": samplers[0].label,
            "options": {n: v for n, v in samplers[0].options.as_dict().items() if is_plain(v)},
            "scores": scores,
            "details": {entry: v for entry, v in entries.items() if entry not in scores},
            "model_key": key,
            "measured": {name: {"key": keys[name], "entries": list(values[name])} for name in keys},
            **{name: known[name] for name in of_the_fit},
        }


def _task(cell: Cell) -> Task:
    return _cached_task(cell.task, json.dumps(cell.task_options, sort_keys=True))


@cache
def _cached_task(name: str, options: str) -> Task:
    return make_task(name, **json.loads(options))


@lru_cache(maxsize=1)
def _data(task: Task, n_train: int, seed: int, quick: bool) -> tuple[Tensor, Tensor, Exam]:
    return *task.pairs(n_train, seed), Exam.of(task, seed, quick)

r"""A cell's task and data, and the hashes that tell whether its record still holds."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

from torch import Tensor

from benchmarks.cells import Cell
from benchmarks.fingerprint import fingerprint, forget_sources, own_code
from benchmarks.metrics import METRICS, MODULES
from benchmarks.plugins import method_class, module_of
from benchmarks.store import Record
from benchmarks.tasks.base import Task, make_task
from benchmarks.trial import Exam
from cgmmd.storage.files import digest

__all__ = [
    "Data",
    "Keys",
    "data_of",
    "forget",
    "method_source",
    "provenance_of",
    "sources_of",
    "task_of",
]

# The harness's own part in a model and in a score. What these import counts by other routes.
FITTING = "benchmarks.sweep.keys", "benchmarks.sweep.models"
MEASURING = ("benchmarks.sweep.runner",)


@dataclass
class Data:
    r"""What all methods share for one task, size and seed. Each part is made on first use."""

    task: Task
    n_train: int
    seed: int
    quick: bool

    @cached_property
    def pairs(self) -> tuple[Tensor, Tensor]:
        return self.task.pairs(self.n_train, self.seed)

    @cached_property
    def exam(self) -> Exam:
        return Exam.of(self.task, self.seed, self.quick)

    @cached_property
    def digests(self) -> tuple[str, str]:
        r"""The hashes of what a fit sees and of the exam. Code that reads no file needs none."""

        if self.task.is_pure and type(self.task).__module__.startswith("benchmarks."):
            return "", ""

        observations = self.exam.reference and self.exam.reference.observations

        return digest(self.pairs, observations), digest(self.exam)


class Keys(NamedTuple):
    r"""
    Arguments:
        data: The hash of the data.
        model: That of the cell, the training data and the code of the task and the method. It
            leaves out the device, so that a model can be found from another one.
        metrics: For each module, that of the model, the exam and the module's code.
    """

    data: str
    model: str
    metrics: dict[str, str]

    @classmethod
    def of(cls, cell: Cell, modules: Sequence[str] = MODULES) -> "Keys":
        sources, (training, exam) = sources_of(cell, modules), data_of(cell).digests
        code = sources["task"], sources["method"], sources["fitting"]
        model = digest(cell.identity | {"device": None}, code, training)
        metrics = {name: digest(model, exam, sources[name]) for name in modules}

        return cls(training + exam, model, metrics)

    def describes(self, record: Record, retime: bool = False) -> bool:
        r"""Tells whether a record is of this model. One fitted elsewhere only serves `retime`."""

        is_same = record.model_key == self.model and record.status != "failed"

        return is_same and (retime or not record.fitted_elsewhere)

    def stale(self, record: Record) -> list[str]:
        r"""Returns the modules that a record of this model lacks, or has from other code."""

        held = {name: measured.key for name, measured in record.measured.items()}

        return [name for name, key in self.metrics.items() if held.get(name) != key]


def sources_of(cell: Cell, modules: Sequence[str] = MODULES) -> dict[str, str]:
    r"""Returns the hashes of all the code that shapes a cell's scores."""

    measuring = fingerprint("benchmarks.measuring"), *map(own_code, MEASURING)
    versions = {m: [v.version for v in METRICS.values() if v.module == m] for m in modules}

    return {
        "task": fingerprint(module_of("task", cell.task)),
        "method": method_source(cell),
        "fitting": "".join(map(own_code, FITTING)),
        **{
            name: repr((fingerprint(f"benchmarks.metrics.{name}"), versions[name], measuring))
            for name in modules
        },
    }


def provenance_of(cell: Cell) -> dict[str, Any]:
    r"""Returns the fields of a record that tell which others it can be compared with."""

    version, task = 0, fingerprint(module_of("task", cell.task))
    method = fingerprint(module_of("method", cell.method))

    with suppress(ImportError, FileNotFoundError):  # which a skipped cell may lack
        version = task_of(cell).version
        method = method_source(cell)

    return {"task_version": version, "source": digest(method, version or task), "exam_source": task}


def method_source(cell: Cell) -> str:
    names = cell.method, *method_class(cell.method).wrapped(cell.method_options)

    return "".join(fingerprint(module_of("method", name)) for name in names)


def task_of(cell: Cell) -> Task:
    return _task(cell.task, json.dumps(cell.task_options, sort_keys=True))


def data_of(cell: Cell) -> Data:
    return _data(task_of(cell), cell.n_train, cell.seed, cell.preset == "smoke")


def forget() -> None:
    r"""Lets a later run in this process see the files that have changed."""

    _task.cache_clear()
    _data.cache_clear()
    forget_sources()


@cache
def _task(name: str, options: str) -> Task:
    return make_task(name, **json.loads(options))


_data = lru_cache(maxsize=1)(lambda *fields: Data(*fields))

r"""Carrying out one cell's step: fit or load, measure, record."""

import errno
import math
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from benchmarks.cells import Cell
from benchmarks.environment import describe_environment
from benchmarks.measuring import measure
from benchmarks.metrics import METRICS, MODULES
from benchmarks.store import Record, Store
from benchmarks.sweep.keys import Keys, data_of, provenance_of, task_of
from benchmarks.sweep.models import Models
from benchmarks.sweep.plan import Step, step_of
from benchmarks.trial import NotApplicable, Trial
from cgmmd.data.images import OutOfReach
from cgmmd.options import Options, is_plain

__all__ = ["Runner"]

OF_THE_FIT = {"versions", "commit", "hardware", "host"}


class Runner:
    r"""Runs cells into a store, in this process.

    Arguments:
        store: Where records and models are kept.
        since: The time before which records and models do not count, and are made again.
        progress: Whether to show the progress of training.
        modules: The modules of metrics to measure.
        retime: Whether to take the generation times of kept models again, on any device.
        under_load: Whether other cells run at the same time.
        command: The command to name in records.
    """

    def __init__(
        self,
        store: Store,
        since: float = 0,
        progress: bool = False,
        modules: Sequence[str] = MODULES,
        retime: bool = False,
        under_load: bool = False,
        command: str = "",
    ) -> None:
        self.store, self.since, self.modules, self.retime = store, since, modules, retime
        self.models, self.command = Models(store, since, under_load, progress), command

    def run(self, cell: Cell, timed: bool = True) -> tuple[Record, bool]:
        r"""Returns the cell's record, and whether it was reused whole.

        Unless `timed`, the generation times are left for a later call. The step is found again
        here, since another run may have done it by now.
        """

        try:
            step = step_of(cell, self.store, self.since, self.retime, self.modules)

            if step.action == "reuse" and step.record:
                return step.record, True
            if step.action == "skip":
                raise NotApplicable(step.why)

            record = self._record(cell, **self._measure(step, timed))
        except (NotApplicable, OutOfReach) as reason:
            return self.skip(cell, str(reason), is_final=True), False
        except (Exception, SystemExit) as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise  # no fault of the method, and the next cell would fare no better

            traceback.print_exc(file=sys.__stderr__)
            words = f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())

            return self.fail(cell, " ".join(words)), False

        self.store.write(cell, record)

        return record, False

    def fail(self, cell: Cell, reason: str) -> Record:
        log = self.store.log_path(cell).relative_to(self.store.folder).as_posix()
        record = self._record(cell, status="failed", reason=reason, log=log)

        with suppress(Exception):  # the key needs the data, which may be what failed
            record = record.changed(model_key=Keys.of(cell, ()).model)

        self.store.write(cell, record)

        return record

    def skip(self, cell: Cell, reason: str, is_final: bool = False) -> Record:
        r"""Records why a cell cannot run here, unless it has scores from a place where it could.

        If it `is_final`, it would be skipped anywhere, until its code changes.
        """

        key, earlier = Keys.of(cell, ()).model if is_final else "", self.store.read(cell)
        record = self._record(cell, status="skipped", reason=reason, model_key=key)

        if is_final or not (earlier and earlier.status == "ok"):
            self.store.write(cell, record)

        return record

    def _record(self, cell: Cell, **outcome: Any) -> Record:
        fields = {
            **cell.identity,
            "title": cell.title,
            "created": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "command": self.command,
            **provenance_of(cell),
            **describe_environment(cell.device if outcome["status"] == "ok" else "cpu"),
            "scores": {},
            "details": {},
        }

        return Record(**fields | outcome)

    def _measure(self, step: Step, timed: bool) -> dict[str, Any]:
        cell, keys = step.cell, Keys.of(step.cell, self.modules)
        fit = self.models.get(cell, borrow=self.retime)
        known = None if fit.is_new else step.record
        trial, values = Trial(task_of(cell), data_of(cell).exam, fit.samplers, cell.seed), {}

        for name in self.modules:
            if known and name not in step.stale:
                stored = known.scores | known.details
                values[name] = {entry: stored[entry] for entry in known.measured[name].entries}
            elif timed or name != "timing":
                values[name] = measure(name, trial)

        if fit.is_borrowed:  # that time belongs to the other device
            values.get("costs", {}).pop("fit_seconds", None)

        entries = {entry: value for found in values.values() for entry, value in found.items()}
        scores = {entry: v for entry, v in entries.items() if isinstance(v, int | float)}

        if broken := [entry for entry, value in scores.items() if not math.isfinite(value)]:
            raise FloatingPointError(f"These scores are NaN or infinite: {', '.join(broken)}.")

        for entry, value in entries.items():
            if isinstance(value, bytes):
                entries[entry] = self.store.write_picture(cell, value)

        self.store.remove_models(cell, keep=keys.model)

        return {
            "status": "ok",
            "label": fit.samplers[0].label,
            "tuning": vars(type(fit.samplers[0])).get("tuning", ""),
            "options": _plain(fit.samplers[0].options),
            "task_options": _plain(task_of(cell).options),
            "under_load": fit.under_load,
            "fitted_elsewhere": fit.is_borrowed,
            "scores": scores,
            "metric_versions": {name: METRICS[name].version for name in scores if name in METRICS},
            "details": {entry: v for entry, v in entries.items() if entry not in scores},
            "data": keys.data,
            "dataset": task_of(cell).dataset,
            "model_key": keys.model,
            "measured": {
                n: {"key": keys.metrics[n], "entries": list(v)} for n, v in values.items()
            },
            **(known.model_dump(include=OF_THE_FIT) if known else {}),
        }


def _plain(options: Options) -> dict[str, Any]:
    return {name: value for name, value in options.as_dict().items() if is_plain(value)}

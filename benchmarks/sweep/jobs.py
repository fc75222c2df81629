r"""One cell's work, as it is sent to a worker and done there."""

import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from filelock import ReadWriteLock

from benchmarks.cells import Cell
from benchmarks.metrics import MODULES
from benchmarks.plugins import SHIPPED, method_class
from benchmarks.store import Record, Store
from cgmmd.notices import heard

__all__ = ["Job", "Outcome", "kill_group", "perform", "quiet_path"]


@dataclass(frozen=True)
class Job:
    r"""
    Arguments:
        cell: The cell.
        results: The folder of results.
        run: A name that the jobs of one run share.
        under_load: Whether other cells may run beside it.
        since: The time before which records and models do not count.
        retime: Whether to take the generation times again.
        timeout: The most seconds that it may take.
        progress: Whether to show the progress of training.
        command: The command that asked for it.
        source: The hash that the worker's code must have, if it is on another machine.
        shipped: Where the files that the user named are, on another machine.
    """

    cell: Cell
    results: Path
    run: str
    under_load: bool = False
    since: float = 0
    retime: bool = False
    timeout: float | None = None
    progress: bool = False
    command: str = ""
    source: str | None = None
    shipped: Mapping[str, Path] = field(default_factory=dict)


@dataclass
class Outcome:
    r"""A job's record or, if its process did not live to write one, the `crash` that ended it."""

    record: Record | None = None
    crash: str = ""
    seconds: float = 0
    notices: list[str] = field(default_factory=list)
    log: str = ""


def kill_group(pid: int) -> None:
    r"""Kills a worker and, except on Windows, whatever it has started."""

    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL) if os.name == "posix" else os.kill(pid, signal.SIGTERM)


def quiet_path(run: str) -> Path:
    r"""Returns the lock that a run's workers on one machine share to work, or take to time."""

    return Path(tempfile.gettempdir(), f"cgmmd-{run}.lock")


def perform(job: Job, set_clock: Callable[[bool], None] = lambda running: None) -> Outcome:
    r"""Does a job in this process, and tells `set_clock` when its timeout should run.

    Under load, the generation times are left to a later job. A model that cannot be saved would be
    gone by then, so it waits here until the other workers pause.
    """

    lock = ReadWriteLock(quiet_path(job.run)) if job.under_load else None
    outcome = Outcome()
    SHIPPED.update(job.shipped)

    @contextmanager
    def clocked() -> Iterator[None]:
        set_clock(True)
        start = time.perf_counter()

        with heard(outcome.notices.append):
            yield

        outcome.seconds += time.perf_counter() - start
        set_clock(False)

    with lock.read_lock() if lock else nullcontext():
        import torch  # imports are work too, but no part of the timeout

        from benchmarks.sweep.keys import sources_of
        from benchmarks.sweep.runner import Runner
        from cgmmd.storage.files import digest

        if job.source not in (None, digest(sources_of(job.cell))):
            return Outcome(crash="The worker has other code, or other versions of libraries.")

        for name in MODULES:
            import_module(f"benchmarks.metrics.{name}")

        can_wait, threads = method_class(job.cell.method).can_save(), torch.get_num_threads()
        settings = job.since, job.progress, MODULES, job.retime, job.under_load, job.command
        runner = Runner(Store(job.results), *settings)

        with clocked():
            outcome.record, _ = runner.run(job.cell, timed=not job.under_load)

    if lock and not can_wait and outcome.record.status == "ok":
        with lock.write_lock(), clocked():
            outcome.record, _ = runner.run(job.cell)

    torch.set_num_threads(threads)  # a method may have changed them

    return outcome

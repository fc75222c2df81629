r"""Running jobs on a Dask cluster, whose machines share no files with this one."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dask.base import tokenize
from distributed import Client, KilledWorker, as_completed, get_client, get_worker

from benchmarks.cells import Cell
from benchmarks.fingerprint import files_beside
from benchmarks.plugins import Kind, is_in_a_file, located, module_of
from benchmarks.store import Store
from benchmarks.sweep.jobs import Job, Outcome, quiet_path
from benchmarks.sweep.pool import Pool
from cgmmd.storage.atomic import replacing

__all__ = ["Cluster"]

CONNECT_SECONDS, WATCH_SECONDS = 10, 2

Files = dict[str, bytes]  # by their paths within a folder

_pools: dict[tuple[str, str], Pool] = {}  # on a Dask worker, by its address and the run
_starting = threading.Lock()


class Cluster:
    r"""Sends each job with the files that it needs, and brings back those that it writes.

    Dask places the jobs, and runs one again if its worker is lost.
    """

    def __init__(self, address: str) -> None:
        self.client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        self.inputs: dict[str, Any] = {}
        self.runs: set[str] = set()

    def is_crowded(self, cells: int) -> bool:
        return True

    def map(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        r"""Yields each job as it ends."""

        if not self.client.nthreads():
            print("The cluster has no workers yet. Waiting for one.", file=sys.stderr)

        self.runs |= {job.run for job in jobs}
        sent = {self._submit(job): job for job in jobs}

        for future in as_completed(list(sent), loop=self.client.loop):
            job = sent.pop(future)

            try:
                outcome, files = future.result()
            except KilledWorker:
                outcome, files = Outcome(crash="Crash: every Dask worker that took it died."), {}
            except CancelledError:
                raise ConnectionError("The scheduler is lost. Finished cells are kept.") from None

            future.release()
            store = Store(job.results)

            if outcome.record and outcome.record.status == "ok":
                store.remove_models(job.cell, keep=outcome.record.model_key)
                store.remove_pictures(job.cell, keep=outcome.record.details.get("grid"))

            store.make_ignored("models")
            _write(job.results, {n: data for n, data in files.items() if not n.endswith(".json")})

            if outcome.record:
                store.write(job.cell, outcome.record)

            yield job, outcome

    def close(self) -> None:
        with self.client, suppress(OSError):
            if self.client.status == "running":
                self.client.run(_close, self.runs, on_error="ignore")

    def _submit(self, job: Job) -> Any:
        from benchmarks.sweep.keys import (
            sources_of,  # imports torch, which a scheduler has no use for
        )
        from cgmmd.storage.files import digest

        kept = [] if job.since else Store(job.results).files_of(job.cell, job.retime)
        sent = replace(job, since=0, source=digest(sources_of(job.cell)))
        inputs = {}

        for name, (path, beside) in _named_files(job.cell).items():
            if name not in self.inputs:  # each travels once
                self.inputs[name] = self.client.submit(dict, _read(path.parent, beside))

            inputs[name] = [path.name, self.inputs[name]]

        return self.client.submit(
            _run, sent, _read(job.results, kept), inputs, self.client.id, pure=False
        )


def _named_files(cell: Cell) -> dict[str, tuple[Path, list[Path]]]:
    r"""Returns the table and the plugins that a cell names, each with all the files it needs."""

    found = {}
    plugins: dict[Kind, str] = {"task": cell.task, "method": cell.method}

    if cell.task == "table":
        name = cell.task_options["path"]
        found[name] = located(name), [located(name)]

    for kind, plugin in plugins.items():
        if is_in_a_file(plugin):
            name = plugin.rpartition(":")[0]
            found[name] = located(name), files_beside(module_of(kind, plugin))

    return found


def _run(
    job: Job, kept: Files, inputs: Mapping[str, tuple[str, Files]], client: str
) -> tuple[Outcome, Files]:
    r"""Runs on a Dask worker, which passes the job to a process of its own."""

    worker = get_worker()
    home, shipped = Path(worker.local_directory, job.run), {}

    with _starting:
        home.mkdir(exist_ok=True)

        if (pool := _pools.get((worker.address, job.run))) is None:
            pool = _pools[worker.address, job.run] = Pool([{}] * worker.state.nthreads)
            watched = get_client(), client, job.run, worker
            threading.Thread(target=_close_after, args=watched, daemon=True).start()

        for name, (file_name, files) in inputs.items():
            folder = home / tokenize(name)
            shipped[name] = folder / file_name

            if not folder.exists():
                _write(folder, files)

    with TemporaryDirectory(dir=home, ignore_cleanup_errors=True) as name:
        _write(results := Path(name), kept)
        outcome = pool.run(replace(job, results=results, shipped=shipped))
        files = _read(results, Store(results).files_of(job.cell))

    return outcome, {path: data for path, data in files.items() if kept.get(path) != data}


def _close_after(own: Client, client: str, run: str, worker: Any) -> None:
    r"""Ends a run's processes once its client is gone, which may have been killed."""

    with suppress(Exception):
        while own.run_on_scheduler(_is_connected, client):
            time.sleep(WATCH_SECONDS)

    _close({run}, worker)


def _is_connected(client: str, dask_scheduler: Any) -> bool:
    return client in dask_scheduler.clients


def _close(runs: set[str], dask_worker: Any) -> None:
    for run in runs:
        if pool := _pools.pop((dask_worker.address, run), None):
            pool.close()

        quiet_path(run).unlink(missing_ok=True)
        shutil.rmtree(Path(dask_worker.local_directory, run), ignore_errors=True)


def _read(folder: Path, paths: Sequence[Path]) -> Files:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _write(folder: Path, files: Files) -> None:
    for name, data in files.items():
        with replacing(folder / name) as temporary:
            temporary.write_bytes(data)

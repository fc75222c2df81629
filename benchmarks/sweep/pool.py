r"""Worker processes, so that a method that crashes or hangs takes only its own cell with it."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from queue import LifoQueue
from typing import Any

from benchmarks.sweep.jobs import Job, Outcome, kill_group

__all__ = ["Pool", "shares"]

LOG_BYTES = 200_000  # the end of a log is kept
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
DEFAULTS = {"GOMP_SPINCOUNT": "1000"}  # or waiting threads spin so long that a busy machine stalls


def shares(jobs: int, threads: int, gpus: int) -> list[dict[str, str]]:
    r"""Returns the environment that gives each worker its part of the threads, and one GPU."""

    each = os.environ.get("OMP_NUM_THREADS") or str(max(1, threads // jobs))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")

    return [
        dict.fromkeys(THREAD_VARIABLES, each)
        | ({"CUDA_VISIBLE_DEVICES": visible[i % gpus]} if gpus else {})
        for i in range(jobs)
    ]


class Pool:
    r"""Lends one worker to each thread that calls :meth:`run`.

    Arguments:
        environments: The variables that each worker gets, besides those of this process.
    """

    def __init__(self, environments: Sequence[Mapping[str, str]]) -> None:
        self.workers = [_Worker(environment) for environment in environments]
        self.idle: LifoQueue[_Worker] = LifoQueue()

        for worker in self.workers:
            self.idle.put(worker)

    def run(self, job: Job) -> Outcome:
        worker = self.idle.get()

        try:
            return worker.run(job)
        finally:
            self.idle.put(worker)

    def warm_up(self) -> None:
        r"""Lets the workers import torch while this process is still busy."""

        for worker in self.workers:
            worker.start("--eager")

    def close(self) -> None:
        for worker in self.workers:
            with worker.starting:
                worker.is_closed = True

            worker.stop()


class _Worker:
    r"""A process that starts on first use, and again after any failure."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment, self.is_closed, self.starting = environment, False, threading.Lock()
        self.process: Any = None

    def start(self, *flags: str) -> None:
        with self.starting:
            if self.is_closed:
                raise InterruptedError("The run was stopped.")
            if self.process is not None and self.process.returncode is None:
                return

            paths = os.pathsep.join(map(os.path.abspath, sys.path))
            self.log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
            self.process = process = subprocess.Popen(
                [sys.executable, "-uP", "-m", "benchmarks.sweep.worker", *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.log,
                env={**DEFAULTS, **os.environ, "PYTHONPATH": paths, **self.environment},
                start_new_session=True,
            )

        threading.Thread(target=_guard, args=[process], daemon=True).start()

    def stop(self) -> None:
        if self.process is not None:
            if self.process.returncode is None:
                kill_group(self.process.pid)

            self.process.wait()

    def run(self, job: Job) -> Outcome:
        self.start()
        self.log.truncate(0)
        outcome = self._wait_for(job)

        if outcome.record is None or outcome.record.status == "failed":
            self.stop()  # its memory or its GPU may be in any state
            self.log.seek(max(0, os.fstat(self.log.fileno()).st_size - LOG_BYTES))
            outcome.log = self.log.read().decode(errors="replace")

        return outcome

    def _wait_for(self, job: Job) -> Outcome:
        expired, timer = threading.Event(), threading.Timer(0, int)

        def expire() -> None:
            expired.set()
            self.stop()

        try:
            with suppress(BrokenPipeError):
                pickle.dump(job, self.process.stdin)
                self.process.stdin.flush()

            while (message := pickle.load(self.process.stdout))[0] != "outcome":
                kind, value = message

                if kind == "error":
                    raise value
                if kind == "progress":
                    print(value, end="", file=sys.stderr, flush=True)
                elif value and job.timeout:
                    (timer := threading.Timer(job.timeout, expire)).start()
                else:
                    timer.cancel()

            return message[1]
        except (EOFError, pickle.UnpicklingError):
            if expired.is_set():
                return Outcome(crash=f"Timeout: it passed the limit of {job.timeout:g} s.")

            return Outcome(crash=_cause(self.process.wait()))
        finally:
            timer.cancel()


def _guard(worker: subprocess.Popen) -> None:
    r"""Kills a worker's group of processes when it ends, or when this process does.

    A shell waits for a pipe to close. Unlike a thread of the worker, it needs no interpreter lock.
    """

    if os.name == "posix":
        script = f"read line; kill -s KILL -- -{worker.pid} 2> /dev/null"

        with subprocess.Popen(script, shell=True, stdin=subprocess.PIPE, start_new_session=True):
            worker.wait()


def _cause(status: int) -> str:
    if status >= 0:
        return f"Crash: its process exited with status {status}."

    hint = ", as when memory runs out" if -status == signal.SIGKILL else ""

    return f"Crash: its process was ended by signal {-status} ({signal.strsignal(-status)}){hint}."

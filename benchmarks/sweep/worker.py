r"""The program of a worker process: jobs come on its input, and messages leave on its output.

Whatever a method prints goes to the error stream, which is the log.
"""

import faulthandler
import io
import os
import pickle
import sys
import threading
from contextlib import redirect_stderr, suppress
from queue import SimpleQueue
from typing import Any

from tqdm import tqdm

from benchmarks.sweep.jobs import Job, kill_group, perform

__all__ = ["main"]


def main() -> None:
    inbox, outbox = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    jobs: SimpleQueue[Job] = SimpleQueue()

    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable()

    # tqdm's own lock is a named semaphore, which would outlive a worker that is killed.
    tqdm.set_lock(threading.RLock())

    def send(kind: str, value: Any) -> None:
        pickle.dump((kind, value), outbox)
        outbox.flush()

    def listen() -> None:  # the input ends when the parent does, however that happens
        with suppress(Exception):
            while True:
                jobs.put(pickle.load(inbox))

        kill_group(os.getpid())

    class Terminal(io.TextIOBase):
        def write(self, text: str) -> int:
            send("progress", text)
            return len(text)

    threading.Thread(target=listen, daemon=True).start()

    if "--eager" in sys.argv:
        import benchmarks.sweep.runner  # noqa: F401

    while job := jobs.get():
        try:
            with redirect_stderr(Terminal() if job.progress else sys.stderr):  # type: ignore[type-var]
                outcome = perform(job, lambda running: send("clock", running))
        except OSError as error:
            send("error", error)
        else:
            send("outcome", outcome)


if __name__ == "__main__":
    main()

r"""Running jobs on this machine."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from benchmarks.sweep.jobs import Job, Outcome, perform, quiet_path
from benchmarks.sweep.pool import Pool, shares

__all__ = ["Local"]


class Local:
    r"""
    Arguments:
        jobs: The number of worker processes. With 0, cells run in this one, as a debugger needs.
        is_fresh: Whether there is surely work to do, so that a single worker can start at once.
    """

    def __init__(self, jobs: int, is_fresh: bool) -> None:
        self.jobs, self.runs = jobs, set[str]()
        self.pool = Pool([{}]) if jobs == 1 else None

        if self.pool and is_fresh:
            self.pool.warm_up()

    def is_crowded(self, cells: int) -> bool:
        return min(self.jobs, cells) > 1

    def map(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        r"""Yields each job as it ends."""

        if self.jobs == 0:
            yield from ((job, perform(job)) for job in jobs)
            return

        if self.pool is None:
            import torch

            gpus = torch.cuda.device_count() * any(job.cell.device == "cuda" for job in jobs)
            self.pool = Pool(shares(self.jobs, torch.get_num_threads(), gpus))

        self.runs |= {job.run for job in jobs}
        threads = ThreadPoolExecutor(self.jobs)

        try:
            futures = {threads.submit(self.pool.run, job): job for job in jobs}
            yield from ((futures[future], future.result()) for future in as_completed(futures))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        if self.pool is not None:
            self.pool.close()

        for run in self.runs:
            quiet_path(run).unlink(missing_ok=True)

r"""A task from a user's prior and simulator."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from benchmarks.tasks.base import Task
from benchmarks.tasks.priors import from_prior, support_of
from cgmmd.data.arrays import as_tensor
from cgmmd.notices import notify

__all__ = ["SimulatedTask"]

MOST_TRIES = 100  # for each pair that is asked for
PROBED_ROWS = 200


class SimulatedTask(Task):
    r"""See :meth:`benchmarks.Task.from_simulator`.

    Attributes:
        simulations: How many rows were simulated so far.
        failures: How many of those raised an error, or held NaN or an infinity.
    """

    def __init__(self, prior: Any, simulator: Callable[[Tensor], Any], bounds: Any = None) -> None:
        super().__init__()

        self.prior, self.simulator = prior, simulator
        self.bounds = support_of(prior) if bounds is None else bounds
        self.simulations = self.failures = 0

    def _pairs(self, n: int) -> tuple[Tensor, Tensor]:
        parts: list[tuple[Tensor, Tensor]] = []
        kept = tried = 0

        while kept < n:
            if tried >= (MOST_TRIES * n if kept else PROBED_ROWS):
                raise ValueError(f"{tried - kept:,} of {tried:,} simulations failed.")

            found = self._successes(from_prior(self.prior, n - kept))
            parts, tried = parts + found, tried + n - kept
            kept += sum(len(y) for _, y in found)

        self.simulations, self.failures = self.simulations + tried, self.failures + tried - n

        if tried > n:
            notify(f"{tried - n:,} of {tried:,} simulations failed. Others take their place.")

        return torch.cat([x for x, _ in parts]), torch.cat([y for _, y in parts])

    def _simulated(self, y: Tensor) -> Any:
        if (x := self.simulator(y.clone())) is None:
            raise ValueError("It returned None.")

        return x

    def _successes(self, y: Tensor) -> list[tuple[Tensor, Tensor]]:
        r"""Simulates all rows at once or, if that raises an error, one at a time."""

        results, errors = [], []

        try:
            results.append((self._simulated(y), y))
        except Exception:
            for row in y.split(1):
                try:
                    results.append((self._simulated(row), row))
                except Exception as error:
                    errors.append(error)

                if len(errors) == PROBED_ROWS and not results:
                    raise ValueError(
                        f"The simulator takes a batch of shape {tuple(row.shape)}, but always "
                        f"raises {type(errors[0]).__name__}: {errors[0]}"
                    ) from errors[0]

        return [_finite(x, rows) for x, rows in results]


def _finite(simulated: Any, y: Tensor) -> tuple[Tensor, Tensor]:
    x = as_tensor(simulated, "The simulator's result").detach().cpu()

    if x.shape[:1] != y.shape[:1]:
        raise ValueError(
            f"The simulator must return a row for each of the {len(y)} rows that it is given, but "
            f"its result has the shape {tuple(x.shape)}."
        )

    x = x[:, None] if x.ndim == 1 else x
    kept = x.isfinite().flatten(1).all(dim=1)

    return x[kept], y[kept]

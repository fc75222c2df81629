r"""Pairs from a user's prior and simulator."""

import traceback
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.tasks.priors import from_prior, support_of
from cgmmd.data.arrays import as_tensor
from cgmmd.notices import notify

__all__ = ["Simulations"]

MOST_TRIES = 100  # for each pair that is asked for
PROBED_ROWS = 200


class Simulations:
    r"""The pairs of a task that :meth:`benchmarks.Task.from_simulator` makes.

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
        kept, tried, errors = 0, 0, list[str]()

        while kept < n:
            if tried >= (MOST_TRIES * n if kept else PROBED_ROWS):
                raise ValueError(_report(tried - kept, tried, errors))

            found = self._successes(from_prior(self.prior, n - kept), errors)
            parts, tried = parts + found, tried + n - kept
            kept += sum(len(y) for _, y in found)

        self.simulations, self.failures = self.simulations + tried, self.failures + tried - n

        if tried > n:
            notify(_report(tried - n, tried, errors, " Others take their place."))

        return torch.cat([x for x, _ in parts]), torch.cat([y for _, y in parts])

    def _simulated(self, y: Tensor) -> Any:
        if (x := self.simulator(y.clone())) is None:
            raise ValueError("It returned None.")

        return x

    def _successes(self, y: Tensor, errors: list[str]) -> list[tuple[Tensor, Tensor]]:
        r"""Simulates all rows at once or, if that raises an error, one at a time.

        It adds the traceback of each row that raises one to `errors`.
        """

        results = []

        try:
            results.append((self._simulated(y), y))
        except Exception:
            for count, row in enumerate(y.split(1), 1):
                try:
                    results.append((self._simulated(row), row))
                except Exception as error:
                    errors.append(_traceback(error, row))

                    if count == PROBED_ROWS and not results:
                        raise ValueError(
                            f"The simulator takes a batch of shape {tuple(row.shape)}, but always "
                            f"raises {type(error).__name__}. {errors[0]}"
                        ) from error

        return [_finite(x, rows) for x, rows in results]


def _traceback(error: Exception, row: Tensor) -> str:
    r"""Returns the frames of the user's code, and the parameters that it was given."""

    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != __file__]
    lines = *traceback.format_list(frames), *traceback.format_exception_only(error)

    return f"At {np.array2string(row[0].numpy(), threshold=20)}:\n{''.join(lines).rstrip()}"


def _report(failed: int, tried: int, errors: list[str], outcome: str = "") -> str:
    counts = (
        f"{len(errors):,} raised an error, and {failed - len(errors):,} held NaN or an infinity"
    )
    first = f" The first error follows. {errors[0]}" if errors else ""

    return f"{failed:,} of {tried:,} simulations failed: {counts}.{outcome}{first}"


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

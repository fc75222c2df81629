r"""Pairs that are given, as arrays or data frames, and not simulated."""

import hashlib
from collections.abc import Collection
from functools import cached_property, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.tasks.splits import LEAST_ROWS, TUNING_SEED, Split, copy_groups, row_hashes, split
from benchmarks.tasks.units import Units
from cgmmd.data.arrays import as_rows, check_lengths, dense, has_text, is_frame
from cgmmd.data.layout import Kinds, Layout
from cgmmd.tables.columns import Columns, as_frame
from cgmmd.tables.schema import typed
from cgmmd.tables.targets import numeric_targets

__all__ = ["FinitePairs", "numeric_pairs"]

ENOUGH_ROWS, MOST_SPLITS = 2500, 3  # a smaller table is split several times to tune on


class FinitePairs:
    r"""Each seed holds other rows out, and learns every encoding and scale from the rest.

    Attributes:
        data: The conditions, as a tensor or a typed frame, and the targets.
    """

    data: tuple[Any, Tensor]
    bounds: Any
    kinds: Kinds

    @cached_property
    def dataset(self) -> str:
        rows = np.concatenate([row_hashes(part) for part in self._matrices])

        return hashlib.sha256(rows.tobytes()).hexdigest()[:16]

    def available(self, split: str = "train") -> int:
        return self._sizes[split == "held out"]

    def pairs(self, n: int, seed: int = 0, split: str = "train") -> tuple[Tensor, Tensor]:
        sides = self._sides(seed)
        rows = sides[split == "held out"][:n]

        if n > len(rows):
            raise ValueError(f"{n:,} pairs were asked for, but there are {len(rows):,}.")

        return self._encoded(rows, sides[0])

    def tuning_splits(self, n: int, seeds: int) -> list[Split]:
        rows = reduce(np.intersect1d, (self._sides(seed)[0] for seed in range(seeds)))

        if (count := len(np.unique(self._groups[rows]))) < LEAST_ROWS:
            raise ValueError(
                f"Tuning needs {LEAST_ROWS} distinct rows that are never held out for testing, "
                f"but {seeds} seed{'s' * (seeds > 1)} leave {count}."
            )

        repeats = range(min(-(-ENOUGH_ROWS // count), MOST_SPLITS))
        sides = (split(self._groups[rows], TUNING_SEED + i) for i in repeats)

        return [
            (self._encoded(fitted[:n], fitted), self._encoded(scored, fitted))
            for fitted, scored in ((rows[a], rows[b]) for a, b in sides)
        ]

    def _encoded(self, rows: np.ndarray, training_rows: np.ndarray) -> tuple[Tensor, Tensor]:
        x, y = self.data

        if isinstance(x, Tensor):
            return x[rows], y[rows]

        columns = Columns.fit(*typed(x.iloc[training_rows], chosen=[*x]))

        return torch.from_numpy(columns.encode(x.iloc[rows])), y[rows]

    def units_of(self, seed: int) -> Units:
        return Units.of(*self.pairs(self.available(), seed), self.bounds, self.kinds)

    @cached_property
    def _groups(self) -> np.ndarray:
        return copy_groups(*self._matrices)

    @property
    def _matrices(self) -> list[Any]:
        return [p.flatten(1).numpy() if isinstance(p, Tensor) else p for p in self.data]

    @cached_property
    def _sizes(self) -> list[int]:
        return [len(side) for side in self._sides(0)]

    def _sides(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        return split(self._groups, seed)


def numeric_pairs(
    x: Any, y: Any, kinds: Kinds, chosen: Collection[str] = ()
) -> tuple[tuple[Any, Tensor], Kinds]:
    r"""Returns the data of a task, with labels as their positions, and the kinds that say so."""

    x, layout = as_frame(x) if is_frame(x) else dense(x), None

    if is_frame(y) or has_text(y):
        x, y, layout = numeric_targets(x, y, kinds)

    y = _with_columns(y, "y")
    x = (
        typed(x, chosen=chosen)[0]
        if is_frame(x)
        else _with_columns(np.zeros(len(y)) if x is None else x, "x")
    )
    stated = (layout or Layout(tuple(y.shape[1:]))).kinds(kinds)
    check_lengths(x=x, y=y)

    return (x, y), {j: kind for j, kind in enumerate(stated) if kind} or None


def _with_columns(values: Any, name: str) -> Tensor:
    rows = as_rows(values, name).detach().cpu()

    return rows[:, None] if rows.ndim == 1 else rows

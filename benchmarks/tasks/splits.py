r"""Holding rows out of a finite set of pairs."""

from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from cgmmd.notices import notify
from cgmmd.randomness import derive_seed

__all__ = ["LEAST_ROWS", "TUNING_SEED", "Split", "copy_groups", "row_hashes", "split"]

FIFTH, LEAST_ROWS, MOST_HELD_OUT = 5, 25, 2000
MANY_REPEATS, BY_CHANCE = 0.1, 0.8
TUNING_SEED = 100

Split = tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]  # pairs to fit, and pairs to score


def row_hashes(rows: Any) -> np.ndarray:
    return pd.util.hash_pandas_object(pd.DataFrame(rows), index=False).to_numpy()


def copy_groups(x: Any, y: Any) -> np.ndarray:
    r"""Numbers the rows of two matrices or frames, with one number for identical rows.

    Where x and y take so few values that rows repeat as often with y shuffled, the repeats are no
    copies. Keeping them together would hide whole outcomes from training, so each row counts.
    """

    of_x, of_y = row_hashes(x), row_hashes(y)

    def numbered(targets: Any) -> np.ndarray:
        return (
            pd.DataFrame({"x": of_x, "y": targets})
            .groupby(["x", "y"], sort=False)
            .ngroup()
            .to_numpy()
        )

    groups, shuffled = numbered(of_y), numbered(np.random.default_rng(0).permutation(of_y))
    repeats, chance = (len(g) - 1 - g.max() for g in (groups, shuffled))

    if repeats > MANY_REPEATS * len(groups) and chance >= BY_CHANCE * repeats:
        notify("The columns take so few values that rows repeat by chance. Each row counts alone.")
        groups = np.arange(len(groups))
    elif repeats:
        notify(f"{repeats:,} rows are copies of others. Copies stay on one side of the split.")

    if (count := groups.max() + 1) < LEAST_ROWS:
        raise ValueError(f"Scores need {LEAST_ROWS} distinct rows or more, but there are {count}.")

    return groups


def split(groups: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    r"""Returns the training rows, and one row of every fifth group, up to 2,000.

    Groups are taken in the order of their sizes, so every seed has as many rows on each side.
    """

    rng = np.random.default_rng(derive_seed(seed, "split"))
    numbers, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    count = min(len(sizes) // FIFTH, MOST_HELD_OUT)

    ordered = np.lexsort((rng.random(len(sizes)), sizes))
    held = ordered[(2 * np.arange(count) + 1) * len(sizes) // (2 * count)]
    kept = np.flatnonzero(~np.isin(groups, numbers[held]))

    return rng.permutation(kept), rng.permutation(firsts[held])

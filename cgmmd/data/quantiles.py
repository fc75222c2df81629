r"""Quantiles of draws, which for a row do not depend on the other rows."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from cgmmd.data.targets import Targets
from cgmmd.options import checked
from cgmmd.randomness import derive_seed

__all__ = ["quantiles"]

BLOCK_VALUES = 2**20
MOST_VALUES = 10**7  # drawn at one row, which must be in memory together

Levels = Annotated[list[Annotated[float, Field(gt=0, lt=1)]], Field(min_length=1)]


def quantiles(
    sample_each: Callable[[Tensor, int, Sequence[int]], Tensor],
    targets: Targets,
    query: Tensor,
    levels: Any,
    n: int,
    seed: int,
) -> Tensor:
    r"""Returns the shape :math:`(B, L, p)`. Each is one of the draws, or NaN for a label.

    Arguments:
        sample_each: A map from conditions, a count and a seed for each row to draws.
        targets: The encoding of the targets.
        query: The conditions, with shape :math:`(B, d)`.
        levels: The :math:`L` levels.
        n: The number of draws at each row.
        seed: What is hashed with a row's values to give its seed.
    """

    levels = checked(np.ravel(levels).tolist(), Levels, "list of levels")
    unordered, p, parts = targets.layout.unordered, len(targets.layout.columns), []

    if len(unordered) == p:
        raise ValueError("Labels have no order, and so no quantiles. Count their draws instead.")
    if n * p > MOST_VALUES:
        raise ValueError(f"For quantiles, the limit on n is {MOST_VALUES // p:,}.")
    if coarse := [level for level in levels if n * min(level, 1 - level) < 1 - 1e-9]:
        raise ValueError(f"{n:,} draws are too few for the quantiles {coarse}. Raise n.")

    places = np.ceil(n * np.array(levels) - 1e-9).astype(int) - 1

    for rows in query.split(max(1, BLOCK_VALUES // (n * p))):
        seeds = [derive_seed(seed, row.tobytes()) for row in rows.double().cpu().numpy() + 0]
        draws = sample_each(rows, n, seeds).mT.contiguous().cpu().numpy()
        parts.append(torch.from_numpy(np.sort(draws)[..., places]).mT)

    found = torch.cat(parts)
    found[..., unordered] = torch.nan

    return found

r"""Checks and conversions for the arrays that users pass."""

import math
import re
from typing import Any

import numpy as np
import torch
from torch import Tensor

__all__ = [
    "as_rows",
    "as_tensor",
    "check_finite",
    "check_lengths",
    "dense",
    "describe_rows",
    "has_integers",
    "has_text",
    "is_finite",
    "is_frame",
]

RAGGED = " For unequal lengths, give the sampler a `summary`, and score its draws with x=None."
MOST_DENSE = 5 * 10**8
COMPACT = ("uint8", "float16", "torch.uint8", "torch.float16")


def as_tensor(values: Any, name: str, compact: bool = False) -> Tensor:
    r"""Returns numbers as a float32 tensor where that loses nothing, else as a float64 one.

    With `compact`, images of uint8 or float16 keep their type.
    """

    if compact and getattr(values, "ndim", 0) == 4 and str(values.dtype) in COMPACT:
        return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))

    if isinstance(values, Tensor):
        if values.is_complex():
            raise ValueError(f"{name} must hold real numbers, not {values.dtype}.")
        exact = values.dtype == torch.float32 or values.dtype.itemsize < 4
        return values.to(torch.float32 if exact else torch.float64)

    try:
        array = np.asanyarray(dense(values))
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        dtype = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
        flat = np.ma.filled(array.astype(dtype, copy=False), np.nan).ravel()
        array = np.require(flat, requirements=["W", "A"]).view(np.ndarray).reshape(array.shape)
    except (TypeError, ValueError) as error:
        hint = RAGGED if name == "x" and "inhomogeneous" in str(error) else ""
        message = f"{name} must be a rectangular array of real numbers: {error}{hint}"
        raise ValueError(message) from None

    return torch.from_numpy(array)


def dense(values: Any) -> Any:
    r"""Returns a sparse matrix of SciPy as an array, and anything else as it is."""

    if not hasattr(values, "toarray"):
        return values
    if math.prod(values.shape) > MOST_DENSE:
        raise ValueError(f"A sparse matrix may have {MOST_DENSE:,} cells, not {values.shape}.")

    return values.toarray()


def is_frame(values: Any) -> bool:
    r"""Tells a data frame or a series, without importing any library of those."""

    return hasattr(values, "columns") or hasattr(values, "to_frame")


def has_text(values: Any) -> bool:
    r"""Tells whether an array or a list holds text."""

    try:
        array = np.asarray(() if isinstance(values, Tensor) else values)
    except (TypeError, ValueError):  # which as_tensor explains
        return False

    return array.dtype.kind in "OUT" and any(isinstance(value, str) for value in array.flat)


def has_integers(values: Any) -> bool:
    r"""Tells whether an array, or each column of a data frame, has an integer type."""

    types = (
        getattr(values, "dtypes", [""])
        if hasattr(values, "columns")
        else [getattr(values, "dtype", "")]
    )

    return all(re.match(r"(torch\.)?u?int\d", str(dtype).lower()) for dtype in types)


def as_rows(values: Any, name: str, compact: bool = False) -> Tensor:
    r"""Returns a non-empty, finite array of rows as a tensor."""

    if values is None:
        raise ValueError(f"{name} is None, but must be an array.")

    rows = as_tensor(values, name, compact)

    if rows.ndim == 0:
        raise ValueError(f"{name} is a single number, but must have one row for each pair.")

    check_finite(rows, name)

    return rows


def check_finite(rows: Tensor, name: str) -> None:
    r"""Raises a `ValueError` if there are no rows, or if any holds NaN or an infinity."""

    if rows.numel() == 0:
        raise ValueError(f"{name} is empty: its shape is {tuple(rows.shape)}.")

    if rows.is_floating_point() and not is_finite(rows):
        raise ValueError(f"{name} has NaN or infinite values in {describe_rows(~rows.isfinite())}.")


def is_finite(values: Tensor) -> bool:
    r"""A finite sum settles it at once. Any other may only have overflowed."""

    return math.isfinite(values.detach().sum()) or bool(values.isfinite().all())


def check_lengths(**arrays: Tensor) -> None:
    r"""Raises a `ValueError` unless all arrays have the same number of rows."""

    if len({len(rows) for rows in arrays.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(rows)} rows" for name, rows in arrays.items())
        raise ValueError(f"The lengths do not match: {lengths}.")


def describe_rows(mask: Tensor) -> str:
    r"""Counts the rows in which a mask is set, and names the first."""

    rows = mask.reshape(len(mask), -1).any(dim=1).nonzero()

    return f"{len(rows)} of {len(mask)} rows; the first is row {int(rows[0])} (counting from 0)"

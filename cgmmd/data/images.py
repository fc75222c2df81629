r"""What sets images apart from vectors: their size in memory, and their training budget."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import torch
from torch import Tensor

__all__ = [
    "OutOfReach",
    "Pixels",
    "Rows",
    "Shape",
    "check_layout",
    "image_budget",
    "is_image",
    "sample_of",
]

Shape = tuple[int, ...]

PIXELS_IN_BATCH = 32 * 28 * 28
LEAST_STEPS, VALIDATIONS = 1000, 20
SAMPLE_VALUES = 2**21


class OutOfReach(ValueError):
    r"""The images are too large for a method."""


def is_image(shape: Shape | None) -> bool:
    r"""Tells whether one row has the shape :math:`(C, H, W)`."""

    return shape is not None and len(shape) == 3


def check_layout(rows: Tensor, name: str) -> None:
    r"""Raises a `ValueError` for images whose channels come last."""

    if rows.ndim == 4 and rows.shape[3] <= 4 and min(rows.shape[1:3]) >= 8:
        raise ValueError(
            f"{name} has the shape {tuple(rows.shape)}, with channels last, but images must be "
            f"(N, C, H, W): pass numpy.moveaxis({name}, -1, 1). Flatten what is no image."
        )


@dataclass(frozen=True)
class Pixels:
    r"""Flat images in the type that they came in. Indexing gives a batch in standard units.

    Arguments:
        stored: The images, with shape :math:`(N, C H W)`.
        encode: The map to standard units.
        rows: The rows of `stored` that belong to this set.
    """

    stored: Tensor
    encode: Callable[[Tensor], Tensor]
    rows: Tensor

    @property
    def device(self) -> torch.device:
        return self.stored.device

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        return self.encode(self.stored[self.rows[rows]])

    def subset(self, rows: Tensor) -> Self:
        return replace(self, rows=self.rows[rows])


type Rows = Tensor | Pixels


def sample_of(*parts: Rows) -> list[Tensor]:
    r"""Returns the same rows of each part: all of tensors, and evenly spaced ones of images."""

    values = max((part.stored.numel() for part in parts if isinstance(part, Pixels)), default=0)
    stride = min(1 + values // SAMPLE_VALUES, max(1, len(parts[0]) // 2))

    return [part[::stride] for part in parts]


def image_budget(preset: str, shape: Shape, rows: int, steps: int) -> dict[str, Any]:
    r"""Returns options of the training loop under which a step costs the same at any size.

    Arguments:
        preset: The preset. `"full"` has four times the batch and ten times the steps.
        shape: The shape of an image.
        rows: The number of images. Few of them take fewer steps: 20 epochs, or 1,000 steps.
        steps: The most steps of the preset `"cpu"`.
    """

    batch = min(32, max(4, PIXELS_IN_BATCH // prod(shape[1:])))
    steps = min(steps, max(LEAST_STEPS, 20 * rows // batch))

    if preset == "smoke":
        batch, steps = 4, 4
    if preset == "full":
        batch, steps = 4 * batch, 10 * steps

    return {
        "batch_size": batch,
        "steps": steps,
        "validate_every": max(4, steps // VALIDATIONS),
        "tolerance": 0.0,  # overfitting narrows the draws well before it clearly raises the loss
        "patience": 6,
        "betas": (0.9, 0.99),
    }

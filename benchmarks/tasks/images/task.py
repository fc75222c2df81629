r"""A task that is one source of pictures combined with one corruption."""

from collections.abc import Mapping
from dataclasses import field, make_dataclass
from functools import cached_property
from typing import Any, get_type_hints

import torch
from torch import Tensor

from benchmarks.tasks.base import Task
from benchmarks.tasks.images.corruptions import WHITE, Corruption
from benchmarks.tasks.images.sources import Pictures, Source, Splits
from benchmarks.tasks.units import Units
from cgmmd.data.scaling import Scaler
from cgmmd.losses.kernels import median_distance
from cgmmd.randomness import derive_seed, seeded

__all__ = ["ImageTask", "combine"]

BATCH, UNIT_PAIRS = 256, 200
FIRST_TUNING_SEED = 100


class ImageTask(Task):
    r"""Its options are both its source and its corruption. Targets are uint8.

    Each picture makes one pair. The seed picks the training pictures and all noise. Seeds below
    100 share their test pictures. Those from 100, which are for tuning, take theirs from the other
    end of the test split.
    """

    options: Any
    bounds = pixel_range = (0, WHITE)

    @cached_property
    def splits(self) -> Splits:
        return self.options.read()

    def available(self, split: str = "train") -> int:
        return len(self._pictures(split).images)

    def pairs(self, n: int, seed: int = 0, split: str = "train") -> tuple[Tensor, Tensor]:
        images, labels = self._pictures(split)

        if n > len(images):
            raise ValueError(f"{n:,} pairs were asked for, but there are {len(images):,} pictures.")

        with seeded(derive_seed(0 if split == "held out" else seed, "pictures", split)):
            order = torch.randperm(len(images))

        batches = (order.flip(0) if seed >= FIRST_TUNING_SEED else order)[:n].split(BATCH)

        parts = (Pictures(images[b], None if labels is None else labels[b]) for b in batches)

        with seeded(derive_seed(seed, "pairs", split)):
            x, y = zip(*map(self.options.pairs, parts), strict=True)

        return torch.cat(x).contiguous(), torch.cat(y).contiguous()

    @cached_property
    def units(self) -> Units:
        r"""Pixels in :math:`[0, 1]`, all on one scale."""

        zero = torch.zeros(1, dtype=torch.float64)
        scaler, (_, y) = (
            Scaler(zero, zero + WHITE, zero),
            self.pairs(min(UNIT_PAIRS, self.available())),
        )

        return Units(scaler, scaler, median_distance(scaler.encode(y.flatten(1))))

    def _pictures(self, split: str) -> Pictures:
        return self.splits.test if split == "held out" else self.splits.train


def combine(
    source: type[Source],
    corruption: type[Corruption],
    paper: Mapping[str, Any] | None = None,
    version: int = 1,
    **defaults: Any,
) -> type[ImageTask]:
    r"""Returns the class of a task.

    Arguments:
        source: Where the pictures come from.
        corruption: How a picture makes a pair.
        paper: The options that the paper gives CGMMD on this task.
        version: The version of the task.
        defaults: Other defaults for the options of the source or the corruption.
    """

    hints = get_type_hints(corruption, include_extras=True)
    hints |= get_type_hints(source, include_extras=True)
    name, doc = source.__name__ + corruption.__name__, {"__doc__": "A task on images."}
    changed = [(option, hints[option], field(default=v)) for option, v in defaults.items()]
    options = make_dataclass(name, changed, bases=(corruption, source), namespace=doc, frozen=True)
    members = {
        "__annotations__": {"options": options},
        "version": version,
        "method_options": {"cgmmd_paper": paper or {}},
    }

    return type(name, (ImageTask,), members)

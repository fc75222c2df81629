r"""A table of the user's, as `--data` gives it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from torch import Tensor

from benchmarks.plugins import located
from benchmarks.tasks.base import Task
from benchmarks.tasks.finite import FinitePairs, numeric_pairs
from cgmmd.tables.options import Selection
from cgmmd.tables.pairs import read_pairs

__all__ = ["TableTask"]


class TableTask(FinitePairs, Task):
    r"""The rows of a file, whose path may name environment variables."""

    version = 1

    options: Selection

    @cached_property
    def data(self) -> tuple[Any, Tensor]:  # type: ignore[override]
        if self.options.path is None:
            raise FileNotFoundError("The task 'table' needs a file: use --data FILE --target COL.")

        table = read_pairs(replace(self.options, path=str(located(self.options.path))))
        data, self.kinds = numeric_pairs(table.with_channels, table.y, table.kinds, [*table.x])
        self.bounds = table.bounds

        return data

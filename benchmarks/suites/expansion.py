r"""From the grids of a suite to its cells."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any

from benchmarks.cells import Cell, spell
from benchmarks.plugins import GROUPS, Kind
from benchmarks.suites import Grid

__all__ = ["cells_of"]

MOST_CELLS = 100_000


def cells_of(
    grids: Sequence[Grid], first_seed: int, preset: str, device: str, optional: Sequence[Kind]
) -> list[Cell]:
    r"""Returns every combination. The methods vary fastest, so that they share their data."""
    cells = []

    if (count := sum(map(_size, grids))) > MOST_CELLS:
        raise ValueError(f"The run has {count:,} cells, and the limit is {MOST_CELLS:,}.")

    for g in grids:
        kinds = tuple(GROUPS if g.optional else optional)
        tasks, methods = (
            [v for n in names for v in _variants(g, n)] for names in (g.tasks, g.methods)
        )

        for task, n, i, method in product(tasks, g.n_train or [0], range(g.seeds), methods):
            words = method[0] * bool(g.methods[1:]), spell(method[1])
            title = ": ".join(filter(None, (g.title, " ".join(words).strip()))) * bool(g.title)
            of_task, of_method = (g.options[name] | varied for name, varied in (task, method))
            fields = task[0], method[0], g.preset or preset, n, first_seed + i, device
            cells.append(Cell(*fields, of_task, of_method, title, kinds))

    return cells


def _variants(grid: Grid, name: str) -> list[tuple[str, dict[str, Any]]]:
    varied = grid.vary.get(name, {})

    return [(name, dict(zip(varied, values, strict=True))) for values in product(*varied.values())]


def _size(grid: Grid) -> int:
    tasks, methods = (
        sum(prod(map(len, grid.vary.get(name, {}).values())) for name in names)
        for names in (grid.tasks, grid.methods)
    )

    return tasks * methods * grid.seeds * max(1, len(grid.n_train))

r"""Suites: TOML files that say which methods run on which tasks, and with what settings."""

import tomllib
from itertools import pairwise
from pathlib import Path
from typing import Annotated

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    JsonValue,
    PositiveInt,
    ValidationError,
)

from benchmarks.metrics import METRICS
from benchmarks.plugins import GROUPS, short_name
from cgmmd.names import check_name, plugins

__all__ = ["Grid", "Suite", "Table", "built_in", "read_suite"]

Names = Annotated[list[str], Field(min_length=1)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Grid(_Section):
    r"""Every method on every task, at every size and seed.

    Arguments:
        tasks: The names of the tasks.
        methods: The names of the methods.
        n_train: The numbers of training pairs. Without any, each task has its default.
        seeds: The number of seeds.
        options: The options of each task or method that has any set.
        vary: Lists of values for further options. Each combination is a variant.
        builds_on_last: Whether the options are changes to those of the grid before.
        title: The name of its method's rows, in place of the method and its options. Tables
            list rows with titles in the order of those.
    """

    tasks: Names
    methods: Names
    n_train: list[PositiveInt] = []
    seeds: PositiveInt = 1
    options: dict[str, dict[str, JsonValue]] = {}
    vary: dict[str, dict[str, Annotated[list[JsonValue], Field(min_length=1)]]] = {}
    builds_on_last: bool = False
    title: str = ""


class Table(_Section):
    r"""One table of all the suite's cells, as Markdown, LaTeX and CSV.

    Arguments:
        name: The name of its files.
        caption: What it shows.
        metrics: Its columns.
        printed_in: The publication whose figures are shown below the measured ones.
        printed: Those figures, by method and metric.
    """

    name: Annotated[str, Field(pattern=r"^\w+$")]
    caption: str = ""
    metrics: Names
    printed_in: str = ""
    printed: dict[str, dict[str, FiniteFloat]] = {}


class Suite(_Section):
    grids: Annotated[list[Grid], Field(min_length=1)]
    table: Table | None = None


def built_in() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def read_suite(name: str) -> Suite:
    r"""Reads a built-in suite by its name, or any other by its path."""

    path = built_in().get(name) or Path(name).expanduser()

    if not path.is_file():
        check_name(name, built_in(), "suite or file")

    try:
        suite = Suite.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors())
        raise ValueError(f"The suite {path} is not valid. {' '.join(faults)}") from None
    except ValueError as error:
        raise ValueError(f"The suite {path} is not TOML in UTF-8: {error}") from None

    for grid in suite.grids:
        for settings in (grid.options, grid.vary):
            for owner in list(settings):  # a class in a file also goes by its own name
                names = {key: n for n in grid.tasks + grid.methods for key in (n, short_name(n))}

                names |= {n: n for g in GROUPS.values() for n in plugins(g).names if "all" in names}
                check_name(owner, names, f"method or task of its grid in {path}:")
                settings[names[owner]] = settings.pop(owner)  # type: ignore[assignment]

    for last, grid in pairwise(suite.grids):
        for owner in last.options.keys() & {*grid.tasks, *grid.methods}:
            if grid.builds_on_last:
                grid.options[owner] = last.options[owner] | grid.options.get(owner, {})

    if table := suite.table:
        for metric in table.metrics + [name for row in table.printed.values() for name in row]:
            check_name(metric, METRICS, "metric")
        if table.name.lower() == "report":
            raise ValueError(f"The table of {path} needs another name: report.md is taken.")

    return suite

r"""Suites: TOML files that say which methods run on which tasks, and with what settings."""

import tomllib
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    JsonValue,
    PositiveInt,
    ValidationError,
)

from benchmarks.cells import Setting
from benchmarks.metrics import METRICS
from benchmarks.plugins import GROUPS, short_name
from cgmmd.names import check_name, plugins

__all__ = ["Grid", "StoredTable", "Suite", "Table", "built_in", "read_suites"]

REPORTS_OWN = ("report", "winners", "matrix", "unscored", "provenance")  # its files and sections
Names = Annotated[list[str], Field(min_length=1)]


def _known_metric(name: str) -> str:
    check_name(name, METRICS, "metric")

    return name


MetricName = Annotated[str, AfterValidator(_known_metric)]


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
        title: The name of its method's rows, in place of the method and its options.
        preset: Its own preset, which holds whatever the run's is.
        optional: Whether a cell whose data or library is missing is skipped, and is no error.
    """

    tasks: Names
    methods: Names
    n_train: list[PositiveInt] = []
    seeds: PositiveInt = 1
    options: dict[str, dict[str, JsonValue]] = {}
    vary: dict[str, dict[str, Annotated[list[JsonValue], Field(min_length=1)]]] = {}
    builds_on_last: bool = False
    title: str = ""
    preset: Literal["smoke", "cpu", "full"] | None = None
    optional: bool = False


class Table(_Section):
    r"""One table of all the suite's cells, with a figure if it asks for one.

    Arguments:
        name: The name of its files.
        title: Its heading, if that is not its name.
        caption: What it shows.
        metrics: Its columns. A figure shows the first.
        observations: At how many of the pictured observations it also gives C2ST, and shows draws.
        blocks: Whether it has a block for each setting, or one for each metric.
        figure: The `"draws"`, the `"grids"` of images, the `"front"` of quality against time, the
            score at all `"sizes"`, or that of all `"seeds"`.
        printed_in: The publication whose figures are shown below the measured ones.
        printed: Those figures, by method and metric.
    """

    name: Annotated[str, Field(pattern=r"^\w+$")]
    title: str = ""
    caption: str = ""
    metrics: Annotated[list[MetricName], Field(min_length=1)]
    observations: Literal[0, 1, 2] = 0
    blocks: Literal["settings", "metrics"] = "settings"
    figure: Literal["draws", "grids", "front", "sizes", "seeds"] | None = None
    printed_in: str = ""
    printed: dict[str, dict[MetricName, FiniteFloat]] = {}


class StoredTable(Table):
    r"""A table as a folder of results keeps it: with its settings, and each row's method, variant
    and title.
    """

    settings: list[Setting]
    rows: list[tuple[str, str, str]]


class Suite(_Section):
    r"""
    Arguments:
        include: Other suites to run first, each with its own table.
        grids: Its own cells.
        table: The table of those.
    """

    include: list[str] = []
    grids: list[Grid] = []
    table: Table | None = None


def built_in() -> dict[str, Path]:
    folder = Path(__file__).parent
    names = {p.relative_to(folder).with_suffix("").as_posix(): p for p in folder.rglob("*.toml")}

    return dict(sorted(names.items()))


def read_suites(name: str) -> list[Suite]:
    r"""Reads a built-in suite by its name, or any other by its path, after those it includes."""
    seen: set[Path] = set()

    def read(name: str) -> list[Suite]:
        if (path := _located(name)).resolve() in seen:
            return []

        seen.add(path.resolve())
        suite = _read(path)

        return [part for other in suite.include for part in read(other)] + [suite]

    if not (suites := [suite for suite in read(name) if suite.grids]):
        raise ValueError(f"The suite {name} has no grids.")

    names = [suite.table.name.lower() for suite in suites if suite.table]

    if taken := [n for i, n in enumerate(names) if n in (*REPORTS_OWN, *names[:i])]:
        raise ValueError(f"A table of {name} needs another name: {taken[0]}.md is taken.")

    return suites


def _located(name: str) -> Path:
    path = built_in().get(name) or Path(name).expanduser()

    if not path.is_file():
        check_name(name, built_in(), "suite or file")

    return path


def _read(path: Path) -> Suite:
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
        if not suite.grids:
            raise ValueError(f"The table of {path} shows the suite's own grids, but it has none.")
        if table.printed and table.blocks == "metrics":
            raise ValueError(
                f"The table of {path} has printed figures, so its blocks are settings."
            )

    return suite

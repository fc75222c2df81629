r"""The folder of results: records, and the models behind them."""

import glob
import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from benchmarks.cells import Cell, Setting, legible
from benchmarks.store.record import RECORD_FORMAT, Record
from benchmarks.suites import StoredTable, Table
from cgmmd.storage.atomic import replacing

__all__ = ["Record", "Store"]

UNSCORED = ".unscored"


class Store:
    r"""Keeps one JSON file for each cell under `records/`, its grid of images under `pictures/`,
    the tables that suites ask for under `tables/`, and weights and logs under `models/` and
    `logs/`, which tell git to ignore them.
    """

    def __init__(self, folder: str | os.PathLike) -> None:
        self.folder = Path(folder)

    def read(self, cell: Cell, since: float = 0) -> Record | None:
        r"""Returns a cell's record, unless it was written before a time."""

        paths = (self._record_path(cell, is_ok) for is_ok in (True, False))

        return _merged(path for path in paths if path.exists() and path.stat().st_mtime >= since)

    def read_all(self) -> list[Record]:
        paths = sorted(self.folder.glob("records/*/[!.]*.json"))
        cells = groupby(paths, lambda path: str(path).removesuffix(".json").removesuffix(UNSCORED))

        return list(filter(None, (_merged(group) for _, group in cells)))

    def write(self, cell: Cell, record: Record) -> None:
        r"""Replaces a cell's record, except that a failure never removes scores.

        Scores of the same model stay in force, and note the failure. Others stay behind it.
        """

        scored, is_failure = self._record_path(cell, True), record.status == "failed"

        if is_failure and (kept := _merged([scored])) and kept.model_key == record.model_key != "":
            record = kept.changed(failure=record.reason, log=record.log)

        fields, is_ok = record.model_dump(exclude_unset=True), record.status == "ok"
        _write_fields({"format": RECORD_FORMAT, **fields}, self._record_path(cell, is_ok))

        if record.status != "failed":
            self._record_path(cell, not is_ok).unlink(missing_ok=True)

    def write_picture(self, cell: Cell, png: bytes) -> str:
        r"""Replaces a cell's picture, and returns its path within the folder."""

        name = f"pictures/{cell.name}.{hashlib.sha256(png).hexdigest()[:8]}.png"

        with replacing(self.folder / name) as temporary:
            temporary.write_bytes(png)

        self.remove_pictures(cell, keep=name)

        return name

    def remove_pictures(self, cell: Cell, keep: str | None) -> None:
        for path in self._glob("pictures", cell.name, ".*.png"):
            if path != self.folder / (keep or ""):
                path.unlink(missing_ok=True)

    def log_path(self, cell: Cell) -> Path:
        return self.folder / "logs" / f"{cell.name}.log"

    def write_log(self, cell: Cell, text: str | None) -> None:
        r"""Keeps the log of a failed cell or, given none, removes it."""

        if text is None:
            self.log_path(cell).unlink(missing_ok=True)
        else:
            self.make_ignored("logs")

            with replacing(self.log_path(cell)) as temporary:
                temporary.write_text(legible(text), encoding="utf-8")

    def write_table(self, table: Table, cells: Sequence[Cell], is_whole: bool) -> None:
        r"""Notes that a table shows the settings and the methods of some cells.

        Those are added to the earlier ones, unless the suite ran `is_whole`. A smoke run never
        takes the place of a real one.
        """

        settings = [Setting.of(cell.identity) for cell in cells]
        rows = [(cell.method, cell.method_variant, cell.title) for cell in cells]

        def is_real(own: Sequence[Setting]) -> bool:
            return any(setting.preset != "smoke" for setting in own)

        for old in (old for old in self.read_tables() if old.name == table.name):
            if not is_whole or is_real(old.settings) > is_real(settings):
                settings, rows = old.settings + settings, old.rows + rows

        shown = {"settings": [*dict.fromkeys(settings)], "rows": [*dict.fromkeys(rows)]}

        _write_fields(table.model_dump() | shown, self.folder / f"tables/{table.name}.table.json")

    def read_tables(self) -> list[StoredTable]:
        tables = []

        for path in sorted(self.folder.glob("tables/[!.]*.table.json")):
            try:
                tables.append(StoredTable.model_validate_json(path.read_text(encoding="utf-8-sig")))
            except ValueError:
                raise ValueError(
                    f"{path} is damaged. Delete it, and run its suite again."
                ) from None

        return tables

    def model_path(self, cell: Cell, key: str, part: int) -> Path:
        r"""Returns where a model belongs. A method fitted for each observation has many parts."""

        path = self.make_ignored("models") / f"{cell.name}.{key}.{part}.safetensors"
        path.parent.mkdir(exist_ok=True)

        return path

    def models_with(
        self, cell: Cell, key: str, part: int | str, of_any_device: bool, since: float = 0
    ) -> list[Path]:
        r"""Returns a cell's models since a time. The key may be a pattern."""

        start = cell.name.rpartition("-")[0] + "-" if of_any_device else cell.name
        paths = self._glob("models", start, f"*.{key}.{part}.safetensors")

        return [path for path in paths if not since or path.stat().st_mtime >= since]

    def remove_models(self, cell: Cell, keep: str | None = None) -> None:
        r"""Removes a cell's models and checkpoints, except those with one key."""

        for path in self._glob("models", cell.name, ".*"):
            if f".{keep}." not in path.name:
                path.unlink(missing_ok=True)

    def files_of(self, cell: Cell, of_any_device: bool = False) -> list[Path]:
        r"""Returns a cell's models, its picture and, last, its record."""

        others = self.models_with(cell, "*", "*", True) if of_any_device else []
        own = (self._glob(part, cell.name, ".*") for part in ("models", "pictures", "records"))

        return [path for paths in (others, *own) for path in paths if path.suffix != ".lock"]

    def _glob(self, part: str, start: str, pattern: str) -> list[Path]:
        return sorted(self.folder.glob(f"{part}/{glob.escape(start)}{pattern}"))

    def make_ignored(self, name: str) -> Path:
        with suppress(FileExistsError):  # a folder that the user made is theirs to manage
            (self.folder / name).mkdir(parents=True)
            (self.folder / name / ".gitignore").write_text("*\n")

        return self.folder / name

    def _record_path(self, cell: Cell, is_ok: bool) -> Path:
        r"""A record without scores has a name of its own, so that a copy of it overwrites none."""

        return self.folder / "records" / f"{cell.name}{'' if is_ok else UNSCORED}.json"


def _write_fields(fields: dict[str, Any], path: Path) -> None:
    r"""Writes JSON with a line for each field, so that a change shows in a diff."""

    lines = (json.dumps({name: value}, allow_nan=False)[1:-1] for name, value in fields.items())

    with replacing(path) as temporary:
        temporary.write_text("{\n" + ",\n".join(lines) + "\n}\n", newline="\n")


def _merged(paths: Iterable[Path]) -> Record | None:
    r"""Returns the newest of a cell's records, though never a skipped one before another."""

    records = []

    for path in paths:
        with suppress(FileNotFoundError):  # another run has just replaced it
            records.append(_read(path))

    return max(records, key=lambda r: (r.status != "skipped", r.created), default=None)


def _read(path: Path) -> Record:
    advice = "Delete it to run its cell again."

    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}. {advice}") from None

    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise ValueError(f"{path} is not a record of cgmmd. Move it out of the folder of records.")
    if record["format"] > RECORD_FORMAT:
        raise ValueError(
            f"The record {path} has the newer format {record['format']}. Upgrade cgmmd."
        )

    try:
        return Record.model_validate(record)
    except ValidationError as error:
        fault = error.errors()[0]
        name = fault["loc"][fault["loc"][:1] == ("scores",) and len(fault["loc"]) > 1]
        cause = (
            f"lacks {name}"
            if fault["type"] == "missing"
            else f"has {fault['input']!r:.40} as its {name}"
        )

        raise ValueError(f"The record {path} {cause}. {advice}") from None

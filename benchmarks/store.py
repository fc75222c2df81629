r"""The folder of results: records, and the models behind them."""

import glob
import hashlib
import json
import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.cells import IDENTITY, Cell
from cgmmd.atomic import replacing

__all__ = ["RECORD_FORMAT", "Record", "Store"]

RECORD_FORMAT = 1
REQUIRED = (*IDENTITY, "format", "status", "scores", "details", "source", "exam_source", "created")

Record = dict[str, Any]


class Store:
    r"""Keeps one JSON file for each cell under `records/`, its grid of images under `pictures/`,
    the tables that suites ask for under `tables/`, and weights under `models/`, which tells git
    to ignore it.
    """

    def __init__(self, folder: str | os.PathLike) -> None:
        self.folder = Path(folder)

    def read(self, cell: Cell) -> Record | None:
        path = self._record_path(cell)

        return _read(path) if path.exists() else None

    def read_all(self) -> list[Record]:
        return [_read(path) for path in sorted(self.folder.glob("records/*/[!.]*.json"))]

    def write(self, cell: Cell, record: Record) -> None:
        text = json.dumps({"format": RECORD_FORMAT, **record}, indent=1, allow_nan=False)

        with replacing(self._record_path(cell)) as temporary:
            temporary.write_text(text + "\n")

    def write_picture(self, cell: Cell, png: bytes) -> str:
        r"""Replaces a cell's picture, and returns its path within the folder."""

        name = f"pictures/{cell.name}.{hashlib.sha256(png).hexdigest()[:8]}.png"

        for path in self.folder.glob(f"pictures/{glob.escape(cell.name)}.*.png"):
            path.unlink()

        with replacing(self.folder / name) as temporary:
            temporary.write_bytes(png)

        return name

    def write_table(self, table: dict[str, Any]) -> None:
        with replacing(self.folder / "tables" / f"{table['name']}.table.json") as temporary:
            temporary.write_text(json.dumps(table, indent=1) + "\n")

    def read_tables(self) -> list[dict[str, Any]]:
        return [
            _read_json(path, "Delete it, and run its suite again.")
            for path in sorted(self.folder.glob("tables/[!.]*.table.json"))
        ]

    def model_path(self, cell: Cell, key: str, part: int) -> Path:
        r"""Returns where a model belongs. A method fitted for each observation has many parts."""

        models = self.folder / "models"

        with suppress(FileExistsError):  # a folder that the user made is theirs to manage
            models.mkdir(parents=True)
            (models / ".gitignore").write_text("*\n")

        return models / f"{cell.name}.{key}.{part}.safetensors"

    def remove_models(self, cell: Cell, keep: str | None = None) -> None:
        r"""Removes a cell's models and checkpoints, except those with one key."""

        for path in self.folder.glob(f"models/{glob.escape(cell.name)}.*"):
            if f".{keep}." not in path.name:
                path.unlink()

    def _record_path(self, cell: Cell) -> Path:
        return self.folder / "records" / f"{cell.name}.json"


def _read_json(path: Path, advice: str) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}. {advice}") from None


def _read(path: Path) -> Record:
    advice = "Delete it to run its cell again."

    record = _read_json(path, advice)

    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise ValueError(f"{path} is not a record of cgmmd. Move it out of the folder of records.")
    if record["format"] > RECORD_FORMAT:
        raise ValueError(
            f"The record {path} has the newer format {record['format']}. Upgrade cgmmd."
        )
    if missing := [name for name in REQUIRED if name not in record]:
        raise ValueError(f"The record {path} lacks {', '.join(missing)}. {advice}")

    for name, value in record["scores"].items():
        if not (isinstance(value, int | float) and math.isfinite(value)):
            raise ValueError(f"The record {path} has {value!r} as its {name}. {advice}")

    return record

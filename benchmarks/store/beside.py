r"""Records from elsewhere, to show beside a run's own: those that we ship, or any folder's."""

import gzip
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from benchmarks.cells import Setting
from benchmarks.store import Record, Store
from cgmmd.notices import notify
from cgmmd.storage.atomic import replacing

__all__ = ["PUBLISHED", "Beside", "pack", "problem_of"]

PUBLISHED = Path(__file__).parents[1] / "published" / "records.jsonl.gz"
LOCAL_FIELDS = {"measured", "model_key", "host", "log", "title"}  # of no use without the folder


@dataclass(frozen=True)
class Beside:
    name: str
    records: Sequence[Record]

    @classmethod
    def read(cls, name: str) -> Self:
        r"""Reads the `"published"` records, or those of a folder of results."""

        if name == "published":
            lines = gzip.decompress(PUBLISHED.read_bytes()).splitlines()
            return cls(name, [Record.model_validate_json(line) for line in lines])

        if not (records := Store(folder := Path(name).expanduser()).read_all()):
            raise ValueError(
                f"--beside takes 'published' or a folder of results, but {name} has no records."
            )

        return cls(name, [_with_picture_in(folder, record) for record in records])

    def check(self, problems: Iterable[tuple[Any, ...]]) -> None:
        r"""Refuses, before any training, a run that shares no table with these records."""

        scored = [record for record in self.records if record.scores]

        if {*map(_problem, scored)}.isdisjoint(problems):
            titles = sorted({record.setting.title.rpartition(", on ")[0] for record in scored})
            raise ValueError(
                f"No record of {self.name} has this run's task or data, size and preset. It has "
                f"{'; '.join(titles[:12])}{'; and more' * bool(titles[12:])}."
            )

    def matching(self, own: Sequence[Record]) -> list[Record]:
        r"""Returns the records that belong in the tables of some others.

        Scores of quality do not depend on the device, so one from another device is taken too.
        """

        found, mine = list[Record](), {(r.created, *r.identity.values()) for r in own}

        for setting in sorted({record.setting for record in own}):
            here = [record for record in own if record.setting == setting]
            newest = max(here, key=lambda record: record.created)
            data = {r.seed: r.data for r in here if r.scores and r.exam == newest.exam}
            problem = _problem(max(here, key=lambda record: (bool(record.scores), record.created)))

            alike = [record for record in self.records if _problem(record) == problem]
            same = {
                (r.method, r.method_variant, r.seed): r
                for r in sorted(alike, key=lambda r: (r.device == setting.device, r.created))
                if r.exam == newest.exam and (not r.scores or r.data == data.get(r.seed, r.data))
            }

            if not same:
                cause = "other data, or another version of the task" if alike else "no records"
                notify(f"{self.name} has {cause} for {setting.title}.")

            found += (
                r.changed(beside=self.name, title="", **setting._asdict())
                for r in same.values()
                if (r.created, *r.identity.values()) not in mine
            )

        return found


def pack(records: Iterable[Record], path: Path = PUBLISHED) -> None:
    r"""Writes the records that have scores in the form that the package ships."""

    kept = (r.model_dump(exclude=LOCAL_FIELDS, exclude_defaults=True) for r in records if r.scores)
    text = "".join(json.dumps(fields, separators=(",", ":")) + "\n" for fields in kept)

    with replacing(path) as temporary:
        temporary.write_bytes(gzip.compress(text.encode(), mtime=0))


def problem_of(setting: Setting, dataset: str, options: Mapping[str, Any]) -> tuple[Any, ...]:
    r"""Returns a setting on any device. A user's table goes by its data, wherever its file is."""

    stated = dataset, options.get("bounds"), options.get("kind")
    variant = stated if setting.task == "table" else setting.task_variant

    return setting.task, variant, setting.preset, setting.n_train


def _problem(record: Record) -> tuple[Any, ...]:
    return problem_of(record.setting, record.dataset, record.task_options)


def _with_picture_in(folder: Path, record: Record) -> Record:
    if not (grid := record.details.get("grid")):
        return record

    return record.changed(details=record.details | {"grid": str(folder.absolute() / grid)})

r"""A baseline: each cell's gated scores over several seeds, in one file."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, Field, FiniteFloat, PositiveInt, ValidationError

from benchmarks.cells import Setting
from benchmarks.store import Record, Store
from cgmmd.storage.atomic import replacing

__all__ = ["FILE_NAME", "SPEED", "Baseline", "Entry", "Subject", "by_subject", "versions_of"]

FILE_NAME = "baseline.json"
WITH_REFERENCE, WITHOUT_REFERENCE = ("c2st", "mmd"), ("crps", "rank_error")
WHERE_MEASURED = ("impossible_share", "atom_error", "brier")
SPEED = "seconds_per_batch"


class Subject(NamedTuple):
    r"""A cell, whatever its seed."""

    task: str
    task_variant: str
    preset: str
    n_train: int
    device: str
    method: str
    method_variant: str

    @property
    def setting(self) -> Setting:
        return Setting.of(self._asdict())

    @property
    def name(self) -> str:
        return f"{self.method} {self.method_variant}".strip()

    def __str__(self) -> str:
        return f"{self.name} on {self.setting.title}"


class Entry(BaseModel):
    r"""
    Arguments:
        subject: The cell.
        task_options: All options of its task, the defaults included.
        dataset: The hash of the user's table, if it has one.
        versions: Those of the task and of the gated metrics, where they are known.
        seeds: The seeds.
        scores: The gated scores, for each seed.
        seconds: The generation times. Only their ratios to another method's are ever compared.
    """

    subject: Subject
    task_options: dict[str, Any]
    dataset: str
    versions: dict[str, int] = {}
    seeds: list[int]
    scores: Annotated[dict[str, list[FiniteFloat]], Field(min_length=1)]
    seconds: list[FiniteFloat | None]

    @classmethod
    def of(cls, subject: Subject, records: list[Record]) -> Self:
        first = records[0].scores
        metrics: tuple[str, ...] = WITH_REFERENCE if "c2st" in first else WITHOUT_REFERENCE
        metrics += tuple(m for m in WHERE_MEASURED if all(m in r.scores for r in records))

        if missing := [m for m in metrics if any(m not in r.scores for r in records)]:
            raise ValueError(f"{subject} has no {missing[0]}. Run it again.")

        return cls(
            subject=subject,
            task_options=records[0].task_options,
            dataset=records[0].dataset,
            versions={name: v for name, v in versions_of(records[0], metrics).items() if v},
            seeds=[record.seed for record in records],
            scores={m: [float(f"{r.scores[m]:.6g}") for r in records] for m in metrics},
            seconds=[s and float(f"{s:.4g}") for s in (r.scores.get(SPEED) for r in records)],
        )


class Baseline(BaseModel):
    r"""
    Arguments:
        format: The version of this file's format.
        seeds: The fewest seeds that a run must have to be checked.
        entries: The cells.
    """

    format: Literal[1] = 1
    seeds: PositiveInt = 1
    entries: Annotated[list[Entry], Field(min_length=1)]

    @classmethod
    def of(cls, records: Iterable[Record], seeds: int = 1) -> Self:
        groups = by_subject(records)

        if failed := [r for group in groups.values() for r in group if r.status == "failed"]:
            raise ValueError(f"{failed[0].method} failed on {failed[0].task}: {failed[0].reason}")

        scored = {key: [r for r in group if r.status == "ok"] for key, group in groups.items()}

        if not any(scored.values()):
            raise ValueError("There are no scores to make a baseline of.")

        return cls(seeds=seeds, entries=[Entry.of(*item) for item in scored.items() if item[1]])

    @classmethod
    def read(cls, folder: Path) -> Self:
        r"""Reads a folder's baseline or, if it has none, takes its records for one."""

        if not (path := folder / FILE_NAME).exists():
            if records := Store(folder).read_all():
                return cls.of(records)

            raise FileNotFoundError(f"There is no baseline in {folder}. --update makes one.")

        try:
            return cls.model_validate(json.loads(path.read_bytes()))
        except ValueError as error:
            fault = error.errors()[0] if isinstance(error, ValidationError) else None
            cause = f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" if fault else error
            raise ValueError(f"{path} is no baseline that this version reads ({cause}).") from None

    def write(self, folder: Path) -> None:
        r"""Writes one line for each cell, so that a change shows in a diff."""

        lines = ",\n".join(
            json.dumps(e.model_dump() | {"subject": e.subject._asdict()}) for e in self.entries
        )
        text = f'{{"format": {self.format}, "seeds": {self.seeds}, "entries": [\n{lines}\n]}}\n'

        with replacing(folder / FILE_NAME) as temporary:
            temporary.write_text(text, newline="\n")


def versions_of(record: Record, metrics: Iterable[str]) -> dict[str, int]:
    return {"task": record.task_version} | {m: record.metric_versions.get(m, 0) for m in metrics}


def by_subject(records: Iterable[Record]) -> dict[Subject, list[Record]]:
    r"""Groups records by cell, and keeps those with the code and data of each cell's newest one."""

    groups: dict[Subject, list[Record]] = defaultdict(list)

    for record in sorted(records, key=lambda record: record.seed):
        groups[Subject(**record.model_dump(include={*Subject._fields}))].append(record)

    def current(group: list[Record]) -> list[Record]:
        newest_first = sorted(group, key=lambda record: record.created, reverse=True)
        dataset = next((r.dataset for r in newest_first if r.status == "ok"), "")
        of_this_code = (r for r in group if r.source == newest_first[0].source)

        return [r for r in of_this_code if r.status != "ok" or r.dataset == dataset]

    return {subject: current(groups[subject]) for subject in sorted(groups)}

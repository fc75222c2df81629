r"""The cells of a run: what is fitted on what."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from benchmarks.plugins import GROUPS, Kind, is_in_a_file, short_name
from cgmmd.names import check_name, plugins

__all__ = ["IDENTITY", "Cell", "Setting", "legible", "parse_settings", "select", "spell"]

UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
IDENTITY = (
    "task",
    "task_variant",
    "method",
    "method_variant",
    "preset",
    "n_train",
    "seed",
    "device",
)


@dataclass(frozen=True)
class Cell:
    r"""One method on one task. The options are those that were set, beyond the defaults.

    An `n_train` of 0 stands for the task's default, until the task is asked. If the plugin of a
    kind that is `optional` lacks its library or its data, the cell is skipped.
    """

    task: str
    method: str
    preset: str = "cpu"
    n_train: int = 10_000
    seed: int = 0
    device: str = "cpu"
    task_options: Mapping[str, Any] = field(default_factory=dict)
    method_options: Mapping[str, Any] = field(default_factory=dict)
    title: str = ""
    optional: tuple[Kind, ...] = ()

    @property
    def task_variant(self) -> str:
        return spell(self.task_options)

    @property
    def method_variant(self) -> str:
        return spell(self.method_options)

    @property
    def identity(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in IDENTITY}

    @property
    def name(self) -> str:
        r"""A file name that no other cell has."""

        code = hashlib.sha256(json.dumps(self.identity).encode()).hexdigest()[:10]

        task, method = short_name(self.task), short_name(self.method)

        return f"{task}/{method}-n{self.n_train}-seed{self.seed}-{code}"

    def __str__(self) -> str:
        method = [self.title] if self.title else [self.method, self.method_variant]
        words = *method, "on", self.task, self.task_variant
        size = f"{self.n_train:,} pairs, " if self.n_train else ""

        return f"{' '.join(filter(None, words))}, {size}seed {self.seed}"


class Setting(NamedTuple):
    r"""What the methods in one table have in common."""

    task: str
    task_variant: str
    preset: str
    n_train: int
    device: str

    @classmethod
    def of(cls, identity: Mapping[str, Any]) -> "Setting":
        return cls(*(identity[name] for name in cls._fields))

    @property
    def title(self) -> str:
        task = f"{self.task} {self.task_variant}".strip()

        return f"{task}: {self.n_train:,} pairs, preset {self.preset}, on {self.device}"

    @property
    def file_name(self) -> str:
        is_plain = re.fullmatch(r"[a-z0-9_]{1,40}", self.task) and not self.task_variant
        code = "" if is_plain else hashlib.sha256(repr(self[:2]).encode()).hexdigest()[:8]
        parts = (
            short_name(self.task)[:40],
            code,
            f"n{self.n_train}",
            self.preset,
            f"on-{self.device}",
        )

        return re.sub(r"[^\w-]", "_", "-".join(filter(None, parts)))


def select(names: str, kind: Kind) -> list[str]:
    r"""Returns the plugins that a comma-separated list names, or all of them for `"all"`."""

    known = sorted(plugins(GROUPS[kind]).names)
    chosen = [name.strip() for name in names.split(",")]

    for name in chosen:
        if not is_in_a_file(name):
            check_name(name, [*known, "all"], kind)

    return list(dict.fromkeys(n for name in chosen for n in (known if name == "all" else [name])))


def parse_settings(settings: Sequence[str], owners: Sequence[str]) -> dict[str, dict[str, Any]]:
    r"""Reads `OWNER.OPTION=VALUE`. A value is JSON, `None`, a word, or several between commas.

    A `path` stays as it is typed, since a folder may be named `2024` or `cats, dogs`.
    So do the options of `table`. A class in a file also goes by its own name.
    """

    options: dict[str, dict[str, Any]] = {owner: {} for owner in owners}

    for setting in settings:
        path, equals, text = setting.partition("=")
        owner, dot, option = path.strip().rpartition(".")

        if not (equals and dot):
            raise ValueError(f"--set takes METHOD_OR_TASK.OPTION=VALUE, not {setting!r}.")

        check_name(
            owner, dict.fromkeys([*owners, *map(short_name, owners)]), "method or task of this run"
        )
        is_text = option == "path" or owner == "table"

        for name in owners:
            if owner in (name, short_name(name)):
                options[name][option] = text if is_text else _parse_value(text.strip())

    return options


def _parse_value(text: str) -> Any:
    with suppress(json.JSONDecodeError):
        return None if text == "None" else json.loads(text)

    return [_parse_value(part.strip()) for part in text.split(",")] if "," in text else text


def spell(options: Mapping[str, Any]) -> str:
    def text(value: Any) -> str:
        return ",".join(map(text, value)) if isinstance(value, list | tuple) else str(value)

    return legible(" ".join(f"{name}={text(options[name])}" for name in sorted(options)))


def legible(text: str) -> str:
    r"""Writes as escapes the characters that UTF-8, XML or a terminal cannot take."""

    return UNWRITABLE.sub(lambda found: ascii(found[0])[1:-1], text)

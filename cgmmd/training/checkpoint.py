r"""The state of a training in progress."""

import os
import time
from pathlib import Path
from typing import Any

import torch

from cgmmd.storage.atomic import replacing

__all__ = ["Checkpoint"]

INTERVAL = 30.0  # seconds between writes


class Checkpoint:
    r"""Holds the state of each stage of a training, so that a stopped one can go on.

    Arguments:
        path: The file to resume from and to write, or `None` to keep nothing.
        key: A hash of the data and the settings. A file with another key is refused.

    Attributes:
        scope: A prefix of the stages' names, which keeps those of several samplers apart.
    """

    def __init__(self, path: str | os.PathLike | None = None, key: str = "") -> None:
        self.path = None if path is None else Path(path).expanduser()
        self.key, self.scope = key, ""
        self.stages: dict[str, dict[str, Any]] = {}
        self.earlier_seconds = 0.0
        self.started = self.written = time.perf_counter()

        if self.path is not None and self.path.exists():
            refusal = f"{path} is not a checkpoint of this fit. Delete it, or name another file."

            try:
                saved = torch.load(self.path, map_location="cpu", weights_only=True)
                matches = saved["key"] == key
            except Exception as error:
                raise ValueError(refusal) from error

            if not matches:
                raise ValueError(f"{refusal} Its data, method, options or seed differ.")

            self.stages, self.earlier_seconds = saved["stages"], saved["seconds"]

    @property
    def is_due(self) -> bool:
        return self.path is not None and time.perf_counter() - self.written >= INTERVAL

    def get(self, stage: str) -> dict[str, Any] | None:
        return self.stages.get(self.scope + stage)

    def update(self, stage: str, state: dict[str, Any]) -> None:
        r"""Notes the state of a stage, and writes the file if that is due."""

        if self.path is None:
            return

        self.stages[self.scope + stage] = state

        if self.is_due:
            seconds = self.earlier_seconds + time.perf_counter() - self.started

            with replacing(self.path) as temporary, temporary.open("wb") as file:
                torch.save({"key": self.key, "stages": self.stages, "seconds": seconds}, file)

            self.written = time.perf_counter()

    def discard(self) -> None:
        r"""Removes the file, once the training is complete."""

        if self.path is not None:
            self.path.unlink(missing_ok=True)

        self.path, self.stages = None, {}

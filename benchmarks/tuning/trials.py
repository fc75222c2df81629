r"""The trials of a search, as lines of JSON, from which a stopped search resumes."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, FiniteFloat, JsonValue, ValidationError

from cgmmd.storage.atomic import replacing

__all__ = ["TrialResult", "append", "read"]


class TrialResult(BaseModel, frozen=True):
    r"""One trial.

    Arguments:
        method: The method.
        number: Its place in the search. Trial 0 has the method's defaults.
        status: A trial is `"pruned"` if its first scores were worse than most earlier ones.
        options: The values that it tried.
        scores: Its score on each split of each task, as far as it came.
        fit_seconds: The time of its fits.
        reason: Why it failed.
        key: A hash of the data, the settings and the code of the search.
    """

    method: str
    number: int
    status: Literal["ok", "pruned", "failed"]
    options: dict[str, JsonValue]
    scores: list[FiniteFloat]
    fit_seconds: float
    reason: str = ""
    key: str


def read(path: Path) -> list[TrialResult]:
    lines = path.read_text(encoding="utf-8-sig").split("\n") if path.exists() else []

    try:
        return [TrialResult.model_validate_json(line) for line in lines if line.strip()]
    except ValidationError:
        raise ValueError(f"{path} holds no trials. Move it, or choose another --out.") from None


def append(path: Path, result: TrialResult) -> None:
    r"""Writes the whole file anew, so that a kill cannot leave half a line."""

    with replacing(path) as temporary:
        lines = (each.model_dump_json(exclude_defaults=True) for each in (*read(path), result))
        temporary.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

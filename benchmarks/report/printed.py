r"""The scores that Lueckmann et al. (2021) published on the tasks of sbibm."""

import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from benchmarks.cells import Setting
from benchmarks.report.comparison import Comparison, labels
from benchmarks.report.document import Entry, Sheet

__all__ = ["SOURCE", "printed_c2st", "printed_sheets"]

TITLE = "C2ST as printed in Lueckmann et al. (2021)"
SOURCE = (
    "The printed figures are from Benchmarking Simulation-Based Inference (Lueckmann et al., 2021, "
    "arXiv 2101.04653), as its repository sbi-benchmark/results has them. SNPE, SNLE and SNRE are "
    "sequential: they spend that many simulations on each observation."
)


def printed_c2st(setting: Setting) -> dict[str, dict[int, float]]:
    r"""Returns each algorithm's scores on a setting's task, by the number of simulations."""

    is_theirs = not setting.task_variant and setting.preset != "smoke"
    sizes, tasks = _file()["simulations"], _file()["c2st"]
    scores = tasks.get(setting.task, {}) if is_theirs else {}

    return {name: dict(zip(sizes, own, strict=True)) for name, own in scores.items()}


def printed_sheets(found: Sequence[Comparison]) -> list[Sheet]:
    r"""Returns one table with a row for each setting that they ran too, or none."""

    rows, names = [], list[str]()

    for comparison, label in zip(found, labels(found), strict=True):
        printed, size = printed_c2st(comparison.setting), comparison.setting.n_train

        if scores := {name: own[size] for name, own in printed.items() if size in own}:
            rows.append([Entry(label), *(Entry(f"{v:.3f}", v) for v in scores.values())])
            names = list(scores)

    return [Sheet(TITLE, ["task", *names], rows)] if rows else []


@cache
def _file() -> dict:
    return tomllib.loads((Path(__file__).parents[1] / "published/sbibm.toml").read_text("utf-8"))

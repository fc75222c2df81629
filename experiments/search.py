r"""Scores the candidates of search.toml on validation data, and names each method's best.

    python experiments/search.py [METHOD ...]

Each result is added to results/search.csv at once, and is not computed again.
"""

import json
import sys
import tomllib
from pathlib import Path
from typing import Any

import pandas as pd

import cgmmd
from benchmarks.metrics.c2st import c2st
from benchmarks.tasks.base import make_task
from cgmmd.randomness import seeded

CANDIDATES = Path(__file__).with_suffix(".toml")
RESULTS = Path(__file__).parents[1] / "results" / "search.csv"
TASKS = ("two_moons", "gaussian_linear_uniform")
SEED, PAIRS, CONDITIONS, DRAWS = 100, 5000, 6, 10_000


def score(method: str, options: dict[str, Any], task_name: str) -> tuple[float, float]:
    r"""Returns the C2ST against exact draws at fresh conditions, and the fit time."""

    task: Any = make_task(task_name)
    conditions, _ = task.pairs(CONDITIONS, SEED, "validation")

    with seeded(SEED):
        exact = task.conditional(conditions, DRAWS)

    x, y = task.pairs(PAIRS, SEED)
    sampler = cgmmd.make(method, seed=SEED, **options).fit(x, y, task.bounds)

    return float(c2st(exact, sampler.sample(conditions, DRAWS)).mean()), sampler.fit_seconds


def main(methods: list[str]) -> None:
    candidates = tomllib.loads(CANDIDATES.read_text())

    if not RESULTS.exists():
        RESULTS.write_text("method,options,task,c2st,fit_seconds\n")

    for method in methods or candidates:
        for options in candidates[method]:
            for task in TASKS:
                key = (method, json.dumps(options), task)

                if key not in pd.read_csv(RESULTS, index_col=[0, 1, 2]).index:
                    row = pd.DataFrame([(*key, *score(method, options, task))]).round(4)
                    row.to_csv(RESULTS, mode="a", header=False, index=False)

    means = pd.read_csv(RESULTS).groupby(["method", "options"], as_index=False)[["c2st"]].mean()
    print(means.sort_values("c2st").drop_duplicates("method").to_markdown(index=False))


if __name__ == "__main__":
    main(sys.argv[1:])

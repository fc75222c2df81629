r"""Times the draws of the models that a run kept, as ratios to those of `npe_nsf`.

    python experiments/drawing_speed.py results/unseen

Unlike the benchmarks in `speed/`, this times whichever generators the held-out rows chose.
"""

import sys
from functools import partial
from pathlib import Path
from timeit import repeat

import numpy as np
import pandas as pd
import torch
from scipy.stats import gmean

import cgmmd
from benchmarks.store import Store
from benchmarks.tasks.base import make_task

PEER = "npe_nsf"
CASES = {"10 × 10,000": (10, 10_000, 3), "128 × 1": (128, 1, 21), "100,000 × 1": (100_000, 1, 3)}


def timings(folder: Path) -> pd.DataFrame:
    r"""Times the methods of one task straight after each other."""

    rows = []

    for record in sorted(Store(folder).read_all(), key=lambda r: (r.task, r.task_variant)):
        sampler = cgmmd.load(next(folder.glob(f"models/*/*.{record.model_key}.0.safetensors")))
        x = make_task(record.task, **record.task_options).pairs(100_000, split="held out")[0]
        row = {
            name: record.identity[name] for name in ("task", "task_variant", "n_train", "method")
        }

        for case, (conditions, n, rounds) in CASES.items():
            rounds = 1 if record.method == PEER and conditions * n > 128 else rounds
            work = partial(sampler.sample, x[:conditions], n)
            row[case] = np.median(repeat(work, number=1, repeat=rounds))

        rows.append(row)

    return pd.DataFrame(rows).set_index(["n_train", "task", "task_variant", "method"])


if __name__ == "__main__":
    torch.set_num_threads(1)

    seconds = timings(Path(sys.argv[1]))
    ratios = seconds.xs(PEER, level="method") / seconds.drop(PEER, level="method")
    summary = ratios.groupby(["n_train", "method"]).agg([gmean, "min"])

    print(summary.round(1).to_string())

"""Each method ships with the candidate that won its search."""

import json
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import cgmmd

ROOT = Path(__file__).parents[1]
CANDIDATES = tomllib.loads((ROOT / "experiments/search.toml").read_text())


@pytest.mark.parametrize("method", CANDIDATES)
def test_the_defaults_are_the_best_of_four_candidates(method):
    rows = pd.read_csv(ROOT / "results/search.csv").query("method == @method")
    scores = rows.groupby("options").c2st.agg(["mean", "size"])

    assert sorted(scores.index) == sorted(map(json.dumps, CANDIDATES[method]))
    assert scores["size"].tolist() == [2] * 4
    assert (
        json.loads(scores["mean"].idxmin()).items() <= cgmmd.make(method).options.as_dict().items()
    )

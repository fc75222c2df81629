"""Each rival ships with the options that won its search, unless they made it worse."""

import tomllib
from pathlib import Path
from statistics import fmean

import pytest

import cgmmd
from benchmarks.store import Store
from benchmarks.tuning.trials import read

FOLDER = Path(__file__).parents[1] / "results" / "tuning"
TRIALS = [trial for path in FOLDER.glob("*.jsonl") for trial in read(path)]
LEAST = dict.fromkeys(
    ("gcds", "wgan", "wgr", "maf", "diffusion", "engression", "npe_nsf", "fmpe"), 24
) | dict.fromkeys(("meanflow", "boosted_trees"), 12)
SET_ASIDE = ("npe_nsf", "wgr")


@pytest.mark.parametrize("method", LEAST)
def test_the_defaults_are_those_of_the_best_trial(method):
    own, sampler = [trial for trial in TRIALS if trial.method == method], cgmmd.make(method)
    best = min((t for t in own if t.status == "ok"), key=lambda trial: fmean(trial.scores))
    grids = (tomllib.loads(path.read_text())["grids"][0] for path in FOLDER.glob("*.toml"))
    (suite,) = (grid["options"].get(method, {}) for grid in grids if method in grid["methods"])

    assert len(own) >= LEAST[method]
    assert sampler.tuning.startswith(f"{len(own)} trials")
    assert best.options.items() <= suite.items()
    assert (best.options.items() <= sampler.options.as_dict().items()) == (method not in SET_ASIDE)


@pytest.mark.parametrize("method", SET_ASIDE)
def test_a_best_trial_is_set_aside_only_where_it_would_weaken_the_rival(method):
    tuned, shipped = (
        fmean(r.scores["c2st"] for r in Store(folder).read_all() if r.method == method)
        for folder in (FOLDER, FOLDER.with_name("published"))
    )

    assert shipped < tuned - 0.01

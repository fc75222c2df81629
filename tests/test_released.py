"""What release 0.1.0 stored opens whole, and draws what it drew there."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import cgmmd
from benchmarks.cli import main
from benchmarks.gate.baseline import Baseline
from benchmarks.store import Store

STORED = Path(__file__).parent / "data" / "0.1.0"
CASES = runpy.run_path(str(STORED / "cases.py"))["CASES"]
DRAWS = json.loads((STORED / "draws.json").read_text())
LAST_OF_MANY = {
    "cgmmd": [0.64572, 0.08154],
    "committee-on-a-table": [0.45999, -0.18059],
    "amounts": [37.82752, 45.73919],
}  # as 0.1.0 drew them


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_released_model_gives_its_draws(name, saved_again, tmp_path):
    case, path = CASES[name], STORED / "models" / f"{name}.safetensors"

    if saved_again:
        cgmmd.load(path, **case.objects).save(path := tmp_path / "model")

    sampler = cgmmd.load(path, **case.objects)

    for seed in (0, None):
        draws = sampler.sample(case.query, 1 if "images" in name else 8, seed)

        assert draws.dtype == DRAWS[name]["dtype"]
        assert draws == pytest.approx(np.array(DRAWS[name][str(seed)]), rel=1e-4, abs=1e-3)


@pytest.mark.parametrize("name", LAST_OF_MANY)
def test_a_released_mixture_gives_its_draws_past_one_chunk(name):
    sampler, query = cgmmd.load(STORED / "models" / f"{name}.safetensors"), CASES[name].query
    rows = np.arange(5000) % len(query)
    query = query.iloc[rows] if hasattr(query, "iloc") else query[rows]
    last = [sampler.sample(q, n, 0)[-1:, -1].flat[0] for q, n in ((query, 1), (query[:40], 1000))]

    assert last == pytest.approx(LAST_OF_MANY[name], abs=1e-3)


def test_released_records_are_reported(tmp_path):
    results = shutil.copytree(STORED / "results", tmp_path / "results")
    records = Store(results).read_all()
    c2st = np.mean([r.scores["c2st"] for r in records if r.method == "marginal"])

    assert len(records) == 8
    assert main(["report", str(results), "--reports", str(tmp_path / "report")]) == 0
    assert f"{c2st:.3f}" in (tmp_path / "report" / "report.md").read_text("utf-8")


def test_a_released_baseline_holds_its_records_and_gates_them():
    baseline = Baseline.read(STORED / "baseline")

    assert baseline == Baseline.of(Store(STORED / "results").read_all())
    assert main(["check", str(STORED / "results"), "--against", str(STORED / "baseline")]) == 0

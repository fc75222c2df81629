"""The gate passes what is as good as its baseline, and nothing else."""

import json
import re
import shutil
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

import cgmmd
from benchmarks.cells import Cell
from benchmarks.cli import main
from benchmarks.gate.baseline import Baseline
from benchmarks.gate.tolerances import tolerance
from benchmarks.gate.verdicts import judge, judge_baseline
from benchmarks.store import Store
from benchmarks.suites import built_in
from benchmarks.sweep.runner import Runner

ROOT = Path(__file__).parents[1]
EXACT = f"{ROOT}/tests/faulty.py:Exact"
FAULTS = ["shifted", "collapsed", "ignores x", "drops a mode"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])


def record(method="a", seed=0, c2st=0.6, seconds=1.0, **changes):
    scores = {"c2st": c2st + seed % 3 / 1000, "mmd": 0.001, "seconds_per_batch": seconds}
    rest = {"format": 1, "status": "ok", "details": {}, "source": "", "exam_source": ""}
    rest |= {"created": "", "task_options": {"sigma": 0.2}}

    return Cell("helix", method, seed=seed).identity | rest | {"scores": scores} | changes


def write(folder, *records):
    shutil.rmtree(folder, ignore_errors=True)
    (folder := Path(folder, "records", "helix")).mkdir(parents=True)

    for i, each in enumerate(records):
        (folder / f"{i}.json").write_text(json.dumps(each))


def check(words="", folder="now"):
    return main(f"check {folder} --against baseline {words}".split())


@pytest.fixture
def baseline():
    write("then", *(record(method, seed) for method in "ab" for seed in range(5)))
    assert check("--update", "then") == 0

    return Path("baseline/baseline.json").read_bytes()


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([record(c2st=0.63)], "0.6008 to 0.6300, worse by 0.0292, against a tolerance of 0.0200"),
        ([record(status="failed", reason="Crash\x1b<&>", scores={})], "seed 0 failed. Crash"),
        ([record(status="skipped", reason="No library.", scores={})], "skipped. No library."),
        ([record(c2st=float("nan"))], "has nan as its c2st"),
        ([record(scores={"mmd": 0})], "it has no c2st"),
        ([], "it is missing"),
        ([record(n_train=500)], "other settings: n_train is 500 and not 10000"),
        ([record(), record(preset="smoke")], "other settings only"),
        ([record(task_options={"sigma": 0.1})], "other settings of sigma"),
        ([record(dataset="another")], "holds other data"),
        ([record(failure="Timeout.")], "seed 0 failed. Timeout."),
        ([record(status="failed", reason="\0\uffff\udcff", scores={})], r"\x00\uffff\udcff"),
        ([record(), record("c", status="failed", reason="Timeout.")], "Timeout."),
        ([record(seed=1), record(c2st=0.63, source="new", created="2")], "worse by 0.0292"),
    ],
)
def test_what_fails_the_gate(baseline, capsys, records, message):
    write("now", record("b"), *records)

    assert check("--junit gate.xml") == 1
    assert message in capsys.readouterr().out
    assert message in ElementTree.parse("gate.xml").find(".//failure").get("message")
    assert Path("baseline/baseline.json").read_bytes() == baseline


@pytest.mark.usefixtures("baseline")
def test_no_results_and_no_baseline_fail():
    Path("now").mkdir()

    assert (check(), check(folder="nowhere")) == (1, 1)
    assert main(["check", "then", "--against", "now"]) == 2
    assert main(["check", "then", "--against", "then"]) == 2


@pytest.mark.usefixtures("baseline")
def test_better_scores_new_methods_and_slower_machines_pass(capsys):
    write("now", record(c2st=0.5, seconds=50), record("b", seconds=50), record("c"))

    assert check() == check("--speed b") == 0
    assert "c on helix" in capsys.readouterr().err

    write("now", record(seconds=2), record("b"))

    assert (check(), check("--speed b"), check("--speed z")) == (0, 1, 2)


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([record(seed=s, c2st=0.6 + s / 30) for s in range(5)], "too noisy"),
        ([record(seed=s) for s in range(2)], "a spread needs 3 seeds"),
        ([*(record(seed=s) for s in range(5)), record("b", status="failed", reason="!")], "failed"),
        ([*(record(seed=s) for s in range(5)), record("b", status="skipped")], "is gated now"),
        ([], "no scores"),
    ],
)
def test_update_refuses_and_keeps_the_old_baseline(baseline, capsys, records, message):
    write("now", *records)

    assert check("--update") == (2 if message.startswith(("too noisy", "a spread")) else 1)
    assert message in capsys.readouterr().out
    assert Path("baseline/baseline.json").read_bytes() == baseline


def test_a_baseline_can_ask_for_more_seeds(capsys):
    write("then", *(record(seed=s, c2st=0.6 + s % 2 / 10) for s in range(10)))
    write("now", record())

    assert [check(words, "then") for words in ("--update", "--update --seeds 3")] == [2, 0]
    assert check() == 1
    assert "this baseline needs 3" in capsys.readouterr().out


def test_an_identical_run_is_no_regression_against_too_few_seeds(capsys):
    scores = np.random.default_rng(0).normal(size=40)

    def run_of(seeds):  # with the same spread, whatever their number
        values = 0.6 + 0.02 * stats.zscore(scores[:seeds], ddof=1)
        return [record(seed=s, scores={"c2st": v, "mmd": 0.001}) for s, v in enumerate(values)]

    def status(seeds):
        write("baseline", *run_of(seeds))
        write("now", *run_of(seeds))
        return check("--junit gate.xml")

    assert status(3) == 2

    enough = int(re.search(r"no regression.* (\d+) seeds would do", capsys.readouterr().err)[1])

    assert (status(enough - 1), status(enough)) == (2, 0)


def test_a_baseline_of_another_version_fails_and_one_without_versions_gates(capsys):
    for version in (0, 1):
        write("baseline", *(record(seed=s, task_version=version) for s in range(5)))
        write("now", record(task_version=2))

        assert check() == version

    assert "its task has version 2, and the baseline's has 1" in capsys.readouterr().out


def test_the_tolerance_is_a_prediction_bound_between_its_limits():
    values = [0.60, 0.61, 0.605, 0.595, 0.6]
    expected = stats.t.isf(0.01 / 4, 4) * np.std(values, ddof=1) * (1 / 5 + 1 / 2) ** 0.5

    assert tolerance("c2st", values, seeds=2, checks=4).value == pytest.approx(expected)
    assert tolerance("c2st", [0.6] * 3, 1, 1).value == 0.02
    assert tolerance("c2st", [0.5, 0.7, 0.9], 1, 1).value == 0.15


def test_one_gate_in_a_hundred_raises_a_false_alarm():
    def alarm(scores):
        return any(
            row[-1] - row[:-1].mean() > tolerance("c2st", row[:-1].tolist(), 1, 5).needed
            for row in scores
        )

    gates = np.random.default_rng(0).normal(0.6, 0.01, (3000, 5, 7))

    assert 0.005 < np.mean([alarm(scores) for scores in gates]) < 0.016


def test_the_committed_baseline_covers_the_suite_and_every_method():
    found = Baseline.read(ROOT / "results/baseline")
    grids = tomllib.loads(built_in()["regression"].read_text())["grids"]
    pairs = {(task, method) for g in grids for task in g["tasks"] for method in g["methods"]}

    assert {(entry.subject.task, entry.subject.method) for entry in found.entries} == pairs
    assert {method for task, method in pairs if task == "mirror"} == {*cgmmd.available()}
    assert all(verdict.passed for verdict in judge_baseline(found))


def scored(folder, method, seeds, modules, **options):
    run = Runner(Store(folder), modules=modules).run
    return [run(Cell("mirror", method, seed=seed, method_options=options))[0] for seed in seeds]


def test_faults_are_caught_without_a_reference(monkeypatch):
    modules = ["scores", "calibration"]
    before = Baseline.of(scored("then", EXACT, range(6), modules))

    for seed, fault in enumerate(["", *FAULTS], 10):
        monkeypatch.setenv("FAULT", fault)
        verdicts = judge(scored("now", EXACT, [seed], modules), before, None)

        assert all(verdict.passed for verdict in verdicts) == (not fault), fault


def committed(method):
    r"""Returns the committed baseline of one method on vectors, and the options behind it."""
    found = Baseline.read(ROOT / "results/baseline")
    options = tomllib.loads(built_in()["regression"].read_text())["grids"][0]["options"]

    return found, options.get(method, {})


def failures(method, seeds, like, folder="now"):
    """Judges a method as the committed baseline judges the method `like`, on vectors."""
    found, options = committed(like)
    records = scored(folder, method, seeds, ["c2st", "mmd"], **options)
    verdicts = judge([each.changed(method=like) for each in records], found, None)
    own = [v for v in verdicts if v.subject.startswith(f"{like} ") and "on mirror" in v.subject]

    assert [verdict.check for verdict in own] == ["c2st", "mmd"]
    return [verdict.check for verdict in own if not verdict.passed]


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_the_committed_gate_catches_a_fault(monkeypatch, fault):
    monkeypatch.setenv("FAULT", fault)

    assert failures(EXACT, [20, 21], like="oracle")


@pytest.mark.slow
def test_the_committed_gate_catches_a_shifted_cgmmd(monkeypatch):
    draw = cgmmd.CGMMD._draw

    def shifted(self, x, n):
        return draw(self, x, n) + 0.25 * draw(self, x, 200).std(dim=1, keepdim=True)

    monkeypatch.setattr(cgmmd.CGMMD, "_draw", shifted)

    assert failures("cgmmd", [20, 21], like="cgmmd")


@pytest.mark.slow
@pytest.mark.parametrize("term", ["all", "the draws among themselves"])
def test_the_committed_gate_catches_a_flipped_sign_in_ecmmd(monkeypatch, term):
    def flipped(kernel, y, z, source, target):
        terms = cgmmd.losses.discrepancy.edge_terms(kernel, y, z, source, target)
        return -terms if term == "all" else terms - 2 * kernel(z[source], z[target])

    monkeypatch.setattr("cgmmd.methods.paper.edge_terms", flipped)

    assert failures("cgmmd_paper", [20, 21], like="cgmmd_paper")


@pytest.mark.slow
def test_fresh_seeds_pass():
    runs = [range(seed, seed + 2) for seed in range(200, 240, 2)]
    passed = [not any(failures(m, seeds, m) for m in ("cgmmd", "marginal")) for seeds in runs]
    print(f"\n{sum(passed)} of 20 runs pass.")

    assert sum(passed) >= 19

"""`cgmmd tune`: what it finds, what it never sees, and how it resumes."""

import json
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import cgmmd
from benchmarks.cli import main
from benchmarks.store import Store
from benchmarks.tasks.base import make_task
from benchmarks.trial import Exam
from cgmmd.options import LogRange

PLUGIN = """
import os, time, torch, cgmmd
from dataclasses import dataclass

@dataclass(frozen=True)
class Options(cgmmd.Options):
    spread: float = 30.0
    shape: str = "flat"
    search_space = {"spread": cgmmd.LogRange(0.03, 30), "shape": ("normal", "flat", "broken")}

class Scaled(cgmmd.Sampler):
    options: Options

    def _train(self, x, y):
        time.sleep(float(os.environ.get("PAUSE", 0)))
        self.weight = torch.linalg.lstsq(x, y, driver="gelsd").solution
        self.error = (y - x @ self.weight).std(dim=0) * self.options.spread
        assert self.options.shape != "broken", "A bug."

    def _draw(self, x, n):
        size = len(x), n, self.y_features
        flat = 3.5 * (torch.rand(size) - 0.5)
        noise = torch.randn(size) if self.options.shape == "normal" else flat
        return (x @ self.weight)[:, None] + self.error * noise
"""
TUNE = "tune --methods own.py:Scaled --device cpu --preset smoke"
TWO_TASKS = f"{TUNE} --task mirror,helix --trials 14"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("own.py").write_text(PLUGIN)

    size = (rng := np.random.default_rng(0)).uniform(1, 9, 1000)
    table = pd.DataFrame({"size": size, "cost": size + rng.normal(size=1000)})
    pd.concat([table, table[:40]]).to_csv("t.csv", index=False)


def trials(name):
    lines = Path(f"{name}.trials.jsonl").read_text().splitlines()
    return [json.loads(line) | {"fit_seconds": 0} for line in lines]


def test_it_finds_the_right_spread_of_a_table_and_run_takes_the_suite(capsys):
    assert main(f"{TUNE} --data t.csv --target cost --trials 20 --out a.toml".split()) == 0

    printed = capsys.readouterr()
    (grid,) = tomllib.loads(Path("a.toml").read_text())["grids"]

    assert 0.6 < grid["options"]["own.py:Scaled"]["spread"] < 1.6
    assert {trial["status"] for trial in trials("a")} == {"ok", "pruned", "failed"}
    assert "[20/20] own.py:Scaled" in printed.err
    assert "A bug." in printed.err
    assert "crps on validation pairs" in printed.out
    assert main(["run", "--suite", "a.toml", "--jobs", "0", "--device", "cpu"]) == 0

    (record,) = Store("results/local").read_all()

    assert record.options == grid["options"]["own.py:Scaled"]
    assert 0.7 < record.scores["spread_ratio"] < 1.6


def test_a_killed_search_resumes_to_the_same_trials(monkeypatch, capsys):
    script = "import sys, benchmarks.cli; benchmarks.cli.main(sys.argv[1:])"

    with monkeypatch.context() as patch:
        patch.setenv("PAUSE", "0.2")
        process = subprocess.Popen(
            [sys.executable, "-c", script, *f"{TWO_TASKS} --out a.toml".split()]
        )

    while process.poll() is None and not (Path("a.trials.jsonl").exists() and trials("a")[2:]):
        time.sleep(0.02)

    process.kill()
    process.wait()
    finished = len(trials("a"))

    assert 3 <= finished < 14
    assert main(f"{TWO_TASKS} --out a.toml".split()) == 0
    assert capsys.readouterr().err.count("/14]") == 14 - finished
    assert main(f"{TWO_TASKS} --out b.toml".split()) == 0
    assert trials("a") == trials("b")
    assert Path("a.toml").read_text() == Path("b.toml").read_text()


@pytest.mark.parametrize("file", ["own.py", "t.csv"])
def test_trials_of_other_code_or_data_are_kept_but_not_reused(file, capsys):
    words = f"{TUNE} --data t.csv --target cost --trials 2 --out a.toml".split()
    main(words)
    Path(file).write_text(Path(file).read_text().replace("3.5", "3.4"))

    assert main(words) == 0
    assert "reused" not in capsys.readouterr().err
    assert len(trials("a")) == 4


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("table", "--data t.csv --target cost"),
        ("mirror", "--task mirror"),
        ("digits_denoise", "--task digits_denoise"),
    ],
)
def test_it_never_sees_test_data(monkeypatch, name, flags):
    task = make_task(name, **{"path": "t.csv", "target": "cost"} if name == "table" else {})
    exams, seen = [Exam.of(task, seed, quick=False) for seed in range(3)], []
    fit, held_out = cgmmd.Sampler.fit, "benchmarks.tuning.validation.HeldOut"
    of = sys.modules["benchmarks.trial"].HeldOut.of

    def rows(y):
        return {tuple(row) for row in y.flatten(1).tolist()}

    def watched_fit(self, x, y, *arguments, **settings):
        seen.append(rows(y))
        return fit(self, x, y, *arguments, **settings)

    def watched_score(x, y, *arguments):
        assert seen[-1].isdisjoint(rows(y))
        seen.append(rows(y))
        return of(x, y, *arguments)

    monkeypatch.setattr(cgmmd.Sampler, "fit", watched_fit)
    monkeypatch.setattr(f"{held_out}.of", watched_score)
    monkeypatch.setattr(type(task), "reference", property(lambda _: pytest.fail("It looked.")))

    assert main(f"{TUNE} {flags} --seeds 3 --trials 1 --out a.toml".split()) == 0
    assert len(seen) == (6 if name == "table" else 2)
    assert set.union(*seen).isdisjoint(rows(torch.cat([exam.y for exam in exams])))
    assert "seeds = 3" in Path("a.toml").read_text()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--task mirror --out a.csv", 2, "must end in .toml"),
        ("--task mirror --out a.toml --methods marginal,snpe_sequential", 2, "No method has a"),
        ("--task mirror --out a.toml --set Scaled.sprad=1", 2, "Did you mean 'spread'"),
        ("--task mirror --out a.toml --set Scaled.shape=broken", 1, "A bug."),
        ("--data t.csv --target cost --out a.toml --seeds 30", 2, "30 seeds leave"),
        ("--task mirror --out mine.toml", 2, "mine.trials.jsonl holds no trials"),
    ],
)
def test_a_search_that_cannot_work_says_why_and_writes_no_suite(capsys, words, status, message):
    Path("mine.trials.jsonl").write_text("My notes.")

    assert main(f"{TUNE} --trials 2 {words}".split()) == status
    assert message in capsys.readouterr().err
    assert not [*Path().glob("*.toml")]
    assert Path("mine.trials.jsonl").read_text() == "My notes."


@pytest.mark.parametrize("method", cgmmd.available())
def test_every_value_of_a_search_space_is_valid(method):
    space = cgmmd.make(method).options.search_space

    assert space or method in ("marginal", "oracle", "ensemble") or "emulated" in method

    for name, values in space.items():
        for value in (values.low, values.high) if isinstance(values, LogRange) else values:
            assert getattr(cgmmd.make(method, **{name: value}).options, name) == value

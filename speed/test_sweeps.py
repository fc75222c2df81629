"""What a sweep costs beyond its cells, and what a large table costs beyond parsing it."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from cgmmd.tables.options import Selection
from cgmmd.tables.pairs import read_pairs

SMALL_CELLS = "--task mirror --methods regression,mdn --n-train 5000 --seeds 6 --set mdn.steps=300"
MANY_CELLS = (
    "--task helix,two_moons,slcp,sir,gaussian_linear --methods cgmmd,snpe,diffusion,marginal "
    "--seeds 10 --preset smoke"
)


def python(folder, words):
    all_threads = {name: v for name, v in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, *words.split()]
    subprocess.run(command, cwd=folder, env=all_threads, check=True, capture_output=True)


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_small_cells(timed, tmp_path, jobs):
    words = f"-m benchmarks.run {SMALL_CELLS} --jobs {jobs}"
    timed("12 small cells", lambda: python(tmp_path, words), 1, warm_up=0)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    python(folder := tmp_path_factory.mktemp("sweep"), f"-m benchmarks.run {MANY_CELLS} --jobs 2")

    return folder


@pytest.mark.slow
@pytest.mark.parametrize("what", ["import torch", "dry run", "with the report"])
def test_a_finished_sweep(timed, finished, what):
    run = f"-m benchmarks.run {MANY_CELLS}" + " --dry-run" * (what == "dry run")
    words = "-c __import__('torch')" if what == "import torch" else run
    timed("200 finished cells", lambda: python(finished, words), 3, warm_up=0)


@pytest.mark.parametrize("reader", ["pandas", "cgmmd"])
@pytest.mark.parametrize("rows", [100_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_reading(timed, tmp_path, rows, reader):
    rng, path = np.random.default_rng(0), tmp_path / "table.csv"
    columns = {name: rng.normal(size=rows).round(4) for name in "abcdefgy"}
    columns |= {name: rng.integers(1000, size=rows) for name in "hijk"}
    columns |= {name: np.where(rng.random(rows) < 0.1, np.nan, columns["a"]) for name in "lm"}
    columns |= {name: rng.choice(["north", "south", "east", "west"], rows) for name in "nopq"}
    days = np.datetime64("2020-01-01") + rng.integers(1500, size=rows)
    pd.DataFrame(columns).assign(open=rng.random(rows) < 0.5, day=days).to_csv(path, index=False)

    def read():
        if reader == "pandas":
            return pd.read_csv(path)
        return read_pairs(Selection(path=str(path), target="y"))

    timed(f"reading {rows:,} rows of 20 columns", read, 3, warm_up=0)

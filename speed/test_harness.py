"""What a user of the benchmark waits for, besides the methods."""

import subprocess
import sys
from importlib import import_module

import pytest

import cgmmd
from benchmarks.metrics import MODULES
from benchmarks.tasks.base import make_task
from benchmarks.trial import Exam, Trial

RUN = "run --task helix --methods marginal --preset smoke --device cpu"
COMMANDS = ["--help", "list", "run --help", RUN, "report results/local"]


@pytest.fixture(scope="module", params=["helix", "bernoulli_glm_raw"])
def trial(request, device):
    task = make_task(request.param)
    sampler = cgmmd.make("cgmmd", preset="smoke", device=device).fit(*task.pairs(1000), task.bounds)

    return Trial(task, Exam.of(task, 0, quick=False), [sampler], 0)


@pytest.mark.parametrize("module", [name for name in MODULES if name not in ("pixels", "grid")])
def test_metric(timed, trial, module):
    measure = import_module(f"benchmarks.metrics.{module}").measure
    timed(f"metrics on {type(trial.task).__name__}", lambda: measure(trial), 1, warm_up=0)


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize("module", ["pixels", "grid", "scores", "calibration"])
def test_image_metric(timed, device, module):
    task = make_task("mnist_denoise")
    sampler = cgmmd.make("marginal", device=device).fit(*task.pairs(100), task.bounds)
    trial = Trial(task, Exam.of(task, 0, quick=False), [sampler], 0)
    measure = import_module(f"benchmarks.metrics.{module}").measure
    timed("metrics on MNIST", lambda: measure(trial), 1, warm_up=0)


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")

    def run(script, words=""):
        command = [sys.executable, "-c", script, *words.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    run(main := "import sys, benchmarks.cli; sys.exit(benchmarks.cli.main())", RUN)

    return lambda words: run(main, words) if words else run("import torch")


@pytest.mark.parametrize("words", ["", *COMMANDS], ids=lambda words: words[:12] or "import torch")
def test_command(timed, call, words):
    timed("commands", lambda: call(words), 2, warm_up=0)

"""Each version of a task or a metric is pinned to its outputs.

After a change of behaviour, raise the version and run this file as a script. It adds the outputs
of new versions, and never replaces those of an old one.
"""

import json
import os
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image

import benchmarks
from benchmarks.measuring import measure
from benchmarks.metrics import METRICS
from benchmarks.tasks.base import make_task
from benchmarks.tasks.sbibm import SbibmTask
from benchmarks.trial import Exam, Trial
from cgmmd.names import plugins
from cgmmd.randomness import seeded

PINS = Path(__file__).parent / "data" / "versions.json"
TASKS = sorted(plugins("cgmmd.tasks").names)
ADVICE = "Its outputs changed. Raise its version, and run `python tests/test_versions.py`."
TRAINED = {"c2st": 0.004, "joint_c2st": 0.015}  # classifiers amplify a processor's rounding


def signature(values):
    """Two numbers that move with any value, or with their order, but hardly with rounding."""
    flat = torch.as_tensor(values).double().flatten().nan_to_num(0, 1e3, -1e3).asinh()
    weights = 1 + torch.arange(len(flat)).double().sin()

    return [float(flat.abs().mean()), float((flat * weights).sum() / len(flat) ** 0.5)]


def own_files(name, folder):
    """Writes stand-ins for the data that users bring, and returns the options that name them."""
    rng = np.random.default_rng(0)

    if name == "table":
        rows = (
            f"{a:.3f},{'abc'[i % 3]},{a + b:.3f}\n" for i, (a, b) in enumerate(rng.random((99, 2)))
        )
        (folder / "t.csv").write_text("size,kind,cost\n" + "".join(rows))
        return {"path": str(folder / "t.csv"), "target": "cost"}

    if name.startswith("stl10"):
        (folder / "stl10_binary").mkdir()
        for split in ("train", "test"):
            rng.integers(256, size=(20, 3 * 96 * 96), dtype=np.uint8).tofile(
                folder / f"stl10_binary/{split}_X.bin"
            )
            (folder / f"stl10_binary/{split}_y.bin").write_bytes(bytes(20))
        return {"fetch": False}

    (faces := folder / "CelebA-HQ-img").mkdir()

    for i, pixels in enumerate(rng.integers(256, size=(40, 8, 8, 3), dtype=np.uint8)):
        # As PNG, whatever its name, so that no version of a JPEG encoder has a part in it.
        Image.fromarray(pixels).resize((80, 70), Image.NEAREST).save(faces / f"{i}.jpg", "png")

    return {"path": str(faces)} if name.startswith("folder") else {}


def outputs_of_task(name):
    with TemporaryDirectory() as folder, mock.patch.dict(os.environ):
        options = {}

        if name.startswith(("table", "stl10", "folder", "celebahq")):
            options, os.environ["CGMMD_DATA"] = own_files(name, Path(folder)), folder

        task = make_task(name, **options)
        parts = [
            part
            for split in ("train", "held out")
            for part in task.pairs(min(16, task.available(split) or 16), 1, split)
        ]

        if not task.pixel_range:
            parts.append(task.units_of(1).bandwidth)
        if name == "two_moons" or not isinstance(task, SbibmTask):  # whose files have a checksum
            parts += task.reference or ()
        if task.bounds:
            parts += [s if torch.is_tensor(s) else np.array(s, float) for s in task.bounds]

    return f"task {name} {task.version}", [v for part in parts for v in signature(part)]


class Blurred(SimpleNamespace):
    """Draws that no method's code has a part in: the nearest pair's target, and some noise."""

    def sample(self, x, n=1, seed=None):
        nearest = torch.cdist(x.flatten(1).double(), self.x.flatten(1).double()).topk(
            9, largest=False
        )

        with seeded(0):
            z = self.y[nearest.indices[:, torch.randint(9, (n,))]].float()
            return z + self.noise * torch.randn(z.shape) * (torch.rand(z.shape) < 0.9)


@cache
def trial(name):
    task, costs = make_task(name), {"fit_seconds": 2, "network_calls": 3, "parameter_count": 5}
    (x, y), noise = task.pairs(300), 20 if task.pixel_range else 0.3
    sampler = Blurred(x=x, y=y, noise=noise, device=x.device, needs=(), n_train=300, **costs)
    exam = Exam.of(task, 0, quick=False)

    if exam.reference:
        exam = exam._replace(reference=exam.reference._make(part[:1] for part in exam.reference))

    return Trial(task, exam, [sampler], 0)


@cache
def measured(module):
    tasks = {"pixels": ["digits_denoise"], "support": ["insurance"], "joint": ["insurance"]}.get(
        module, ["mirror"]
    )
    tasks += ["digits_denoise"] * (module in ("scores", "calibration"))

    return [measure(module, trial(name)) for name in tasks]


def outputs_of_metric(name):
    metric = METRICS[name]
    found = measured(metric.module)
    values = [each["timing"]["batch"] if "timing" in each else each[name] for each in found]

    return f"metric {name} {metric.version}", values


def pinned(key):
    pins = json.loads(PINS.read_text())

    assert key in pins, "Run `python tests/test_versions.py`."
    return pins[key]


@pytest.mark.filterwarnings("ignore::cgmmd.Notice")
@pytest.mark.parametrize("name", TASKS)
def test_a_tasks_version_gives_its_pinned_pairs(name, request):
    if name.startswith(("mnist", "fashion")):
        request.getfixturevalue("real_data")
    if name.startswith("fashion") and not Path("/usr/share/datasets/fashion-mnist").exists():
        pytest.skip("Fashion-MNIST is not installed.")

    key, found = outputs_of_task(name)

    assert not key.endswith(" 0")
    assert found == pytest.approx(pinned(key), rel=1e-3, abs=1e-3), ADVICE


@pytest.mark.parametrize("name", METRICS)
def test_a_metrics_version_gives_its_pinned_score(name):
    key, found = outputs_of_metric(name)

    assert found == pytest.approx(pinned(key), rel=1e-3, abs=TRAINED.get(name, 1e-5)), ADVICE


def test_the_pins_see_a_small_change(monkeypatch):
    measured("scores")
    monkeypatch.setattr("benchmarks.tasks.mirror.NOISE", 0.303)
    key, found = outputs_of_task("mirror")
    monkeypatch.undo()
    monkeypatch.setattr("benchmarks.metrics.scores.FINEST", 0.02)
    score = measure("scores", trial("mirror"))["log_kernel_score"]

    assert found != pytest.approx(pinned(key), rel=1e-3, abs=1e-3)
    assert score != pytest.approx(measured("scores")[0]["log_kernel_score"], rel=1e-3)


def test_a_subclass_of_a_task_has_no_version_until_it_declares_one():
    helix = type(make_task("helix"))

    assert (helix.version, type("Mine", (helix,), {}).version) == (1, 0)

    with pytest.raises(ValueError, match=r"Mine version is '1\.2'"):
        type("Mine", (benchmarks.Task,), {"version": "1.2"})


if __name__ == "__main__":
    outputs = dict([*map(outputs_of_task, TASKS), *map(outputs_of_metric, METRICS)])
    rounded = {key: [float(f"{v:.6g}") for v in values] for key, values in outputs.items()}
    pins = rounded | json.loads(PINS.read_text())
    lines = (json.dumps({key: pins[key]})[1:-1] for key in sorted(pins))
    PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n")

"""Model files and checkpoints. The contract suite has the round trip of each method."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from torch import nn

import cgmmd
from cgmmd.registry import sampler_class
from cgmmd.storage import files
from cgmmd.training import checkpoint

X = np.random.default_rng(0).normal(size=(300, 2))
Y = X**2 + np.random.default_rng(1).normal(size=(300, 2))
STANDALONE = [name for name in cgmmd.available() if not sampler_class(name).needs]


@pytest.fixture
def path(tmp_path):
    cgmmd.CGMMD(preset="smoke").fit(X, Y).save(tmp_path / "model")
    return tmp_path / "model"


def test_a_new_process_draws_the_same(tmp_path):
    script = (
        "import cgmmd, numpy, sys, torch; torch.set_num_threads(1)\n"
        "for path in sys.argv[1:]: numpy.save(path, cgmmd.load(path).sample([0.5, 1], 9, seed=3))"
    )
    samplers = {name: cgmmd.make(name, preset="smoke").fit(X, Y) for name in STANDALONE}

    for name, sampler in samplers.items():
        sampler.save(tmp_path / name)

    subprocess.run([sys.executable, "-c", script, *samplers], cwd=tmp_path, check=True)

    for name, sampler in samplers.items():
        assert (np.load(tmp_path / f"{name}.npy") == sampler.sample([0.5, 1], 9, 3)).all(), name


STORED = Path(__file__).parent / "data"
TABLE = pd.DataFrame({"shop": ["port", "hill"], "day": "2024-06-01", "rain": [None, 2.0]})


@pytest.mark.parametrize(
    ("name", "query"), [("cgmmd", [-1.0, 0.0, 1.0]), ("table", TABLE), ("forest", TABLE)]
)
def test_a_stored_model_of_format_1_gives_its_stored_draws(name, query):
    """These files were written once, and must never be written again."""
    expected = json.loads((STORED / "draws-format-1.json").read_text())[name]
    draws = cgmmd.load(STORED / f"{name}-format-1.safetensors").sample(query, 16, seed=0)

    assert draws == pytest.approx(np.array(expected), rel=1e-4, abs=1e-4)


def test_a_stored_model_of_format_1_still_draws_its_law():
    """The file holds a small CGMMD, fitted to y = 2x² + 0.5 noise within (-5, 10)."""
    draws = cgmmd.load(STORED / "cgmmd-format-1.safetensors").sample([-1.0, 0.0, 1.0], 4000, seed=0)

    assert draws.mean(axis=1) == pytest.approx([2, 0, 2], abs=0.15)
    assert draws.std(axis=1) == pytest.approx([0.5] * 3, abs=0.1)


@pytest.mark.gpu
def test_a_model_moves_between_devices(path):
    cgmmd.load(path, "cuda").save(path.with_name("moved"))
    here, moved = (cgmmd.load(p).sample(X[:3], 5, seed=0) for p in (path, path.with_name("moved")))

    assert (here == moved).all()


def test_a_newer_format_is_refused(path, monkeypatch):
    monkeypatch.setattr(files, "FORMAT_VERSION", 0)

    with pytest.raises(ValueError, match=r"format 2, which is newer.*Upgrade"):
        cgmmd.load(path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "truncated"),
        (lambda data: data[:100], "truncated"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged"),
        (lambda data: safetensors.torch.save({"a": torch.zeros(1)}), "not a cgmmd model"),
    ],
)
def test_a_bad_file_is_named(path, spoil, message):
    path.write_bytes(spoil(path.read_bytes()))

    with pytest.raises(ValueError, match=f"model .*{message}"):
        cgmmd.load(path)


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    before, sampler = path.read_bytes(), cgmmd.load(path)

    def disk_full(self, data):
        self.write_text("half")
        raise OSError("No space left")

    monkeypatch.setattr(Path, "write_bytes", disk_full)

    with pytest.raises(OSError, match="No space"):
        sampler.save(path)

    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


class Linear(nn.Linear):
    def forward(self, noise, x):
        return super().forward(torch.cat((noise, x), dim=1))


class Unregistered(cgmmd.CGMMD):
    pass


def test_the_caller_passes_what_is_not_registered(tmp_path):
    path = tmp_path / "model"
    sampler = Unregistered(generator=Linear(6, 2), steps=5).fit(X, Y)
    sampler.save(path)

    with pytest.raises(ValueError, match=r"not a registered method.*cls="):
        cgmmd.load(path)
    with pytest.raises(ValueError, match=r"cgmmd.load\(path, generator="):
        cgmmd.load(path, cls=Unregistered)

    loaded = cgmmd.load(path, cls=Unregistered, generator=Linear(6, 2))

    assert (loaded.sample(X[:2], 5, seed=0) == sampler.sample(X[:2], 5, seed=0)).all()


BLOCKS = {"steps": 40, "validate_every": 10}


@pytest.mark.parametrize(
    ("name", "options", "writes"),
    [
        ("cgmmd", {**BLOCKS, "members": 1}, 1),
        ("cgmmd", {**BLOCKS, "members": 2}, 14),
        ("ensemble", {"method": "snpe", "members": 2, "options": {"max_epochs": 4}}, 6),
        ("cgmmd", {**BLOCKS, "members": 1, "validation": 0}, 3),
        ("cgmmd_paper", BLOCKS, 2),
        ("wgan", BLOCKS, 2),
        ("distilled_diffusion", {**BLOCKS, "halving_steps": 20}, 7),
        ("snpe", {"max_epochs": 6}, 3),
        ("fmpe", {"max_epochs": 6}, 3),
    ],
)
def test_a_stopped_fit_resumes_to_the_same_draws(tmp_path, monkeypatch, name, options, writes):
    path, update, updates = tmp_path / "checkpoint", checkpoint.Checkpoint.update, []
    unbroken = cgmmd.make(name, **options).fit(X, Y)

    def update_then_stop(self, stage, state):
        update(self, stage, state)
        updates.append(stage)
        if len(updates) == writes:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr(checkpoint.Checkpoint, "update", update_then_stop)

    with pytest.raises(KeyboardInterrupt):
        cgmmd.make(name, **options).fit(X, Y, checkpoint=path)
    with pytest.raises(ValueError, match="not a checkpoint of this fit"):
        cgmmd.make(name, **options).fit(X, Y + 1e-3 * X, checkpoint=path)
    with pytest.raises(ValueError, match="not a checkpoint of this fit"):
        cgmmd.make(name, preset="smoke", **options).fit(X, Y, checkpoint=path)

    resumed = cgmmd.make(name, **options).fit(X, Y, checkpoint=path)
    in_two_parts = len(updates)
    cgmmd.make(name, **options).fit(X, Y, checkpoint=path)

    assert (resumed.sample(X[:2], 5, seed=0) == unbroken.sample(X[:2], 5, seed=0)).all()
    assert len(updates) == 2 * in_two_parts  # no block was trained twice
    assert not path.exists()


@pytest.mark.parametrize("options", [{}, {"graph": "batch"}, {"kernel": "fourier"}])
def test_a_loaded_model_refits_like_a_new_one(tmp_path, options):
    cgmmd.CGMMD(steps=3, **options).fit(X[:20], torch.randn(20, 2)).save(tmp_path / "model")
    y, samplers = torch.randn(len(X), 5), [cgmmd.load(tmp_path / "model")]
    loaded, new = (s.fit(X, y) for s in [*samplers, cgmmd.CGMMD(steps=3, **options)])

    assert loaded.options == new.options
    assert (loaded.sample(X[:3], 2, seed=0) == new.sample(X[:3], 2, seed=0)).all()

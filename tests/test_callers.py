"""Samplers in the surroundings that callers have: data frames, torch's settings, pickle."""

import pickle
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import torch

import cgmmd
from cgmmd.training.loop import Training

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a", "b", "c"])


def test_columns_are_matched_by_name_also_after_loading(tmp_path):
    cgmmd.CGMMD(preset="smoke").fit(FRAME, 10 * FRAME.a + FRAME.b**2).save(tmp_path / "model")
    sampler, shuffled = cgmmd.load(tmp_path / "model"), FRAME[["c", "a", "b"]]
    expected = sampler.sample(FRAME.to_numpy()[:1], 5, seed=0)

    assert (sampler.sample(shuffled[:1], 5, seed=0) == expected).all()
    assert (sampler.sample(shuffled.iloc[0], 5, seed=0) == expected).all()

    with pytest.raises(ValueError, match=r"columns \['c'\] are missing.*\['a', 'b', 'd'\]"):
        sampler.sample(FRAME.rename(columns={"c": "d"}))


@contextmanager
def double_by_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("name", ["cgmmd", "maf", "diffusion", "snpe"])
@pytest.mark.parametrize(
    "setting",
    [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu"), double_by_default],
)
def test_torchs_settings_change_nothing(tmp_path, name, setting):
    def draws():
        x, y = torch.tensor(FRAME.to_numpy(np.float32)).split(2, dim=1)
        cgmmd.make(name, preset="smoke").fit(x, y, (-9, 9)).save(tmp_path / "model")
        return cgmmd.load(tmp_path / "model").sample(x[:2], 5, seed=0)

    with setting():
        within = draws()

    assert torch.equal(within, draws())


def test_a_fitted_sampler_can_be_sent_to_another_process():
    sampler = cgmmd.CGMMD(preset="smoke").fit(FRAME, FRAME.a)
    copied = pickle.loads(pickle.dumps(sampler))

    assert (copied.sample(FRAME, seed=0) == sampler.sample(FRAME, seed=0)).all()


def test_a_path_may_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    cgmmd.make("marginal").fit(None, FRAME).save("~/model")

    assert (tmp_path / "model").exists()
    assert cgmmd.load("~/model").fitted


@pytest.mark.parametrize(
    ("method", "options", "expected"),
    [("cgmmd", {}, 1), ("emulated", {}, 1), ("cgmmd", {"batch_size": 4096}, 2)],
)
def test_only_small_steps_take_one_thread(method, options, expected, monkeypatch, request):
    seen, advance = set(), Training.advance
    monkeypatch.setattr(
        Training, "advance", lambda self: seen.add(torch.get_num_threads()) or advance(self)
    )
    request.addfinalizer(lambda: torch.set_num_threads(1))
    torch.set_num_threads(2)
    cgmmd.make(method, preset="smoke", **options).fit(torch.randn(50, 2), torch.randn(50))

    assert (seen, torch.get_num_threads()) == ({expected}, 2)

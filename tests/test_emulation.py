"""Emulation: the emulator's pairs, the choice on real pairs, and the model that is left."""

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open

import cgmmd
from benchmarks.cells import Cell
from benchmarks.sweep.keys import sources_of
from benchmarks.tasks.base import make_task
from cgmmd.data.encoding import Encoding, Pairs
from cgmmd.methods import emulation
from cgmmd.methods.emulator import Emulator, Roles

GAUSSIAN = {"generator": "mixture", "components": 1, "members": 1, "steps": 200}
BRIEF = {
    "pairs": 10_000,
    "emulator_options": GAUSSIAN,
    "options": {"steps": 200, "members": 1, "generator": "mixture"},
}


def experiment(n):
    """Counts, a yes or no, a dose with its response, and an idle column."""
    y, dose = torch.rand(n), torch.rand(n)
    columns = torch.poisson(5 * y), torch.bernoulli(y), dose, y + dose + torch.randn(n) / 20

    return torch.stack((*columns, torch.randn(n)), dim=1), y


def squares(n):
    """x given y is one Gaussian, and y given x has eight modes."""
    y = torch.randn(n, 3)

    return y.square() + torch.randn(n, 3) / 10, y


def test_the_emulator_keeps_kinds_bounds_and_settings(monkeypatch):
    drawn, pairs = [], Emulator.pairs
    monkeypatch.setattr(Emulator, "pairs", lambda *a: drawn.append(pairs(*a)) or drawn[0])
    untrained = {"options": {"generator": "linear", "members": 1}}
    cgmmd.make("mdn_emulated", **BRIEF | untrained).fit(*experiment(3000), (0, 1))

    (counts, answers, dose, response, idle), y = drawn[0][0].T, drawn[0][1][:, 0]

    assert 0 <= y.min() < y.max() <= 1
    assert torch.equal(counts, counts.round().abs())
    assert answers.unique().tolist() == [0, 1]
    assert (counts[y > 0.8].mean(), counts[y < 0.2].mean()) == pytest.approx((4.5, 0.5), abs=0.4)
    assert (response - y - dose).std() == pytest.approx(0.05, rel=0.15)
    assert abs(np.corrcoef(idle, y)[0, 1]) < 0.05


def roles(x, y):
    pairs = Pairs.of(x, y, None, torch.device("cpu"))

    return [mask.int().tolist() for mask in Roles.of(Encoding.fit(pairs), pairs.x, pairs.y)]


def test_a_dose_is_a_setting_and_noise_is_idle():
    assert roles(*experiment(3000)) == [[1, 1, 0, 1, 0], [0, 0, 1, 0, 0]]


def test_a_category_is_emulated_whole():
    y = np.random.default_rng(0).normal(size=1000)
    colours = np.where(np.arange(1000) < 20, "rare", np.where(y > 0, "red", "blue"))

    assert roles(pd.DataFrame({"colour": colours}), y)[0] == [1, 1, 1]


def test_two_columns_whose_product_depends_on_y_are_emulated():
    y, (first, noise, idle) = 2 * torch.rand(3000) - 1, torch.randn(3, 3000)
    x = torch.stack((first, idle, y * first + (1 - y * y).sqrt() * noise), dim=1)

    assert roles(x, y)[0] == [1, 0, 1]


def test_a_right_emulator_helps_and_is_not_saved(tmp_path):
    y, truth = torch.randn(2500, 2).split([500, 2000])
    x, query = (t[:, :1] + t[:, 1:].exp() * torch.randn(len(t), 10) for t in (y, truth))
    sampler = cgmmd.make("mdn_emulated", **BRIEF).fit(x, y)
    direct = cgmmd.make("mdn", **BRIEF["options"]).fit(x, y)
    errors = [(s.sample(query, 9) - truth[:, None]).abs() for s in (sampler, direct)]

    sampler.save(path := tmp_path / "model.safetensors")
    loaded = cgmmd.load(path)

    assert sampler.is_emulated
    assert errors[0].mean() < 0.9 * errors[1].mean()
    assert loaded.is_emulated
    assert torch.equal(loaded.sample(query, seed=0), sampler.sample(query, seed=0))

    with safe_open(path, "pt") as file:
        assert sum("encoder.first.weight" in name for name in file.keys()) == 1  # noqa: SIM118


def test_a_wrong_emulator_leaves_exactly_the_direct_fit():
    y, x = squares(600)  # now the hard direction is the emulator's, which has one Gaussian

    with pytest.warns(cgmmd.Notice, match="direct fit of mdn: emulation did not lower the loss"):
        sampler = cgmmd.make("mdn_emulated", **BRIEF).fit(x, y + x / 2)

    direct = cgmmd.make("mdn", **BRIEF["options"]).fit(x, y + x / 2)

    assert not sampler.is_emulated
    assert torch.equal(sampler.sample(x, seed=0), direct.sample(x, seed=0))


@pytest.mark.parametrize(
    ("x", "reason"),
    [
        (lambda y: y[:100], "under 200 pairs"),
        (lambda y: None, "0 columns of x depend on y"),
        (lambda y: y + torch.randn(300, 40), "40 columns of x depend on y"),
        (lambda y: y[..., None, None] + torch.randn(300, 1, 8, 8), "images are not emulated"),
    ],
)
def test_what_cannot_be_emulated_is_fitted_directly(x, reason):
    x = x(y := torch.randn(300, 1))

    with pytest.warns(cgmmd.Notice, match=reason):
        cgmmd.make("cgmmd_emulated", preset="smoke").fit(x, y[: 300 if x is None else len(x)])


@pytest.mark.parametrize("method", ["diffusion", "quantile_forest", "snpe"])
def test_no_stage_trains_on_the_pairs_that_judge(method, monkeypatch):
    trained, judged, cls = [], [], cgmmd.registry.sampler_class(method)
    hook = "_learn" if method == "diffusion" else "_train"
    train, loss = getattr(cls, hook), emulation._held_out_loss

    def training(self, x, *others):
        trained.append({*x[:, 0].tolist()} if len(trained) < 2 else set())  # the third is a refit
        return train(self, x, *others)

    def judging(sampler, x, y, held):
        if isinstance(sampler, cls):
            judged.append({*sampler.encoding.x.encode(x[-held:])[:, 0].tolist()})
        return loss(sampler, x, y, held)

    monkeypatch.setattr(cls, hook, training)
    monkeypatch.setattr(emulation, "_held_out_loss", judging)
    cgmmd.make("emulated", method=method, preset="smoke").fit(*squares(300))

    assert [len(rows) for rows in (*trained[:2], *judged)] == [270, 1270, 30, 30]
    assert not set.union(*trained) & set.union(*judged)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ensemble", {"method": "mdn_emulated"}),
        ("emulated", {"method": "ensemble"}),
        ("emulated", {"method": "quantile_forest", "summary": "set"}),
    ],
)
def test_wrappers_nest_and_take_doubles(name, options, tmp_path):
    x, y = (part.double().numpy() for part in squares(250))
    sampler = cgmmd.make(name, preset="smoke", **options).fit(x, y)
    sampler.save(path := tmp_path / "model.safetensors")

    assert np.array_equal(cgmmd.load(path).sample(x, seed=0), sampler.sample(x, seed=0))


def test_a_record_depends_on_the_emulators_code():
    plain, wrapped = (sources_of(Cell("helix", name))["method"] for name in ("mdn", "emulated"))

    assert plain in wrapped


@pytest.mark.slow
def test_emulation_sharpens_slcp():
    task = make_task("slcp")
    (x, y), (query, truth) = task.pairs(10_000, 200), task.pairs(3000, 200, "held out")
    fits = [cgmmd.make(m, seed=200).fit(x, y, task.bounds) for m in ("cgmmd", "cgmmd_emulated")]
    direct, emulated = (
        s.network.log_prob(s.encoding.x.encode(query), s.encoding.y.encode(truth)) for s in fits
    )
    low, high = fits[1].quantiles(query, [0.05, 0.95]).unbind(dim=1)

    assert (emulated - direct).mean() > 0.4
    assert 0.87 < ((low < truth) & (truth < high)).float().mean() < 0.93

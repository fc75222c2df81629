"""Learnt summaries of series and of sets."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import cgmmd
from benchmarks.cli import main
from benchmarks.tasks.base import make_task
from cgmmd.data.sequences import Sequences
from cgmmd.networks.summaries import make_summary
from cgmmd.summarising import SequencePairs

CPU = torch.device("cpu")
TAKERS = ["cgmmd", "cgmmd_emulated", "cgmmd_paper", "diffusion", "distilled_diffusion", "ensemble"]
TAKERS += ["fmpe", "gcds", "maf", "mdn", "npe_nsf", "regression", "snpe", "wgan", "wgr"]


class Pooled(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Sequential(nn.Linear(2, 8), nn.Dropout(0.1), nn.Tanh())

    def forward(self, x):
        return self.inner(x).mean(dim=1)


def trials(count, least=5, most=60, channels=(2,)):
    """Sets of N(y, 1) with y from N(0, 1), whose posterior is N(sum / (L + 1), 1 / (L + 1))."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=(count, *channels))

    return [mean + rng.normal(size=(rng.integers(least, most + 1), *channels)) for mean in y], y


@pytest.fixture(scope="module", params=["series", "set", Pooled])
def fitted(request):
    summary = request.param if isinstance(request.param, str) else request.param()

    return cgmmd.make("cgmmd", summary=summary, preset="smoke").fit(*trials(150))


def crps(draws, y):
    return (draws - y[:, None]).abs().mean((0, 1)) - draws.diff(dim=1).abs().mean((0, 1)) / 2


@pytest.mark.parametrize("choice", ["series", "set", Pooled()], ids=["series", "set", "module"])
@given(lengths=st.lists(st.integers(1, 70), min_size=2, max_size=5))
def test_padding_and_batch_mates_change_nothing(choice, lengths):
    summary = make_summary(choice, step=(2,), lengths=(4, 20), features=8).eval()
    rows = [torch.randn(length, 2) for length in lengths]

    with torch.no_grad():
        alone = torch.cat([summary(row[None], torch.tensor([len(row)])) for row in rows])

    assert torch.allclose(summary.of(Sequences.of(rows, CPU)), alone, atol=1e-4)


def test_a_rows_quantiles_do_not_depend_on_its_mates(fitted):
    x = trials(6)[0]
    alone = [fitted.quantiles(row, [0.1, 0.9], n=50)[0] for row in x]

    assert np.array_equal(fitted.quantiles(x, [0.1, 0.9], n=50), alone)


@pytest.mark.parametrize(("summary", "is_same"), [("set", True), ("series", False)])
def test_only_a_series_has_an_order(summary, is_same):
    x, y = trials(150)
    sampler = cgmmd.make("mdn", summary=summary, preset="smoke").fit(x, y)
    shuffled = [np.random.default_rng(1).permutation(row) for row in x]
    first, second = (sampler.sample(rows, 3, seed=0) for rows in (x, shuffled))

    assert np.allclose(first, second, atol=1e-4) == is_same


def test_an_array_a_list_and_a_single_row_are_alike(fitted):
    x = np.stack(trials(4, 20, 20)[0])
    draws = fitted.sample(x, 2, seed=0)

    assert np.array_equal(fitted.sample(list(x), 2, seed=0), draws)
    assert np.array_equal(fitted.sample(x.tolist(), 2, seed=0), draws)
    assert np.array_equal(fitted.sample(x[0], 2, seed=0), fitted.sample(x[:1], 2, seed=0))
    assert torch.equal(fitted.sample(torch.tensor(x), 2, seed=0), torch.tensor(draws))


def test_a_saved_summary_draws_the_same(fitted, tmp_path):
    fitted.save(path := tmp_path / "model.safetensors")
    x, own = trials(4)[0], {} if isinstance(fitted.options.summary, str) else {"summary": Pooled()}

    assert np.array_equal(cgmmd.load(path, **own).sample(x, 2, 0), fitted.sample(x, 2, 0))

    if own:
        with pytest.raises(ValueError, match=r"cgmmd.load\(path, summary=...\)"):
            cgmmd.load(path)


@pytest.mark.parametrize("method", TAKERS)
def test_a_method_trains_a_copy_of_the_users_module(method, tmp_path):
    (x, y), module = trials(300, 5, 7), Pooled()
    before = module.inner[0].weight.clone()
    longer = {"max_epochs": 4} if method == "fmpe" else {}  # whose output starts at zero
    sampler = cgmmd.make(method, summary=module, preset="smoke", **longer).fit(x, y)
    sampler.save(path := tmp_path / "model.safetensors")

    assert torch.equal(module.inner[0].weight, before)
    assert not torch.equal(sampler.encoding.x.summary.module.inner[0].weight, before)
    assert np.array_equal(cgmmd.load(path, summary=module).sample(x, 2, 0), sampler.sample(x, 2, 0))


def test_a_frame_is_a_series_by_the_names_of_its_columns():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 12))).add_prefix("day ")
    y = x["day 3"].where(x.index != 7)

    with pytest.warns(cgmmd.Notice):  # of the row without a target
        sampler = cgmmd.make("cgmmd", summary="series", preset="smoke").fit(x, y)

    assert np.array_equal(sampler.sample(x.iloc[:, ::-1], seed=0), sampler.sample(x, seed=0))

    with pytest.raises(ValueError, match="numbers without gaps, unlike 'site'"):
        sampler.fit(x.assign(site=["a", "b"] * 30), x["day 3"])


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (None, "needs x"),
        ([1.0, 2.0, 3.0], "not a single number"),
        (np.zeros(3), "no series or sets"),
        ([[1.0], [], [2.0]], "empty in 1 of 3 rows; the first is row 1"),
        ([[1.0], [2.0], [3.0, np.nan]], "row 2 .* without padding"),
        ([np.ones((4, 2)), np.ones((5, 2)), np.ones((4, 3))], r"row 2 has \(4, 3\)"),
        ([[1.0], [2.0, 3.0]], "x has 2 rows, y has 3"),
    ],
)
def test_bad_conditions_are_explained(x, message):
    with pytest.raises(ValueError, match=message):
        cgmmd.make("cgmmd", summary="set", preset="smoke").fit(x, [1.0, 2.0, 4.0])


def test_a_bad_module_and_odd_queries_are_explained(fitted):
    with pytest.raises(ValueError, match=r"shape \(2, features\), but returned \(2, 5, 2\)"):
        cgmmd.make("cgmmd", summary=nn.Identity()).fit(*trials(20, 5, 5))
    with pytest.raises(ValueError, match=r"shape \(3,\), but had \(2,\)"):
        fitted.sample(np.zeros((4, 9, 3)))
    with pytest.warns(cgmmd.Notice, match="length outside the training range of 5 to 60"):
        fitted.sample(trials(1, 61, 61)[0])


def test_a_series_of_arrays_must_be_aligned():
    x, y = trials(30, channels=())

    with pytest.raises(ValueError, match="one index in two orders"):
        cgmmd.make("cgmmd", summary="set").fit(pd.Series(x)[::-1], pd.Series(y))


def test_copies_of_a_row_are_held_out_together():
    x, y = trials(150)
    series, held = SequencePairs.of(x + x, np.tile(y, (2, 1)), None, CPU).held_out_last(0.1)
    trained, judged = ({*(rows % 150).tolist()} for rows in series.rows.split([300 - held, held]))

    assert len(judged) == 15
    assert not trained & judged


def test_a_fixed_first_step_does_not_set_the_warps():
    x = Sequences.of((2 * torch.rand(100_000, 1) * torch.arange(16)).sin(), CPU)
    (summary := make_summary("series", step=(), lengths=(16, 16), features=8)).start_from(x)

    assert summary._with_warped(summary.encoded(x).values).std(0) == pytest.approx([1, 1], abs=0.05)


def test_one_long_row_does_not_pad_the_others():
    summary, sizes = make_summary("set", step=(), lengths=(20, 30_000), features=8), []
    summary.register_forward_pre_hook(lambda _, inputs: sizes.append(inputs[0].numel()))
    summary.of(Sequences.of([torch.randn(30_000), *torch.randn(250, 20)], CPU))

    assert sum(sizes) < 100_000


def test_a_module_may_normalise_its_batches():
    module = nn.Sequential(Pooled(), nn.BatchNorm1d(8))
    sampler = cgmmd.make("mdn", summary=module, preset="smoke").fit(*trials(40))

    assert np.isfinite(sampler.sample(trials(3)[0])).all()


def test_a_student_takes_its_teachers_summary():
    settings, pairs = {"summary": "set", "preset": "smoke"}, trials(60)
    teacher = cgmmd.make("diffusion", seed=1, **settings).fit(*pairs)
    student = cgmmd.make("distilled_diffusion", teacher=teacher, **settings).fit(*pairs)

    assert student.encoding.x.summary is teacher.encoding.x.summary


def test_the_commands_keep_the_channels_of_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = trials(80, 9, 9)
    np.savez("pairs.npz", x=np.stack(x), y=y)

    assert (
        main(["fit", "pairs.npz", "--out", "m", "--preset", "smoke", "--set", "summary=set"]) == 0
    )
    assert (
        main(
            [
                "sample",
                "m",
                "pairs.npz",
                "--quantiles",
                "0.5",
                "-n",
                "20",
                "--seed",
                "0",
                "--out",
                "q.csv",
            ]
        )
        == 0
    )

    sampler, written = cgmmd.load("m"), pd.read_csv("q.csv").to_numpy()[:, -2:]

    assert sampler.encoding.x.summary.step == (2,)
    assert np.allclose(written, sampler.quantiles(x, [0.5], seed=0, n=20)[:, 0], atol=1e-4)
    assert make_task("table", path="pairs.npz").pairs(5)[0].shape == (5, 9, 2)


@pytest.mark.slow
def test_the_posterior_of_a_set_narrows_as_it_grows():
    x, y = trials(4000, channels=())
    sampler = cgmmd.make("mdn", summary="set", generator="smooth", steps=500, members=1).fit(x, y)

    for length in (5, 20, 60):
        sets = np.stack(trials(100, length, length, ())[0])
        draws, deviation = sampler.sample(sets, 400, seed=0), (length + 1) ** -0.5

        assert draws.std(axis=1).mean() == pytest.approx(deviation, rel=0.2)
        assert abs(draws.mean(axis=1) - sets.sum(axis=1) / (length + 1)).mean() < 0.3 * deviation


@pytest.mark.slow
@pytest.mark.parametrize("method", ["cgmmd", "mdn"])
@pytest.mark.parametrize(
    ("name", "summary"), [("autoregression", "series"), ("dose_response", "set")]
)
def test_the_crps_is_near_the_exact_posteriors(method, name, summary):
    task = make_task(name)
    sampler = cgmmd.make(method, summary=summary, seed=200).fit(
        *task.pairs(10_000, 200), task.bounds
    )
    x, y = task.pairs(3000, 200, "held out")

    assert (crps(sampler.sample(x, 100), y) / crps(task.conditional(x, 100), y)).mean() < 1.1

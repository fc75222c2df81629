"""Every method's draws belong to the data, and come back in the form that the data had."""

import copy
import multiprocessing
import pickle
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import train_test_split

import cgmmd
from cgmmd.registry import sampler_class

STANDALONE = [name for name in cgmmd.available() if not sampler_class(name).needs]
OWN = [name for name in STANDALONE if sampler_class(name).has_own_generator]

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 2))
NOISE = RNG.normal(size=(600, 6))
PARTS = RNG.dirichlet([0.5, 0.5], 600)
TABLE = pd.DataFrame({
    "claim": np.exp(7 + NOISE[:, 0]) * (X[:, 0] + NOISE[:, 1] > 0.5),
    "price": np.exp(2 * X[:, 1] + NOISE[:, 2]),
    "term": np.array([12, 24, 36, 60])[np.digitize(NOISE[:, 3], [-1, 0, 1])],
    "town": RNG.choice(["Ulm", "Köln", "NA"], 600),
    "mine": PARTS[:, 0],
    "yours": PARTS[:, 1],
    "low": 5 * NOISE[:, 4],
    "high": 5 * NOISE[:, 4] + np.abs(NOISE[:, 5]),
})  # fmt: skip


class Gaussian(cgmmd.Sampler):
    """A plugin that knows nothing of atoms or labels."""

    def _train(self, x, y):
        self.weight = torch.linalg.lstsq(x, y).solution
        self.spread = (y - x @ self.weight).std(dim=0)

    def _draw(self, x, n):
        return (x @ self.weight)[:, None] + self.spread * torch.randn(len(x), n, self.y_features)


def smoke(name):
    return Gaussian() if name == "a plugin" else cgmmd.make(name, preset="smoke")


@pytest.mark.parametrize("name", [*STANDALONE, "a plugin"])
def test_draws_keep_what_the_targets_show(name, tmp_path):
    sampler = smoke(name).fit(X, TABLE)
    drawn = sampler.sample_frame(X[:100], 5, seed=0)

    assert (drawn.claim >= 0).all()
    assert (drawn.price > 0).all()
    assert drawn.town.isin(TABLE.town).all()
    assert (drawn[["mine", "yours"]] >= 0).all(axis=None)
    assert (drawn.mine + drawn.yours).to_numpy() == pytest.approx(1, abs=1e-12)
    assert (drawn.low <= drawn.high).all()
    assert drawn.term.isin(TABLE.term).all() or name == "regression"
    assert (drawn.claim == 0).any() or name == "regression"

    if sampler.can_save():
        sampler.save(tmp_path / "model")
        assert cgmmd.load(tmp_path / "model").sample_frame(X[:100], 5, seed=0).equals(drawn)


def test_the_probability_of_an_atom_follows_x():
    x, noise = RNG.normal(size=(2, 5000))
    y = (x + noise > 0.5) * np.exp(x + noise)
    zeros = (cgmmd.make("cgmmd").fit(x, y).sample([-1.0, 0.5, 2.0], 10_000) == 0).mean(axis=1)

    assert zeros == pytest.approx(stats.norm.cdf([1.5, 0, -1.5]), abs=0.07)


def test_labels_have_calibrated_probabilities():
    x = RNG.normal(size=6000)
    chances = torch.tensor(np.c_[2 * x, -x, 0 * x]).softmax(dim=1)
    y = np.array([*"abc"])[chances.multinomial(1)[:, 0]]
    draws = cgmmd.make("cgmmd", steps=500).fit(x, y).sample(x[:200], 500)
    found = np.stack([(draws == label).mean(axis=1) for label in "abc"], axis=1)

    assert draws.dtype == object
    assert abs(found - chances[:200].numpy()).mean() < 0.04


def test_a_plain_target_follows_its_trend_past_zero():
    x = RNG.uniform(2, 10, 2000)
    sampler = Gaussian().fit(x, y := x + 0.1 * RNG.normal(size=2000))

    assert sampler.sample([-3.0, 15.0], 500).mean(axis=1) == pytest.approx([-3, 15], abs=0.1)
    assert sampler.sample([10.0], 10_000).max() > y.max()


def test_an_order_holds_beside_a_cap_and_a_bound():
    low = RNG.uniform(-5, 1, 600)
    y = np.c_[low, (low + RNG.exponential(size=600)).clip(max=1)]
    first, second = Gaussian().fit(X, y, (-5, None)).sample(X, 20).T

    assert ((first >= -5) & (first <= second) & (second <= 1)).all()
    assert (second == 1).mean() > 0.1
    assert (first == second).mean() < 0.001


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["marginal", "quantile_forest"])
def test_resampling_methods_return_training_rows_exactly(name, dtype):
    y = TABLE.drop(columns="town").to_numpy(dtype)

    assert {*map(tuple, smoke(name).fit(X, y).sample(X)[:, 0])} <= {*map(tuple, y)}


def test_regression_is_the_mean_in_the_targets_units():
    x = RNG.integers(2, size=20_000)
    y = (RNG.random(20_000) < 0.1 + 0.2 * x) * RNG.lognormal(0, 1.5, 20_000)
    means = cgmmd.make("regression", steps=300, validation=0).fit(x, y).sample([0, 1])[:, 0]

    assert means == pytest.approx([y[x == 0].mean(), y[x == 1].mean()], rel=0.1)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["no", "yes"] * 300),
        ["1", "2", "3+"] * 200,
        pd.array(["=1", "b", "c"] * 200, "str"),
        pd.Series(["Aa", "aa", "N/A"] * 200),
        np.array([["a", 1], ["b", 2]] * 300, object),
    ],
)
def test_labels_come_back_as_they_were(labels):
    draws = Gaussian().fit(torch.tensor(X), labels).sample(torch.tensor(X), 2)

    assert (draws.dtype, draws.shape) == (object, (600, 2, *np.shape(labels)[1:]))
    assert {*draws.flat} == {*np.asarray(labels, object).flat}


def test_a_frame_of_draws_has_the_targets_types():
    y = pd.DataFrame({
        "row": np.float32(NOISE[:, 0]),
        "count": RNG.poisson(3, 600),
        "flag": NOISE[:, 1] > 0,
        "answer": RNG.choice(["No", "Yes"], 600),
        "town": TABLE.town,
        "size": pd.Categorical(RNG.choice([*"SM"], 600), [*"SML"], ordered=True),
        "code": pd.Categorical(RNG.choice([7, 30, 500], 600)),
        "wait": pd.to_timedelta(RNG.integers(10**6, size=600) * 10**6 + 1),
    })  # fmt: skip
    sampler = Gaussian().fit(X, y)
    drawn, array = sampler.sample_frame(X[:50], 3, seed=1), sampler.sample(X[:50], 3, seed=1)
    targets = drawn.iloc[:, 2:].set_axis(y.columns, axis=1)

    assert [*drawn][:4] == ["row", "draw", "row (target)", "count"]
    assert drawn[["row", "draw"]].to_numpy()[2:4].tolist() == [[0, 2], [1, 0]]
    assert targets.dtypes.equals(y.dtypes)
    assert all({*targets[name]} == {*y[name]} for name in y.columns[2:7])
    assert (targets.town == array[..., 4].ravel()).all()
    assert ((targets.answer == "Yes") == array[..., 3].ravel()).all()


def test_a_frame_of_draws_without_conditions_or_names():
    drawn = Gaussian().fit(None, RNG.poisson(3, (50, 2))).sample_frame(n=4)

    assert drawn.dtypes.to_dict() == dict.fromkeys(["row", "draw", "y0", "y1"], np.int64)


def test_rows_without_a_label_are_dropped_and_too_many_labels_refused():
    with pytest.warns(cgmmd.Notice, match="300 of 600 rows are dropped"):
        assert Gaussian().fit(X, pd.Series(["a", None] * 300)).sample(X[:1]).tolist() == [["a"]]
    with pytest.raises(ValueError, match="NaN or infinite values in 300 of 600 rows"):
        Gaussian().fit(X, ["a", None] * 300)
    with pytest.raises(ValueError, match="'y' has 600 labels, and the limit is 100"):
        Gaussian().fit(X, [f"name {i}" for i in range(600)])


def test_quantiles_are_those_of_the_distribution():
    x = RNG.normal(size=20_000)
    sampler = Gaussian().fit(x, np.c_[x, -x] + RNG.normal(size=(20_000, 2)))
    found = sampler.quantiles(torch.tensor([0.0, 1.0]), [0.05, 0.5, 0.9], n=50_000)
    expected = stats.norm.ppf([[0.05], [0.5], [0.9]]) + np.array([[[0, 0]], [[1, -1]]])

    assert found.numpy() == pytest.approx(expected, abs=0.05)


def test_a_quantile_is_one_of_the_draws():
    class Counting(Gaussian):
        target_units = "original"

        def _train(self, x, y): ...

        def _draw(self, x, n):
            return torch.randperm(n).expand(len(x), n)[..., None] + 1.0

    found = Counting().fit(X, TABLE.low).quantiles(X[0], [0.05, 0.07, 0.5, 0.9501])

    assert found.tolist() == [[50, 70, 500, 951]]


def test_quantiles_of_the_mixture_are_those_of_its_draws():
    sampler = smoke("cgmmd").fit(X, X**2 + NOISE[:, :2])
    expected = np.quantile(sampler.sample(X[:3], 50_000), [0.1, 0.7], axis=1).swapaxes(0, 1)

    assert sampler.quantiles(X[:3], [0.1, 0.7], n=50_000) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("name", ["cgmmd", "mdn", "diffusion", "snpe", "marginal", "a plugin"])
def test_a_rows_quantiles_do_not_depend_on_the_others(name):
    sampler = smoke(name).fit(X, TABLE[["claim", "price", "term"]])
    rows, levels = RNG.permutation(40)[:21], [0.1, 0.9]
    together = sampler.quantiles(X[:40], levels, n=100)

    assert (sampler.quantiles(X[rows], levels, n=100) == together[rows]).all()
    assert (sampler.quantiles(X[33], levels, n=100) == together[33]).all()
    assert (sampler.quantiles(X[:40], levels, seed=5, n=100) != together).any()


def test_only_labels_with_an_order_have_quantiles():
    size = pd.Categorical(RNG.choice([*"SML"], 600), [*"SML"], ordered=True)
    sampler = Gaussian().fit(X, TABLE[["town", "term"]].assign(size=size))

    assert sampler.quantiles(X[:1], [0.01, 0.99]).tolist() == [[[None, 12, "S"], [None, 60, "L"]]]

    with pytest.raises(ValueError, match="no quantiles"):
        Gaussian().fit(X, TABLE.town).quantiles(X, [0.5])


@pytest.mark.parametrize(
    ("levels", "message"), [([5, 95], "less than 1"), ([], "at least 1"), ([1e-4], "too few")]
)
def test_wrong_levels_are_explained(levels, message):
    with pytest.raises(ValueError, match=message):
        Gaussian().fit(X, TABLE.low).quantiles(X, levels)


def test_a_far_query_is_announced_by_its_column():
    frame = pd.DataFrame({"size": RNG.uniform(1, 9, 600), "age": X[:, 0]})
    sampler = Gaussian().fit(frame, TABLE.low)

    with warnings.catch_warnings(action="error"):
        sampler.sample(frame * 1.5)
    with pytest.warns(cgmmd.Notice, match=r"rows lie far outside .* of 'size' \(1.* to 8.*\)\. "):
        sampler.sample(frame * [10, 1])


def test_draws_that_all_lie_on_a_bound_are_announced():
    sampler = Gaussian().fit(X, pd.Series(X[:, 0].clip(max=1), name="score"))

    with warnings.catch_warnings(action="error"):
        sampler.sample(X, 20), sampler.sample([4.0, 0.0], 2)
    with pytest.warns(cgmmd.Notice, match=r"All draws lie on the bound of 'score' \(1\)"):
        sampler.sample([4.0, 0.0], 100)


@pytest.mark.parametrize("name", OWN)
def test_our_methods_neither_read_nor_rewind_the_global_generator(name, tmp_path):
    def work():
        smoke(name).fit(X[:200], TABLE[["claim", "town"]][:200]).save(tmp_path / "model")
        return cgmmd.load(tmp_path / "model").sample(X[:9], 5, seed=1)

    alone, seen, done = work(), [], threading.Event()

    def neighbour():
        while not done.wait(1e-3):
            seen.append(float(torch.rand(())))

    torch.manual_seed(7)
    (thread := threading.Thread(target=neighbour)).start()

    try:
        beside = work()
    finally:
        done.set(), thread.join()

    torch.manual_seed(7)

    assert (alone == beside).all()
    assert seen == [float(torch.rand(())) for _ in seen] != []


def test_threads_that_share_a_sampler_get_their_own_draws():
    sampler = smoke("cgmmd").fit(X, TABLE.low)

    with ThreadPoolExecutor(4) as pool:
        seeded = list(pool.map(lambda seed: sampler.sample(X, 3, seed), range(20)))
        unseeded = set(pool.map(lambda _: sampler.sample(X[:1]).item(), range(50)))

    assert all((sampler.sample(X, 3, seed) == draws).all() for seed, draws in enumerate(seeded))
    assert len(unseeded) == 50


def test_a_subclass_gets_the_seeded_global_generators():
    class Shaken(cgmmd.CGMMD):
        def _draw(self, x, n):
            return super()._draw(x, n) + torch.rand(()) + np.random.rand()

    sampler = Shaken(preset="smoke").fit(X, TABLE.low)

    assert (sampler.sample(X, seed=1) == sampler.sample(X, seed=1)).all()


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
def test_copies_draw_differently_unless_they_are_given_a_seed():
    sampler, context = smoke("marginal").fit(X, TABLE.low), multiprocessing.get_context("fork")
    copies = [sampler, copy.deepcopy(sampler), *(pickle.loads(pickle.dumps(sampler)) for _ in "ab")]
    queue = context.SimpleQueue()

    def ask(copied):
        return [tuple(copied.sample(X[0], 9, seed).flat) for seed in (None, 1)]

    for _ in range(2):
        (child := context.Process(target=lambda: queue.put(ask(sampler)))).start()
        child.join()
        assert child.exitcode == 0

    unseeded, seeded = zip(queue.get(), queue.get(), *map(ask, copies), strict=True)

    assert (len({*unseeded}), len({*seeded})) == (6, 1)


@pytest.mark.slow
@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
def test_labels_are_nearly_as_well_predicted_as_by_a_random_forest(load):
    x, x_test, y, y_test = train_test_split(*load(return_X_y=True), test_size=0.4, random_state=0)
    forest = RandomForestClassifier(200, random_state=0).fit(x, y).predict_proba(x_test)
    draws = cgmmd.make("cgmmd").fit(x, y, kinds="labels").sample(x_test, 1000)
    ours = (draws[..., None] == np.unique(y)).mean(axis=1)

    assert brier_score_loss(y_test, ours) <= 1.1 * brier_score_loss(y_test, forest)

"""What an encoding infers from targets, what it leaves alone, and its way there and back."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cgmmd.data.encoding import Encoding, Pairs
from cgmmd.data.kinds import Kind
from cgmmd.storage.encodings import pack, unpack

SEEDS, SIZES = st.integers(0, 2**32 - 1), st.sampled_from([30, 100, 300, 1000, 5000])


def encoded(y, x=None, bounds=None, kinds=None):
    x = np.random.default_rng(1).normal(size=(len(y), 2)) if x is None else x
    pairs = Pairs.of(x, y, kinds, torch.device("cpu"))

    return Encoding.fit(pairs, bounds, kinds), pairs


def kind_of(y, **arguments):
    (kind,) = encoded(y, **arguments)[0].y.constraints.kinds
    return kind


def described(y, **arguments):
    return encoded(y, **arguments)[0].describe()


def from_noise(encoding, n=20_000, scale=1.0):
    """What a method would draw if it knew nothing but that its targets are standardised."""
    targets = encoding.y
    u = targets.support.fold(scale * torch.randn(n, targets.features))

    return targets.within_bounds(targets.decode(u)).to(targets.dtype).numpy()


def shares(rng, n):
    parts = rng.gamma(0.7, size=(n, 3)) * (rng.random((n, 3)) < [1, 0.8, 0.5])
    return parts / parts.sum(axis=1, keepdims=True)


def with_total(rng, n):
    parts = rng.lognormal(size=(n, 2)) * (rng.random((n, 2)) < 0.6)
    return np.c_[parts.sum(axis=1), parts]


def day_of_trading(rng, n):
    path = 50 * rng.normal(size=(n, 1)) + rng.normal(size=(n, 6)).cumsum(axis=1)
    return np.c_[path[:, 0], path.max(axis=1), path.min(axis=1), path[:, -1]]


TARGETS = {
    "normal": lambda rng, n: rng.normal(size=(n, 2)),
    "zeros": lambda rng, n: rng.lognormal(7, 1, n) * (rng.random(n) < 0.4),
    "whole amounts": lambda rng, n: rng.lognormal(7, 1, n).round() * (rng.random(n) < 0.4),
    "capped": lambda rng, n: rng.normal(size=n).clip(-1, 0.5),
    "signed with zeros": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.5),
    "decades": lambda rng, n: rng.lognormal(0, 4, n),
    "counts": lambda rng, n: rng.poisson(rng.lognormal(2, 2, (n, 2))),
    "levels": lambda rng, n: rng.choice([0.1, 0.25, 12, 60], n),
    "labels": lambda rng, n: pd.DataFrame({"a": rng.choice([*"pqrs"], n), "b": rng.random(n)}),
    "shares": shares,
    "votes": lambda rng, n: rng.multinomial(20, [0.05, 0.25, 0.7], n),
    "total": with_total,
    "ordered": day_of_trading,
}


@pytest.mark.parametrize("name", TARGETS)
@given(SEEDS, SIZES)
def test_the_round_trip(name, seed, n):
    encoding, (_, y, *_) = encoded(TARGETS[name](np.random.default_rng(seed), n))
    targets = unpack(*pack(encoding)).y
    u = targets.with_fresh_noise(encoding.y.encode(y))
    back, spread = targets.within_bounds(targets.decode(u)), y.std(dim=0)

    assert u.dtype == torch.float32
    assert ((back - y).abs() <= 1e-4 * y.abs() + 2e-5 * spread).all()

    for j, kind in enumerate(targets.constraints.kinds):
        exact = torch.isin(y[:, j], y.new_tensor([0, *kind.levels] if kind.pieces else []))
        assert torch.equal(back[exact, j], y[exact, j])


@given(SEEDS)
def test_small_values_keep_their_digits(seed):
    encoding, (_, y, *_) = encoded(np.random.default_rng(seed).lognormal(0, 4, 500))

    assert torch.allclose(encoding.y.decode(encoding.y.encode(y)), y, rtol=1e-4, atol=0)


@pytest.mark.parametrize("name", ["zeros", "capped", "signed with zeros", "levels"])
def test_a_target_with_atoms_becomes_normal(name):
    encoding, (_, y, *_) = encoded(TARGETS[name](np.random.default_rng(0), 20_000))

    assert stats.kstest(encoding.y.encode(y)[:, 0], "norm").statistic < 0.015


@pytest.mark.parametrize("name", ["zeros", "decades", "capped"])
def test_the_slope_is_that_of_the_map(name):
    encoding, _ = encoded(TARGETS[name](np.random.default_rng(0), 2000))
    u = torch.linspace(-3, 3, 50, dtype=torch.float64)[:, None]
    slope = (encoding.y.decode(u + 1e-7) - encoding.y.decode(u - 1e-7))[:, 0] / 2e-7
    constant = (encoding.y.log_slope(u) + slope.log())[slope > 0]

    assert len(constant) > 10
    assert constant.std() < 1e-4


@given(
    st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=2, max_size=40),
    st.integers(1, 30),
    st.sampled_from([np.float32, np.float64]),
)
@pytest.mark.filterwarnings("error")
def test_any_float32_values_give_finite_draws(values, copies, dtype):
    y = np.array(values * copies, dtype)
    encoding, pairs = encoded(np.c_[y, y[::-1]])

    assert encoding.y.encode(pairs.y).isfinite().all()
    assert np.isfinite(from_noise(encoding, 100, scale=30)).all()


@pytest.mark.parametrize("scale", [1e-37, 1e-20, 1e30])
@pytest.mark.parametrize("name", ["zeros", "shares", "total", "ordered"])
def test_units_change_nothing(name, scale):
    y = TARGETS[name](np.random.default_rng(0), 500)
    plain, scaled = (encoded(values)[0].y.constraints for values in (y, y * scale))

    assert scaled.relations.replaced == plain.relations.replaced
    assert [len(k.atoms) for k in scaled.kinds] == [len(k.atoms) for k in plain.kinds]


def test_positive_draws_stay_within_float32():
    encoding, _ = encoded(np.geomspace(1e-37, 3e38, 500, dtype=np.float32))
    draws = from_noise(encoding, scale=10)

    assert (draws > 0).all()
    assert np.isfinite(draws).all()


@pytest.mark.parametrize("value", [0.0, 0.1, -7.0, 1e-30])
def test_a_constant_stays_itself(value):
    y = np.c_[np.full(50, value), np.full(50, value), np.arange(50.0)]

    assert (from_noise(encoded(y)[0])[:, :2] == value).all()


@pytest.mark.parametrize("count", [2, 3, 40])
def test_one_row_for_each_level(count):
    values = np.random.default_rng(0).normal(size=count)
    labels = encoded([f"label {i}" for i in range(count)])[0]

    assert kind_of(values) == Kind()
    assert {*from_noise(encoded(values, kinds="levels")[0]).flat} == {*values}
    assert {*from_noise(labels).flat} == {*range(count)}


@given(SEEDS, SIZES, st.sampled_from([None, 1, 2]), st.sampled_from([0, 1.5, 7, 1000]))
def test_no_false_constraint_on_normal_or_rounded_targets(seed, n, decimals, mean):
    rng = np.random.default_rng(seed)
    y = mean + rng.normal(size=(n, 3))
    y[0] = y[0] if mean > 2 else -1  # which chance can leave out of few rows
    constraints = encoded(y if decimals is None else y.round(decimals))[0].y.constraints

    assert not constraints


@given(SEEDS, SIZES, st.sampled_from([0.3, 1, 3, 20, 500]))
def test_counts_keep_an_open_upper_tail(seed, n, mean):
    y = np.random.default_rng(seed).poisson(mean, n)
    y[0] = max(y[0], 2)  # or they are booleans
    kind = kind_of(y)

    assert (kind.step, kind.low, kind.high, kind.pieces) == (1, 0, np.inf, ())


@given(SEEDS, st.sampled_from([20, 200, 2000]), st.sampled_from([1, 10, 50]))
def test_no_false_constraint_on_bootstrapped_rows(seed, n, times):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(2, n, 2))
    rows = np.r_[rng.integers(n, size=min(n * times, 10_000)), [0] * n]

    assert not encoded(y[rows], x[rows])[0].y.constraints


@given(SEEDS, SIZES)
def test_rounding_makes_no_atom(seed, n):
    rng = np.random.default_rng(seed)
    mixed = np.where(rng.random(5000) < 0.7, *(rng.normal(0, 9, 5000).round(d) for d in (0, 2)))

    assert not kind_of(rng.exponential(size=n).round(1)).atoms
    assert not kind_of(rng.lognormal(5, 1, n).round(-1)).atoms
    assert not kind_of(mixed).atoms


def test_rows_that_repeat_by_chance_all_count():
    rng = np.random.default_rng(0)
    y = TARGETS["zeros"](rng, 500)

    for x in (np.zeros(500), rng.integers(3, size=500)):
        assert kind_of(y, x=x).atoms == pytest.approx({0: (y == 0).mean()})


def test_a_trend_that_stops_short_of_zero_has_no_bound():
    x = np.random.default_rng(0).uniform(1, 10, 3000)

    assert kind_of(x + 0.1 * np.random.default_rng(1).normal(size=3000), x=x) == Kind()


@pytest.mark.parametrize("name", ["zeros", "whole amounts", "capped", "signed with zeros"])
def test_atoms_keep_their_shares_and_the_rest_stays_continuous(name):
    y = TARGETS[name](np.random.default_rng(0), 2000)
    draws, (values, counts) = from_noise(encoded(y)[0])[:, 0], np.unique(y, return_counts=True)

    for atom in values[counts > 100]:
        assert (draws == atom).mean() == pytest.approx((y == atom).mean(), abs=0.02)

    assert len({*draws} - {*y}) > 1000
    assert (draws.min() >= y.min()) == (name != "signed with zeros")


def test_a_tail_beside_an_atom_is_open():
    y = TARGETS["zeros"](np.random.default_rng(0), 500)

    assert from_noise(encoded(y)[0], scale=2).max() > y.max()


@pytest.mark.parametrize(
    ("counts", "line"),
    [
        ({12: 300, 24: 500, 36: 900, 60: 200}, "levels 12, 24, 36, 60"),
        ({12: 300, 24: 500, 36: 900, 48: 1, 60: 200}, "levels 12, 24, 36, 48, 60"),
        ({1: 20, 2: 60, 3: 120, 4: 80, 5: 20}, "levels 1, 2, 3, 4, 5"),
        ({0: 997, 1: 3}, "levels 0, 1"),
        ({0: 820, 1: 163, 2: 17}, "whole numbers; never negative"),
        ({12: 80, 24: 500, 36: 90, 48: 2}, "whole numbers; multiples of 12; never negative"),
    ],
)
def test_levels_are_told_from_counts(counts, line):
    assert described(np.repeat([*counts], [*counts.values()])) == [f"y: {line}"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("decimals", [4, 6, 20])
def test_shares_add_up_however_they_were_saved(decimals, dtype):
    y = shares(np.random.default_rng(0), 1000).round(decimals).astype(dtype)
    draws = from_noise(encoded(y)[0])

    assert draws.min() == 0
    assert draws.sum(axis=1) == pytest.approx(1, abs=1e-6)


def test_whole_parts_add_up():
    draws = from_noise(encoded(TARGETS["votes"](np.random.default_rng(0), 500))[0], scale=3)

    assert (draws.sum(axis=1) == 20).all()
    assert (draws >= 0).all()
    assert (draws % 1 == 0).all()


def test_a_total_a_copy_and_another_unit_are_computed():
    rng = np.random.default_rng(0)
    y = pd.DataFrame(with_total(rng, 300), columns=["total", "a", "b"])
    y["celsius"] = y["copy"] = rng.normal(0, 9, 300).round(1)
    y["fahrenheit"] = 1.8 * y.celsius + 32
    lines = described(y)

    assert lines[0] == "total: equal to a + b"
    assert lines[4:] == ["copy: equal to celsius", "fahrenheit: equal to 1.8 × celsius + 32"]


@pytest.mark.parametrize("noise", [1e-2, 1e-4])
def test_a_close_relation_is_not_an_exact_one(noise):
    first, second = np.random.default_rng(0).normal(size=(2, 1000))

    assert not encoded(1e6 + np.c_[first, first + noise * second])[0].y.constraints


def test_an_order_among_four_targets_holds_with_its_ties():
    opening, high, low, close = from_noise(
        encoded(day_of_trading(np.random.default_rng(0), 900))[0]
    ).T

    assert (low <= np.minimum(opening, close)).all()
    assert (high >= np.maximum(opening, close)).all()
    assert (low == opening).mean() == pytest.approx(0.25, abs=0.05)  # Sparre Andersen: 63 / 256


def test_targets_far_apart_are_not_ordered():
    assert not encoded(np.random.default_rng(0).normal([-20, 20], size=(500, 2)))[0].y.constraints


def test_stated_bounds_win():
    rng = np.random.default_rng(0)
    amounts, stars = rng.exponential(size=500), rng.integers(1, 6, 500)

    assert described(amounts, bounds=(-1, None)) == ["y: real numbers; at least -1"]
    assert described(stars, bounds=(None, 10)) == ["y: whole numbers; at least 1; at most 10"]
    assert from_noise(encoded(amounts, bounds=(None, 20))[0], scale=5).max() <= 20


def test_a_stated_kind_wins():
    y = pd.DataFrame(with_total(np.random.default_rng(0), 300).round(), columns=[*"tab"])

    assert described(y, kinds="real") == [f"{name}: real numbers" for name in "tab"]
    assert described(y, kinds={"t": "integer", -1: "real"})[::2] == [
        "t: whole numbers; never negative; never below a",
        "b: real numbers",
    ]
    assert described(np.linspace(5, 6, 9), kinds="positive") == ["y: real numbers; never negative"]


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ("count", "Unknown kind 'count'"),
        ({"prize": "real"}, "Did you mean 'price'"),
        ({2: "real"}, "Unknown target"),
        (["real"], "one kind, or a dictionary"),
        ({"price": "integer"}, "'price' cannot be integer: not all"),
        ({"price": "positive"}, "has the value -1"),
        ({"price": "levels"}, "200 different values, and the limit is 100"),
        ({"town": "real"}, "'town' holds text"),
    ],
)
def test_a_wrong_kind_is_explained(kinds, message):
    with pytest.raises(ValueError, match=message):
        encoded(pd.DataFrame({"price": np.linspace(-1, 1, 200), "town": "Ulm"}), kinds=kinds)


def test_conditions_over_many_decades_keep_their_small_values():
    rng = np.random.default_rng(0)
    x = np.c_[
        np.where(rng.random(900) < 0.3, 1e9, rng.integers(11, size=900)), rng.normal(size=900)
    ]
    encoding, pairs = encoded(x[:, 1], x)
    u = encoding.x.encode(pairs.x)

    assert u[:, 0].unique().diff().min() > 0.005
    assert u[:, 1] == pytest.approx(stats.zscore(x[:, 1]), abs=1e-5)
    assert encoding.x.decode(u) == pytest.approx(x, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("parts", [2, 3])
def test_shares_that_keep_away_from_zero_are_still_never_negative(parts):
    y = np.random.default_rng(0).dirichlet([6] * parts, 300)
    draws = from_noise(encoded(y)[0], scale=3)

    assert draws.min() >= 0
    assert draws.sum(axis=1) == pytest.approx(1)


def test_parts_keep_their_levels_and_their_step():
    rng = np.random.default_rng(0)
    quarter, tens = rng.integers(5, size=500) / 4, 10 * rng.multinomial(10, [0.2, 0.3, 0.5], 500)

    assert np.isin(from_noise(encoded(np.c_[quarter, 1 - quarter])[0]), quarter).all()
    assert not (from_noise(encoded(tens)[0]) % 10).any()


def test_indicators_are_learnt_as_one_label():
    y = np.random.default_rng(0).multinomial(1, [0.1, 0.2, 0.7], 500)
    encoding, pairs = encoded(y)

    assert encoding.y.constraints.learnt_kinds[0].levels == [0, 1, 2]
    assert torch.equal(encoding.y.decode(encoding.y.encode(pairs.y)), pairs.y)
    assert {*map(tuple, from_noise(encoding))} == {*map(tuple, y)}


def test_a_gap_does_not_cost_a_target_its_step():
    low = np.random.default_rng(0).poisson(30, 500)

    assert not (from_noise(encoded(np.c_[low, (low // 5 + 1) * 5])[0])[:, 1] % 5).any()


def test_rounding_makes_no_levels():
    rng = np.random.default_rng(0)

    for y in (np.linspace(100, 130, 5000), 10 + 0.6 * rng.normal(size=10_000)):
        assert kind_of(y.round()).high == np.inf


def test_an_imputed_value_does_not_hide_levels():
    y = np.r_[np.random.default_rng(0).integers(1, 7, 500), 3.41]

    assert described(y) == ["y: levels 1, 2, 3, 3.41, 4, 5, 6"]

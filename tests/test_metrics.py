"""The metrics against closed forms and other libraries, and on awkward input."""

import math

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.metrics import timing
from benchmarks.metrics.c2st import ATOM, c2st
from benchmarks.metrics.calibration import coverage, ranks, spread_ratio
from benchmarks.metrics.mmd import mmd
from benchmarks.metrics.repeats import repeats_too_much


def test_c2st_is_the_bayes_accuracy_between_gaussians():
    shifts = torch.tensor([0.0, 0.5, 1, 3])
    reference, draws = torch.randn(2, 4, 10_000, 2)
    draws[..., 0] += shifts[:, None]

    assert c2st(reference, draws) == pytest.approx(stats.norm.cdf(shifts / 2), abs=0.02)


def with_constant(rows):
    return torch.cat((rows, torch.full((len(rows), 1), 3.0)), dim=1)


@pytest.mark.parametrize(
    "sides",
    [
        lambda: (with_constant(torch.randn(2000, 2)), with_constant(torch.randn(2000, 2))),
        lambda: (torch.randn(1000, 2), torch.randn(100, 2)),
        lambda: (torch.randn(500, 2).repeat(8, 1), torch.randn(500, 2).repeat(8, 1)),
        lambda: (torch.randn(2000, 2).round(), torch.randn(2000, 2).round()),
        lambda: (torch.randn(1000, 2),) * 2,
    ],
    ids=["constant column", "1000 against 100", "duplicate rows", "discrete", "the same rows"],
)
def test_c2st_of_one_law_is_about_a_half(sides):
    """At these sizes one score has a deviation of up to 0.026, and the mean of eight, 0.009."""
    reference, draws = map(torch.stack, zip(*(sides() for _ in range(8)), strict=True))

    assert float(c2st(reference, draws).mean()) == pytest.approx(0.5, abs=0.05)


def test_c2st_sees_collapse_and_wild_draws_and_changes_nothing():
    reference = torch.randn(2, 2000, 2)
    draws = torch.stack((torch.zeros(2000, 2), 1e30 * torch.randn(2000, 2)))
    before, state = reference.clone(), torch.get_rng_state()

    assert c2st(reference, draws).min() > 0.98
    assert torch.equal(reference, before)
    assert torch.equal(torch.get_rng_state(), state)


def among(count, rows=10_000):
    return torch.randn(count, 5)[torch.randint(count, (1, rows))]


def test_few_repeated_values_flatter_c2st_and_are_found():
    reference, draws = torch.randn(1, 10_000, 5), among(200) + 1.5 / math.sqrt(5)

    assert float(c2st(reference, draws)) < stats.norm.cdf(1.5 / 2) - 0.1
    assert repeats_too_much(reference, draws, ATOM)


def test_copies_that_c2st_can_judge_are_no_caveat():
    reference = torch.randn(1, 10_000, 5)

    assert not repeats_too_much(reference, among(10_000), ATOM)
    assert not repeats_too_much(reference, among(1), ATOM)
    assert not repeats_too_much(among(200), among(200), ATOM)


def test_mmd_against_scikit_learn():
    a, b = stats.zscore(np.random.default_rng(0).normal(size=(302, 3)), ddof=1), np.eye(200, 3)
    gamma = 0.5 / np.median(pdist(a)) ** 2
    within = sum(rbf_kernel(c, gamma=gamma)[np.triu_indices(len(c), 1)].mean() for c in (a, b))
    expected = within - 2 * rbf_kernel(a, b, gamma=gamma).mean()

    assert mmd(torch.tensor(a), torch.tensor(b)) == pytest.approx(expected, rel=1e-4)


def test_mmd_has_no_units_and_survives_identical_rows():
    a, b = torch.randn(2, 500, 2)
    a[:400], b[:200] = 1.0, 1.0

    assert 0.01 < mmd(a, b) < 1
    assert mmd(1000 * a, 1000 * b) == pytest.approx(mmd(a, b), rel=1e-4)


def test_mmd_of_one_law_is_unbiased_and_so_at_times_negative():
    values = [mmd(*torch.randn(2, 200, 2)) for _ in range(60)]

    assert min(values) < 0
    assert abs(np.mean(values)) < 3 * stats.sem(values)


@pytest.mark.parametrize("discrete", [False, True])
def test_exact_draws_are_calibrated(discrete):
    values = torch.randn(20_000, 20, 1)
    y, z = (values.round() if discrete else values).tensor_split([1], dim=1)
    counts = ranks(y[:, 0], z).flatten().bincount()

    assert stats.chisquare(counts).pvalue > 0.01
    assert [coverage(counts, p) for p in (0.5, 0.9)] == pytest.approx([0.5, 0.9], abs=0.01)
    assert spread_ratio(y[:, 0], z) == pytest.approx(1, abs=0.015)


def test_narrow_draws_are_not():
    y, z = torch.randn(20_000, 1), 0.5 * torch.randn(20_000, 199, 1)
    counts = ranks(y, z).flatten().bincount()

    assert coverage(counts, 0.9) == pytest.approx(math.erf(0.5 * 1.645 / 2**0.5), abs=0.015)
    assert spread_ratio(y, z) == pytest.approx(0.5, abs=0.01)


def test_timing_leaves_out_warm_up_and_counts_queued_work(monkeypatch):
    """A simulated GPU: a call only queues its work, and time passes when that is waited for."""
    now, queue, durations = [0.0], [], iter([100.0, 1, 2, 3, 4, 50])

    def synchronize(device):
        now[0] += sum(queue)
        queue.clear()

    monkeypatch.setattr("time.perf_counter", lambda: now[0])
    monkeypatch.setattr(torch.cuda, "synchronize", synchronize)

    assert (
        timing.median_seconds(lambda: queue.append(next(durations)), torch.device("cuda"), 0) == 3
    )

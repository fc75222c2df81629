"""With its defaults, each method gets far closer to the oracle than the marginal law is."""

import pytest

import cgmmd
from benchmarks.cells import Cell
from benchmarks.metrics.c2st import c2st
from benchmarks.report.comparison import REFERENCE_ROWS
from benchmarks.store import Store
from benchmarks.sweep.runner import Runner
from benchmarks.tasks.base import make_task

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "method", sorted(set(cgmmd.available()) - {*REFERENCE_ROWS, "snpe_sequential"})
)
def test_it_closes_most_of_the_gap_in_energy_score(tmp_path, method, request):
    if method == "quantile_forest":
        reason = "With one condition, all its trees keep the same few neighbours."
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))

    run = Runner(Store(tmp_path), modules=["scores"]).run
    oracle, ours, marginal = (
        run(Cell("helix", name, n_train=3000))[0].scores["energy_score"]
        for name in ("oracle", method, "marginal")
    )

    assert (ours - oracle) / (marginal - oracle) < 0.2


def test_the_sequential_method_does_at_its_observation():
    task = make_task("gaussian_mixture")
    (x, y), (observations, exact) = task.pairs(1000), task.reference
    needs = {"prior": task.prior, "simulator": task.simulator, "observation": observations[1]}
    ours, marginal = (
        c2st(exact[1:2], sampler.fit(x, y, task.bounds).sample(observations[1], 10_000))
        for sampler in (cgmmd.make("snpe_sequential", **needs), cgmmd.make("marginal"))
    )

    assert ours - 0.5 < (marginal - 0.5) / 2


def test_cgmmd_is_sharp_on_two_moons(tmp_path):
    run = Runner(Store(tmp_path), modules=["c2st"]).run
    scores = [run(Cell("two_moons", "cgmmd", seed=seed))[0].scores["c2st"] for seed in range(3)]

    assert sum(scores) / 3 <= 0.55


def test_diffusion_is_sharp_on_two_moons_and_its_student_beats_four_of_its_steps(tmp_path):
    run = Runner(Store(tmp_path), modules=["c2st"]).run
    teacher, hurried, student = (
        run(Cell("two_moons", method, method_options=options))[0].scores["c2st"]
        for method, options in (
            ("diffusion", {}),
            ("diffusion", {"sampling_steps": 4}),
            ("distilled_diffusion", {}),
        )
    )

    assert teacher <= 0.62
    assert student < hurried

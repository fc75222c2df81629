"""The simulators against their own references, exact conditionals and scipy's solver."""

import subprocess
import zipfile

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.integrate import solve_ivp

import cgmmd
from benchmarks.cli import main
from benchmarks.tasks import sbibm
from benchmarks.tasks.base import make_task
from cgmmd.names import plugins

WITHOUT_REFERENCE = {"insurance", "table"}
NAMES = sorted(
    name
    for name in plugins("cgmmd.tasks").names - WITHOUT_REFERENCE
    if not make_task(name).pixel_range
)
SIMULATED = [name for name in NAMES if isinstance(make_task(name), sbibm.SbibmTask)]
EXACT = [name for name in NAMES if hasattr(make_task(name), "conditional")]


@pytest.mark.parametrize("name", NAMES)
def test_pairs_are_seeded_finite_and_shaped_like_the_reference(name):
    task = make_task(name)
    (x, y), (observations, draws) = task.pairs(50, seed=1), task.reference

    assert x.isfinite().all()
    count = 5 if name in ("mirror", "random") else 10

    assert (observations.shape, draws.shape) == ((count, *x.shape[1:]), (count, 10_000, y.shape[1]))
    assert torch.equal(x, task.pairs(50, seed=1)[0])
    assert not torch.equal(y, task.pairs(50, seed=2)[1])
    assert not torch.equal(y, task.pairs(50, seed=1, split="held out")[1])


@pytest.mark.parametrize("name", SIMULATED)
def test_one_call_has_the_law_of_many(name):
    """An ODE takes 50 ms a call, so those tasks make fewer."""
    task, calls = make_task(name), 40 if name in ("sir", "lotka_volterra") else 2000
    y = task.stored("true_parameters.csv")[0]
    together = task.simulator(y.expand(10_000, -1))
    apart = torch.cat([task.simulator(y) for _ in range(calls)])

    assert stats.ks_2samp(together, apart).pvalue.min() > 1e-3 / together.shape[1]


@pytest.mark.parametrize("name", SIMULATED)
def test_stored_observations_are_typical_of_their_true_parameters(name):
    task = make_task(name)
    y = task.stored("true_parameters.csv")[:, 0]
    simulated = task.simulator(y.repeat_interleave(1000, dim=0)).view(10, 1000, -1)
    observed = task.reference.observations[:, None]

    # The rank, among simulations, of the observation's distance from their median.
    center = simulated.median(dim=1, keepdim=True).values
    scale = (simulated - center).abs().mean(dim=1, keepdim=True) + 1e-3
    reach = [((x - center) / scale).abs().log1p().mean(dim=2) for x in (simulated, observed)]
    ranks = (reach[0] < reach[1]).float().mean(dim=1)

    assert ranks.max() < 0.999
    assert 0.2 < ranks.mean() < 0.8  # 0.5 ± 3.3 errors


@pytest.mark.parametrize("name", EXACT)
def test_the_conditional_is_that_of_the_pairs(name):
    task = make_task(name)
    x, y = task.pairs(4000)
    z = task.conditional(x, 1)[:, 0]
    residuals = [v - task.conditional(x, 8).mean(dim=1) for v in (y, z)]

    assert cgmmd.ecmmd_test(x, y, z, bandwidth=float(residuals[0].std())).pvalue > 0.002
    assert stats.ks_2samp(*residuals).pvalue.min() > 1e-4


@pytest.mark.parametrize("name", sorted(set(EXACT) & set(SIMULATED)))
def test_the_conditional_is_sbibms_reference(name):
    task = make_task(name)
    observations, draws = task.reference

    assert stats.ks_2samp(task.conditional(observations, 10_000), draws, axis=1)[0].max() < 0.035


def test_curves_follow_their_formulas_and_sigma():
    x = torch.tensor([[1.5]])
    circle = make_task("circle", sigma=0).conditional(x, 500)[0] - 1.5
    helix = make_task("helix", sigma=0).conditional(x, 500)[0] - 3
    u, noisy = helix.norm(dim=1), make_task("circle", sigma=0.1).conditional(x, 5000)[0] - 1.5

    assert torch.allclose(circle.norm(dim=1), torch.tensor(3.0))
    assert torch.allclose(helix[:, 0], u * (2 * u).sin(), atol=1e-4)
    assert float(noisy.norm(dim=1).std()) == pytest.approx(0.1, rel=0.05)


def with_extremes(task):
    """Some draws from the prior, and the most extreme of many in each parameter."""
    y = task.prior.sample((100_000,))
    return torch.cat((y[:10], y[y.argmin(dim=0)], y[y.argmax(dim=0)]))


def test_sir_against_scipy():
    def slope(t, u, beta, gamma):
        return [-beta * u[0] * u[1], beta * u[0] * u[1] - gamma * u[1]]

    task, days = make_task("sir"), 17.0 * np.arange(10)
    y = with_extremes(task)

    for ours, rates in zip(task.infected(y), y.tolist(), strict=True):
        start, settings = [1 - 1e-6, 1e-6], {"rtol": 1e-10, "atol": 1e-16, "args": rates}
        exact = solve_ivp(slope, (0, 153), start, "DOP853", days, **settings).y[1]
        assert ours.numpy() == pytest.approx(exact, abs=2e-4, rel=2e-3)


def test_lotka_volterra_against_scipy():
    def slope(t, u, alpha, beta, gamma, delta):
        return [alpha * u[0] - beta * u[0] * u[1], delta * u[0] * u[1] - gamma * u[1]]

    task, times = make_task("lotka_volterra"), 2.1 * np.arange(10)
    y = with_extremes(task)

    for ours, rates in zip(task.populations(y), y.tolist(), strict=True):
        settings = {"rtol": 1e-10, "atol": 1e-40, "args": rates}
        exact = solve_ivp(slope, (0, 19), [30, 1], "DOP853", times, **settings).y.ravel()
        assert ours.numpy() == pytest.approx(exact, rel=5e-3, abs=1e-10)  # the noise is 10%


class TestFetchingSbibm:
    @pytest.fixture(autouse=True)
    def fresh_cache(self, tmp_path, monkeypatch):
        monkeypatch.setattr(sbibm.platformdirs, "user_cache_path", lambda name: tmp_path)
        monkeypatch.setattr(sbibm.metadata, "distributions", lambda name: [])
        self.calls, self.wheel = 0, tmp_path / sbibm.WHEEL

    def pip_gives(self, monkeypatch, content):
        def pip(command, **settings):
            self.calls += 1
            if content:
                (self.wheel.parent / command[command.index("-d") + 1] / sbibm.WHEEL).write_bytes(
                    content
                )
            return subprocess.CompletedProcess(command, 0 if content else 1, "", "no network")

        monkeypatch.setattr(sbibm.subprocess, "run", pip)

    def test_it_fetches_once_and_again_if_the_cache_is_damaged(self, monkeypatch):
        with zipfile.ZipFile(self.wheel, "w") as archive:
            archive.writestr("sbibm/file", "data")

        content = self.wheel.read_bytes()
        self.wheel.write_bytes(content[:-1])
        self.pip_gives(monkeypatch, content)
        monkeypatch.setattr(sbibm, "SHA256", sbibm.hashlib.sha256(content).hexdigest())

        assert [(sbibm._package.__wrapped__() / "file").read_text() for _ in "12"] == ["data"] * 2
        assert self.calls == 1

    @pytest.mark.parametrize(
        ("content", "message"), [(b"other", "SHA-256"), (None, "(?s)Put that file in.*no network")]
    )
    def test_a_wrong_or_missing_wheel_is_explained(self, monkeypatch, content, message):
        self.pip_gives(monkeypatch, content)

        with pytest.raises(OSError, match=message):
            sbibm._package.__wrapped__()

        assert not list(self.wheel.parent.iterdir())

    def test_a_dry_run_only_names_the_wheel(self, monkeypatch, tmp_path, capsys):
        self.pip_gives(monkeypatch, None)
        monkeypatch.setattr(sbibm, "_package", sbibm._package.__wrapped__)
        monkeypatch.chdir(tmp_path)

        assert main(["run", "--task", "two_moons", "--methods", "mdn", "--dry-run"]) == 0
        assert f"({sbibm.WHEEL} through pip)\n1 cells: fetch 1" in capsys.readouterr().out
        assert self.calls == 0


def test_two_moons_is_pictured_at_the_conditions_of_figure_10():
    task = make_task("two_moons")
    pictured = task.reference.observations[[*task.pictured_observations]]

    assert pictured.flatten().tolist() == pytest.approx([-0.64, 0.162, -0.25, 0.633], abs=1e-3)

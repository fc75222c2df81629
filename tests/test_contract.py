"""Every registered method keeps the contract, and the contract catches those that break it."""

import random

import numpy as np
import pytest
import torch

import cgmmd
from cgmmd.registry import sampler_class
from cgmmd.testing import INTERFACE_CHECKS, QUALITY_CHECKS, check_sampler, run_check
from cgmmd.testing.subject import Subject, linear

SLOW = pytest.mark.slow
LONG_CHECKS = ("two_modes", "tails", "awkward_columns", "first_target_follows_x")

# These laws are small, so the methods with long, fixed schedules get a part of theirs.
SHORTER = {
    **{gan: {"steps": 500} for gan in ("gcds", "wgan", "wgr")},
    "snpe_sequential": {"rounds": 2, "max_epochs": 25, "learning_rate": 2e-3},
    "ensemble": {"members": 2},
    **{
        name: {
            "pairs": 10_000,
            "options": options,
            "emulator_options": {"members": 1, "steps": 300},
        }
        for name, options in {
            "cgmmd_emulated": {"members": 1},
            "emulated": {"steps": 1500},
            "mdn_emulated": {"members": 1},
        }.items()
    },
    "diffusion": {"steps": 1500},
    "distilled_diffusion": {"steps": 1500, "halving_steps": 300, "teacher_steps": 32},
}


@pytest.mark.parametrize("check", INTERFACE_CHECKS)
@pytest.mark.parametrize("method", cgmmd.available())
def test_interface(method, check):
    run_check(check, method)


@pytest.mark.parametrize(
    ("method", "check"),
    [
        pytest.param(method, check, marks=[SLOW] * (method != "cgmmd" or check in LONG_CHECKS))
        for check in QUALITY_CHECKS
        for method in cgmmd.available()
    ],
)
def test_quality(method, check, request):
    if (method, check) == ("snpe_sequential", "follows_x"):
        reason = "SNPE-C leaks far from so narrow a law, and a median of three draws can follow."
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=False))

    if reason := sampler_class(method).exempt.get(check):
        with pytest.raises(AssertionError):  # an exemption that is not needed must go
            run_check(check, method)
        pytest.xfail(reason)

    run_check(check, method, **SHORTER.get(method, {}))


@SLOW
def test_the_bulk_of_sequential_snpe_follows_x():
    subject = Subject(sampler_class("snpe_sequential"), SHORTER["snpe_sequential"])
    query = torch.tensor([[-1.25], [0.0], [1.25]])

    for sampler, x in subject.fit_for(linear([4.0], [0.01]), query, 2000):
        assert abs(sampler.sample(x, 1000, seed=0).median() - 4 * x) < 1


def test_cgmmd_declares_no_exemption():
    assert not cgmmd.CGMMD.exempt


@pytest.mark.gpu
@pytest.mark.parametrize("check", INTERFACE_CHECKS)
@pytest.mark.parametrize("method", cgmmd.available())
def test_interface_on_a_gpu(method, check):
    run_check(check, method, device="cuda")


class NearestTargets(cgmmd.Sampler):
    """The smallest useful plugin: two hooks, and no saving."""

    def _train(self, x, y):
        self.x, self.y = x, y

    def _draw(self, x, n):
        nearest = torch.cdist(x, self.x).topk(min(60, len(self.x)), largest=False).indices
        return self.y[nearest.gather(1, torch.randint(nearest.shape[1], (len(x), n)))]


class MixesUpRows(NearestTargets):
    def _draw(self, x, n):
        return super()._draw(x, n).transpose(0, 1).reshape(len(x), n, -1)


class Clips(NearestTargets):
    def _draw(self, x, n):
        return super()._draw(x, n).clamp(-0.9, 0.9)


class OwnRandomness(NearestTargets):
    def _draw(self, x, n):
        generator = torch.Generator()
        generator.seed()
        return super()._draw(x, n) + 1e-3 * torch.rand(n, 1, generator=generator)


class UsesNumPy(NearestTargets):
    def _draw(self, x, n):
        return super()._draw(x, n) + 1e-3 * (np.random.rand() + random.random())


class ForgetsWhenSaved(NearestTargets):
    shift = 0.0

    def _build(self):
        return torch.nn.Identity()

    def _train(self, x, y):
        self.network, self.shift = self._build(), 1.0

    def _draw(self, x, n):
        return self.shift + torch.randn(len(x), n, self.y_features)


@pytest.mark.parametrize("cls", [NearestTargets, UsesNumPy])
def test_a_plugin_with_two_hooks_passes(cls):
    check_sampler(cls)


@pytest.mark.parametrize(
    ("cls", "check"),
    [
        (MixesUpRows, "follows_x"),
        (Clips, "tails"),
        (OwnRandomness, "seeds"),
        (ForgetsWhenSaved, "saving"),
    ],
)
def test_a_fault_is_caught_and_named(cls, check):
    with pytest.raises(AssertionError, match=f"(?s){cls.__name__} fails:.*- {check}: Assertion"):
        check_sampler(cls)


@pytest.mark.parametrize(
    ("exempt", "message"),
    [({"seeds": "Too hard."}, "Unknown quality check 'seeds'"), ({"tails": " "}, "no reason")],
)
def test_only_quality_checks_can_be_waived_and_only_with_a_reason(exempt, message):
    with pytest.raises(ValueError, match=message):
        check_sampler(type("Waives", (NearestTargets,), {"exempt": exempt}))

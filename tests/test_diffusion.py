"""The sampling loop with an analytic denoiser, guidance, and the target of distillation."""

import pytest
import torch

import cgmmd
from baselines.denoising import LEVELS, NoiseLevels
from baselines.diffusion import guided
from baselines.distilled_diffusion import distillation_target

SCHEDULE = NoiseLevels()


def gaussian_velocity(mean, deviation):
    def velocity(z, t):
        alpha, sigma = SCHEDULE(t)
        centered = (z - alpha * mean) / (alpha**2 * deviation**2 + sigma**2)
        return alpha * sigma * centered - sigma * (mean + alpha * deviation**2 * centered)

    return velocity


@pytest.mark.parametrize("multistep", [False, True])
@pytest.mark.parametrize("steps", [1, 2, 4, 13, 1000])
def test_it_starts_at_pure_noise_and_each_step_lands_on_the_next(steps, multistep):
    """For data that are all 3, the state at level t is 3 α + σ ε, with one ε throughout."""
    noise, visited = torch.randn(50), []

    def velocity(z, t):
        alpha, sigma = SCHEDULE(t)
        assert torch.allclose(z, 3 * alpha + sigma * noise, atol=2e-3)
        visited.append(int(t))
        return gaussian_velocity(3, 0)(z, t)

    assert torch.allclose(
        SCHEDULE.denoise(velocity, noise, steps, multistep), torch.tensor(3.0), atol=1e-4
    )
    assert visited[0] == LEVELS - 1
    assert visited == sorted(set(visited), reverse=True)
    assert len(visited) == steps


def test_many_steps_give_the_gaussian_without_clipping():
    noise = torch.linspace(-3, 3, 13)
    draws = SCHEDULE.denoise(gaussian_velocity(2, 1.5), noise, 1000)

    assert torch.allclose(draws, 2 + 1.5 * noise, atol=0.02)


@pytest.mark.parametrize(("deviation", "tolerance"), [(1, 0.01), (0.1, 0.01), (0.02, 0.03)])
def test_the_default_solver_keeps_the_spread(deviation, tolerance):
    draw = SCHEDULE.denoise(gaussian_velocity(0, deviation), torch.ones(1), 50, multistep=True)

    assert float(draw) == pytest.approx(deviation, rel=tolerance)


def test_a_step_is_diffusers_step_where_that_is_right():
    velocity, z = gaussian_velocity(1, 0.5), torch.randn(20)
    ours = SCHEDULE.denoise(velocity, z, 16)
    SCHEDULE.scheduler.set_timesteps(16)

    for t in SCHEDULE.scheduler.timesteps:
        z = SCHEDULE.scheduler.step(velocity(z, t), t, z).prev_sample

    assert torch.allclose(ours, z, atol=1e-4)


@pytest.mark.parametrize("t", [255, 511, 1023])
def test_one_student_step_ends_where_two_of_the_teacher_do(t):
    teacher, z, t = gaussian_velocity(1, 0.3), torch.randn(20), torch.tensor(t)
    target = distillation_target(SCHEDULE, teacher, z, t, 256)
    two = SCHEDULE.step(teacher, SCHEDULE.step(teacher, z, t, t - 128), t - 128, t - 256)

    assert torch.allclose(SCHEDULE.step(lambda *_: target, z, t, t - 256), two, atol=1e-4)


def test_guidance_extrapolates_from_the_unconditional_velocity():
    x, z, t = torch.randn(200, 2), torch.randn(200, 3, 2), torch.tensor(500)
    denoiser = cgmmd.make("diffusion", preset="smoke").fit(x, x + torch.randn(200, 2)).network
    plain, conditional = denoiser.given(x, kept=False)(z, t), denoiser.given(x)(z, t)

    assert torch.equal(denoiser.given(x + 1, kept=False)(z, t), plain)
    assert torch.allclose(guided(denoiser, x, 3)(z, t), 3 * conditional - 2 * plain, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "options", "calls"),
    [
        ("diffusion", {"sampling_steps": 13}, 13),
        ("diffusion", {"sampling_steps": 13, "guidance_scale": 2}, 26),
        ("distilled_diffusion", {"sampling_steps": 2, "guidance_scale": 2}, 2),
        ("distilled_diffusion", {"sampling_steps": 1}, 1),
    ],
)
def test_the_stated_network_calls_are_those_made(name, options, calls):
    sampler, made = cgmmd.make(name, preset="smoke", **options).fit(*torch.randn(2, 100, 2)), []
    sampler.network.body.register_forward_hook(lambda *_: made.append(1))
    sampler.sample([0.0, 0.0], 5)

    assert sampler.network_calls == len(made) == calls


def test_the_student_inherits_guidance():
    x = torch.randn(2000, 1)
    y = x + torch.randn(2000, 1)
    means = [
        cgmmd.make(name, steps=200, guidance_scale=scale, **options)
        .fit(x, y)
        .sample([1.0], 4000)
        .mean()
        for name, scale, options in (
            ("diffusion", 1, {}),
            ("diffusion", 3, {"sampling_steps": 16, "solver": "ddim"}),
            (
                "distilled_diffusion",
                3,
                {"halving_steps": 200, "teacher_steps": 16},
            ),
        )
    ]

    assert means[0] == pytest.approx(1, abs=0.15)
    assert means[1] > 1.5
    assert means[2] == pytest.approx(means[1], abs=0.2)

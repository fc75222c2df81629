"""`sample`. A draw's cost depends on the network's size, so the networks are barely trained."""

from functools import cache

import pytest
import torch

import cgmmd
from benchmarks.tasks.base import make_task
from cgmmd.registry import sampler_class

PEERS = ["cgmmd", "cgmmd-chain", "npe_nsf", "engression"]  # mdn has the same generators
AMORTISED = [name for name in cgmmd.available() if "observation" not in sampler_class(name).needs]
FULL_SIZE = {
    "diffusion": {"sampling_steps": 50},
    "ensemble": {"members": 5, "options": {"generator": "mixture"}},
}
ON_IMAGES = {"cgmmd": {}, "diffusion": {"sampling_steps": 8}, "distilled_diffusion": {}}


@cache
def fitted(method, task_name, device, rows=10_000):
    (method, _, generator), task = method.partition("-"), make_task(task_name)
    sizes = FULL_SIZE.get(method, {})

    if method in ("cgmmd", "mdn"):  # which would keep the linear generator after so few steps
        sizes = {"generator": generator or "mixture", "members": 1 if rows == 10_000 else 3}

    x, y = task.pairs(rows)
    offered = {"observation": x[0], **{n: getattr(task, n, None) for n in ("prior", "simulator")}}
    offered["conditional"] = getattr(task, "conditional", None)
    needs = {need: offered[need] for need in sampler_class(method).needs}
    sampler = cgmmd.make(method, preset="smoke", device=device, **needs, **sizes)

    return sampler.fit(x, y, task.bounds), x.to(device)


@pytest.mark.parametrize("method", [*AMORTISED, "cgmmd-chain"])
def test_a_batch(timed, device, method):
    sampler, x = fitted(method, "gaussian_mixture", device)
    timed("1 draw at each of 128 conditions", lambda: sampler.sample(x[:128]), 10)


@pytest.mark.parametrize("method", [*cgmmd.available(), "cgmmd-chain"])
def test_a_posterior(timed, device, method):
    sampler, x = fitted(method, "gaussian_mixture", device)
    timed("10,000 draws at 1 condition", lambda: sampler.sample(x[:1], 10_000), 3)


@pytest.mark.parametrize("method", PEERS)
@pytest.mark.parametrize("conditions", [1, 100, 100_000])
@pytest.mark.parametrize("task", ["two_moons", "bernoulli_glm"])
@pytest.mark.parametrize("rows", [10_000, 1000])  # on few rows, cgmmd and mdn are ensembles
def test_many(timed, device, rows, task, conditions, method):
    sampler, x = fitted(method, task, device, rows)
    x, n = x.repeat(100, 1)[:conditions], 100_000 // conditions
    group = f"100,000 draws at {conditions:,} conditions of {task}, fitted on {rows:,} rows"
    timed(group, lambda: sampler.sample(x, n), 3)


@pytest.mark.parametrize("way", ["sample", "sample_numpy", "network"])
@pytest.mark.parametrize("method", ["cgmmd", "cgmmd-chain"])
@pytest.mark.parametrize("task", ["two_moons", "bernoulli_glm"])
def test_one(timed, device, task, method, way):
    sampler, x = fitted(method, task, device)
    row, array, network = x[:1], x[:1].cpu().numpy(), sampler.network
    noise = torch.randn(1, 1, network.noise_features, device=device)
    ways = {
        "sample": lambda: sampler.sample(row),
        "sample_numpy": lambda: sampler.sample(array),
        "network": lambda: network(noise, row),
    }

    with torch.no_grad():
        timed(f"1 draw of {method} on {task}", ways[way], 300)


@pytest.mark.parametrize("method", ON_IMAGES)
def test_images(timed, device, method):
    x = torch.rand(128, 1, 28, 28, device=device)
    sampler = cgmmd.make(method, preset="smoke", device=device, **ON_IMAGES[method]).fit(x, x)
    timed("128 images of 28 × 28", lambda: sampler.sample(x), 50 if x.is_cuda else 3)

"""Losses with their gradients, graphs, and training steps."""

import pytest
import torch

import cgmmd
from cgmmd.losses.graphs import batch_graph
from cgmmd.losses.neighbors import nearest_neighbors

SIZES = {"small": (2, 2), "large": (100, 20)}
TRAINED = ["cgmmd", "cgmmd_paper", "mdn", "maf", "diffusion", "gcds", "wgan", "wgr"]


def pairs(size, device, rows=2000):
    x = torch.randn(rows, SIZES[size][0], device=device)
    return x, x[:, :1].sin() + torch.randn(rows, SIZES[size][1], device=device)


@pytest.mark.parametrize("method", ["cgmmd", "mdn", "maf"])
@pytest.mark.parametrize("size", SIZES)
def test_loss(timed, device, size, method):
    x, y = pairs(size, device, 256)
    sampler = cgmmd.make(method, device=device, steps=1, validation=0).fit(x, y)
    sampler = getattr(sampler, "members", [sampler])[0]
    loss, rows = sampler._objective(x, y).loss, torch.arange(256, device=device)
    sampler.network.train()
    timed(f"loss and gradient, {size}", lambda: loss(rows).backward(), 20)


@pytest.mark.parametrize("rows", [200, 20_000])
def test_ecmmd(timed, device, rows):
    x, y = pairs("small", device, rows)
    z = torch.randn_like(y, requires_grad=True)
    timed("ecmmd and its gradient", lambda: cgmmd.ecmmd(x, y, z).backward())


@pytest.mark.parametrize(("rows", "columns"), [(2000, 2), (100_000, 5), (10_000, 50)])
def test_global_graph(timed, device, rows, columns):
    x = torch.randn(rows, columns, device=device)
    timed("graphs", lambda: nearest_neighbors(x, 5), 3)


@pytest.mark.parametrize("columns", [2, 784])
def test_batch_graph(timed, device, columns):
    graph = batch_graph(torch.randn(200, columns, device=device), 5)
    timed("graphs", lambda: graph(torch.arange(200, device=device)), 20)


@pytest.mark.parametrize("method", TRAINED)
@pytest.mark.parametrize("size", SIZES)
def test_steps(timed, device, size, method):
    (x, y), settings = pairs(size, device), {"device": device, "validation": 0}
    steps = 200 if x.is_cuda else 40
    cgmmd.make(method, steps=2, **settings).fit(x, y)
    sampler = cgmmd.make(method, steps=steps, **settings)
    timed(f"the start and {steps} steps, {size}", lambda: sampler.fit(x, y), 1, warm_up=0)


@pytest.mark.parametrize("rows", [100_000, 1_000_000])
@pytest.mark.parametrize("method", ["cgmmd", "mdn"])
@pytest.mark.slow
def test_a_whole_fit(timed, device, method, rows):
    x = torch.randn(rows, 20, dtype=torch.float64)
    y = (x[:, :2] * x[:, 2:4]).tanh() + x[:, 4:6].sigmoid() * torch.randn(rows, 2)
    sampler = cgmmd.make(method, device=device)
    timed(f"a whole fit of {method}", lambda: sampler.fit(x, y), 1, warm_up=0)

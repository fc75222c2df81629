"""A GPU is never made to wait within a step, and its shortcuts change no result."""

import copy

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import cgmmd
from benchmarks.cells import Cell
from benchmarks.metrics.c2st import c2st
from benchmarks.store import Store
from benchmarks.sweep.runner import Runner
from cgmmd.losses.neighbors import nearest_neighbors
from cgmmd.training import loop as training
from cgmmd.training.replay import Replay

TRAINED = ["cgmmd", "cgmmd_paper", "mdn", "maf", "diffusion", "distilled_diffusion", "regression"]
TRAINED += ["gcds", "wgan", "wgr"]
CASES = [(method, kind, {}) for method in TRAINED for kind in ("vectors", "images")]
CASES += [("cgmmd", "vectors", {"graph": "global"}), ("cgmmd", "labels", {})]
CASES += [("cgmmd", "vectors", {"generator": "chain", "members": 2})]
cases = pytest.mark.parametrize(("method", "kind", "options"), CASES)


def pairs(kind):
    if kind == "vectors":
        return torch.randn(200, 3), torch.rand(200, 7), (0, 1)

    images = torch.rand(80, 1, 4, 4)
    return images + 1 if kind == "images" else torch.arange(80.0) % 2, images, None


def fitted(method, kind, options, **more):
    return cgmmd.make(method, preset="smoke", **options, **more).fit(*pairs(kind))


class Waits(TorchDispatchMode):
    """Notes the operations whose results the host must read, or whose shapes it cannot know."""

    def __init__(self):
        super().__init__()
        self.found, self.operations = [], 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.operations += 1
        tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        by_numbers = operation == torch.ops.aten.index.Tensor and all(
            index is None or index.dtype != torch.bool for index in args[1]
        )

        if tags & set(operation.tags) and not by_numbers:
            self.found.append(operation)

        return operation(*args, **kwargs or {})


def waits_in_steps(monkeypatch, *case):
    waits, update = Waits(), training._Stepper._update

    def watched(self, number, *tensors):
        if number == 0:  # which fills caches
            return update(self, number, *tensors)
        with waits:
            return update(self, number, *tensors)

    monkeypatch.setattr(training._Stepper, "_update", watched)
    fitted(*case, steps=3)

    assert waits.operations > 100
    return waits.found


@cases
def test_a_training_step_reads_nothing_back(monkeypatch, method, kind, options):
    assert waits_in_steps(monkeypatch, method, kind, options) == []


def test_the_watch_sees_the_one_graph_that_does(monkeypatch):
    assert waits_in_steps(monkeypatch, "cgmmd", "labels", {"graph": "discrete"})


@pytest.mark.gpu
@cases
def test_replayed_training_equals_plain_training(monkeypatch, method, kind, options):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: replays.append(replay(g)))

    def weights():
        torch.manual_seed(0)
        settings = {"steps": 12, "optimizer": "adamw", "validation": 0, "learning_rate": 1e-3}
        network = fitted(method, kind, options, device="cuda", **settings).network
        return torch.cat([p.detach().flatten() for p in network.parameters()])

    replayed = weights()
    monkeypatch.setattr(Replay, "__call__", lambda self, function, *inputs: function(*inputs))

    assert len(replays) >= 7
    assert (replayed - weights()).abs().mean() < 2e-5  # a step moves a weight by about 1e-3


@pytest.mark.gpu
@pytest.mark.parametrize(("method", "kind", "options"), [*CASES, ("engression", "vectors", {})])
def test_replayed_draws_follow_the_seed_and_the_condition(method, kind, options):
    sampler, x = fitted(method, kind, options, device="cuda"), pairs(kind)[0].cuda()
    plain = [copy.deepcopy(sampler).sample(x[i : i + 5], 3, seed=i) for i in range(4)]

    with torch.inference_mode():
        replayed = [sampler.sample(x[i : i + 5], 3, seed=i) for i in range(3)]

    replayed.append(sampler.sample(x[3:8], 3, seed=3))

    assert len(sampler._replay.graphs) == 1
    assert torch.allclose(torch.stack(plain), torch.stack(replayed), atol=1e-3)


@pytest.mark.gpu
def test_graphs_and_metrics_agree_between_devices():
    x, first = torch.randn(3000, 3), torch.randn(2, 3000, 2)
    second = torch.randn_like(first) + 0.5
    on_gpu = nearest_neighbors(x.cuda(), 4), c2st(first.cuda(), second.cuda(), 300)

    assert all(result.is_cuda for result in on_gpu)
    assert torch.equal(on_gpu[0].cpu(), nearest_neighbors(x, 4))
    assert on_gpu[1].cpu() == pytest.approx(c2st(first, second, 300), abs=0.01)


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["cgmmd", "mdn"])
def test_a_cell_on_a_gpu_is_as_sharp(tmp_path, method):
    record, _ = Runner(Store(tmp_path)).run(Cell("circle", method, device="cuda"))

    assert record.status == "ok", record.reason
    assert record.scores["c2st"] < 0.58

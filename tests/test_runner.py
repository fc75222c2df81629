"""Records, their reuse, and cells that cannot give a score."""

import importlib
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

import cgmmd
from benchmarks import fingerprint
from benchmarks.cells import Cell
from benchmarks.metrics import MODULES
from benchmarks.store import Store
from benchmarks.sweep import keys
from benchmarks.sweep.plan import step_of
from benchmarks.sweep.runner import Runner
from benchmarks.tasks.base import make_task
from cgmmd.names import plugins
from cgmmd.training import checkpoint

FILES = {
    "toy_parts.py": "SPREAD = 1.0\n",
    "toy_method.py": """
import torch, cgmmd, toy_parts

class Toy(cgmmd.Sampler):
    def _build(self):
        return torch.nn.Identity()

    def _train(self, x, y):
        self.network = self._build()

    def _draw(self, x, n):
        return toy_parts.SPREAD * torch.randn(len(x), n, self.y_features)
""",
    "toy_task.py": """
import pathlib, torch
from benchmarks.tasks.base import Task

class ToyTask(Task):
    def _pairs(self, n):
        slope = float(pathlib.Path(__file__).with_name("data.txt").read_text())
        x = torch.randn(n, 2)
        return x, slope * x + torch.randn(n, 2)
""",
    "data.txt": "1",
    "toy-1.dist-info/METADATA": "Name: toy\nVersion: 1\n",
    "toy-1.dist-info/entry_points.txt": (
        "[cgmmd.samplers]\ntoy = toy_method:Toy\n[cgmmd.tasks]\ntoy_task = toy_task:ToyTask\n"
    ),
}
VECTOR_TASKS = [
    name
    for name in sorted(plugins("cgmmd.tasks").names - {"table"})
    if not make_task(name).pixel_range
]
TOY = Cell("toy_task", "toy", "smoke", 100)
HELIX = Cell("helix", "cgmmd", "smoke", 100)


def as_a_new_process():
    for module in (fingerprint, keys, cgmmd.names):
        for value in vars(module).values():
            getattr(value, "cache_clear", lambda: None)()
    for name in ("toy_parts", "toy_method", "toy_task"):
        sys.modules.pop(name, None)
    importlib.invalidate_caches()


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """A folder with an installed plugin: one method and one task."""
    for name, text in FILES.items():
        (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / name).write_text(text)

    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path / "site")
        patch.setattr(sys, "dont_write_bytecode", True)
        as_a_new_process()
        yield tmp_path / "site"

    as_a_new_process()


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")


@pytest.fixture
def fits(monkeypatch):
    """The samplers that have been fitted so far."""
    fit, done = cgmmd.Sampler.fit, []

    def counted(self, *arguments, **settings):
        done.append(self)
        return fit(self, *arguments, **settings)

    monkeypatch.setattr(cgmmd.Sampler, "fit", counted)
    return done


def quality(record):
    return {name: value for name, value in record.scores.items() if "seconds" not in name}


def test_a_record_is_complete_and_its_model_is_hidden_from_git(store):
    record, reused = Runner(store).run(HELIX)

    assert not reused
    assert store.read(HELIX).model_dump_json() == record.model_dump_json()
    assert {"c2st", "mmd", "ecmmd", "kernel_score", "energy_score", "coverage_90"} < {
        *quality(record)
    }
    assert {"fit_seconds", "seconds_per_batch", "seconds_per_sample"} < {*record.scores}
    assert record.versions["torch"] == torch.__version__
    assert (record.hardware.threads, record.task_version, record.metric_versions["mmd"]) == (1,) * 3
    assert (store.folder / "models" / ".gitignore").read_text() == "*\n"
    assert cgmmd.load(next(store.folder.rglob("*.safetensors"))).n_train == 100


@pytest.mark.parametrize(
    ("file", "old", "new", "runs_again"),
    [
        ("toy_method.py", "toy_parts.SPREAD", "2 * toy_parts.SPREAD", True),
        ("toy_parts.py", "1.0", "2.0", True),
        ("toy_task.py", "return x,", "_ = None; return x,", True),
        ("data.txt", "1", "2", True),
        ("toy_method.py", "class Toy", "# A comment.\nclass Toy", False),
    ],
)
def test_a_change_of_source_or_data_runs_again(plugin, store, fits, file, old, new, runs_again):
    assert [Runner(store).run(TOY)[1] for _ in range(2)] == [False, True]

    (plugin / file).write_text((plugin / file).read_text().replace(old, new))
    as_a_new_process()
    record, reused = Runner(store).run(TOY)

    assert (record.status, reused, len(fits)) == ("ok", not runs_again, 1 + runs_again)
    assert len(list(store.folder.rglob("*.safetensors"))) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"n_train": 99},
        {"method_options": {"generator": "chain"}},
        {"task_options": {"sigma": 1}},
    ],
)
def test_another_seed_size_or_option_is_another_cell(store, change):
    first, _ = Runner(store).run(HELIX)
    second, reused = Runner(store).run(replace(HELIX, **change))

    assert not reused
    assert quality(first) != quality(second)
    assert Runner(store).run(HELIX)[1]


def test_force_fits_again_to_the_same_scores(store, fits):
    first, _ = Runner(store).run(HELIX)
    second, reused = Runner(store, since=time.time()).run(HELIX)

    assert (reused, len(fits), quality(second)) == (False, 2, quality(first))


def test_a_forced_run_that_was_stopped_resumes(store, monkeypatch):
    options = {"generator": "chain", "steps": 20, "validate_every": 5, "patience": None}
    cell, blocks = replace(HELIX, method="mdn", method_options=options), []
    update = checkpoint.Checkpoint.update

    def update_then_stop(self, stage, state):
        update(self, stage, state)
        blocks.append(state["step"])
        if len(blocks) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr(checkpoint.Checkpoint, "update", update_then_stop)

    with pytest.raises(KeyboardInterrupt):
        Runner(store, since=time.time()).run(cell)

    assert Runner(store, since=time.time()).run(cell)[0].status == "ok"
    assert blocks == [5, 10, 15, 20]


def test_a_new_or_changed_metric_needs_no_training(store, fits, monkeypatch):
    first, _ = Runner(store, modules=["costs"]).run(HELIX)
    second, reused = Runner(store, modules=["costs", "mmd"]).run(HELIX)

    assert not reused
    assert second.scores == first.scores | {"mmd": second.scores["mmd"]}

    monkeypatch.setattr("benchmarks.metrics.mmd.measure", lambda trial: {"mmd": 7.0})
    monkeypatch.setattr(
        keys,
        "fingerprint",
        lambda name: "new" if name.endswith(".mmd") else fingerprint.fingerprint(name),
    )

    assert Runner(store, modules=["costs", "mmd"]).run(HELIX)[0].scores["mmd"] == 7
    assert len(fits) == 1


def test_all_the_code_behind_a_score_is_hashed():
    def reached(*modules):
        return {name for module in modules for name in fingerprint._parts(module)[1]}

    metrics = (f"benchmarks.metrics.{name}" for name in MODULES)
    hashed = reached("benchmarks.measuring", *metrics) | {*keys.FITTING, *keys.MEASURING}
    bookkeeping = reached("benchmarks.store") | {"benchmarks.fingerprint", "benchmarks.sweep.plan"}
    of_methods = reached("cgmmd.methods.cgmmd", "cgmmd.registry")

    assert "benchmarks.metrics.repeats" in hashed
    assert reached("benchmarks.sweep.runner") <= hashed | bookkeeping | of_methods


@pytest.mark.parametrize(
    ("module", "action", "why"),
    [
        ("benchmarks.measuring", "measure", "c2st, mmd"),
        ("benchmarks.metrics.repeats", "measure", "c2st"),
        ("benchmarks.sweep.models", "fit", "other code or data"),
        ("benchmarks.report.latex", "reuse", ""),
    ],
)
def test_a_change_to_the_harness_leaves_no_stale_score(store, monkeypatch, module, action, why):
    cell, modules, read = replace(HELIX, method="marginal"), ["c2st", "mmd"], fingerprint._read
    Runner(store, modules=modules).run(cell)
    edited = fingerprint.source_of(module)

    with monkeypatch.context() as patch:
        patch.setattr(
            fingerprint, "_read", lambda p, *rest: ("new", []) if p == edited else read(p, *rest)
        )
        keys.forget()
        step = step_of(cell, store, 0, False, modules)

    keys.forget()

    assert (step.action, step.why) == (action, why)


@pytest.mark.parametrize("fault", [KeyError("A bug."), None])
def test_a_failed_measurement_keeps_the_scores_and_is_tried_again(store, monkeypatch, fault):
    cell, runner = replace(HELIX, method="marginal"), Runner(store, modules=["costs", "mmd"])
    first, _ = Runner(store, modules=["costs"]).run(cell)

    with monkeypatch.context() as patch:
        patch.setattr("benchmarks.metrics.mmd.measure", Mock(side_effect=fault))
        failed = runner.run(cell)[0] if fault else runner.fail(cell, "Crash: A bug.")

    assert (failed.status, store.read(cell).status) == ("failed", "ok")
    assert store.read(cell).scores == first.scores
    assert "A bug." in store.read(cell).failure
    assert "mmd" in runner.run(cell)[0].scores
    assert not store.read(cell).failure


def test_a_failure_of_new_code_is_reported_and_the_old_scores_stay_on_disk(plugin, store):
    Runner(store).run(TOY)
    (path,) = store.folder.rglob("*.json")
    before = path.read_bytes()
    (plugin / "toy_parts.py").write_text("SPREAD = None")
    as_a_new_process()
    Runner(store).run(TOY)

    assert [record.status for record in store.read_all()] == ["failed"]
    assert path.read_bytes() == before


def test_the_order_of_methods_changes_no_score(tmp_path):
    def scores(methods):
        run = Runner(Store(tmp_path / methods[0])).run
        return {method: quality(run(replace(HELIX, method=method))[0]) for method in methods}

    assert scores(["cgmmd", "mdn", "marginal"]) == scores(["marginal", "mdn", "cgmmd"])


@pytest.mark.parametrize("method", ["cgmmd", "gcds", "diffusion", "snpe", "engression"])
def test_a_run_that_diverges_is_a_failed_cell(store, method):
    record, _ = Runner(store).run(
        replace(HELIX, method=method, method_options={"learning_rate": 1e30})
    )

    assert (record.status, record.scores) == ("failed", {})
    assert record.reason.startswith("FloatingPointError")


@pytest.mark.parametrize(("task", "method"), [("helix", "snpe_sequential"), ("slcp", "oracle")])
def test_a_pair_that_cannot_run_is_skipped(store, task, method):
    record, _ = Runner(store).run(replace(HELIX, task=task, method=method))

    assert record.status == "skipped"
    assert record.reason.startswith("The task has no")


def smoke(store, task, method):
    record, _ = Runner(store).run(Cell(task, method, "smoke", 200))
    cls, offered = cgmmd.registry.sampler_class(method), make_task(task)
    applies = all(hasattr(offered, need) for need in cls.needs if need != "observation")

    assert record.status == ("ok" if applies else "skipped"), record.reason
    return record.scores


@pytest.mark.parametrize("method", sorted(set(cgmmd.available()) - {"snpe_sequential"}))
def test_each_method_runs(store, method):
    assert {"c2st", "energy_score", "network_calls"} < {*smoke(store, "two_moons", method)}


def test_a_sequential_method_is_charged_for_each_observation(store, fits):
    scores = smoke(store, "two_moons", "snpe_sequential")

    assert "energy_score" not in scores
    assert (len(fits), scores["training_pairs"]) == (10, 10 * 200)
    assert scores["fit_seconds"] == pytest.approx(sum(fit.fit_seconds for fit in fits))


@pytest.mark.parametrize("task", VECTOR_TASKS)
def test_each_task_runs(store, task):
    assert ("impossible_share" if task == "insurance" else "c2st") in smoke(store, task, "cgmmd")


@pytest.mark.slow
@pytest.mark.parametrize("method", cgmmd.available())
@pytest.mark.parametrize("task", VECTOR_TASKS)
def test_every_pair_runs(store, task, method):
    smoke(store, task, method)


def test_the_committed_records_open():
    folders = list((Path(__file__).parents[1] / "results").glob("*/records"))

    assert folders
    assert all(Store(folder.parent).read_all() for folder in folders)


def test_code_in_nested_folders_without_init_files_is_hashed(tmp_path, monkeypatch):
    hashes = set()

    for number in (1, 2):
        (folder := tmp_path / str(number) / "outer" / "inner").mkdir(parents=True)
        (folder / "plugin.py").write_text("from . import part")
        (folder / "part.py").write_text(f"value = {number}")
        script = "from benchmarks.fingerprint import *; print(fingerprint('outer.inner.plugin'))"
        monkeypatch.chdir(folder.parents[1])
        hashes.add(subprocess.check_output([sys.executable, "-c", script]))

    assert len(hashes) == 2


def test_a_kept_model_is_timed_on_another_device_without_training(store, fits):
    first, _ = Runner(store).run(HELIX)
    elsewhere = replace(HELIX, device="cpu:1")  # as far as the store can tell, another device
    second, _ = Runner(store, retime=True).run(elsewhere)

    assert (len(fits), quality(second)) == (1, quality(first))
    assert "seconds_per_batch" in second.scores
    assert "fit_seconds" not in second.scores
    assert "fit_seconds" in Runner(store).run(elsewhere)[0].scores
    assert len(fits) == 2

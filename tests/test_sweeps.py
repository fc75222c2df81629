"""Sweeps in real processes: faults, kills, parallel runs and a Dask cluster."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest

from benchmarks.cli import main
from benchmarks.store import Store
from benchmarks.sweep.pool import shares

pytestmark = pytest.mark.skipif(os.name != "posix", reason="These tests send signals.")

RUN = "run --task helix --preset smoke --device cpu"
SWEEP = f"{RUN} --methods faulty.py:Saved,mdn --seeds 4 --set Saved.seconds=0.3"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("faulty.py"), tmp_path)
    (tmp_path / "diary").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("DIARY", str(tmp_path / "diary"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@contextmanager
def started(*words, **settings):
    # Tests that a shell runs in the background would pass on its deafness to Ctrl-C.
    settings["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen([sys.executable, "-m", *words], **settings) as process:
        try:
            yield process
        finally:
            process.kill()


def in_background(words):
    return started("benchmarks.run", *words.split()[1:], stdout=subprocess.DEVNULL)


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.05)

    pytest.fail("It did not happen.")


def diary(event=None):
    entries = [line.split() for line in Path("diary").read_text().splitlines()]
    return [entry for entry in entries if event in (None, entry[0])]


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def scores(folder="results/local"):
    """The quality of each cell, and the names of its times."""
    return {
        (r.method, r.seed): {n: "seconds" in n or v for n, v in r.scores.items()}
        for r in Store(folder).read_all()
    }


def undisturbed():
    assert main(f"{SWEEP} --jobs 0 --results plain".split()) == 0
    return scores("plain")


def test_a_faulty_method_fails_its_own_cell():
    reasons = {
        "Raises": "KeyError: 'a bug'",
        "Segfaults": "Segmentation fault",
        "IsKilledForMemory": "memory runs out",
        "AsksForTooMuch": "allocate",
        "DrawsNaN": "NaN",
        "Hangs": "limit of 6 s",
    }
    methods = ",".join(f"faulty.py:{name}" for name in reversed(reasons))
    earlier = {*psutil.Process().children()}  # other tests leave Python's resource tracker

    assert main(f"{RUN} --methods {methods},marginal --timeout 6 --jobs 2".split()) == 1

    records = {r.method.removeprefix("faulty.py:"): r for r in Store("results/local").read_all()}
    logs = {name: Path("results/local", records[name].log).read_text() for name in reasons}
    report = Path("reports/local/report.md").read_text("utf-8")

    assert records["marginal"].status == "ok"
    assert all(reason in records[name].reason for name, reason in reasons.items())
    assert all(f"{name}, seed 0, failed" in report for name in reasons)
    assert "My last words." in logs["Raises"]
    assert "in _train" in logs["Raises"]
    assert "in _train" in logs["Segfaults"]
    wait_until(lambda: {*psutil.Process().children()} <= earlier)
    wait_until(lambda: is_gone(Path("child").read_text()))


def test_a_progress_bar_leaves_a_worker_nothing_to_leak():
    assert main(f"{RUN} --methods faulty.py:ShowsABar".split()) == 0


@pytest.mark.parametrize(
    ("stop", "jobs"), [(signal.SIGKILL, 2), pytest.param(signal.SIGINT, 1, marks=pytest.mark.slow)]
)
def test_a_stopped_sweep_resumes_to_the_same_scores(stop, jobs):
    with in_background(f"{SWEEP} --jobs {jobs}") as process:
        wait_until(lambda: len(scores()) >= 3)
        workers = psutil.Process(process.pid).children()
        process.send_signal(stop)

        assert process.wait() == (130 if stop == signal.SIGINT else -stop)

    wait_until(lambda: all(is_gone(worker.pid) for worker in workers))
    finished, fits = scores(), len(diary("start"))

    assert len(workers) == 2 * jobs  # each has a guard
    assert len(finished) < 8
    assert main(f"{SWEEP} --jobs 0".split()) == 0
    assert not {("faulty.py:Saved", int(seed)) for *_, seed in diary("start")[fits:]} & {*finished}
    assert scores() == undisturbed()


def test_a_killed_run_leaves_no_process_of_a_hanging_method():
    with in_background(f"{RUN} --methods faulty.py:Hangs") as process:
        wait_until(lambda: Path("child").exists() and Path("child").read_text())
        process.kill()

    wait_until(lambda: is_gone(diary()[0][1]) and is_gone(Path("child").read_text()))


@pytest.mark.parametrize("name", ["Saved", "Unsaved"])
def test_fits_overlap_and_are_marked_but_draws_are_timed_alone(name):
    words = f"{RUN} --methods faulty.py:{name} --seeds 4 --set {name}.seconds=1.5 --jobs 2"

    assert main(words.split()) == 0

    events = [event for event, *_ in diary()]
    running = np.cumsum([{"start": 1, "end": -1, "timed": 0}[event] for event in events])
    records = Store("results/local").read_all()

    assert (running.max(), events.count("start")) == (2, 4)
    assert {count for count, event in zip(running, events, strict=True) if event == "timed"} == {0}
    assert all(r.under_load and "seconds_per_batch" in r.scores for r in records)
    assert "(busy)" in Path("reports/local/report.md").read_text("utf-8")


@pytest.mark.slow
def test_two_runs_share_a_folder_and_fit_each_model_once():
    with in_background(SWEEP) as first, in_background(SWEEP) as second:
        assert first.wait() == second.wait() == 0

    assert len(diary("start")) == 4
    assert Path("results/local/scores.csv").read_text().count(",c2st,") == 8
    assert scores() == undisturbed()


def test_threads_and_gpus_are_shared_out(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    found = [(s["OMP_NUM_THREADS"], s["CUDA_VISIBLE_DEVICES"]) for s in shares(3, 8, gpus=2)]

    assert found == [("2", "4"), ("2", "6"), ("2", "4")]


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_scores(tmp_path):
    pytest.importorskip("distributed")
    (far := tmp_path / "far").mkdir()  # where neither the plugin nor the table can be found
    quiet = {"cwd": far, "stderr": subprocess.DEVNULL}
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    local += "--scheduler-file", "scheduler.json"
    worker = "dask", "worker", *local, "--nthreads=1", "--no-nanny", "--local-directory=."

    with (
        started("dask", "scheduler", *local, "--port=0", **quiet),
        started(*worker, **quiet) as first,
        started(*worker, **quiet) as second,
    ):
        wait_until(
            lambda: (far / "scheduler.json").exists() and (far / "scheduler.json").read_text()
        )
        address = json.loads((far / "scheduler.json").read_text())["address"]

        with in_background(f"{SWEEP} --scheduler {address}") as run:
            wait_until(lambda: diary("start"))
            victim = psutil.Process(int(diary("start")[0][1]))
            survivor = second if victim.ppid() == first.pid else first
            victim.parent().kill()

            assert run.wait() == 0

        assert is_gone(victim.pid)
        wait_until(lambda: not psutil.Process(survivor.pid).children())

        with in_background(f"{RUN} --methods faulty.py:Hangs --scheduler {address}"):
            wait_until(Path("child").exists)  # and then the command is killed

        wait_until(lambda: not psutil.Process(survivor.pid).children())

        np.savez("pairs.npz", x=np.arange(50.0), y=np.sin(np.arange(50)))
        own = f"run --data pairs.npz --methods marginal,faulty.py:Raises --scheduler {address}"

        assert main(f"{own} --results own".split()) == 1

    assert "crps" in scores("own")["marginal", 0]
    assert "My last words." in next(Path("own/logs").rglob("*.log")).read_text()
    assert len(list(Path("results/local/models").rglob("*.safetensors"))) == 8
    assert scores() == undisturbed()

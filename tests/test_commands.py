"""The command line, and what it writes."""

import errno
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
from PIL import Image

from benchmarks import plugins
from benchmarks.cells import Cell
from benchmarks.cli import main
from benchmarks.store import Store
from benchmarks.sweep.runner import Runner


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(words):
    return main(f"run --preset smoke --device cpu --jobs 0 {words}".split())


def scores():
    return pd.read_csv("results/local/scores.csv", keep_default_na=False)


def test_a_run_prints_a_table_and_writes_scores_and_plots(tmp_path, capsys):
    assert run("--task helix --methods cgmmd,marginal --seeds 2 --set helix.sigma=0.4") == 0

    table, printed = scores(), capsys.readouterr().out
    c2st = table.query("method == 'cgmmd' and metric == 'c2st'")
    entry = f"{c2st.value.mean():.4f} ± {c2st.value.sem():.4f}"
    report = (tmp_path / "reports/local/report.md").read_text(encoding="utf-8")

    assert c2st.seed.tolist() == [0, 1]
    assert {*table.task_variant, *table.status, *table.preset} == {"sigma=0.4", "ok", "smoke"}
    assert entry in printed
    assert entry in report
    assert sorted(path.name for path in tmp_path.iterdir()) == ["reports", "results"]

    for kind in ("draws", "ranks"):
        (path,) = tmp_path.glob(f"reports/local/*-{kind}.png")
        assert f"({path.name})" in report
        assert len(Image.open(path).convert("L").getcolors()) > 50

    assert main(["report", "results/local", "--reports", "again"]) == 0
    assert (tmp_path / "again/report.md").read_text(encoding="utf-8") == report


def test_a_second_run_reuses_cells_however_options_are_spelt(capsys):
    for words in ("helix.sigma=1", "helix.sigma=1.0", "helix.sigma=1 --force"):
        run(f"--task helix --methods marginal --set {words}")

    assert ["reused" in line for line in capsys.readouterr().err.splitlines()] == [0, 1, 0]


def test_a_failed_cell_gives_status_1_and_the_others_still_run():
    assert (
        run("--task helix --methods mdn,snpe_sequential,oracle --set mdn.learning_rate=1e30") == 1
    )

    rows = scores().groupby("method").agg({"status": set, "reason": "first", "metric": len})

    assert rows.status.tolist() == [{"failed"}, {"ok"}, {"skipped"}]
    assert rows.metric[["mdn", "snpe_sequential"]].tolist() == [1, 1]
    assert "diverged" in rows.reason["mdn"]


def test_a_metric_that_cannot_see_marginal_is_flagged(capsys):
    run("--task circle --methods oracle,marginal --preset cpu --n-train 2000")
    printed = capsys.readouterr().out

    assert "coverage_90 → 0.9 †" in printed
    assert "energy_score ↓ †" not in printed


def test_scores_from_different_versions_of_a_task_share_no_table(tmp_path):
    run("--task helix --methods oracle")
    run("--task helix --methods marginal")
    (path,) = tmp_path.rglob("oracle*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"task_version": 0}))
    main(["report", "results/local"])
    newer, older = (tmp_path / "reports/local/report.md").read_text("utf-8").split("## ")[-5:-3]

    assert "| oracle" not in newer
    assert "| oracle" in older
    assert "older code" in older


def test_a_users_own_models_folder_is_not_hidden_from_git(tmp_path):
    (tmp_path / "models").mkdir()
    run("--task helix --methods marginal --results .")

    assert not (tmp_path / "models/.gitignore").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--task two_moon --methods cgmmd", "Did you mean 'two_moons'"),
        ("--task helix --methods cgmmd,snep", "Did you mean 'snpe'"),
        ("--task helix --methods cgmmd --set cgmmd.widht=3", "Did you mean 'width'"),
        ("--task helix --methods cgmmd --set helix.sigma=-1", "'sigma' is -1"),
        ("--task helix --methods cgmmd --set mdn.width=3", "Unknown method or task of this run"),
        ("--task helix --methods cgmmd --set width", "METHOD_OR_TASK.OPTION=VALUE"),
        ("--task helix --methods cgmmd --device cuda:99", "not available"),
    ],
)
def test_a_wrong_call_gives_status_2_before_anything_is_written(tmp_path, capsys, words, message):
    assert run(words) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:50], "not valid JSON"),
        (lambda text: json.dumps(json.loads(text) | {"scores": {"mmd": None}}), "None as its mmd"),
        (lambda text: json.dumps(json.loads(text) | {"scores": None}), "None as its scores"),
        (lambda text: json.dumps(json.loads(text) | {"seed": [1]}), "[1] as its seed"),
        (lambda text: "[]", "not a record"),
        (lambda text: json.dumps(json.loads(text) | {"format": 99}), "newer format 99"),
        (lambda text: '{"format": 1}', "lacks task"),
    ],
)
def test_a_bad_record_is_named_and_kept(tmp_path, capsys, spoil, message):
    run("--task helix --methods marginal")
    (path,) = tmp_path.rglob("*.json")
    path.write_text(text := spoil(path.read_text()))

    assert main(["report", "results/local"]) == run("--task helix --methods marginal") == 2
    assert capsys.readouterr().err.count(path.name) == 2
    assert path.read_text() == text

    main(["report", "results/local"])
    assert message in capsys.readouterr().err


def test_no_results_is_an_error(capsys):
    assert main(["report", "nowhere"]) == 2
    assert "no records" in capsys.readouterr().err


def test_list(capsys):
    assert main(["list"]) == main(["list", "diffusion"]) == 0
    assert {"two_moons", "npe_nsf", "guidance_scale"} < {*capsys.readouterr().out.split()}


def test_list_imports_no_plugin():
    script = "import sys, benchmarks.cli as c; c.main(['list']); print('torch' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)

    assert "MNIST digits from their labels." in printed
    assert printed.endswith("False\n")


@pytest.mark.parametrize("file", ["baselines.py", "baselines/__init__.py"])
def test_a_file_that_hides_our_package_is_named(file):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text("raise SystemExit('It was run.')")
    script = "import cgmmd; cgmmd.make('marginal')"
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr

    assert re.search(r"baselines(\.py)? hides the package 'baselines' of cgmmd", said)


def test_a_plugins_neighbours_hide_nothing_and_are_told_when_they_are_hidden(capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry != plugins.ROOT])
    Path("benchmarks.py").write_text("OWN = 1")
    Path("baselines.py").write_text("from baselines.marginal import Marginal\nclass A(Marginal): 0")
    Path("mine.py").write_text("from benchmarks import OWN")

    assert run("--task mirror --methods baselines.py:A --jobs 1") == 0
    assert run("--task mirror --methods mine.py:A") == 2
    assert "hides" in capsys.readouterr().err


def test_an_error_in_any_bytes_reaches_every_file(monkeypatch):
    error = OSError(b"caf\xe9 \0".decode(errors="surrogateescape"))
    monkeypatch.setattr("baselines.marginal.Marginal._train", Mock(side_effect=error))

    assert run("--task mirror --methods marginal") == 1

    for pattern in ("scores.csv", "*.log", "index.html"):
        assert r"caf\udce9 \x00" in next(Path().rglob(pattern)).read_text("utf-8")


@pytest.mark.parametrize("module", ["benchmarks.run", "benchmarks.report", "benchmarks.check"])
def test_help_does_not_import_torch(module):
    command = [sys.executable, "-X", "importtime", "-m", module, "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)

    assert "RESULTS_DIR" in result.stdout or "--results" in result.stdout
    assert "benchmarks.commands" in result.stderr
    assert "torch" not in result.stderr


def test_grids_build_on_each_other_and_titles_name_their_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grid = '[[grids]]\ntasks = ["helix"]\nmethods = ["mdn"]\nbuilds_on_last = true\n'
    (tmp_path / "steps.toml").write_text(
        f'{grid}title = "1. Narrow"\noptions.mdn.width = 4\n'
        f'{grid}title = "2. Shallow"\noptions.mdn.depth = 1\n'
    )

    assert run("--suite steps.toml") == 0

    report = (tmp_path / "reports/local/report.md").read_text()
    rows = re.findall(r"^\| (\d\. \w+) \|", report, re.MULTILINE)  # not the summary of winners

    assert {*zip(rows[::2], rows[1::2], strict=True)} == {("1. Narrow", "2. Shallow")}
    assert "depth=1 width=4" in (tmp_path / "results/local/scores.csv").read_text()


def test_a_suite_varies_options_and_set_overrides_that(capsys):
    Path("grid.toml").write_text(
        '[[grids]]\ntasks = ["helix"]\nmethods = ["mdn", "marginal"]\noptions.mdn.depth = 1\n'
        "vary.mdn = { width = [4, 8], components = [1, 2] }\nvary.helix.sigma = [0.1, 1]\n"
    )

    assert run("--suite grid.toml --dry-run") == 0
    assert run("--suite grid.toml --dry-run --set mdn.width=5") == 0

    lines = capsys.readouterr().out.splitlines()

    assert (lines[10], lines[-1]) == ("10 cells: fit 10", "6 cells: fit 6")
    assert "mdn components=2 depth=1 width=8 on helix sigma=1.0" in lines[8]
    assert run("--suite grid.toml --seeds 99999") == 2
    assert "999,990 cells" in capsys.readouterr().err


def test_a_dry_run_tells_what_is_reused_and_writes_nothing(tmp_path, capsys):
    run("--task helix --methods marginal,mdn --set mdn.weight_decay=1")
    next(tmp_path.rglob("marginal*.json")).unlink()
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    capsys.readouterr()
    words = "--task helix --set mdn.weight_decay=1 --dry-run --methods"

    for more in ("", "--force", "--retime"):
        run(f"{words} mdn,marginal,oracle,snpe_sequential {more}")

    actions = [line.split()[0] for line in capsys.readouterr().out.splitlines()]

    assert actions[:4] == ["reuse", "measure", "fit", "skip"]
    assert actions[5:9] == ["fit", "fit", "fit", "skip"]
    assert actions[10:14] == ["measure", "measure", "fit", "skip"]
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_a_full_disk_stops_the_run_and_spoils_no_record(monkeypatch, capsys):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    run("--task helix --methods marginal")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        assert run("--task helix --methods marginal,oracle --force") == 2

    assert "No space left" in capsys.readouterr().err
    assert run("--task helix --methods marginal,oracle") == 0
    assert ["reused" in line for line in capsys.readouterr().err.splitlines()] == [1, 0]


def test_folders_merge_by_copying(capsys):
    run("--task helix --methods marginal --results here")
    run("--task helix --methods marginal,oracle --first-seed 1 --results there")
    Runner(Store("there")).skip(Cell("helix", "marginal", "smoke", 500), "No library there.")
    shutil.copytree("there", "here", dirs_exist_ok=True)

    assert main(["report", "here"]) == 0
    assert len(pd.read_csv("here/scores.csv").query("metric == 'c2st'")) == 3

    capsys.readouterr()
    run("--task helix --methods marginal --seeds 2 --results here")

    assert capsys.readouterr().err.count("reused") == 2


def test_a_failed_retime_keeps_the_scores(monkeypatch):
    run("--task helix --methods marginal")
    before = scores()
    monkeypatch.setattr("benchmarks.metrics.timing.measure", lambda trial: sys.exit(0))

    assert run("--task helix --methods marginal --retime") == 1
    assert scores().equals(before)

"""Suites that include others, and the ones that we ship."""

from pathlib import Path

import pandas as pd
import pytest
import torch

import cgmmd
from benchmarks.cli import main
from benchmarks.store import Store
from benchmarks.suites import built_in, read_suites
from benchmarks.tasks.base import make_task


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(words):
    return main(f"run --preset smoke --device cpu --jobs 0 {words}".split())


def write(name, method, start="", more="", table=None):
    grid = f'[[grids]]\ntasks = ["mirror"]\nmethods = ["{method}", "marginal"]\n{more}'
    table = f'[table]\nname = "{table or name}"\nmetrics = ["c2st"]'
    Path(f"{name}.toml").write_text(f"{start}\n{grid}\n{table}")


def test_included_suites_share_their_cells_and_keep_their_own_tables(capsys):
    write("inner", "oracle", 'include = ["outer.toml"]')
    write("outer", "mdn", 'include = ["inner.toml", "inner.toml"]')

    assert run("--suite outer.toml") == 0
    assert "[3/3]" in capsys.readouterr().err
    assert run("--suite inner.toml --methods regression") == 0
    assert pd.read_csv("reports/local/outer.csv").method.tolist() == [
        "mdn",
        "marginal",
        "regression",
    ]
    assert "mdn" not in pd.read_csv("reports/local/inner.csv").method.tolist()


@pytest.mark.parametrize(
    ("start", "table", "message"),
    [
        ('include = ["inner.toml"]', "Inner", "inner.md is taken"),
        ("", "report", "report.md is taken"),
        ("", "matrix", "matrix.md is taken"),
        ('include = ["papr"]', None, "Did you mean 'paper'"),
    ],
)
def test_a_wrong_name_is_a_wrong_call(capsys, start, table, message):
    write("inner", "oracle")
    write("outer", "mdn", start, table=table)

    assert run("--suite outer.toml") == 2
    assert message in capsys.readouterr().err


def test_a_table_follows_its_suite_but_keeps_real_results_and_its_own_titles():
    def shown():
        table = pd.read_csv("reports/local/own.csv")
        return table.method.tolist(), {"smoke" in setting for setting in table.setting}

    grid = '[[grids]]\ntasks = ["pairs.py:task"]\nmethods = ["marginal"]\ntitle = "{}"\n'
    table = '[table]\nname = "own"\nmetrics = ["crps"]'
    Path("pairs.py").write_text(
        "import benchmarks as b\ntask = b.Task.from_arrays(*[range(50)] * 2)"
    )
    Path("own.toml").write_text(grid.format("Own") + table)
    Path("other.toml").write_text(grid.format("Other"))

    for words in ("own.toml --preset cpu", "own.toml", "other.toml --preset cpu"):
        run(f"--suite {words}")
        assert shown() == (["Own"], {False})

    run("--suite own.toml --preset cpu --methods quantile_forest")
    assert sorted(shown()[0]) == ["Own", "quantile_forest"]

    run("--suite own.toml --preset cpu")
    assert shown()[0] == ["Own"]


@pytest.mark.parametrize("name", ["index.html", "own.csv", "report.tex"])
def test_a_file_of_the_users_is_never_replaced(capsys, name):
    write("own", "oracle")
    Path(name).write_text("mine")

    assert run("--suite own.toml --reports .") == 2
    assert "would be lost" in capsys.readouterr().err
    assert Path(name).read_text() == "mine"
    assert not Path("results").exists()


def test_a_reports_file_that_now_holds_the_data_is_not_replaced(capsys):
    run("--task mirror --methods marginal --reports .")
    pd.DataFrame(torch.rand(40, 2).numpy(), columns=["x", "y"]).to_csv("report.csv", index=False)

    assert run("--data report.csv --target y --reports .") == 2
    assert "also an input" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["{}", "[]", "{", '{"name": "a", "metrics": ["c2ts"]}'])
def test_a_damaged_table_is_named_before_any_training(capsys, text):
    Path("results/local/tables").mkdir(parents=True)
    Path("results/local/tables/own.table.json").write_text(text)

    assert run("--task mirror --methods marginal") == 2
    assert "own.table.json is damaged" in capsys.readouterr().err
    assert not Path("results/local/records").exists()


def test_a_grid_keeps_its_own_preset():
    write("own", "oracle", more='preset = "smoke"')

    assert run("--suite own.toml --preset full") == 0
    assert {record.preset for record in Store("results/local").read_all()} == {"smoke"}


@pytest.mark.parametrize(("optional", "status"), [("true", 0), ("false", 2)])
def test_missing_data_skips_an_optional_grid(capsys, monkeypatch, optional, status):
    monkeypatch.delenv("CGMMD_DATA", raising=False)
    Path("own.toml").write_text(
        f'[[grids]]\ntasks = ["stl10_superres"]\nmethods = ["marginal"]\noptional = {optional}\n'
        "options.stl10_superres.fetch = false"
    )

    assert run("--suite own.toml") == status
    assert "STL-10 is not here" in capsys.readouterr().err


def test_the_suites_that_we_ship_are_valid_and_their_parts_are_all_included():
    suites = {name: read_suites(name) for name in built_in()}

    assert all(own[0] in suites[name.partition("/")[0]] for name, own in suites.items())


def test_the_leaderboard_has_every_method():
    vectors, sequential, images = (
        {*read_suites(f"leaderboard/{name}")[0].grids[0].methods}
        for name in ("vectors", "sequential", "superres")
    )
    emulated = {m for grid in read_suites("leaderboard/emulation")[0].grids for m in grid.methods}

    assert vectors | sequential == images
    assert images | emulated == {*cgmmd.available()} - {"ensemble"}  # which mdn is on few rows


@pytest.mark.parametrize("name", ["helix", "circle"])
def test_the_papers_bandwidth_is_in_the_curves_own_units(name):
    task = make_task(name, sigma=0.4)
    in_its_units = task.method_options["cgmmd_paper"]["bandwidth"] * task.units.y.scale

    assert in_its_units.tolist() == pytest.approx([2**0.5] * 2, rel=0.05)


def test_a_curve_takes_its_observations_and_can_keep_its_pairs():
    task = make_task("circle", at=[4], same_pairs=True)

    assert task.reference.draws.mean(dim=1).flatten().tolist() == pytest.approx([4, 4], abs=0.1)
    assert torch.equal(task.pairs(9, seed=0)[1], task.pairs(9, seed=1)[1])


def test_a_shorter_training_of_the_papers_is_the_start_of_a_longer_one(monkeypatch):
    seen, (x, y) = [], make_task("circle").pairs(1000)
    monkeypatch.setattr(
        "cgmmd.training.checkpoint.Checkpoint.update", lambda _, __, s: seen.append(s["weights"])
    )
    short = cgmmd.make("cgmmd_paper", steps=100).fit(x, y).network.state_dict()
    cgmmd.make("cgmmd_paper", steps=200).fit(x, y)

    assert all(torch.equal(short[name], seen[1][f"0.{name}"]) for name in short)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [n for n in built_in() if n.startswith("paper/") and "ima" not in n]
)
def test_each_figure_of_the_paper_is_drawn(name):
    assert run(f"--suite {name} --seeds 2 --n-train 200,300 --set cgmmd_paper.steps=20") == 0
    assert Path(f"reports/local/{read_suites(name)[0].table.name}.pdf").stat().st_size > 5000

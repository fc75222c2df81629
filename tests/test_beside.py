"""Records from other commits, folders and machines in one table."""

import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from test_report import record

import cgmmd
from benchmarks.cli import main
from benchmarks.metrics import METRICS
from benchmarks.report.comparison import comparisons
from benchmarks.report.document import Plot
from benchmarks.report.entries import Column
from benchmarks.report.plots.charts import front
from benchmarks.report.sections import setting_section
from benchmarks.store import Store
from benchmarks.store.beside import Beside, pack
from benchmarks.tasks.base import make_task

ROOT = Path(__file__).parents[1]
HERE, THERE = {"processor": "A", "cores": 2}, {"processor": "B", "cores": 2}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])


def scored(method, c2st=0.6, seconds=1.0, **fields):
    scores = {"c2st": c2st, "fit_seconds": seconds, "seconds_per_batch": seconds}
    usual = {"task_version": 1, "metric_versions": dict.fromkeys(scores, 1), "hardware": HERE}

    return record(method, scores=scores, **usual | fields)[1]


def texts(comparison, metric):
    entries = Column(metric).entries(comparison)
    return {r.name: e.text + "*" * e.is_tied for r, e in zip(comparison.rows, entries, strict=True)}


def test_one_version_is_one_table_whatever_the_commit():
    records = [
        scored("a", exam_source="one", commit="1", created="3"),
        scored("b", exam_source="two", commit="2", created="2"),
        scored("c", exam_source="two", task_version=0, metric_versions={}, created="1"),
    ]

    assert [[row.name for row in c.rows] for c in comparisons(records)] == [["a", "b"], ["c"]]


def test_a_score_of_an_older_metric_is_left_out_and_the_others_stay():
    newer = {"c2st": 2, "fit_seconds": 1, "seconds_per_batch": 1}
    (found,) = comparisons([scored("a", 0.7, metric_versions=newer), scored("b", 0.5, seconds=2)])

    assert texts(found, "c2st") == {"a": "0.7000", "b": "–"}
    assert texts(found, "fit_seconds") == {"a": "1*", "b": "2"}
    assert "b has an older version of c2st, which is left out." in setting_section(found).notes


@pytest.mark.parametrize(
    ("fields", "is_ranked"),
    [
        ({"hardware": THERE}, False),
        ({"beside": "theirs", "host": "another"}, False),
        ({"beside": "published"}, False),
        ({"beside": "yesterday", "host": "mine"}, True),
    ],
)
def test_times_from_another_machine_are_marked_and_not_ranked(fields, is_ranked):
    own = [scored(m, 0.7, s, host="mine", created="2") for m, s in (("a", 5), ("b", 9))]
    (found,) = comparisons([*own, scored("fast", 0.6, 1, created="1", **fields)])
    (edge,) = [
        line
        for line in front(Plot("", "", "", [found], "c2st")).axes[0].lines
        if line.get_drawstyle() != "default"
    ]

    assert texts(found, "c2st")["fast"] == "0.6000*"
    assert texts(found, "fit_seconds") == (
        {"fast": "1*", "a": "5", "b": "9"} if is_ranked else {"fast": "1 ‡", "a": "5*", "b": "9"}
    )
    assert edge.get_xdata()[0] == pytest.approx(1 if is_ranked else 5)


def test_a_method_that_loses_to_ignoring_x_is_flagged():
    (found,) = comparisons([scored("a", 0.9), scored("b", 0.6), scored("marginal", 0.78)])

    assert texts(found, "c2st") == {"b": "0.6000*", "a": "0.9000 !", "marginal": "0.7800"}
    assert any("worse than that of marginal" in note for note in setting_section(found).notes)


def test_beside_takes_only_what_is_comparable():
    offered = [
        scored("a"),
        scored("on_a_gpu", device="cuda"),
        scored("older", task_version=0),
        scored("smaller", n_train=5),
    ]
    own = [scored("a", created="1")]
    (found,) = comparisons(own + Beside("theirs", offered).matching(own))

    assert {row.name for row in found.rows} == {"a", "a (theirs)", "on_a_gpu"}
    assert Beside("itself", own).matching(own) == []

    with pytest.warns(cgmmd.Notice, match="another version of the task"):
        assert Beside("theirs", offered[2:]).matching(own) == []


def test_a_folder_of_images_stands_beside_a_run_and_is_not_changed(capsys):
    words = "run --task digits_denoise --preset smoke --device cpu --jobs 0 --methods"
    main(f"{words} marginal --results theirs --reports unused".split())
    before = {path: path.stat().st_mtime_ns for path in Path("theirs").rglob("*")}

    assert main(f"{words} regression --beside theirs".split()) == 0
    assert {*pd.read_csv("reports/local/report.csv").method} == {"marginal", "regression"}
    assert {*pd.read_csv("results/local/scores.csv").method} == {"regression"}
    assert Path(Beside.read("theirs").records[0].details["grid"]).is_file()
    assert {path: path.stat().st_mtime_ns for path in Path("theirs").rglob("*")} == before


def test_a_table_goes_by_its_data_and_not_by_its_path(capsys):
    for name, step in (("a.csv", 1), ("copy.csv", 1), ("other.csv", 2)):
        pd.DataFrame({"x": range(100, 160), "y": range(0, 60 * step, step)}).to_csv(name)

    words = "run --target y --preset smoke --device cpu --jobs 0 --methods marginal --data"
    main(f"{words} a.csv --results theirs".split())

    assert main(f"{words} other.csv --beside theirs".split()) == 2
    assert main(f"{words} copy.csv --beside theirs".split()) == 0
    assert "marginal (theirs)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--task two_moons --beside nowhere", "nowhere has no records"),
        ("--task helix --beside published", "two_moons: 10,000 pairs, preset cpu"),
        ("--task two_moons --n-train 77 --beside published", "two_moons: 10,000 pairs"),
    ],
)
def test_a_run_with_nothing_to_stand_beside_is_refused_before_it_trains(capsys, words, message):
    assert main(f"run --methods marginal --jobs 0 {words}".split()) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())


def test_the_shipped_records_are_the_committed_ones_at_todays_versions():
    pack(Store(ROOT / "results/published").read_all(), Path("packed.gz"))
    shipped = Beside.read("published").records
    lines = pd.read_json("packed.gz", lines=True, precise_float=True).scores.tolist()

    assert lines == [each.scores for each in shipped]

    for task in ("two_moons", "gaussian_mixture"):
        own = [each for each in shipped if each.task == task]

        assert {each.method for each in own} == {*cgmmd.available()}
        assert {each.task_version for each in own} == {make_task(task).version}
        assert all(METRICS[m].version == v for r in own for m, v in r.metric_versions.items())


def test_a_report_beside_the_published_records_prints_the_papers_figures(monkeypatch, capsys):
    monkeypatch.setattr("benchmarks.report.writing.write_figure", lambda *_: None)
    (path,) = ROOT.glob("results/published/records/two_moons/marginal-*.json")
    Path("mine/records/two_moons").mkdir(parents=True)
    own = Path(shutil.copy(path, "mine/records/two_moons"))
    own.write_text(json.dumps(json.loads(own.read_text()) | {"method": "own.py:Mine"}))

    assert main(["report", "mine", "--beside", "published"]) == 0

    table = pd.read_csv("reports/local/report.csv").query("metric == 'fit_seconds'")
    printed = capsys.readouterr().out

    assert table.query("not other_machine").method.tolist() == ["own.py:Mine"]
    assert len(table) == len(cgmmd.available())  # with Mine, and without snpe_sequential
    assert "Lueckmann et al. (2021)" in printed
    assert "0.713" in printed  # their NLE

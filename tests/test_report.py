"""Ties, the Pareto front, and the report in each of its formats."""

import shutil
import subprocess
from base64 import b64decode
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import rc_context
from PIL import Image, ImageColor
from playwright.sync_api import sync_playwright
from scipy.stats import ttest_rel
from skimage.color import deltaE_ciede2000, rgb2lab

import benchmarks
import cgmmd
from benchmarks.cells import Cell
from benchmarks.cli import main
from benchmarks.metrics import picture
from benchmarks.report.colors import COLORS, FOR_PLUGINS, color_of
from benchmarks.report.comparison import Estimate, comparisons
from benchmarks.report.document import Plot, Section
from benchmarks.report.entries import Column
from benchmarks.report.latex import as_document
from benchmarks.report.plots import STYLE, compact, render
from benchmarks.report.plots.charts import Point, front, pareto
from benchmarks.report.sections import winners
from benchmarks.store import Record, Store
from benchmarks.trial import Exam, Trial

ROOT = Path(__file__).parents[1]
VISIONS = {  # Machado, Oliveira and Fernandes (2009), at full severity
    "normal": np.eye(3),
    "protanopia": [0.152, 1.053, -0.205, 0.115, 0.786, 0.099, -0.004, -0.048, 1.052],
    "deuteranopia": [0.367, 0.861, -0.228, 0.280, 0.673, 0.047, -0.012, 0.043, 0.969],
    "tritanopia": [1.256, -0.077, -0.179, -0.078, 0.931, 0.148, 0.005, 0.691, 0.304],
}
NASTY = "=<script>alert(1)</script> & 100% of $x_1^{2}$ | *[é]* \\ 试"
SUITE = f"""
[[grids]]
tasks = ["helix"]
methods = ["mdn", "cgmmd", "marginal", "snpe_sequential", "gcds"]
n_train = [100, 200]
seeds = 2
options.gcds.learning_rate = 1e30

[[grids]]
title = '{NASTY}'
tasks = ["helix"]
methods = ["mdn"]
n_train = [100]
options.mdn.generator = "chain"

[table]
name = "mine"
title = '{NASTY}'
caption = '{NASTY}'
metrics = ["c2st", "fit_seconds"]
blocks = "metrics"
figure = "sizes"
"""


def record(method, seed=0, **fields):
    cell = Cell(fields.pop("task", "helix"), method, fields.pop("preset", "cpu"), seed=seed)
    constant = dict.fromkeys(("source", "exam_source", "created"), "")

    usual = {**cell.identity, **constant, "status": "ok", "scores": {}, "details": {}}

    return cell, Record(**usual | fields)


def tied(metric, **scores):
    records = [
        record(method, seed, scores={metric: value})[1]
        for method, values in scores.items()
        for seed, value in enumerate(values)
    ]

    return [row.name for row in comparisons(records)[0].tied(metric)]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    (suite := (folder := tmp_path_factory.mktemp("run")) / "suite.toml").write_text(SUITE, "utf-8")
    places = f"--suite {suite} --results {folder}/results --reports {folder}/reports"

    assert main(f"run {places} --preset smoke --device cpu --jobs 0".split()) == 1

    return folder / "reports"


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed.")

    with sync_playwright() as playwright:
        offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=path, args=offline)


@pytest.mark.parametrize(("metric", "sign"), [("mmd", 1), ("psnr", -1), ("c2st", 1)])
def test_a_tie_is_what_a_paired_t_test_cannot_tell_apart(metric, sign):
    rng, outcomes = np.random.default_rng(0), set()

    for seeds in [2, 3, 5] * 20:
        best = 5 + rng.normal(size=seeds)
        other = best + sign * rng.gamma(1, size=seeds)
        is_level = ttest_rel(sign * other, sign * best, alternative="greater").pvalue >= 0.05
        outcomes.add(is_level)

        assert tied(metric, a=other, b=best) == ["b", "a"][: 1 + is_level]

    assert outcomes == {False, True}


def test_ties_without_seeds_references_and_noisy_stragglers():
    assert tied("c2st", a=[0.6], b=[0.605], c=[0.62], oracle=[0.5]) == ["a", "b"]
    assert tied("fit_seconds", a=[10], b=[10.5], c=[12], marginal=[0.1]) == ["a", "b"]
    assert tied("mmd", a=[1, 2, 3], b=[2, 3, 4], noisy=[0, 0, 30]) == ["a"]
    assert tied("spread_ratio", low=[0.7, 0.71, 0.69], high=[1.1, 1.11, 1.1]) == ["high"]


def test_a_c2st_that_is_only_a_bound_wins_nothing(tmp_path):
    store, times = Store(tmp_path), {"fit_seconds": 1, "seconds_per_batch": 1}

    for method, score in {"few": 0.55, "mdn": 0.7, "maf": 0.8}.items():
        scores = {"c2st": score, "c2st_is_a_bound": int(method == "few"), **times}
        store.write(*record(method, scores=scores))

    (comparison,) = comparisons(store.read_all())
    entries = Column("c2st").entries(comparison)
    figure = front(Plot("front", "front", "", [comparison], "c2st"))

    assert [e.text for e in entries] == ["0.7000", "0.8000", "≥ 0.5500"]
    assert [e.is_tied for e in entries] == [True, False, False]
    assert [text.get_text() for text in figure.legends[0].texts] == ["mdn", "maf"]
    assert winners([comparison]).sheets[0].rows[0][1].text == "mdn"


def test_every_csv_file_flags_a_bound(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.report.writing.write_figure", lambda *_: (1, 1))
    shutil.copytree(ROOT / "results/leaderboard/records/slcp", tmp_path / "records/slcp")
    shutil.copytree(ROOT / "results/leaderboard/tables", tmp_path / "tables")
    scores = pd.DataFrame(
        r.identity | r.scores for r in Store(tmp_path).read_all() if r.preset == "cpu"
    )
    expected = set(scores.query("c2st_is_a_bound == 1").method)

    assert main(["report", str(tmp_path), "--reports", str(tmp_path)]) == 0

    summary = pd.read_csv(tmp_path / "report.csv").query("is_a_bound")
    table = pd.read_csv(tmp_path / "leaderboard.csv").query("c2st_is_a_bound")

    assert "quantile_forest" in expected
    assert set(summary.method) == {name.split()[0] for name in table.method} == expected
    assert set(summary.metric) == {"c2st"}


def test_a_winner_has_a_rival_and_its_larger_budget_is_told():
    def comparison(*methods):
        pairs = {"snpe_sequential": 10_000}
        scores = {m: {"c2st": 0.6, "training_pairs": pairs.get(m, 1000)} for m in methods}
        return comparisons(record(m, n_train=1000, scores=scores[m])[1] for m in methods)

    assert not winners(comparison("snpe_sequential", "marginal")).sheets
    assert not winners(comparison("mdn", "maf")).notes
    assert winners(comparison("snpe_sequential", "maf")).notes == [
        "snpe_sequential had 1,000 pairs for each observation, and 10,000 in all."
    ]


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), min_size=1, unique=True))
def test_the_front_is_what_nothing_dominates(pairs):
    points = [Point(seconds, Estimate(score, None), None) for seconds, score in pairs]
    free = [a for a in pairs if not any(b != a and b[0] <= a[0] and b[1] >= a[1] for b in pairs)]

    assert [(p.seconds, p.score.mean) for p in pareto(points, "psnr")] == sorted(free)


@pytest.mark.parametrize("vision", VISIONS.values(), ids=VISIONS)
def test_all_colours_stay_apart_for_the_colour_blind(vision):
    colors = [*(COLORS[name] for name in cgmmd.available()), *FOR_PLUGINS]
    linear = (np.array([*map(ImageColor.getrgb, colors)]) / 255) ** 2.2
    seen = rgb2lab((linear @ np.reshape(vision, (3, 3)).T).clip(0, 1) ** (1 / 2.2))

    assert min(deltaE_ciede2000(a, b) for a, b in combinations(seen, 2)) > 9


def test_a_method_has_its_colour_in_every_figure(report):
    for path in report.glob("*.png"):
        pixels = np.array(
            [color for _, color in Image.open(path).convert("RGB").getcolors(1 << 24)]
        )

        for method in ("cgmmd", "mdn"):
            nearest = np.abs(pixels - ImageColor.getrgb(color_of(method)))
            assert nearest.max(axis=1).min() <= 6, path.name


@pytest.mark.parametrize("kind", ["front", "sizes", "seeds", "ranks"])
def test_users_text_stays_text_in_a_figure(kind, tmp_path):
    name, scores = r"_cost_$_per_$ \frac", {"c2st": 0.6, "seconds_per_batch": 1}
    fields = {"task": name * 4, "scores": scores, "details": {"rank_counts": [3, 4]}}
    found = comparisons(record(method, **fields)[1] for method in (name, "mdn"))

    assert render(Plot("", kind, found[0].title, found, "c2st"), tmp_path, "").pdf

    if kind == "front":
        with rc_context(STYLE):
            legend = front(Plot("", kind, "", found, "c2st")).legends[0]

        assert name in [text.get_text() for text in legend.texts]


@pytest.mark.parametrize(("channels", "mode"), [(1, "P"), (3, "RGB")])
def test_a_palette_changes_no_colour_that_shows(channels, mode):
    pixels = (
        np.random.default_rng(0).integers(256, size=(64, 64, channels)).repeat(3 // channels, 2)
    )
    kept = compact(Image.fromarray(pixels.astype(np.uint8)))

    assert kept.mode == mode
    assert np.abs(np.asarray(kept.convert("RGB")) - pixels).max() <= 6


@pytest.mark.parametrize("targets", [1, 3])
def test_stored_draws_are_the_real_ones_to_a_pixel(targets):
    class Shifted(benchmarks.Task):
        observations = torch.tensor([[1000.0]])

        def conditional(self, x, n):
            return x[:, None] + torch.rand(len(x), n, targets) / 10

        def _pairs(self, n):
            return (x := 1000 + torch.rand(n, 1)), self.conditional(x, 1)[:, 0]

    task = Shifted()
    sampler = cgmmd.make("oracle", conditional=task.conditional).fit(*task.pairs(50))
    trial = Trial(task, Exam.of(task, 0, False), [sampler], 0)
    (view,) = picture.measure(trial)["picture"]["views"]
    low, high = np.array(view["window"].split(), float)[[0, 2]]
    levels = np.frombuffer(b64decode(view["draws"]), np.uint8)[::2]
    stored, real = low + (high - low) * (levels - 0.5) / 254, trial.draws[0, : len(levels), 0]

    assert np.sort(stored) == pytest.approx(real.sort().values.numpy(), abs=(high - low) / 200)


def test_every_figure_has_two_formats_and_is_drawn_once(report):
    figures = {path: path.stat().st_mtime_ns for path in report.glob("*.p[nd][gf]")}
    kinds = {path.stem.rpartition("-")[2] for path in figures}

    assert kinds == {"mine", "seeds", "front", "draws", "ranks"}
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in figures)
    assert main(["report", str(report.parent / "results"), "--reports", str(report)]) == 0
    assert figures == {path: path.stat().st_mtime_ns for path in figures}


def test_the_summary_is_that_of_pandas(report):
    scores = pd.read_csv(report.parent / "results/scores.csv").query("method == 'cgmmd'")
    summary = pd.read_csv(report / "report.csv").query("method == 'cgmmd'")
    expected = scores.groupby(["n_train", "metric"]).value.agg(["mean", "sem"])
    found = summary.set_index(["n_train", "metric"]).sort_index()[["mean", "standard_error"]]

    assert found.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-5, abs=1e-12)
    assert f"'{NASTY}" in pd.read_csv(report / "mine.csv").method.tolist()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed.")
@pytest.mark.parametrize("name", ["report", "mine", "helix-n100-smoke-on-cpu"])
def test_the_latex_compiles(report, tmp_path, name):
    source = (report / f"{name}.tex").read_text("utf-8")

    if name != "report":
        start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        assert f"\\label{{tab:{name}}}" in source
        assert "Marked entries are the best" in source.partition(r"\label")[0]
        source = f"{start}\n{source}\\end{{document}}"

    (tmp_path / "paper.tex").write_text(source, "utf-8")
    command = "pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")

    assert result.returncode == 0, result.stdout[-1000:]
    assert r"\toprule" in source
    assert r"100\% of \$x\_1" in source


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed.")
def test_a_long_path_stays_on_the_page(tmp_path):
    path = "/folder" * 30
    (tmp_path / "a.tex").write_text(as_document([Section("a", path, notes=[path])]), "utf-8")
    command = "pdflatex", "-interaction=nonstopmode", "a.tex"

    assert b"Overfull" not in subprocess.check_output(command, cwd=tmp_path)


def test_the_page_works_offline_and_keeps_text_as_text(report, browser):
    page, events = browser.new_context(offline=True).new_page(), []

    for event in ("dialog", "pageerror", "requestfailed"):
        page.on(event, lambda what: events.append(what))

    page.goto((report / "index.html").as_uri())
    links = page.eval_on_selector_all("a", "all => all.map(a => a.getAttribute('href'))")
    widths = page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)")

    assert not events
    assert len(widths) == 9
    assert all(widths)
    assert all(page.locator(to).count() if to[0] == "#" else (report / to).exists() for to in links)
    assert page.inner_text("#mine h2") == NASTY
    assert page.locator("#mine td.tied").count() >= 4
    assert "Training diverged" in page.inner_text("#unscored")
    assert "The task has no prior" in page.inner_text("#unscored")
    assert "cgmmd run --suite" in page.inner_text("#provenance")
    assert torch.__version__ in page.inner_text("#provenance")


def test_a_click_sorts_a_table(report, browser):
    (page := browser.new_page()).goto((report / "index.html").as_uri())
    table = page.locator("section[id^=helix-n100] table").first

    def after_a_click(heading, column):
        table.get_by_role("button", name=heading).first.click()
        return table.locator(f"td:nth-child({column})").all_inner_texts()

    for is_reversed in (False, True):
        *texts, missing, also_missing = after_a_click("mmd", 4)
        values = [float(text.split()[0]) for text in texts]

        assert values == sorted(values, reverse=is_reversed)
        assert len({*values}) >= 3  # so briefly trained, cgmmd and mdn keep the same linear fit
        assert (len(values), missing, also_missing) == (4, "–", "–")

    assert after_a_click("method", 1)[1:4] == ["cgmmd", "gcds learning_rate=1e+30", "marginal"]


def test_rows_and_files_keep_apart_what_only_their_long_names_do():
    methods = "a/own.py:Own", "b/own.py:Own", "a/own.py:Other", "mdn", "maf"
    titles = "", "", "", "Mine", "Mine"
    tasks = [f"{start}/{'long' * 30}/own.py:task" for start in "ab"]
    pairs = [(task, *named) for task in tasks for named in zip(methods, titles, strict=True)]
    first, second = comparisons(record(m, task=task, title=title)[1] for task, m, title in pairs)

    assert {row.name for row in first.rows} == {*methods[:2], "Other", "Mine: mdn", "Mine: maf"}
    assert first.file_name != second.file_name


def test_smoke_runs_fill_the_matrix_and_no_table(tmp_path):
    store, scores = Store(tmp_path), {"scores": {"c2st": 0.6}}
    store.write(*record("cgmmd", **scores))
    store.write(*record("cgmmd", preset="smoke", **scores))
    store.write(*record("mdn", preset="smoke", **scores))
    store.write(*record("mdn", task="slcp", status="skipped", reason="No data."))
    store.write(*record("wgan", task="slcp", status="failed", reason="Diverged."))

    assert main(["report", str(tmp_path), "--reports", str(tmp_path)]) == 0

    text = (tmp_path / "report.md").read_text("utf-8")

    assert "| helix | **full** | smoke | – |\n| slcp | – | skip 2 | failed 1 |" in text
    assert "| 2 | skipped | No data. | mdn | slcp | 1 |" in text
    assert "preset smoke" not in text


@pytest.mark.parametrize("name", sorted({p.name for p in ROOT.glob("reports/*/")} - {"local"}))
def test_a_committed_table_is_that_of_the_committed_records(name, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.report.writing.write_figure", lambda *_: (1, 1))
    shutil.copytree(
        ROOT / "results" / name, tmp_path / "in", ignore=shutil.ignore_patterns("models")
    )

    assert main(["report", str(tmp_path / "in"), "--reports", str(tmp_path)]) == 0

    tables = [p for p in (ROOT / "reports" / name).iterdir() if p.suffix in (".md", ".tex", ".csv")]

    assert tables
    assert [p.name for p in tables if p.read_bytes() != (tmp_path / p.name).read_bytes()] == []

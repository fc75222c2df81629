"""PSNR and SSIM, suites, and image tasks through the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import cgmmd
from baselines.diffusion import Diffusion
from benchmarks.cli import main
from benchmarks.metrics.pixels import psnr, ssim
from benchmarks.store import Store
from benchmarks.tasks.images.mnist import FILES, FashionMNIST

SUITE = """
[[grids]]
tasks = ["folder_denoise"]
methods = ["marginal", "regression"]
options.folder_denoise = { path = "album", size = 16 }

[table]
name = "mine"
caption = "100% of R&D_1"
metrics = ["psnr", "network_calls"]
printed_in = "a paper"
printed."=theirs" = { psnr = 13.326 }
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(words):
    return main(f"run --preset smoke --device cpu --jobs 0 {words}".split())


def records():
    return {(r.task, r.method): r for r in Store("results/local").read_all()}


@pytest.mark.parametrize("metric", [psnr, ssim])
def test_a_score_is_the_same_in_any_range_and_batch(metric):
    truth, draws = torch.randint(256, (2, 64, 3, 12, 12), dtype=torch.uint8)
    draws[0] = truth[0]
    score = metric(truth, draws, (0, 255))
    singly = [metric(a[None], b[None], (0, 255))[0] for a, b in zip(truth, draws, strict=True)]

    assert np.isfinite(score).all()
    assert metric(truth / 255, draws / 255, (0, 1)) == pytest.approx(score, abs=1e-5)
    assert metric(truth / 127.5 - 1, draws / 127.5 - 1, (-1, 1)) == pytest.approx(score, abs=1e-5)
    assert singly == pytest.approx(score)


def test_flat_images_have_the_scores_of_the_formulas():
    truth = torch.full((2, 1, 8, 8), 0.5)
    draws = truth + torch.tensor([0.1, 0.01]).view(2, 1, 1, 1)
    luminance = [(2 * 0.5 * b + 1e-4) / (0.25 + b**2 + 1e-4) for b in (0.6, 0.51)]

    assert psnr(truth, draws, (0, 1)) == pytest.approx([20, 40], abs=1e-4)
    assert ssim(truth, draws, (0, 1)) == pytest.approx(luminance)


def test_a_folder_named_like_a_number_is_scored_and_pictured(album):
    album.rename("2024")

    assert run("--task folder_inpaint --methods cgmmd,snpe --set folder_inpaint.path=2024") == 0

    ours, flow = records().values()
    grid = np.asarray(Image.open(Path("results/local", ours.details["grid"])))

    assert {"psnr", "ssim", "psnr_of_mean", "spread_ratio", "ecmmd"} < {*ours.scores}
    assert (ours.n_train, flow.status) == (24, "skipped")
    assert "at most 2,048 values" in flow.reason
    assert grid.shape == (6 * 64, 7 * 64, 3)
    assert np.array_equal(grid[:, :32], grid[:, 128:160])  # a draw is shown with its left half
    assert len(list(Path("reports/local").glob("*-grids.png"))) == 1


def test_more_pairs_than_pictures_is_a_wrong_call(album, capsys):
    assert (
        run("--task folder_denoise --methods cgmmd --n-train 25 --set folder_denoise.path=album")
        == 2
    )
    assert "has 24 training pairs" in capsys.readouterr().err


@pytest.mark.parametrize(
    "words", ["diffusion,distilled_diffusion --force", "distilled_diffusion,diffusion"]
)
def test_both_diffusion_rows_train_one_teacher(album, monkeypatch, words):
    learn, trained = Diffusion._learn, []
    monkeypatch.setattr(Diffusion, "_learn", lambda *a: trained.append(learn(*a)))
    options = "--set folder_denoise.path=album --set folder_denoise.size=16"

    assert run(f"--task folder_denoise {options} --methods {words}") == 0

    teacher, student = (record.scores["fit_seconds"] for record in records().values())

    assert len(trained) == 1
    assert student > teacher


def test_a_suite_writes_its_table_three_ways_and_a_report_does_so_again(album):
    Path("suite.toml").write_text(SUITE, encoding="utf-8-sig", newline="\r\n")

    assert run("--suite suite.toml") == main(["report", "results/local", "--reports", "again"]) == 0

    texts = {
        end: Path(f"reports/local/mine.{end}").read_text("utf-8") for end in ("md", "tex", "csv")
    }
    table, value = (
        pd.read_csv("again/mine.csv"),
        records()["folder_denoise", "marginal"].scores["psnr"],
    )

    assert all(Path(f"again/mine.{end}").read_text("utf-8") == texts[end] for end in texts)
    assert table.source.tolist() == ["measured", "measured", "printed"]
    assert table.method.tolist() == ["marginal", "regression", "'=theirs"]
    assert table.psnr[[0, 2]].tolist() == pytest.approx([value, 13.326])
    assert f"marginal & 1 & {value:.2f} & 0 \\\\" in texts["tex"]
    assert r"100\% of R\&D\_1" in texts["tex"]
    assert "## As printed in a paper" in texts["md"]


def test_flags_override_a_suite(album):
    Path("suite.toml").write_text(SUITE)
    run("--suite suite.toml --methods mdn --n-train 20 --set folder_denoise.sigma=1")
    (record,) = records().values()

    assert (record.method, record.n_train) == ("mdn", 20)
    assert record.task_variant == "path=album sigma=1.0 size=16"


def test_retiming_changes_the_generation_times_alone(album):
    Path("suite.toml").write_text(SUITE)
    before, after = ((run(f"--suite suite.toml {w}"), records())[1] for w in ("", "--retime"))

    for key, record in before.items():
        changed = {
            name for name, value in record.scores.items() if after[key].scores[name] != value
        }
        assert changed == {"seconds_per_batch", "seconds_per_sample"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[table]", "[table", "not TOML"),
        ("methods =", "method =", "grids.0.method: Extra inputs"),
        ('"marginal"', '"marginl"', "Did you mean 'marginal'"),
        ("options.folder_denoise", "options.folder_denois", "Did you mean 'folder_denoise'"),
        ("size =", "sise =", "Did you mean 'size'"),
        ('"psnr",', '"pnsr",', "Did you mean 'psnr'"),
        ('"mine"', '"../mine"', "table.name"),
    ],
)
def test_a_wrong_suite_is_a_wrong_call(album, capsys, old, new, message):
    Path("suite.toml").write_text(SUITE.replace(old, new))

    assert run("--suite suite.toml") == 2
    assert message in capsys.readouterr().err
    assert not Path("results").exists()


@pytest.mark.slow
def test_table_1_runs_on_real_mnist(real_data):
    assert run("--suite table1 --n-train 50") == 0

    table = pd.read_csv("reports/local/table1.csv")

    assert table.source.value_counts().to_dict() == {"measured": 12, "printed": 3}
    assert table.iloc[:, 3:7].notna().all(axis=None)


def test_the_papers_settings_reach_cgmmd_paper_alone(real_data):
    assert run("--task mnist_class --methods cgmmd,cgmmd_paper") == 0
    assert [record.options["graph"] for record in records().values()] == ["groups", "discrete"]


@pytest.mark.slow
@pytest.mark.parametrize("method", cgmmd.available())
@pytest.mark.parametrize("task", ["mnist_class", "mnist_superres", "fashion_inpaint"])
def test_every_method_runs_on_images(real_data, task, method):
    if task == "fashion_inpaint" and not FashionMNIST.local_file(FILES[0]):
        pytest.skip("Fashion-MNIST is not installed.")

    assert run(f"--task {task} --methods {method} --n-train 100") == 0

    skipped = ("oracle", "snpe_sequential", "quantile_forest", "boosted_trees")
    expected = "skipped" if method in skipped else "ok"

    assert records()[task, method].status == expected


@pytest.mark.slow
@pytest.mark.network
def test_the_papers_stl10_pipeline_runs_on_files_in_its_layout(tmp_path, monkeypatch):
    (folder := tmp_path / "stl10_binary").mkdir()
    monkeypatch.setenv("CGMMD_DATA", str(tmp_path))

    for split in ("train", "test"):
        (folder / f"{split}_X.bin").write_bytes(np.random.default_rng(0).bytes(12 * 3 * 96 * 96))
        (folder / f"{split}_y.bin").write_bytes(bytes(12))

    assert run("--task stl10_superres --methods cgmmd_paper") == 0

    (path,) = Path("results/local/records").rglob("*.json")
    options = json.loads(path.read_text())["options"]

    assert (options["embedding"], options["l1"]) == ("resnet18", 0.1)

"""The examples run, and plugins work from files and from entry points."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cgmmd
from benchmarks.cli import main
from benchmarks.plugins import method_class
from cgmmd.storage.files import read_model, write_model

EXAMPLES = Path(__file__).parents[1] / "examples"
METHOD = f"{EXAMPLES}/plugin/linear_gaussian.py:LinearGaussian"
TASK = f"{EXAMPLES}/plugin/projectile.py:projectile"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_a_script_prints_numbers(script, capsys):
    runpy.run_path(str(script))
    printed = capsys.readouterr().out

    assert any(map(str.isdigit, printed))
    assert "nan" not in printed


def test_the_example_method_keeps_the_contract():
    cgmmd.testing.check_sampler(method_class(METHOD))


def test_a_method_and_a_task_run_from_their_files(capsys):
    words = ["run", "--task", TASK, "--methods", f"{METHOD},marginal", "--n-train", "500"]

    assert main([*words, "--set", "LinearGaussian.ridge=0.01"]) == 0

    crps = pd.read_csv("results/local/scores.csv").query("metric == 'crps'").set_index("method")

    assert crps.value[METHOD] < 0.7 * crps.value["marginal"]
    assert crps.method_variant[METHOD] == "ridge=0.01"


def test_the_package_installs_and_a_broken_plugin_harms_no_other(tmp_path):
    shutil.copytree(EXAMPLES / "plugin", "source")
    offline = "--no-deps", "--no-index", "--no-build-isolation"
    install = "-m", "pip", "install", "-q", *offline, "--target", "site", "./source"
    subprocess.run([sys.executable, *install], check=True)

    (broken := tmp_path / "site" / "broken-1.dist-info").mkdir()
    (broken / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (broken / "entry_points.txt").write_text("[cgmmd.samplers]\nbroken = faulty:Method\n")
    (tmp_path / "site" / "faulty.py").write_text("1 / 0")

    script = """
from benchmarks.cli import main
run = "run --jobs 0 --preset smoke --task projectile --methods "
for name in ("helix", "linear_gaussian"):
    main(["list", name])
print([main(words.split()) for words in ("list", run + "linear_gaussian", run + "broken")])
"""
    settings = {"env": {**os.environ, "PYTHONPATH": "site"}, "capture_output": True, "text": True}
    printed = subprocess.run([sys.executable, "-c", script], **settings).stdout

    assert printed.endswith("[0, 0, 2]\n")
    assert "'broken' fails to import: ZeroDivisionError" in printed
    assert all(text in printed for text in ("projectile", "ridge = 0.001", "sigma = 0.2", "table1"))


@pytest.mark.parametrize(
    ("code", "name", "message"),
    [
        ("def f(:", "own.py:Own", "own.py fails to import: SyntaxError"),
        ("class Own: pass", "own.py:Own", "not a subclass of cgmmd.Sampler"),
        ("class Own: pass", "own.py:Onw", "Did you mean 'Own'"),
        ("import cgmmd\nclass Own(cgmmd.Sampler): pass", "own.py:Own", "lacks _draw and _train"),
        ("", "own.py", "own.py:MyClass"),
        ("", "other.py:Own", "no file other.py"),
    ],
)
def test_a_wrong_file_is_explained(capsys, code, name, message):
    Path("own.py").write_text(code)

    assert main(["run", "--task", "helix", "--methods", name]) == 2
    assert message in capsys.readouterr().err


def test_a_model_file_cannot_name_code(capsys):
    np.savez("pairs.npz", x=np.arange(50.0), y=np.sin(np.arange(50)))
    sample = ["sample", "model", "pairs.npz", "--out", "draws.csv"]

    assert main(["fit", "pairs.npz", "--method", METHOD, "--out", "model"]) == 0
    assert main(sample) == 2
    assert "--method FILE.py:CLASS" in capsys.readouterr().err
    assert main([*sample, "--method", METHOD]) == 0

    Path("own.py").write_text("open('ran', 'w').close()")
    header, tensors = read_model("model")

    for name in ("own.py:Own", "own:Own"):
        write_model("model", header | {"method": name}, tensors)

        assert main(sample) == 2
        assert not Path("ran").exists()


def test_neighbours_with_one_name_are_refused(capsys):
    for folder in map(Path, ("old", "new")):
        folder.mkdir()
        (folder / "own_helper.py").touch()
        (folder / "own.py").write_text("import own_helper\nfrom baselines.marginal import Marginal")

    assert (
        main(["run", "--task", "helix", "--methods", "old/own.py:Marginal,new/own.py:Marginal"])
        == 2
    )
    assert "own_helper.py hides" in capsys.readouterr().err


def test_an_edit_during_a_run_waits_for_the_next_run():
    code = "import pathlib\nfrom baselines.marginal import Marginal\n"
    Path("own.py").write_text(code + "pathlib.Path(__file__).write_text('1 / 0')")
    words = "run --task helix --methods own.py:Marginal --preset smoke --seeds 2 --jobs 0"

    assert [main(words.split()) for _ in range(2)] == [0, 2]

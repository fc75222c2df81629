"""The examples of the README and the manual run, and their links lead somewhere."""

import re
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cgmmd
from benchmarks.cli import main
from benchmarks.suites import built_in

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMAND = r"(?:^|&& \.venv/bin/)(?:OMP_NUM_THREADS=1 )?(?:cgmmd |python -m benchmarks\.)(\w.*)"
MINE = '[[grids]]\ntasks = ["projectile.py:projectile"]\nmethods = ["marginal"]\npreset = "cpu"'


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)

    return [text for kind, text in found if kind == language]


def commands(page):
    """Leaves out synopses, and what needs a cluster or the ten seeds of our own baseline."""
    lines = re.findall(COMMAND, "".join(blocks(page, "")), re.MULTILINE)

    return [line for line in lines if not re.search(r"\[|\||--scheduler|update --seeds", line)]


def pages_with(parts):
    return pytest.mark.parametrize("page", [*filter(parts, PAGES)], ids=lambda page: page.stem)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


@pages_with(lambda page: blocks(page, "python") and page.stem != "sweeps")  # which needs SLURM
def test_the_python_runs(page, monkeypatch):
    namespace = {"__name__": "example"}

    if page.stem == "simulators":  # whose fits take minutes
        monkeypatch.setattr(cgmmd, "make", partial(cgmmd.make, preset="smoke"))

    for block in blocks(page, "python"):
        exec(compile(block.replace("10_000", "1000"), page, "exec"), namespace)

    assert "cgmmd" in namespace


@pages_with(commands)
def test_the_commands_run(page, album, request, monkeypatch):
    names = ["length", "quality", "alcohol", "body_mass_g"]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 4)), columns=names)

    for name in ("penguins.csv", "new.csv", "winequality-red.csv"):
        table.to_csv(name, index=False)

    album.rename("photos")
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy("examples/plugin/projectile.py", ".")
    Path("mine.toml").write_text(MINE)

    for line in commands(page):
        words = shlex.split(line, comments=True)

        if built_in().keys() & {*words}:
            if "tables" in words:  # whose files are never downloaded
                request.getfixturevalue("real_data")
            words.append("--dry-run")
        elif words[0] in ("run", "fit", "tune"):
            words += ["--preset", "smoke"]
            words += ["--jobs", "0"] * (words[0] == "run" and "--jobs" not in words)
        elif words[0] == "report":
            shutil.copytree(ROOT / words[1], words[1], ignore=shutil.ignore_patterns("models"))
            monkeypatch.setattr("benchmarks.report.writing.write_figure", lambda *_: None)

        assert main(words) == 0, line


def test_the_suite_runs():
    (suite,) = blocks(ROOT / "docs/running.md", "toml")
    Path("mine.toml").write_text(suite)
    words = "run --suite mine.toml --jobs 0 --preset smoke --seeds 1 --n-train 100"

    assert main([*words.split(), "--set", "cgmmd_paper.steps=9", "--set", "cgmmd.width=8"]) == 0
    assert {"curves.png", "figure8.png"} < {path.name for path in Path("reports/local").iterdir()}


@pages_with(None)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / (target or page.name)

        assert path.exists(), target

        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]

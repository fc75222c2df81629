"""The command, installed outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from test_docs import blocks

ROOT = Path(__file__).parents[1]


def call(*words, **settings):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **settings).stdout


@pytest.mark.slow
@pytest.mark.network
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_and_writes_only_its_folders_and_the_cache(tmp_path, source):
    copy, home, work, environment = (tmp_path / name for name in ("copy", "home", "work", "venv"))
    shutil.copytree(
        ROOT, copy, ignore=shutil.ignore_patterns(".*", "*.egg-info", "local", "models")
    )

    if source == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, copy)
        (target,) = tmp_path.glob("*.whl")
    else:
        author = "-c", "user.name=Test", "-c", "user.email=test@example.org"
        for words in (("init",), ("add", "."), (*author, "commit", "-m", "Copy")):
            call("git", *words, cwd=copy)
        target = f"git+{copy.as_uri()}"

    # The new environment borrows the libraries of this one, but not its link to the checkout.
    venv.create(environment, with_pip=True)
    python = environment / "bin" / "python"
    call(python, "-m", "pip", "install", "--no-deps", target)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(copy)

    home.mkdir()
    work.mkdir()
    pip_settings = call(sys.executable, "-m", "pip", "config", "list").splitlines()
    settings = {"cwd": work, "env": {**os.environ, "HOME": home, "XDG_CACHE_HOME": home / "cache"}}
    settings["env"]["PATH"] = environment / "bin"  # pip runs any rustc it finds, which may write

    for key, _, value in (line.partition("=") for line in pip_settings):
        settings["env"][f"PIP_{key.split('.')[-1].upper().replace('-', '_')}"] = value.strip("'")

    job = ["--task", "two_moons", "--methods", "cgmmd,snpe", "--preset", "smoke"]

    assert str(packages) in call(python, "-c", "import cgmmd; print(cgmmd)", **settings)
    assert "c2st" in call(python, "-m", "benchmarks.run", *job, **settings)
    assert "c2st" in call(environment / "bin" / "cgmmd", "report", "results/local", **settings)

    for name in ("reports", "results"):
        shutil.rmtree(work / name)

    (work / "mine.py").write_text(blocks(ROOT / "docs/joining.md", "python")[0])
    (line,) = blocks(ROOT / "docs/joining.md", "console")
    printed = call(environment / "bin" / "cgmmd", *line.split()[1:], **settings)
    (work / "mine.py").unlink()
    print(printed)

    assert all(name in printed for name in ("Nearest", "npe_nsf", "‡", "gaussian_mixture"))
    assert len(list(work.rglob("records/*/*.json"))) == 2
    assert sorted(path.name for path in work.iterdir()) == ["reports", "results"]
    assert {path.relative_to(home).parts[0] for path in home.rglob("*") if path.is_file()} <= {
        "cache"
    }

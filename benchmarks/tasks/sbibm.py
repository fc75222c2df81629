r"""The observations and reference posteriors of sbibm, read as data.

References:
    | Benchmarking Simulation-Based Inference (Lueckmann et al., 2021)
    | https://arxiv.org/abs/2101.04653
"""

import bz2
import hashlib
import subprocess
import sys
import zipfile
from functools import cache, cached_property
from importlib import metadata
from importlib.resources.abc import Traversable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

import numpy as np
import platformdirs
import torch
from torch import Tensor
from torch.distributions import Distribution, Independent, Uniform

from benchmarks.downloads import NotFetched, may_download
from benchmarks.tasks.base import Reference, SimulatorTask

__all__ = ["SbibmTask", "box"]

VERSION = "1.1.0"
WHEEL = f"sbibm-{VERSION}-py2.py3-none-any.whl"
SHA256 = "12ecc6b4d327b92f9225f08faa6405e4274fb8e75943d86a53157d1b1bcfaf74"


class SbibmTask(SimulatorTask):
    r"""A task with sbibm's ten observations, and its 10,000 reference draws at each.

    Attributes:
        folder: The task's folder in sbibm.
        observation_file: The file of an observation.
    """

    is_pure = True  # its files have a fixed checksum
    folder: ClassVar[str]
    observation_file: ClassVar[str] = "observation.csv"

    @cached_property
    def reference(self) -> Reference:
        observations = self.stored(self.observation_file)[:, 0]

        return Reference(observations, self.stored("reference_posterior_samples.csv.bz2"))

    def stored(self, name: str) -> Tensor:
        r"""Reads one table for each observation, to the shape :math:`(10, rows, columns)`."""

        folder = _package() / "tasks" / self.folder / "files"
        tables = []

        for number in range(1, 11):
            raw = (folder / f"num_observation_{number}" / name).read_bytes()
            lines = (bz2.decompress(raw) if name.endswith(".bz2") else raw).splitlines()
            tables.append(np.loadtxt(lines[1:], np.float32, delimiter=",", ndmin=2))

        return torch.from_numpy(np.stack(tables))


def box(bounds: tuple[float, float], features: int) -> Distribution:
    r"""Returns the uniform law on a cube."""

    low, high = (torch.full((features,), side) for side in bounds)

    return Independent(Uniform(low, high, validate_args=False), 1, validate_args=False)


@cache
def _package() -> Traversable:
    r"""Returns the folder of an installed sbibm of the right version, or else of its wheel."""

    for installed in metadata.distributions(name="sbibm"):
        if installed.version == VERSION:
            return Path(str(installed.locate_file("sbibm")))

    wheel = platformdirs.user_cache_path("cgmmd") / WHEEL

    if not (wheel.exists() and _is_intact(wheel)):
        _fetch(wheel)

    return zipfile.Path(wheel, "sbibm/")


def _fetch(wheel: Path) -> None:
    if not may_download():
        raise NotFetched(f"{WHEEL} through pip")

    wheel.parent.mkdir(parents=True, exist_ok=True)

    with TemporaryDirectory(dir=wheel.parent) as folder:
        flags = ["--no-deps", "--only-binary=:all:", "--no-cache-dir", "--retries=1", "--quiet"]
        command = [sys.executable, "-m", "pip", "download", f"sbibm=={VERSION}", "-d", folder]
        result = subprocess.run([*command, *flags], capture_output=True, text=True)
        fetched = Path(folder, WHEEL)

        if not fetched.exists():
            raise FileNotFoundError(
                f"The reference posteriors are in {WHEEL}, which pip could not fetch. Put that "
                f"file in {wheel.parent}, or run `pip install --no-deps sbibm=={VERSION}`.\n"
                f"pip said: {result.stderr.strip()[-300:]}"
            )
        if not _is_intact(fetched):
            raise OSError(f"The {WHEEL} that pip fetched does not have the SHA-256 {SHA256}.")

        fetched.replace(wheel)


def _is_intact(wheel: Path) -> bool:
    return hashlib.sha256(wheel.read_bytes()).hexdigest() == SHA256

r"""The software and the hardware behind a record."""

import hashlib
import os
import platform
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from cgmmd.devices import resolve_device

__all__ = ["describe_environment", "describe_hardware"]

PACKAGES = (
    "cgmmd",
    "torch",
    "numpy",
    "sbi",
    "nflows",
    "diffusers",
    "catboost",
    "engression",
    "quantile-forest",
)


def describe_environment(device: str) -> dict[str, Any]:
    hardware = describe_hardware(resolve_device(device))

    host = hashlib.sha256(platform.node().encode()).hexdigest()[:8]

    return {"versions": _versions(), "commit": _commit(), "hardware": hardware, "host": host}


def describe_hardware(device: torch.device) -> dict[str, Any]:
    return {
        "processor": _processor(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
    }


@cache
def _versions() -> dict[str, str]:
    found = {name: d.version for name in PACKAGES for d in metadata.distributions(name=name)}
    found["torch"] = str(torch.__version__)  # with its build, which a wheel's metadata may omit

    return {"python": platform.python_version(), **found}


@cache
def _commit() -> str | None:
    r"""Returns the commit of a checkout, marked if files differ from it."""

    root = Path(__file__).parents[1]

    if not (root / ".git").exists():
        return None

    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=12"]

    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    except FileNotFoundError:
        return None


@cache
def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))

    return next(names, platform.processor() or platform.machine())

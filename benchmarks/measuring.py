r"""Measuring one module of metrics, for the runner and for :func:`benchmarks.evaluate`."""

from importlib import import_module
from typing import Any

from benchmarks.trial import Trial

__all__ = ["measure"]


def measure(module: str, trial: Trial) -> dict[str, Any]:
    r"""Returns the module's scores and details."""

    try:
        return import_module(f"benchmarks.metrics.{module}").measure(trial)
    except Exception as error:
        error.add_note(f"(while measuring {module})")
        raise

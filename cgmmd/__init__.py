r"""One-shot conditional sampling, and one interface for every conditional sampler."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = [
    "CGMMD",
    "Options",
    "Sampler",
    "available",
    "ecmmd",
    "ecmmd_test",
    "load",
    "make",
    "testing",
]

if TYPE_CHECKING:
    from cgmmd import testing
    from cgmmd.discrepancy import ecmmd, ecmmd_test
    from cgmmd.method import CGMMD
    from cgmmd.options import Options
    from cgmmd.registry import available, load, make
    from cgmmd.sampler import Sampler

# Names load on first use, so that the command line answers without importing torch.
_HOMES = {
    "CGMMD": "method",
    "Options": "options",
    "Sampler": "sampler",
    "available": "registry",
    "ecmmd": "discrepancy",
    "ecmmd_test": "discrepancy",
    "load": "registry",
    "make": "registry",
}


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("cgmmd.testing")
    if name in _HOMES:
        return getattr(import_module(f"cgmmd.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'cgmmd' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

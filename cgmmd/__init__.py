r"""One-shot conditional sampling, and one interface for every conditional sampler."""

from typing import TYPE_CHECKING

from cgmmd.names import lazy_names
from cgmmd.notices import Notice

__all__ = [
    "CGMMD",
    "LogRange",
    "Notice",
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
    from cgmmd.losses.discrepancy import ecmmd, ecmmd_test
    from cgmmd.methods.cgmmd import CGMMD
    from cgmmd.options import LogRange, Options
    from cgmmd.registry import available, load, make
    from cgmmd.sampler import Sampler

_HOMES = {
    "CGMMD": "methods.cgmmd",
    "LogRange": "options",
    "Options": "options",
    "Sampler": "sampler",
    "available": "registry",
    "ecmmd": "losses.discrepancy",
    "ecmmd_test": "losses.discrepancy",
    "load": "registry",
    "make": "registry",
    "testing": "",
}


__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__

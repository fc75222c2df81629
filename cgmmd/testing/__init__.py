r"""The contract that every sampler must keep, as checks that need no test framework."""

from typing import Any

from cgmmd.names import check_name
from cgmmd.registry import sampler_class
from cgmmd.sampler import Sampler
from cgmmd.testing.interface import INTERFACE_CHECKS
from cgmmd.testing.quality import QUALITY_CHECKS
from cgmmd.testing.subject import Subject

__all__ = ["INTERFACE_CHECKS", "QUALITY_CHECKS", "check_sampler", "run_check"]


def check_sampler(method: type[Sampler] | str, /, **options: Any) -> None:
    r"""Runs every check, and raises an `AssertionError` that names each one that fails.

    The interface checks bind every method, and run at the `smoke` preset. The quality checks
    train for real, on 2,000 pairs. A class leaves one out by giving a reason in `exempt`.

    Arguments:
        method: A subclass of :class:`cgmmd.Sampler`, or a registered name.
        options: The device, and options for the method.
    """

    cls = sampler_class(method) if isinstance(method, str) else method

    for name, reason in cls.exempt.items():
        check_name(name, QUALITY_CHECKS, "quality check")

        if not reason.strip():
            raise ValueError(f"{cls.__name__} gives no reason to be exempt from {name}.")

    failures: dict[str, Exception] = {}

    for name in (*INTERFACE_CHECKS, *QUALITY_CHECKS):
        try:
            if name not in cls.exempt:
                run_check(name, cls, **options)
        except Exception as error:
            failures[name] = error

    if failures:
        lines = (f"\n- {name}: {type(e).__name__}: {e}" for name, e in failures.items())
        raise AssertionError(f"{cls.__name__} fails:{''.join(lines)}") from ExceptionGroup(
            "The failed checks", list(failures.values())
        )


def run_check(name: str, method: type[Sampler] | str, /, **options: Any) -> None:
    r"""Runs one check of `INTERFACE_CHECKS` or `QUALITY_CHECKS`, exempt or not."""

    checks = INTERFACE_CHECKS | QUALITY_CHECKS
    check_name(name, checks, "check")

    cls = sampler_class(method) if isinstance(method, str) else method
    preset = "smoke" if name in INTERFACE_CHECKS else "cpu"

    checks[name](Subject(cls, {"preset": preset, **options}))

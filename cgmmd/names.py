r"""Looking things up by name."""

import sys
from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.metadata import EntryPoints, entry_points
from importlib.util import find_spec
from typing import Any

__all__ = [
    "OWN_PACKAGES",
    "PRESETS",
    "SAMPLERS",
    "check_name",
    "check_not_hidden",
    "lazy_names",
    "load_plugin",
    "plugins",
    "registered_name",
]

OWN_PACKAGES = ("cgmmd", "baselines", "benchmarks")
PRESETS = ("smoke", "cpu", "full")
SAMPLERS = "cgmmd.samplers"


def check_name(name: str, known: Collection[str], kind: str) -> None:
    r"""Raises a `ValueError` that suggests the nearest name, unless `name` is known."""

    if name not in known:
        nearest = get_close_matches(str(name), known, n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise ValueError(f"Unknown {kind} {name!r}.{hint} Known: {', '.join(known) or 'none'}.")


@cache
def plugins(group: str) -> EntryPoints:
    r"""Returns the installed entry points of a group, without importing them."""

    found = entry_points(group=group)

    if not found:
        raise ImportError("cgmmd finds its plugins only once installed: run `pip install -e .`")

    return found


def load_plugin(group: str, name: str, kind: str) -> Any:
    r"""Imports the object that is registered under a name."""

    check_name(name, sorted(plugins(group).names), kind)
    check_not_hidden(plugins(group)[name].module)

    try:
        return plugins(group)[name].load()
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"The {kind} {name!r} needs the package {error.name!r}, which is not installed. "
            "The extra `all` of cgmmd has every package that the built-in ones need.",
            name=error.name,
        ) from error
    except (Exception, SystemExit) as error:
        reason = f"{type(error).__name__}: {error}"
        raise ImportError(f"The {kind} {name!r} fails to import: {reason}") from error


def check_not_hidden(module: str) -> None:
    r"""Raises an `ImportError` if a user's file or folder has the name of a module's package."""

    package, *rest = module.split(".")
    spec = getattr(sys.modules.get(package), "__spec__", None) or find_spec(package)

    if spec and rest and package in OWN_PACKAGES:
        folders = list(spec.submodule_search_locations or [])

        if not (folders and PathFinder.find_spec(rest[0], folders)):
            raise ImportError(
                f"{folders[0] if folders else spec.origin} hides the package {package!r} of cgmmd, "
                "as they have one name. Rename it, or work in another folder."
            )


def registered_name(cls: type) -> str | None:
    r"""Returns the name under which a class is registered, if there is one."""

    for plugin in plugins(SAMPLERS):
        within = f"{cls.__module__}.".startswith(f"{plugin.module}.")

        if within and plugin.attr == cls.__qualname__:
            return plugin.name

    return None


def lazy_names(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    r"""Returns a package's `__getattr__`, which imports each name from its module on first use.

    The command line can then answer without importing torch. A home of `""` marks a module.
    """

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")

        module = import_module(f"{package}.{homes[name] or name}")

        return getattr(module, name) if homes[name] else module

    return find

r"""Methods and tasks by their registered names, or as `FILE.py:NAME`.

Only what the user types comes through here. A model file can name registered methods alone.
"""

import hashlib
import os
import sys
from contextlib import suppress
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cgmmd.names import OWN_PACKAGES, check_name, load_plugin, plugins

if TYPE_CHECKING:
    from cgmmd.sampler import Sampler

__all__ = [
    "GROUPS",
    "SHIPPED",
    "Kind",
    "forget_files",
    "is_in_a_file",
    "located",
    "method_class",
    "module_of",
    "plugin",
    "short_name",
]

Kind = Literal["method", "task"]

GROUPS: dict[Kind, str] = {"method": "cgmmd.samplers", "task": "cgmmd.tasks"}
ROOT = str(Path(__file__).parents[1])
SHIPPED: dict[str, Path] = {}  # on a cluster's worker, the copies of the files that the user named

_folders: list[Path] = []


def located(name: str) -> Path:
    r"""Returns the path of a file that the user named, which may use environment variables."""

    return SHIPPED.get(name) or Path(os.path.expandvars(name)).expanduser().absolute()


def is_in_a_file(name: str) -> bool:
    return name.endswith(".py") or name.rpartition(":")[0].endswith(".py")


def short_name(name: str) -> str:
    return name.rpartition(":")[2]


def plugin(kind: Kind, name: str) -> Any:
    if not is_in_a_file(name):
        return load_plugin(GROUPS[kind], name, kind)

    members = vars(sys.modules[module_of(kind, name)])
    check_name(short_name(name), [n for n in members if n[0] != "_"], f"{kind} in its file:")

    return members[short_name(name)]


def method_class(name: str) -> "type[Sampler]":
    from cgmmd.sampler import Sampler  # imports torch

    if not (isinstance(cls := plugin("method", name), type) and issubclass(cls, Sampler)):
        raise ValueError(f"The method {name!r} is not a subclass of cgmmd.Sampler.")
    if cls.__abstractmethods__:
        raise ValueError(
            f"The method {name!r} lacks {' and '.join(sorted(cls.__abstractmethods__))}."
        )

    return cls


def module_of(kind: Kind, name: str) -> str:
    r"""Returns the name of a plugin's module. A file is imported, and finds its neighbours."""

    if not is_in_a_file(name):
        return plugins(GROUPS[kind])[name].module
    if name.endswith(".py"):
        raise ValueError(f"Name the {kind} in the file too, as in {name}:MyClass.")

    return _imported(name.rpartition(":")[0])


def forget_files() -> None:
    r"""Lets files be imported afresh. Within a run, an edit must not change what is scored."""

    for folder in _folders:
        with suppress(ValueError):
            sys.path.remove(str(folder))

    _folders.clear()
    _imported.cache_clear()


@cache
def _imported(given: str) -> str:
    if not (path := located(given)).is_file():
        raise FileNotFoundError(f"There is no file {given}.")

    # The name keeps a file from hiding a library, and is the same wherever the file is.
    name = "cgmmd_plugin_" + hashlib.sha256(given.encode()).hexdigest()[:12]
    spec: Any = spec_from_file_location(name, path)
    sys.modules[name] = module = module_from_spec(spec)
    sys.path += [ROOT] * (ROOT not in sys.path) + [str(path.parent)]  # no neighbour hides us
    _folders.append(path.parent)

    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))  # never stale bytecode
    except (Exception, SystemExit) as error:
        clashes = (own for own in path.parent.iterdir() if own.stem in OWN_PACKAGES and own != path)
        hints = (f". cgmmd's package {own.stem!r} hides {own}, so rename that" for own in clashes)
        hint = next(hints, "") * (path.parent != Path(ROOT))

        raise ImportError(
            f"{given} fails to import: {type(error).__name__}: {error}{hint}"
        ) from error

    for own in path.parent.iterdir():
        if (used := getattr(sys.modules.get(own.stem), "__file__", None)) is not None:
            is_a_rivals = any(Path(used).is_relative_to(f / own.name) for f in _folders)

            if is_a_rivals and not Path(used).resolve().is_relative_to(own.resolve()):
                raise ValueError(f"{used} hides {own}, as they have one name. Rename either.")

    return name

r"""Methods and tasks by their registered names, or as `FILE.py:NAME`.

Only what the user types comes through here. A model file can name registered methods alone.
"""

import hashlib
import os
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cgmmd.names import check_name, load_plugin, plugins

if TYPE_CHECKING:
    from cgmmd.sampler import Sampler

__all__ = [
    "GROUPS",
    "SHIPPED",
    "Kind",
    "is_in_a_file",
    "located",
    "method_class",
    "module_of",
    "plugin",
    "short_name",
]

Kind = Literal["method", "task"]

GROUPS: dict[Kind, str] = {"method": "cgmmd.samplers", "task": "cgmmd.tasks"}
SHIPPED: dict[str, Path] = {}  # on a cluster's worker, the copies of the files that the user named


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

    given = name.rpartition(":")[0]
    path = located(given)

    # The name keeps a file from hiding a library, and is the same wherever the file is.
    module_name = "cgmmd_plugin_" + hashlib.sha256(given.encode()).hexdigest()[:12]

    if not path.is_file():
        raise FileNotFoundError(f"There is no file {given}, which the {kind} {name!r} names.")

    version = path, path.stat().st_mtime_ns

    if getattr(sys.modules.get(module_name), "__cgmmd_version__", None) != version:
        spec: Any = spec_from_file_location(module_name, path)
        sys.modules[module_name] = module = module_from_spec(spec)
        sys.path.append(str(path.parent))

        try:
            exec(compile(path.read_bytes(), path, "exec"), vars(module))  # never stale bytecode
            vars(module)["__cgmmd_version__"] = version
        except (Exception, SystemExit) as error:
            del sys.modules[module_name]
            raise ImportError(
                f"{given} fails to import: {type(error).__name__}: {error}"
            ) from error

    return module_name

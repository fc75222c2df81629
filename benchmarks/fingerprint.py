r"""Hashes of source code, which tell when a stored result is out of date."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

__all__ = ["fingerprint"]

OWN_PACKAGES = ("cgmmd", "baselines", "benchmarks")


@cache
def fingerprint(module: str) -> str:
    r"""Hashes a module with all that it imports, without running any of it.

    This project, the module's own package and whatever is not an installed library count by
    their code, less comments and docstrings. Libraries count by their version.
    """

    followed = {*OWN_PACKAGES, module.partition(".")[0]}
    parts: dict[str, str] = {}
    pending = [module]

    while pending:
        name = pending.pop()
        package = name.partition(".")[0]

        if name in parts or package in sys.stdlib_module_names:
            continue
        if package not in followed and (version := _library_version(package)):
            parts[package] = version
        elif (spec := _locate(name)) and spec.origin and spec.origin.endswith(".py"):
            parts[name], imports = _read(spec.origin, spec.parent or "")
            pending += imports

    return hashlib.sha256(repr(sorted(parts.items())).encode()).hexdigest()[:16]


@cache
def _locate(name: str) -> ModuleSpec | None:
    parent, _, last = name.rpartition(".")

    if not parent:
        return find_spec(name)

    folders = getattr(_locate(parent), "submodule_search_locations", None)

    # By its whole name, a folder without __init__.py would need its parent to be imported.
    if spec := PathFinder.find_spec(last, list(folders)) if folders else None:
        spec.name = name

    return spec


@cache
def _read(path: str, package: str) -> tuple[str, list[str]]:
    r"""Returns a file's code in a normal form, and the names that it imports."""

    tree = ast.parse(Path(path).read_bytes())

    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(
            node
        ):
            node.body = node.body[1:]

    return ast.dump(tree), list(_imports(tree, package))


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (source := resolve_name("." * node.level + (node.module or ""), package))
            yield from (f"{source}.{alias.name}" for alias in node.names)


@cache
def _library_version(package: str) -> str | None:
    spec = _locate(package)

    if spec is None or not {"site-packages", "dist-packages"} & set(Path(spec.origin or "").parts):
        return None

    return " ".join(installed.version for installed in metadata.distributions(name=package)) or None

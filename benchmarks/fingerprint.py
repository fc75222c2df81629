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
from typing import Any

from cgmmd.names import OWN_PACKAGES, check_not_hidden

__all__ = ["files_beside", "fingerprint", "forget_sources", "own_code", "source_of"]

DISTRIBUTIONS = {
    "PIL": "pillow",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "faiss": "faiss-cpu",
}


@cache
def fingerprint(module: str) -> str:
    r"""Hashes a module with all that it imports, without running any of it.

    This project, the module's own package and whatever is not an installed library count by
    their code, less comments and docstrings. Libraries count by their version.
    """

    return hashlib.sha256(repr(sorted(_parts(module)[0].items())).encode()).hexdigest()[:16]


def own_code(module: str) -> str:
    r"""Hashes one module alone, less its comments and docstrings."""

    return _read(path := source_of(module), _modified(path), module.rpartition(".")[0])[0]


def source_of(module: str) -> Path:
    r"""Finds a module's file, without running it or its packages."""

    check_not_hidden(module)

    if not ((spec := _locate(module)) and spec.origin):
        raise ModuleNotFoundError(f"There is no module {module!r}.")

    return Path(spec.origin)


def forget_sources() -> None:
    for function in (fingerprint, _locate, _modified):
        function.cache_clear()


def files_beside(module: str) -> list[Path]:
    r"""Returns a module's file, and those in its folder that it imports and that are its own."""

    own, *others = _parts(module)[1].items()
    top = (name.partition(".")[0] for name, _ in others)
    paths = (path for (_, path), name in zip(others, top, strict=True) if name not in OWN_PACKAGES)

    return [own[1], *(path for path in paths if path.is_relative_to(own[1].parent))]


def _parts(module: str) -> tuple[dict[str, str], dict[str, Path]]:
    r"""Returns the code or the version of each module that counts, and the files of the code."""

    followed = {*OWN_PACKAGES, module.partition(".")[0]}
    parts: dict[str, str] = {}
    files: dict[str, Path] = {}
    pending = [module]

    while pending:
        name = pending.pop()
        package = name.partition(".")[0]

        if name in parts or package in sys.stdlib_module_names:
            continue
        if package not in followed and (version := _library_version(package)):
            parts[package] = version
        elif (spec := _locate(name)) and spec.origin and spec.origin.endswith(".py"):
            files[name] = path = Path(spec.origin)
            parts[name], imports = _read(path, _modified(path), spec.parent or "")
            pending += imports

            if package not in OWN_PACKAGES:  # importing a module runs its packages too
                pending += filter(None, [name.rpartition(".")[0]])

    return parts, files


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
def _modified(path: Path) -> int:
    r"""Holds for a whole run, as the code that was imported does."""

    return path.stat().st_mtime_ns


@cache
def _read(path: Path, modified: int, package: str) -> tuple[str, list[str]]:
    r"""Returns a hash of a file's code in a normal form, and the names that it imports."""

    tree = ast.parse(path.read_bytes())
    statements = list(_statements(tree))

    for node in statements:
        is_scope = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)

        if is_scope and ast.get_docstring(node):
            node.body = node.body[1:]

    code = hashlib.sha256(ast.unparse(tree).encode()).hexdigest()

    return code, list(_imports(statements, package))


def _statements(node: Any) -> Iterator[Any]:
    yield node

    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, block, ()):
            yield from _statements(child)


def _imports(statements: list[ast.AST], package: str) -> Iterator[str]:
    for node in statements:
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

    found = metadata.distributions(name=DISTRIBUTIONS.get(package, package))

    # The build does not count, so that 2.13.0+cpu and 2.13.0+cu128 can share a table.
    return next((installed.version.partition("+")[0] for installed in found), None)

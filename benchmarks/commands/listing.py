r"""Lists the methods, tasks and suites, or explains the options of one."""

import ast
import inspect
import sys
import textwrap
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

from benchmarks.fingerprint import source_of
from benchmarks.plugins import GROUPS, Kind, is_in_a_file, plugin
from cgmmd.names import OWN_PACKAGES, check_name, plugins

__all__ = ["add_arguments", "execute"]

WIDTH, NAME_WIDTH = 100, 24


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="a method, a task or a suite, to explain it")


def execute(arguments: Namespace) -> int:
    from benchmarks.suites import built_in, read_suites

    name, names = arguments.name, {kind: sorted(plugins(g).names) for kind, g in GROUPS.items()}

    if name in built_in():
        print(built_in()[name].read_text(encoding="utf-8"), end="")
    elif name is not None:
        if not is_in_a_file(name):
            check_name(name, [*names["method"], *names["task"], *built_in()], "name")

        _explain(name, _defaults("task" if name in names["task"] else "method", name))
    else:
        for kind, known in names.items():
            print(f"{kind.title()}s:")

            for name in known:
                _print_entry(name, _summary(kind, name))

        print("Suites:")

        for name in built_in():
            grids = [grid for suite in read_suites(name) for grid in suite.grids]
            tasks, methods = (
                ", ".join(dict.fromkeys(n for grid in grids for n in getattr(grid, part)))
                for part in ("tasks", "methods")
            )
            _print_entry(name, f"{methods} on {tasks}")

        print("`cgmmd list NAME` explains one, with its options.")

    return 0


def _defaults(kind: Kind, name: str) -> Any:
    from cgmmd.options import options_for

    found = plugin(kind, name)

    return options_for(found, {}) if isinstance(found, type) else found.options


def _summary(kind: Kind, name: str) -> str:
    r"""Reads a built-in plugin's file without running it, since its imports take seconds."""

    entry = plugins(GROUPS[kind])[name]

    try:
        tree = ast.parse(source_of(entry.module).read_bytes())

        if entry.module.partition(".")[0] not in OWN_PACKAGES:  # which may be broken in any way
            plugin(kind, name)
    except (ImportError, SyntaxError, ValueError, OSError) as error:
        return f"UNAVAILABLE. {error}"

    imported = [a.name for node in tree.body if isinstance(node, ast.Import) for a in node.names]
    imported += (n.module or "" for n in tree.body if isinstance(n, ast.ImportFrom) and not n.level)

    for package in (module.partition(".")[0] for module in imported):
        if package not in sys.modules and find_spec(package) is None:
            return f"UNAVAILABLE. It needs the package {package!r}, which is not installed."

    text = ast.get_docstring(tree) or ""

    for statement, after in pairwise(tree.body):
        match statement, after:
            case ast.Assign([ast.Name(entry.attr)]), ast.Expr(ast.Constant(str(docstring))):
                text = docstring

    return " ".join(text.partition("\n\n")[0].split())


def _print_entry(name: str, text: str) -> None:
    start = f"  {name:<{NAME_WIDTH}} "

    print(
        textwrap.fill(
            text or "–", WIDTH, initial_indent=start, subsequent_indent=" " * (NAME_WIDTH + 3)
        )
    )


def _explain(name: str, options: Any) -> None:
    from cgmmd.options import Options

    defaults = [f"{key} = {value!r}" for key, value in options.as_dict().items()]
    print(f"Options of {name}:", *defaults or ["none"], sep="\n  ")

    if space := [f"{key}: {values}" for key, values in options.search_space.items()]:
        print("\n`cgmmd tune` searches:", *space, sep="\n  ")

    for cls in type(options).__mro__[: -len(Options.__mro__)]:
        print("\n" + inspect.cleandoc(cls.__doc__ or ""))

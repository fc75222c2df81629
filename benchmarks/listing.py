r"""Lists the methods, tasks and suites, or the options of one method or task."""

import inspect
from argparse import ArgumentParser, Namespace

from cgmmd.names import check_name, load_plugin, plugins

__all__ = ["add_arguments", "execute"]

GROUPS = {"method": "cgmmd.samplers", "task": "cgmmd.tasks"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="a method or a task, to list its options")


def execute(arguments: Namespace) -> int:
    names = {kind: sorted(plugins(group).names) for kind, group in GROUPS.items()}

    if arguments.name is None:
        from benchmarks.suites import built_in

        for kind, known in {**names, "suite": list(built_in())}.items():
            print(f"{kind.title()}s:", *known, sep="\n  ")
        return 0

    from cgmmd.options import Options, options_for

    check_name(arguments.name, names["method"] + names["task"], "method or task")
    kind = "method" if arguments.name in names["method"] else "task"
    options = options_for(load_plugin(GROUPS[kind], arguments.name, kind), {})

    defaults = [f"{name} = {value!r}" for name, value in options.as_dict().items()]
    print(f"Options of {arguments.name}:", *defaults or ["none"], sep="\n  ")

    for cls in type(options).__mro__[: -len(Options.__mro__)]:
        print("\n" + inspect.cleandoc(cls.__doc__ or ""))

    return 0

r"""Fails if the quality of a run's draws is worse than that of a baseline."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.commands import count
from benchmarks.commands.table_flags import check_output
from cgmmd.notices import notify

if TYPE_CHECKING:
    from benchmarks.gate.verdicts import Verdict

__all__ = ["add_arguments", "execute"]


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument

    add("results", type=Path, metavar="RESULTS_DIR", help="the folder that a run wrote")
    add("--against", type=Path, required=True, metavar="BASELINE_DIR", help="the baseline's folder")
    add("--update", action="store_true", help="make these results the baseline")
    add("--seeds", type=count, metavar="N", help="with --update: the seeds of later runs (1)")
    add("--junit", type=Path, metavar="FILE", help="write the verdicts as JUnit XML too")
    add("--speed", metavar="METHOD", help="also gate generation times, as ratios to this method's")


def execute(arguments: Namespace) -> int:
    from benchmarks.gate.baseline import FILE_NAME
    from benchmarks.gate.junit import write_junit

    a = arguments

    if a.seeds and not a.update:
        raise ValueError("--seeds is a property of the baseline, and needs --update.")
    if a.junit:
        check_output(a.junit, *a.against.glob(FILE_NAME))

    verdicts, advice = _update(a) if a.update else _check(a)
    failures = [verdict for verdict in verdicts if not verdict.passed]

    for subject, check, passed, message in sorted(verdicts, key=lambda v: not v.passed):
        print(f"{'ok  ' if passed else 'FAIL'} {subject}: {check}: {message}")

    if a.junit:
        write_junit(verdicts, a.junit)

    if advice:
        raise ValueError(f"The baseline has too few seeds, which is no regression. {advice}")

    if not a.update:
        word = "fails" if failures else "passes"
        print(f"The gate {word}: {len(failures)} of {len(verdicts)} checks failed.")
    else:
        print("The baseline is refused." if failures else f"Wrote {a.against / FILE_NAME}.")

    return int(bool(failures))


def _check(arguments: Namespace) -> "tuple[list[Verdict], str]":
    from benchmarks.gate.baseline import FILE_NAME, Baseline
    from benchmarks.gate.verdicts import Verdict, advice_on_seeds, judge, judge_baseline
    from benchmarks.store import Store

    a, baseline = arguments, Baseline.read(arguments.against)

    if a.results.resolve() == a.against.resolve() and not (a.against / FILE_NAME).exists():
        raise ValueError("These results would be checked against themselves.")
    if faults := [verdict for verdict in judge_baseline(baseline) if not verdict.passed]:
        return [
            fault._replace(check=f"the baseline's {fault.check}") for fault in faults
        ], advice_on_seeds(baseline)

    try:
        records = Store(a.results).read_all()
    except ValueError as error:  # such as a NaN
        return [Verdict(str(a.results), "records", False, str(error))], ""

    if not records:
        return [Verdict(str(a.results), "records", False, "there are none")], ""

    return list(judge(records, baseline, a.speed)), ""


def _update(arguments: Namespace) -> "tuple[list[Verdict], str]":
    from benchmarks.gate.baseline import FILE_NAME, Baseline, by_subject
    from benchmarks.gate.verdicts import Verdict, advice_on_seeds, judge_baseline
    from benchmarks.store import Store

    a = arguments
    old = Baseline.read(a.against) if (a.against / FILE_NAME).exists() else None

    try:
        records = Store(a.results).read_all()
        baseline = Baseline.of(records, a.seeds or (old.seeds if old else 1))
    except ValueError as error:
        return [Verdict(str(a.results), "records", False, str(error))], ""

    verdicts, kept = list(judge_baseline(baseline)), {entry.subject for entry in baseline.entries}
    advice = "" if all(verdict.passed for verdict in verdicts) else advice_on_seeds(baseline)

    for subject in (
        (entry.subject for entry in old.entries if entry.subject not in kept) if old else ()
    ):
        if subject in by_subject(records):
            verdicts.append(Verdict(str(subject), "run", False, "it was skipped, but is gated now"))
        else:
            notify(f"{subject} is not in these results, and so leaves the baseline.")

    if all(verdict.passed for verdict in verdicts):
        baseline.write(a.against)

    return verdicts, advice

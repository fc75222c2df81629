r"""Judging a run against a baseline, and a baseline against the caps."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from benchmarks.gate.baseline import SPEED, Baseline, Entry, Subject, by_subject, versions_of
from benchmarks.gate.tolerances import LEAST_SEEDS, seeds_needed, tolerance
from benchmarks.store import Record
from cgmmd.names import check_name
from cgmmd.notices import notify

__all__ = ["Verdict", "advice_on_seeds", "judge", "judge_baseline"]

Groups = Mapping[Subject, list[Record]]


class Verdict(NamedTuple):
    subject: str
    check: str
    passed: bool
    message: str


def judge_baseline(baseline: Baseline) -> Iterator[Verdict]:
    r"""Fails each score whose spread would need a tolerance above its cap."""

    for entry in baseline.entries:
        subject = str(entry.subject)

        if (count := len(entry.seeds)) < LEAST_SEEDS:
            yield Verdict(
                subject, "seeds", False, f"a spread needs {LEAST_SEEDS} seeds, not {count}."
            )
            continue

        for metric, values in entry.scores.items():
            found = tolerance(metric, values, baseline.seeds, _checks(baseline))
            is_calm = found.needed <= found.cap
            noise = f"it needs a tolerance of {found.needed:.4f}, and the cap is {found.cap:.4f}"
            usual = f"{fmean(values):.4f}, with a tolerance of {found.value:.4f}"

            yield Verdict(subject, metric, is_calm, usual if is_calm else f"too noisy: {noise}")


def advice_on_seeds(baseline: Baseline) -> str:
    r"""Says how many seeds would bring every score under its cap, with the spread that it has."""

    if any(len(entry.seeds) < LEAST_SEEDS for entry in baseline.entries):
        return f"A spread needs {LEAST_SEEDS} seeds, and about 10 would usually do."

    scores = (item for entry in baseline.entries for item in entry.scores.items())
    needs = [seeds_needed(*item, baseline.seeds, _checks(baseline)) for item in scores]
    own, later = map(max, zip(*needs, strict=True))

    return f"{own} seeds would do{f', with --update --seeds {later}' * (later > baseline.seeds)}."


def judge(records: Sequence[Record], baseline: Baseline, peer: str | None) -> Iterator[Verdict]:
    r"""Judges every cell of the baseline and, if a `peer` is named, its speed against that."""

    groups, gated = by_subject(records), {entry.subject: entry for entry in baseline.entries}
    checks = _checks(baseline) + len(gated) * bool(peer)

    if peer:
        check_name(peer, sorted({subject.method for subject in gated}), "method of the baseline:")

    for subject, entry in gated.items():
        if fault := _fault(entry, groups, baseline.seeds):
            yield Verdict(str(subject), "run", False, fault)
            continue

        for metric, before in entry.scores.items():
            now = [record.scores[metric] for record in groups[subject]]
            allowed = tolerance(metric, before, len(now), checks).value
            change = fmean(now) - fmean(before)
            message = (
                f"{fmean(before):.4f} to {fmean(now):.4f}, {'worse' if change > 0 else 'better'} "
                f"by {abs(change):.4f}, against a tolerance of {allowed:.4f}"
            )

            yield Verdict(str(subject), metric, change <= allowed, message)

        if peer and subject.method != peer:
            others = (
                e for s, e in gated.items() if (s.setting, s.method) == (subject.setting, peer)
            )

            if other := next(others, None):
                yield _speed(entry, other, groups, checks)
            else:
                notify(f"{subject} has no {peer} beside it, so its speed is not gated.")

    pairs = {(subject.task, subject.method) for subject in gated}

    for subject in groups.keys() - gated.keys():
        statuses = {record.status for record in groups[subject]}

        if "failed" in statuses:
            yield Verdict(str(subject), "run", False, _failure(groups[subject]) or "")
        elif "ok" in statuses and (subject.task, subject.method) in pairs:
            yield Verdict(
                str(subject), "run", False, "the baseline has it with other settings only"
            )
        elif "ok" in statuses:
            notify(f"{subject} is not in the baseline, and so is not gated.")


def _checks(baseline: Baseline) -> int:
    return sum(len(entry.scores) for entry in baseline.entries)


def _failure(records: Sequence[Record]) -> str | None:
    faults = ((r.seed, "failed" if r.failure else r.status, r.failure or r.reason) for r in records)

    return next((f"seed {n} {status}. {why}" for n, status, why in faults if status != "ok"), None)


def _fault(entry: Entry, groups: Groups, least_seeds: int) -> str | None:
    r"""Says why a cell's scores cannot be compared with the baseline's."""

    subject, records = entry.subject, groups.get(entry.subject)

    if not records:
        alike = [s for s in groups if (s.task, s.method) == (subject.task, subject.method)]
        pairs = zip(Subject._fields, subject, alike[0], strict=True) if alike else ()
        changes = [f"{name} is {new!r} and not {old!r}" for name, old, new in pairs if old != new]

        return f"it ran with other settings: {', '.join(changes)}" if alike else "it is missing"

    if failure := _failure(records):
        return failure
    if len(records) < least_seeds:
        return f"it has {len(records)} seeds, and this baseline needs {least_seeds}"
    if missing := [m for m in entry.scores if any(m not in r.scores for r in records)]:
        return f"it has no {missing[0]}"

    if records[0].dataset != entry.dataset:
        return "its table holds other data than the baseline's"

    for name, version in versions_of(records[0], entry.scores).items():
        if version and version != (old := entry.versions.get(name, version)):
            return f"its {name} has version {version}, and the baseline's has {old}"

    options = records[0].task_options
    changed = [name for name, old in entry.task_options.items() if options.get(name, old) != old]

    return f"its task ran with other settings of {', '.join(changed)}" if changed else None


def _speed(entry: Entry, other: Entry, groups: Groups, checks: int) -> Verdict:
    r"""Compares the ratio of a method's generation time to another's, seed by seed."""

    subject, peer = entry.subject, other.subject.method

    def log_ratios(
        own: Mapping[int, float | None], peers: Mapping[int, float | None]
    ) -> list[float]:
        return [math.log(a / b) for seed, a in own.items() if a and (b := peers.get(seed))]

    before = log_ratios(*(dict(zip(e.seeds, e.seconds, strict=True)) for e in (entry, other)))
    times = (
        {r.seed: r.scores.get(SPEED) for r in groups.get(s, ())} for s in (subject, other.subject)
    )

    if not (now := log_ratios(*times)) or len(before) < LEAST_SEEDS:
        return Verdict(str(subject), "speed", False, f"it has no times beside those of {peer}")

    allowed = tolerance("speed", before, len(now), checks).value
    message = (
        f"from {math.exp(fmean(before)):.3g} to {math.exp(fmean(now)):.3g} times the time of "
        f"{peer}, against a tolerance of a factor of {math.exp(allowed):.2f}"
    )

    return Verdict(str(subject), "speed", fmean(now) - fmean(before) <= allowed, message)

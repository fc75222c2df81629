r"""The records that belong in one table, and their summary over seeds, and their ties."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from statistics import fmean
from typing import Any, NamedTuple

from benchmarks.cells import Setting
from benchmarks.metrics import METRICS, Metric
from benchmarks.plugins import short_name
from benchmarks.store import Record

__all__ = [
    "REFERENCE_ROWS",
    "Comparison",
    "Estimate",
    "Row",
    "comparisons",
    "labels",
    "named",
    "worth_showing",
]

REFERENCE_ROWS = ("oracle", "marginal", "regression")
LEADING = ("c2st", "crps", "energy_score")  # the first of these that a table has ranks its rows
TIMES = ("fit_seconds", "seconds_per_batch", "seconds_per_sample")
CONFIDENCE, TIME_RESOLUTION = 0.95, 0.1


class Estimate(NamedTuple):
    r"""A mean over seeds, and its standard error if there are several."""

    mean: float
    error: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        mean, n = fmean(values), len(values)
        squares = math.fsum((value - mean) ** 2 for value in values)

        return cls(mean, math.sqrt(squares / (n * (n - 1))) if n > 1 else None)


@dataclass
class Row:
    r"""One method's records.

    Arguments:
        name: Its name in tables.
        records: Those with the code of its newest one.
        outdated: The number of others.
        superseded: The metrics that it has in an older version than other rows, and so leaves out.
        elsewhere: The times that it took on another machine than the table's newest record.
    """

    name: str
    records: list[Record]
    outdated: int
    superseded: tuple[str, ...] = ()
    elsewhere: tuple[str, ...] = ()

    @property
    def method(self) -> str:
        return self.records[0].method

    @property
    def beside(self) -> str:
        return self.records[0].beside

    @property
    def key(self) -> tuple[str, str, str]:
        return self.method, self.records[0].method_variant, self.beside

    @property
    def is_reference(self) -> bool:
        return self.method in REFERENCE_ROWS

    @property
    def exam(self) -> str:
        return self.records[0].exam

    @property
    def scored(self) -> list[Record]:
        return [record for record in self.records if record.status == "ok"]

    @property
    def was_under_load(self) -> bool:
        return any(record.under_load for record in self.scored)

    def is_bound(self, metric: str) -> bool:
        r"""Tells whether its score may be far too good: see :mod:`benchmarks.metrics.repeats`."""

        return any(record.scores.get(f"{metric}_is_a_bound") for record in self.scored)

    def competes(self, metric: str) -> bool:
        is_apart = self.is_reference or self.is_bound(metric) or metric in self.elsewhere

        return bool(self.values(metric)) and not is_apart

    def detail(self, name: str) -> Any:
        r"""Returns a detail of the first seed, if it has that."""

        return self.scored[0].details.get(name) if self.scored else None

    def values(self, metric: str, observation: int | None = None) -> dict[int, float]:
        r"""Returns each seed's score, or its C2ST at one observation."""

        found = (r for r in self.scored if metric in r.scores and metric not in self.superseded)

        if observation is None:
            return {record.seed: record.scores[metric] for record in found}

        return {r.seed: r.details[f"{metric}_by_observation"][observation] for r in found}

    def estimate(self, metric: str, observation: int | None = None) -> Estimate | None:
        values = self.values(metric, observation)

        return Estimate.of([*values.values()]) if values else None


@dataclass
class Comparison:
    r"""The rows of one table: those with titles, other methods from the best, and the references.

    Rows from an older version of the task, or from other data, have a table of their own.
    """

    setting: Setting
    rows: list[Row]
    older_exam: str = ""

    @property
    def title(self) -> str:
        note = f", from older data, or older code of the task ({self.older_exam})"

        return self.setting.title + (note if self.older_exam else "")

    @property
    def file_name(self) -> str:
        return "-".join(filter(None, (self.setting.file_name, self.older_exam)))

    @property
    def metrics(self) -> list[str]:
        return [name for name in METRICS if any(row.estimate(name) for row in self.rows)]

    @property
    def leading_metric(self) -> str | None:
        return next((name for name in LEADING if any(row.values(name) for row in self.rows)), None)

    @property
    def views(self) -> list[dict[str, Any]]:
        r"""The pictured observations, as :mod:`benchmarks.metrics.picture` describes them."""

        pictures = filter(None, (row.detail("picture") for row in self.rows))

        return next((picture["views"] for picture in pictures), [])

    def rivals(self, metric: str) -> int:
        return sum(row.competes(metric) for row in self.rows)

    def tied(self, name: str, observation: int | None = None) -> list[Row]:
        r"""Returns the best row, and then those that cannot be told from it.

        Methods share their data for each seed, so the test is a paired, one-sided t-test. With
        one seed, only the metric's resolution is left to go by.
        The tests stop at the first row that differs, so that no worse one ties by being noisy.
        """

        metric, rivals = METRICS[name], (row for row in self.rows if row.competes(name))
        found = [(row, row.values(name, observation)) for row in rivals]
        found.sort(key=lambda item: metric.shortfall(fmean(item[1].values())))

        def is_level(own: dict[int, float], best: dict[int, float]) -> bool:
            if len(seeds := own.keys() & best.keys()) < 2:
                own_mean, best_mean = fmean(own.values()), fmean(best.values())
                resolution = metric.resolution + metric.is_cost * TIME_RESOLUTION * best_mean
                return metric.shortfall(own_mean) - metric.shortfall(best_mean) <= resolution

            from scipy.special import stdtrit

            # Where the best value is a target, a gap has the sign of the mean's side of it.
            signs = [_slope(metric, fmean(values.values())) for values in (own, best)]
            aim = 0 if isinstance(metric.best, str) else metric.best
            gap = Estimate.of(
                [signs[0] * (own[s] - aim) - signs[1] * (best[s] - aim) for s in seeds]
            )

            return gap.mean <= stdtrit(len(seeds) - 1, CONFIDENCE) * gap.error

        return [row for row, _ in takewhile(lambda item: is_level(item[1], found[0][1]), found)]

    def loses_to_marginal(self, row: Row, name: str) -> bool:
        r"""Tells whether a method's leading score is worse than that of ignoring x."""

        if name != self.leading_metric or not row.competes(name):
            return False

        shortfall = METRICS[name].shortfall
        marginals = (other.estimate(name) for other in self.rows if other.method == "marginal")
        own = shortfall(fmean(row.values(name).values()))

        return any(own > shortfall(marginal.mean) for marginal in marginals if marginal)

    def is_blind(self, name: str) -> bool:
        r"""Tells whether a metric cannot tell `marginal` from the best row."""

        metric = METRICS[name]
        found = [
            (r.method, e) for r in self.rows if (e := r.estimate(name)) and not r.is_bound(name)
        ]
        marginal = next((e for method, e in found if method == "marginal"), None)
        others = [e for method, e in found if method != "marginal"]

        if metric.is_cost or marginal is None or not others:
            return False

        best = min(others, key=lambda e: metric.shortfall(e.mean))
        noise = max(metric.resolution, 2 * math.hypot(best.error or 0, marginal.error or 0))

        return metric.shortfall(marginal.mean) - metric.shortfall(best.mean) <= noise


def comparisons(records: Iterable[Record]) -> list[Comparison]:
    groups: dict[Setting, dict[tuple, list[Record]]] = defaultdict(lambda: defaultdict(list))

    for record in sorted(_with_data_marked(records), key=lambda record: record.seed):
        groups[record.setting][record.method, record.method_variant, record.beside].append(record)

    tables = []

    for setting in sorted(groups):
        rows = named(map(_row, groups[setting].values()))
        newest_first = sorted(rows, key=lambda row: max(map(_recency, row.records)))[::-1]

        for age, exam in enumerate(dict.fromkeys(row.exam for row in newest_first)):
            members = _set_apart([row for row in rows if row.exam == exam])
            tables.append(Comparison(setting, sorted(members, key=_place), exam if age else ""))

    return tables


def named(rows: Iterable[Row]) -> list[Row]:
    r"""Takes rows named by their titles, if any, and gives each the shortest name of its own."""

    rows = list(rows)
    keys = {row.key for row in rows}

    def names(row: Row) -> list[str]:
        method, variant, beside = row.key
        spelt = [f"{name} {variant}".strip() for name in (short_name(method), method)]

        if beside and (method, variant, "") in keys:
            spelt = [f"{name} ({beside})" for name in spelt]

        return [row.name, *(f"{row.name}: {name}" for name in spelt)] if row.name else spelt

    choices = [(row, names(row)) for row in rows]
    counts = Counter(name for _, own in choices for name in {*own})

    return [
        replace(row, name=next((name for name in own if counts[name] == 1), own[-1]))
        for row, own in choices
    ]


def worth_showing(found: Sequence[Comparison]) -> list[Comparison]:
    r"""Leaves out smoke runs, whose scores mean nothing, if there are real ones."""

    real = [c for c in found if c.setting.preset != "smoke"]

    return real if any(comparison.metrics for comparison in real) else list(found)


def labels(found: Sequence[Comparison]) -> list[str]:
    r"""Returns short names for comparisons, without the words that they all share."""

    words = [
        [s.task, *s.task_variant.split(), f"n={s.n_train:,}", s.preset, f"on {s.device}", older]
        for s, older in ((c.setting, c.older_exam) for c in found)
    ]
    shared = set.intersection(*map(set, words)) if words else set()

    return [" ".join(w for w in own if w not in shared).strip() or own[0] for own in words]


def _recency(record: Record) -> tuple[bool, str]:
    return not record.beside, record.created


def _set_apart(rows: Sequence[Row]) -> Iterator[Row]:
    r"""Marks the scores and the times of each row that cannot be compared with the others."""

    scored = [record for row in rows for record in row.scored]
    newest = {m: max((r.metric_versions.get(m, 0) for r in scored), default=0) for m in METRICS}
    homes = {
        t: max((r for r in scored if t in r.scores), key=_recency, default=None) for t in TIMES
    }

    def is_older(record: Record, metric: str) -> bool:
        return metric in record.scores and record.metric_versions.get(metric, 0) < newest[metric]

    def is_elsewhere(record: Record, time: str) -> bool:
        if not (home := homes[time]) or time not in record.scores:
            return False

        is_a_guest = record.beside and (home.beside or not record.host or record.host != home.host)

        return (
            bool(is_a_guest) or record.hardware_of(time).machine != home.hardware_of(time).machine
        )

    for row in rows:
        superseded = tuple(m for m in METRICS if any(is_older(r, m) for r in row.scored))
        elsewhere = tuple(t for t in TIMES if any(is_elsewhere(r, t) for r in row.scored))

        yield replace(row, superseded=superseded, elsewhere=elsewhere)


def _slope(metric: Metric, value: float) -> int:
    r"""Returns 1 where a larger value is worse, and else -1."""

    return 1 if metric.shortfall(value + 1e-9) > metric.shortfall(value) else -1


def _with_data_marked(records: Iterable[Record]) -> Iterator[Record]:
    r"""Counts a record as of an older task if a newer one had another file, or other pairs."""

    newest: dict[tuple[Setting, int | None], str] = {}

    for record in sorted(records, key=_recency, reverse=True):
        hashes = {None: record.dataset, record.seed: record.data}
        setting = record.setting

        if any(h and h != newest.setdefault((setting, seed), h) for seed, h in hashes.items()):
            older = {"source": "data" + record.source, "exam_source": "data" + record.exam[-4:]}
            record = record.changed(task_version=0, **older)

        yield record


def _row(records: list[Record]) -> Row:
    newest = max(records, key=lambda record: record.created)
    current = [record for record in records if record.source == newest.source]

    return Row(newest.title, current, len(records) - len(current))


def _place(row: Row) -> tuple[int, float, str]:
    if any(record.title for record in row.records):
        return -1, 0, row.name
    if row.is_reference:
        return 1, REFERENCE_ROWS.index(row.method), row.name

    for name in LEADING:
        if estimate := row.estimate(name):
            return (
                0,
                math.inf if row.is_bound(name) else METRICS[name].shortfall(estimate.mean),
                row.name,
            )

    return 0, math.inf, row.name

r"""The search over one method's options, by Optuna."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState, create_trial

from benchmarks.cells import Cell
from benchmarks.plugins import method_class
from benchmarks.sweep.keys import method_source
from benchmarks.tuning.trials import TrialResult
from benchmarks.tuning.validation import Validation
from cgmmd.names import check_name
from cgmmd.options import LogRange, Options, options_for
from cgmmd.randomness import derive_seed
from cgmmd.storage.files import digest

__all__ = ["Search"]

RANDOM_TRIALS = 8  # before the sampler learns from earlier ones
UNPRUNED_TRIALS, KEPT_PERCENT = 4, 35


class Search:
    r"""Proposes options by the tree-structured Parzen estimator, and scores them split by split.

    Each trial follows from its number and the earlier results alone, so a search that resumes
    repeats an unbroken one. Options that the cell sets are not searched.

    Arguments:
        cell: The method, with its fixed options, preset and device.
        validations: The splits to score on.
        metric: The score to lower.
    """

    def __init__(self, cell: Cell, validations: Sequence[Validation], metric: str) -> None:
        method, fixed = method_class(cell.method), cell.method_options
        given = {**method.presets.get(cell.preset, {}), **fixed}
        defaults: Options = options_for(method, given)

        self.cell, self.validations, self.metric = cell, validations, metric
        self.space = {
            n: v for n, v in defaults.search_space.items() if n not in cell.method_options
        }

        for name, values in self.space.items():
            check_name(name, defaults.as_dict(), f"option in the search space of {cell.method}:")

            for value in (values.low, values.high) if isinstance(values, LogRange) else values:
                if value is None:
                    raise ValueError(f"A suite cannot hold None, so {name!r} cannot search it.")

                options_for(method, given | {name: value})

        self.defaults = {name: getattr(defaults, name) for name in self.space}
        settings = cell.method, cell.method_variant, cell.preset, metric, method_source(cell)
        self.key = digest(settings, [(v.split, v.task.bounds, v.task.kinds) for v in validations])

    def run(
        self, earlier: Sequence[TrialResult], trials: int, progress: bool
    ) -> Iterator[TrialResult]:
        r"""Yields the results that follow the earlier ones, until there are `trials` in all."""

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        results = list(earlier)

        while len(results) < trials:
            study = optuna.create_study(
                sampler=optuna.samplers.TPESampler(
                    n_startup_trials=RANDOM_TRIALS, seed=derive_seed(len(results)) % 2**32
                ),
                pruner=optuna.pruners.PercentilePruner(
                    KEPT_PERCENT, n_startup_trials=UNPRUNED_TRIALS
                ),
            )
            study.add_trials([*map(self._replayed, results)])
            results.append(self._tried(study.ask(self._distributions), progress))

            yield results[-1]

    def _tried(self, trial: optuna.Trial, progress: bool) -> TrialResult:
        options = self._options(trial.params) if trial.number else {}
        scores, seconds, outcome = list[float](), 0.0, dict[str, Any](status="ok")

        try:
            for step, validation in enumerate(self.validations):
                if step and trial.should_prune():
                    outcome = {"status": "pruned"}
                    break

                score, fit_seconds = validation.score(self.cell, options, self.metric, progress)

                if not math.isfinite(score):
                    raise FloatingPointError(f"Its {self.metric} is {score}.")

                scores, seconds = [*scores, float(f"{score:.6g}")], seconds + fit_seconds
                trial.report(_means(scores)[step], step)
        except Exception as error:
            outcome = {"status": "failed", "reason": f"{type(error).__name__}: {error}"}

        return TrialResult(
            method=self.cell.method,
            number=trial.number,
            options=options,
            scores=scores,
            fit_seconds=round(seconds, 2),
            key=self.key,
            **outcome,
        )

    def _replayed(self, result: TrialResult) -> FrozenTrial:
        r"""A failure counts as the worst score, so that later trials avoid it."""

        options, means = self.defaults | result.options, _means(result.scores)
        value = fmean(result.scores) if result.status == "ok" else math.inf

        return create_trial(
            state=TrialState.PRUNED if result.status == "pruned" else TrialState.COMPLETE,
            value=None if result.status == "pruned" else value,
            params={name: _place(values, options[name]) for name, values in self.space.items()},
            distributions=self._distributions,
            intermediate_values=means,
        )

    @property
    def _distributions(self) -> dict[str, BaseDistribution]:
        r"""A list of values is searched by position, so that numbers keep their order."""

        def distribution(values: LogRange | Sequence[Any]) -> BaseDistribution:
            if isinstance(values, LogRange):
                return FloatDistribution(values.low, values.high, log=True)
            if any(isinstance(value, str) for value in values):
                return CategoricalDistribution(range(len(values)))

            return IntDistribution(0, len(values) - 1)

        return {name: distribution(values) for name, values in self.space.items()}

    def _options(self, places: Mapping[str, Any]) -> dict[str, Any]:
        def value(values: LogRange | Sequence[Any], place: Any) -> Any:
            is_range = isinstance(values, LogRange)
            return _place(values, float(f"{place:.2g}")) if is_range else values[place]  # type: ignore[index]

        return {name: value(values, places[name]) for name, values in self.space.items()}


def _place(values: LogRange | Sequence[Any], value: Any) -> Any:
    r"""Returns a value as Optuna knows it. A default outside the space counts as its end."""

    if isinstance(values, LogRange):
        return min(max(value or 0, values.low), values.high)

    return list(values).index(value) if value in values else 0


def _means(scores: Sequence[float]) -> dict[int, float]:
    return {step: fmean(scores[: step + 1]) for step in range(len(scores))}

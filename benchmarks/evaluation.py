r"""Scores from Python, without a folder of results."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch

from benchmarks.measuring import measure
from benchmarks.metrics import MODULES, calibration, joint, scores, support
from benchmarks.plugins import method_class
from benchmarks.tasks.base import Task, make_task
from benchmarks.tasks.units import Units
from benchmarks.trial import Exam, HeldOut, Trial, supplies_of, training_size
from cgmmd.data.arrays import as_rows, check_lengths, has_text, is_frame
from cgmmd.data.layout import Kinds
from cgmmd.notices import notify
from cgmmd.options import Count, checked
from cgmmd.sampler import Sampler
from cgmmd.tables.columns import Columns, as_frame
from cgmmd.tables.schema import typed
from cgmmd.tables.targets import numeric_targets

__all__ = ["evaluate", "score"]

MOST_DRAWS = 200  # for each pair: scores cost the square of this


def evaluate(
    method: str | type[Sampler] | Sampler,
    task: str | Task,
    *,
    n_train: int | None = None,
    seeds: int = 1,
    first_seed: int = 0,
    **options: Any,
) -> pd.DataFrame:
    r"""Fits a method on a task and scores it, as the runner does.

    Arguments:
        method: A name, a class, or a sampler, which is not changed. A fitted one is scored as it
            is, unless the task's rows are finite: it may have seen the held-out ones.
        task: A task, or its name.
        n_train: The number of training pairs: by default 10,000, or all that there are.
        seeds: The number of seeds, each of which sets the pairs, the training and the draws.
        first_seed: The first of them.
        options: `preset`, `device` and the method's options, unless it is a sampler.

    Returns:
        A row for each seed and metric, with the columns `task`, `method`, `n_train`, `seed`,
        `metric` and `value`.
    """

    if not isinstance(task, str | Task):
        raise TypeError("task must be a name or a Task, such as Task.from_arrays(x, y).")
    if not isinstance(method, str | type | Sampler):
        raise TypeError("method must be one name, one subclass of cgmmd.Sampler, or one sampler.")

    names = {"task": _name(task), "method": _name(method)}
    task = make_task(task) if isinstance(task, str) else task
    new = _maker(method, {**task.method_options.get(names["method"], {}), **options})
    as_it_is = isinstance(method, Sampler) and method.fitted and task.available() is None

    if isinstance(method, Sampler) and options:
        raise ValueError(f"A sampler has its options already, but {list(options)} were given.")
    if isinstance(method, Sampler) and method.fitted and not as_it_is:
        notify("The sampler may have seen the held-out rows, so a copy of it is fitted afresh.")

    rows, first = [], new(first_seed, {})
    size = training_size(task, first.preset, checked(n_train, Count | None, "n_train"))

    for seed in range(first_seed, first_seed + checked(seeds, Count, "number of seeds")):
        if isinstance(method, Sampler) and as_it_is:
            samplers = [method]
        else:
            x, y = task.pairs(size, seed)
            samplers = [new(seed, supply) for supply in supplies_of(type(first), task)]
            samplers = [sampler.fit(x, y, task.bounds, kinds=task.kinds) for sampler in samplers]

        trial = Trial(task, Exam.of(task, seed, first.preset == "smoke"), samplers, seed)

        for module in MODULES:
            found = measure(module, trial)
            rows.append(_frame(found, **names, n_train=samplers[0].n_train, seed=seed))

    return pd.concat(rows, ignore_index=True)


def score(x: Any, y: Any, draws: Any) -> pd.DataFrame:
    r"""Scores draws from anywhere against pairs that their sampler was not fitted on.

    The scales come from x and y alone, so the scores of two samplers can be compared.

    Arguments:
        x: The conditions, with shape :math:`(N, *)`, or a data frame.
        y: The targets, with shape :math:`(N, *)`. Text counts as labels.
        draws: Two or more at each condition, with shape `(N, M, *y.shape[1:])`. At most 200
            count, chosen at random.

    Returns:
        A row for each metric, with the columns `metric` and `value`.

    Example:
        >>> x, noise = torch.randn(300, 1), torch.randn(300, 21)
        >>> found = score(x, x[:, 0] + noise[:, 0], x + noise[:, 1:])
        >>> print(found.set_index("metric").value["coverage_90"].round(1))
        0.9
    """

    kinds = None

    if has_text(draws):
        y, draws, kinds = _with_positions(y, draws)
    elif is_frame(y) and not (spelt := numeric_targets(None, y))[2].text:  # such as yes and no
        y = spelt[1]

    if x is None:
        x = torch.zeros(len(y))
    elif is_frame(x):
        x = Columns.fit(*(table := typed(as_frame(x)))).encode(table[0])

    x, y, z = (as_rows(*pair).detach().cpu() for pair in ((x, "x"), (y, "y"), (draws, "draws")))
    check_lengths(x=x, y=y, draws=z)

    if z.ndim < 2 or z.shape[1] < 2 or z[:, 0].numel() != y.numel() or len(y) < 2:
        raise ValueError(
            f"draws has the shape {tuple(z.shape)}, but needs {('N', 'M', *y.shape[1:])}, for two "
            "or more rows N and draws M at each."
        )

    x, y = x.reshape(len(x), -1), y.reshape(len(y), -1)
    z = z.reshape(len(y), -1, y.shape[1])

    # Draws may come sorted, and the tests take the first at each row.
    order = torch.rand(z.shape[:2], generator=torch.Generator().manual_seed(0)).argsort(dim=1)
    z = z.take_along_dim(order[:, :MOST_DRAWS, None], dim=1)

    held_out = HeldOut.of(x, y, z, units := Units.of(x, y, kinds=kinds))
    found = scores.score(held_out) | calibration.score(held_out) | joint.score(held_out)

    return _frame(found | support.score(y, z, units.constraints))


def _with_positions(y: Any, draws: Any) -> tuple[np.ndarray, np.ndarray, Kinds]:
    r"""Replaces the labels of targets and of draws by their positions among all of them."""

    y, draws = np.asarray(y, object), np.asarray(draws, object)
    width = y[0].size if y.ndim > 1 else 1

    if draws.size % width:
        raise ValueError(f"draws has the shape {draws.shape}, but y has {width} targets.")

    cells = np.concatenate([part.reshape(-1, width) for part in (y, draws)])
    _, numbers, layout = numeric_targets(None, cells)
    kinds: Kinds = dict.fromkeys(layout.text, "labels")

    return numbers[: len(y)].reshape(y.shape), numbers[len(y) :].reshape(draws.shape), kinds


def _maker(method: Any, options: dict[str, Any]) -> Callable[[int, dict[str, Any]], Sampler]:
    r"""Returns a function that makes the sampler, given a seed and what the task supplies."""

    def new(seed: int, supply: dict[str, Any]) -> Sampler:
        if not isinstance(method, Sampler):
            cls = method_class(method) if isinstance(method, str) else method
            return cls(seed=seed, **options, **supply)

        sampler = copy.deepcopy(method)
        sampler.seed, sampler._chosen = method.seed + seed, method._chosen | supply

        return sampler

    return new


def _name(plugin: Any) -> str:
    if isinstance(plugin, str):
        return plugin

    return (plugin if isinstance(plugin, type) else type(plugin)).__name__


def _frame(found: dict[str, Any], **columns: Any) -> pd.DataFrame:
    numbers = {name: v for name, v in found.items() if isinstance(v, int | float)}
    values = pd.Series(list(numbers.values()), dtype=float)

    return pd.DataFrame({**columns, "metric": pd.Series(list(numbers), dtype=str), "value": values})

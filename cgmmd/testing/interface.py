r"""Checks of shapes, seeds, errors and saving, which bind every method however little it learns."""

import random
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from cgmmd.options import is_plain
from cgmmd.registry import load
from cgmmd.testing.subject import Problem, Subject, expect, expect_error, linear

__all__ = ["INTERFACE_CHECKS"]

ROWS = 100
VECTOR, SCALAR = linear([2.0, 1.0], [1.0, 1.0]), linear([2.0], [1.0])


def shapes(subject: Subject) -> None:
    r"""Draws have the shape (len(x), n, *y.shape[1:]), and the query's kind of array."""

    x, y = VECTOR.pairs(ROWS)
    sampler, query = subject.make(VECTOR, x), subject.askable(x[:3])

    expect(sampler.fit(x, y) is sampler, "fit does not return the sampler.")

    for given, n, rows in ((query, 7, 3), (query, 1, 3), (query[0], 5, 1), (query.numpy(), 2, 3)):
        draws = sampler.sample(given, n, chunk_size=4)
        expect(type(draws) is type(given), f"A {type(given)} gives a {type(draws)}.")
        expect(draws.shape == (rows, n, 2), f"The shape {(rows, n, 2)} came as {draws.shape}.")
        expect(not getattr(draws, "requires_grad", False), "The draws carry gradients.")


def scalar_targets(subject: Subject) -> None:
    r"""Columns with the shapes (n,) and (n, 1) give the same draws."""

    x, y = SCALAR.pairs(ROWS)
    wide, flat = _draws(subject, SCALAR, x, y), _draws(subject, SCALAR, x[:, 0], y[:, 0])

    expect(torch.equal(wide[..., 0], flat), "The shapes (n,) and (n, 1) give different draws.")


def seeds(subject: Subject) -> None:
    r"""The same seeds give the same draws. Other seeds do not, if draws vary at all."""

    x, y = VECTOR.pairs(ROWS)
    query = subject.askable(x[:3])
    first, second = (subject.make(VECTOR, x).fit(x, y) for _ in range(2))

    for seed in (None, 1, None):
        same = torch.equal(first.sample(query, 9, seed), second.sample(query, 9, seed))
        expect(same, f"Two fits with one seed give different draws for seed={seed}.")

    draws = first.sample(query, 9, seed=1)
    expect(torch.equal(draws, first.fit(x, y).sample(query, 9, 1)), "A refit does not start anew.")

    if not torch.equal(draws[:, 0], draws[:, 1]):
        expect(not torch.equal(draws, first.sample(query, 9, seed=2)), "The seed is ignored.")
        expect(not torch.equal(first.sample(query, 9), first.sample(query, 9)), "Draws repeat.")


def leaves_the_caller_alone(subject: Subject) -> None:
    r"""Neither fit nor sample changes the caller's arrays or the global random state."""

    x, y = VECTOR.pairs(ROWS)
    query = subject.askable(x[:3])

    def state() -> list[Any]:
        arrays = x, y, query, torch.get_rng_state(), *np.random.get_state()
        return [*(np.asarray(array).tolist() for array in arrays), random.getstate()]

    before = state()
    sampler = subject.make(VECTOR, x).fit(x, y)
    expect(state() == before, "fit changes its input or the global random state.")

    sampler.sample(query, 5).zero_()
    expect(state() == before, "sample changes its input or the global random state.")


def containers(subject: Subject) -> None:
    r"""The same numbers give the same draws in any type, container or memory order."""

    x, y = ((part.numpy() + 10).round() for part in VECTOR.pairs(ROWS))
    clean = _draws(subject, VECTOR, x, y)
    forms = {
        "float64 and int64": (x.astype(np.float64), y.astype(np.int64)),
        "uint8 and lists": (x.astype(np.uint8), y.tolist()),
        "negative strides": (x[::-1].copy()[::-1], np.asfortranarray(y)),
    }

    for name, pair in forms.items():
        expect(np.allclose(_draws(subject, VECTOR, *pair), clean, atol=1e-2), f"{name} differ.")


def constant_columns(subject: Subject) -> None:
    r"""Constant columns give finite draws, and a constant target is drawn as it is."""

    x, y = VECTOR.pairs(ROWS)
    x[:, 1], y[:, 0] = 3.0, -0.5
    draws = _draws(subject, VECTOR, x, y)

    expect(draws.isfinite().all() and (draws[..., 0] == -0.5).all(), "A constant is not kept.")


def bounds(subject: Subject) -> None:
    r"""Draws keep to the bounds, also for a query far outside the training data."""

    x, y = VECTOR.pairs(4 * ROWS)
    inside = (y.abs() < 2).all(dim=1)
    query = subject.askable(torch.tensor([[0.0, 0.0], [30.0, -30.0], [1e30, 1e30]]))
    sampler = subject.make(VECTOR, query).fit(x[inside], y[inside], bounds=(-2, 2))

    expect((sampler.sample(query, 20).abs() <= 2).all(), "Draws lie outside the bounds.")


def errors(subject: Subject) -> None:
    r"""Bad input gets an error that names the cause, and leaves an earlier fit as it was."""

    x, y = VECTOR.pairs(ROWS)
    sampler, query = subject.make(VECTOR, x), subject.askable(x[:3])
    holes = y.clone()
    holes[7::20, 1] = torch.nan

    with expect_error("not fitted", "sampling before fitting"):
        sampler.sample(query)

    draws = sampler.fit(x, y).sample(query, 4, seed=0)

    for pair, pattern, cause in (
        ((x, y[1:]), "100 rows.*99 rows", "mismatched lengths"),
        ((x[:0], y[:0]), "empty", "empty input"),
        ((x, holes), "5 of 100 rows.*row 7", "NaN in some rows"),
        ((x / 0, y), "100 of 100 rows.*row 0", "infinities in all rows"),
    ):
        with expect_error(pattern, cause):
            sampler.fit(*pair)

    for wrong, pattern in ((x[:3, :1], "width"), (x[:0], "empty"), (holes, "NaN")):
        with expect_error(pattern, f"a query of the wrong kind ({pattern})"):
            sampler.sample(wrong)

    expect(torch.equal(sampler.sample(query, 4, seed=0), draws), "A refused fit lost the last.")


def saving(subject: Subject) -> None:
    r"""A loaded sampler draws as the saved one does, and a truncated file is refused."""

    if not subject.cls.can_save():
        return

    x, y = VECTOR.pairs(ROWS)
    sampler, query = subject.make(VECTOR, x).fit(x, y, (-20, 20)), subject.askable(x[:3])
    objects = {name: v for name, v in sampler.options.as_dict().items() if not is_plain(v)}

    with TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        sampler.save(path)
        loaded = load(path, sampler.device, subject.cls, **objects)

        for seed in (1, None):
            same = torch.equal(loaded.sample(query, 9, seed), sampler.sample(query, 9, seed))
            expect(same, "A loaded sampler draws differently. Is all it learns in self.network?")

        path.write_bytes(path.read_bytes()[:-5])

        with expect_error("truncated", "a truncated file"):
            load(path, cls=subject.cls)


def _draws(subject: Subject, problem: Problem, x: Any, y: Any) -> Any:
    return subject.make(problem, x).fit(x, y).sample(subject.askable(x[:3]), 5, seed=1)


INTERFACE_CHECKS = {
    check.__name__: check
    for check in (
        shapes,
        scalar_targets,
        seeds,
        leaves_the_caller_alone,
        containers,
        constant_columns,
        bounds,
        errors,
        saving,
    )
}

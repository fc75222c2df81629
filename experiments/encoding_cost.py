r"""Prints the share of `fit` and `sample` that the encoding of each kind of target takes."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from tabulate import tabulate

import cgmmd
from cgmmd.data.encoding import Encoding
from cgmmd.data.targets import Targets

ROWS, SECONDS = 10_000, 1.0
STEPS = 300  # a longer fit only dilutes the part that is paid once
ENCODING = (Encoding, "fit"), (Targets, "encode"), (Targets, "with_fresh_noise")
DECODING = [(Targets, name) for name in ("decode", "rejects", "within_bounds", "notice_bounds")]


def examples() -> tuple[np.ndarray, dict[str, np.ndarray]]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, 4))
    z = x + rng.normal(size=x.shape)

    return x, {
        "plain": z[:, 0],
        "counts": rng.poisson(np.exp(x[:, 0] / 2)),
        "decades": np.exp(2 * z[:, 0]),
        "zeros": (z[:, 0] > 1) * np.exp(z[:, 1]),
        "levels": np.array([12, 24, 36, 60])[np.digitize(z[:, 0], [-1, 0, 1])],
        "labels": np.array([*"abcd"])[z.argmax(axis=1)],
        "shares": np.exp(z[:, :3]) / np.exp(z[:, :3]).sum(axis=1, keepdims=True),
        "order": np.c_[z[:, 0], z[:, 0] + abs(z[:, 1])],
    }


def share_of(parts: Any, work: Callable[..., Any], *arguments: Any) -> float:
    r"""Repeats some work for a second, and returns the share of it that some methods took."""

    spent = [0.0]

    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            start = time.perf_counter()
            result = method(*args, **kwargs)
            spent[0] += time.perf_counter() - start

            return result

        return run

    with ExitStack() as stack:
        for owner, name in parts:
            stack.enter_context(patch.object(owner, name, timed(getattr(owner, name))))

        start = time.perf_counter()

        while (total := time.perf_counter() - start) < SECONDS:
            work(*arguments)

    return spent[0] / total


if __name__ == "__main__":
    torch.set_num_threads(1)
    (x, targets), rows = examples(), []
    queries = (x[:128], 1), (x[:100], 10_000), (np.tile(x, (100, 1)), 1)
    cgmmd.make("cgmmd", preset="smoke").fit(x, targets["labels"])  # pays for imports

    for name, y in targets.items():
        sampler = cgmmd.make("cgmmd", steps=STEPS)
        fit = share_of(ENCODING, sampler.fit, x, y)
        rows.append([name, fit, *(share_of(DECODING, sampler.sample, *query) for query in queries)])

    header = ["targets", "fit", "128 × 1", "100 × 10,000", "1,000,000 × 1"]
    print(tabulate(rows, header, "github", floatfmt=".1%"))

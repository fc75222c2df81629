r"""Seeding that leaves the caller's random state alone."""

import hashlib
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

__all__ = ["derive_seed", "fresh_seed", "seeded", "seeded_torch"]

_LOCK = threading.RLock()


def derive_seed(*keys: int | str) -> int:
    r"""Returns a 63-bit seed that is a hash of its keys, one for each use of randomness."""

    return int.from_bytes(hashlib.blake2b(repr(keys).encode(), digest_size=8).digest()) >> 1


def fresh_seed() -> int:
    r"""Draws a seed from torch's global generator."""

    return int(torch.randint(2**62, ()))


@contextmanager
def seeded_torch(seed: int, device: torch.device | None = None) -> Iterator[None]:
    r"""Seeds the global generators of torch, and restores them on exit.

    Many libraries take no generator, so the global ones are the only common ground. Threads
    share them, and therefore take turns in this context.
    """

    generators = [torch.default_generator]

    if device is not None and device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])

    with _LOCK:
        states = [generator.get_state() for generator in generators]

        try:
            for generator in generators:
                generator.manual_seed(seed)
            yield
        finally:
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    r"""Does the same for NumPy's and Python's too, which takes as long as a small draw."""

    with seeded_torch(seed, device):
        numpy_state, python_state = np.random.get_state(), random.getstate()

        try:
            np.random.seed(seed % 2**32)
            random.seed(seed)
            yield
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)

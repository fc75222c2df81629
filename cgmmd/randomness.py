r"""Seeding that leaves the caller's random state alone.

Our own code takes its random numbers from the functions here. Within :func:`seeded_locally` they
come from generators that belong to the thread, and anywhere else from torch's global ones.
"""

import hashlib
import itertools
import os
import random
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

__all__ = [
    "Initialisation",
    "Stream",
    "derive_seed",
    "fresh_seed",
    "generator",
    "integers",
    "normal",
    "permutation",
    "reseeded",
    "seeded",
    "seeded_locally",
    "uniform",
]

CPU = torch.device("cpu")
INITIALISERS = (nn.init.kaiming_uniform_, nn.init.uniform_, nn.init.normal_, Tensor.uniform_)


class _Local(threading.local):
    def __init__(self) -> None:
        self.generators: dict[torch.device, torch.Generator] = {}  # CUDA graphs hold on to them
        self.is_active = False


_LOCK, _LOCAL = threading.RLock(), _Local()


def derive_seed(*keys: int | str | bytes) -> int:
    r"""Returns a 63-bit seed that is a hash of its keys, one for each use of randomness."""

    return int.from_bytes(hashlib.blake2b(repr(keys).encode(), digest_size=8).digest()) >> 1


def generator(device: torch.device) -> torch.Generator | None:
    r"""Returns the generator in force on a device, or `None` for the global one."""

    return _LOCAL.generators[device] if _LOCAL.is_active else None


def normal(*shape: int, device: torch.device) -> Tensor:
    return torch.randn(shape, device=device, generator=generator(device))


def uniform(*shape: int, device: torch.device) -> Tensor:
    return torch.rand(shape, device=device, generator=generator(device))


def integers(end: int, *shape: int, device: torch.device) -> Tensor:
    return torch.randint(end, shape, device=device, generator=generator(device))


def permutation(size: int, device: torch.device) -> Tensor:
    return torch.randperm(size, device=device, generator=generator(device))


def fresh_seed() -> int:
    return int(integers(2**62, device=CPU))


class Initialisation(TorchFunctionMode):
    r"""A context in which new layers, which take no generator, use the one in force."""

    def __torch_function__(
        self, func: Callable, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in INITIALISERS and _LOCAL.is_active:
            kwargs = {**(kwargs or {}), "generator": generator(CPU)}

        return func(*args, **kwargs or {})


def seeded_locally(seed: int, device: torch.device = CPU) -> AbstractContextManager[None]:
    r"""Seeds this thread's own generators. No global one is read or changed."""

    for place in {CPU, device} - _LOCAL.generators.keys():
        _LOCAL.generators[place] = torch.Generator(place)

    return _seeding([_LOCAL.generators[place] for place in {CPU, device}], seed, is_local=True)


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    r"""Seeds the global generators of torch, NumPy and Python, and restores them on exit.

    Many libraries take no generator, so the global ones are the only common ground. Threads
    share them, and therefore take turns in this context.
    """

    generators = [torch.default_generator]

    if device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])

    with _LOCK, _seeding(generators, seed, is_local=False):
        numpy_state, python_state = np.random.get_state(), random.getstate()

        try:
            np.random.seed(seed % 2**32)
            random.seed(seed)
            yield
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)


def reseeded(seed: int, device: torch.device) -> AbstractContextManager[None]:
    r"""Seeds the generators in force, whichever those are, for a part of the work."""

    return (seeded_locally if _LOCAL.is_active else seeded)(seed, device)


@contextmanager
def _seeding(generators: list[torch.Generator], seed: int, is_local: bool) -> Iterator[None]:
    states, was_local = [source.get_state() for source in generators], _LOCAL.is_active

    try:
        for source in generators:
            source.manual_seed(seed)

        _LOCAL.is_active = is_local
        yield
    finally:
        _LOCAL.is_active = was_local

        for source, state in zip(generators, states, strict=True):
            source.set_state(state)


class Stream:
    r"""The seeds of the draws that are given none. A pickled or forked copy gets other ones.

    Arguments:
        seed: The seed of the stream.
        position: How many seeds it has given.
    """

    def __init__(self, seed: int, position: int = 0) -> None:
        self.seed, self.position = seed, position
        self._counter, self._process = itertools.count(position + 1), os.getpid()

    def __reduce__(self) -> tuple[Callable[[], "Stream"], tuple]:
        return _unforeseeable_stream, ()

    def __next__(self) -> int:
        if self._process != os.getpid():
            self.seed, self._process = secrets.randbits(63), os.getpid()

        self.position = position = next(self._counter)  # no two threads get one number

        return derive_seed(self.seed, "stream", position)


def _unforeseeable_stream() -> Stream:
    return Stream(secrets.randbits(63))

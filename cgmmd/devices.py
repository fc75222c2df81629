r"""Choosing a device, and timing the work that it does."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

__all__ = ["clock", "in_float32", "on_one_thread", "resolve_device"]


def resolve_device(name: str | torch.device) -> torch.device:
    r"""Returns the device for `"auto"`, `"cpu"`, `"cuda"` or `"cuda:N"`."""

    name = str(name)

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"

    kind, _, index = name.partition(":")

    if kind == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or not (index == "" or index.isdigit()):
        raise ValueError(f"Unknown device {name!r}. Known: auto, cpu, cuda, cuda:N.")
    if int(index or 0) >= (count := torch.cuda.device_count()):
        raise ValueError(f"The device {name!r} is not available: torch sees {count} GPUs.")

    return torch.device("cuda", int(index or torch.cuda.current_device()))


@contextmanager
def in_float32(device: torch.device) -> Iterator[None]:
    r"""Sets aside the caller's default type and autocasting, which would mix precisions."""

    default, autocast = torch.get_default_dtype(), torch.is_autocast_enabled(device.type)
    torch.set_default_dtype(torch.float32)
    torch.set_autocast_enabled(device.type, False)

    try:
        yield
    finally:
        torch.set_default_dtype(default)
        torch.set_autocast_enabled(device.type, autocast)


@contextmanager
def on_one_thread() -> Iterator[None]:
    r"""For small operations, which gain nothing from threads and stall if one of them must wait."""

    threads = torch.get_num_threads()
    torch.set_num_threads(1)

    try:
        yield
    finally:
        torch.set_num_threads(threads)


def clock(device: torch.device) -> float:
    r"""Returns the time in seconds, once the device has finished its queued work."""

    if device.type == "cuda":
        torch.cuda.synchronize(device)

    return time.perf_counter()

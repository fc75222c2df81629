r"""Holding back downloads, as a dry run does. Whatever fetches a file asks here first."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

__all__ = ["NotFetched", "downloads", "may_download"]

_allowed = ContextVar("downloads", default=True)


class NotFetched(Exception):
    r"""Names what would have been downloaded."""


def may_download() -> bool:
    return _allowed.get()


@contextmanager
def downloads(allowed: bool) -> Iterator[None]:
    token = _allowed.set(allowed)

    try:
        yield
    finally:
        _allowed.reset(token)

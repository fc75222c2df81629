r"""Samplers by name, from the entry points of the group `cgmmd.samplers`."""

import os
from typing import TYPE_CHECKING, Any

from cgmmd.names import SAMPLERS, load_plugin, plugins

if TYPE_CHECKING:
    import torch

    from cgmmd.sampler import Sampler

__all__ = ["available", "load", "make", "sampler_class"]


def available() -> list[str]:
    r"""Returns the names of the registered methods."""

    return sorted(plugins(SAMPLERS).names)


def sampler_class(name: str) -> "type[Sampler]":
    r"""Imports the class of a registered method."""

    return load_plugin(SAMPLERS, name, "method")


def make(name: str, /, **arguments: Any) -> "Sampler":
    r"""Creates a registered method.

    Arguments:
        name: One of :func:`available`.
        arguments: `seed`, `device`, `preset`, and the method's options.

    Example:
        >>> make("cgmmd", seed=0, width=32).options.width
        32
    """

    return sampler_class(name)(**arguments)


def load(
    path: str | os.PathLike,
    device: "str | torch.device" = "cpu",
    cls: "type[Sampler] | None" = None,
    **objects: Any,
) -> "Sampler":
    r"""Loads a sampler that was saved. Nothing that the file names is imported or run.

    Arguments:
        path: The model file.
        device: The device to draw on.
        cls: The sampler's class, if it is not registered.
        objects: The options that were functions or modules, such as `generator`.
    """

    from cgmmd.storage.files import read_model  # imports torch

    header, tensors = read_model(path)

    if cls is None:
        if header["method"] is None:
            raise ValueError(
                f"{path} holds a {header['class']}, which is not a registered method. "
                "Pass its class, as in cgmmd.load(path, cls=...) or --method FILE.py:CLASS."
            )
        cls = sampler_class(header["method"])
    elif cls.__name__ != header["class"]:
        raise ValueError(f"{path} holds a {header['class']}, not a {cls.__name__}.")

    return cls._restored(header, tensors, device, objects)

r"""Model files, and the hashes that identify data."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from cgmmd.storage.atomic import replacing
from cgmmd.storage.migrations import MIGRATIONS, Contents

__all__ = [
    "FORMAT_VERSION",
    "digest",
    "load_weights",
    "prefixed",
    "read_model",
    "with_prefix",
    "write_model",
]

FORMAT_VERSION = 2


def digest(*parts: Any) -> str:
    r"""Returns a short hash of tensors and of values that JSON can hold."""

    def describe(tensor: Tensor) -> list[Any]:
        raw = tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
        return [str(tensor.dtype), tensor.shape, hashlib.sha256(raw.data).hexdigest()]

    text = json.dumps(parts, sort_keys=True, default=describe)

    return hashlib.sha256(text.encode()).hexdigest()[:16]


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def with_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    r"""Picks out what :func:`prefixed` made, and inverts it."""

    return {
        n.removeprefix(f"{prefix}."): t for n, t in tensors.items() if n.startswith(f"{prefix}.")
    }


def load_weights(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise ValueError(f"The saved weights do not fit this network. {error}") from None


def write_model(
    path: str | os.PathLike, header: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> None:
    r"""Writes one safetensors file, with a JSON header, a format version and a checksum."""

    tensors = {name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}
    metadata = {
        "cgmmd_format": str(FORMAT_VERSION),
        "header": json.dumps(header),
        "checksum": digest(header, tensors),
    }

    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, metadata))


def read_model(path: str | os.PathLike) -> Contents:
    r"""Returns the header and the tensors of a model file, checked and in the newest format."""

    if (path := Path(path).expanduser()).is_dir():
        raise IsADirectoryError(f"{path} is a folder, not a model file.")

    try:
        with safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"{path} is truncated, or is not a model file: {error}") from None

    if "cgmmd_format" not in metadata:
        raise ValueError(f"{path} is a safetensors file, but not a cgmmd model.")
    if int(metadata["cgmmd_format"]) > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {metadata['cgmmd_format']}, which is newer than the format "
            f"{FORMAT_VERSION} that this version reads. Upgrade cgmmd."
        )

    header = json.loads(metadata["header"])

    if digest(header, tensors) != metadata["checksum"]:
        raise ValueError(f"{path} is damaged: its contents do not match their checksum.")

    for version in range(int(metadata["cgmmd_format"]), FORMAT_VERSION):
        header, tensors = MIGRATIONS[version](header, tensors)

    return header, tensors

r"""What a source of pictures is, and where its files are found or fetched."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs
from torch import Tensor

from benchmarks.downloads import NotFetched, may_download
from cgmmd.options import Options

__all__ = ["Pictures", "Source", "Splits", "data_folder", "download", "find"]


class Pictures(NamedTuple):
    r"""Images of uint8 with shape :math:`(N, C, H, W)`, and their classes if they have any."""

    images: Tensor
    labels: Tensor | None = None


class Splits(NamedTuple):
    train: Pictures
    test: Pictures


@dataclass(frozen=True)
class Source(Options):
    r"""The pictures are only read when a task needs them."""

    def read(self) -> Splits:
        raise NotImplementedError


def data_folder() -> Path | None:
    r"""Returns the folder that `CGMMD_DATA` names, which is only ever read."""

    return Path(name).expanduser() if (name := os.environ.get("CGMMD_DATA")) else None


def find(patterns: Sequence[str]) -> Path | None:
    r"""Returns the first match in the data folder of the first pattern that has one."""

    folder = data_folder()
    matches = (path for pattern in patterns if folder for path in sorted(folder.glob(pattern)))

    return next(matches, None)


def download(url: str, md5: str, folder: str, advice: str, processor: Any = None) -> Any:
    r"""Returns a file from the user's cache, after fetching it unless it is there and intact.

    Arguments:
        url: The file's address.
        md5: Its checksum.
        folder: Its folder within the cache.
        advice: What to do if it cannot be fetched.
        processor: What pooch does with the file afterwards.
    """

    import pooch

    pooch.get_logger().setLevel("WARNING")
    name, cache = url.rpartition("/")[2], platformdirs.user_cache_path("cgmmd") / folder
    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=2**18)
    path = cache / name

    if not may_download() and not (path.exists() and pooch.file_hash(path, "md5") == md5):
        raise NotFetched(f"{folder} from {url.removesuffix(name)}")

    try:
        return pooch.retrieve(url, f"md5:{md5}", name, cache, processor, downloader)
    except OSError as error:
        raise FileNotFoundError(
            f"Could not fetch {url} into {cache} ({type(error).__name__}). {advice}"
        ) from error

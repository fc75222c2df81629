r"""MNIST and Fashion-MNIST, from their IDX files.

References:
    | The MNIST Database of Handwritten Digits (LeCun, Cortes and Burges, 1998)

    | Fashion-MNIST (Xiao et al., 2017)
    | https://arxiv.org/abs/1708.07747
"""

import gzip
import hashlib
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor

from benchmarks.tasks.images.sources import Pictures, Source, Splits, download, find

__all__ = ["MNIST", "FashionMNIST"]

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
SYSTEM_DATA = Path("/usr/share/datasets")  # where Debian's packages put theirs


@dataclass(frozen=True)
class MNIST(Source):
    r"""The pictures are the 60,000 training and 10,000 test digits of MNIST."""

    folders: ClassVar[tuple[str, str]] = "mnist", "MNIST/raw"  # ours, and torchvision's
    url: ClassVar[str] = "https://ossci-datasets.s3.amazonaws.com/mnist/"

    # The MD5 of each download and of its content. Packagers compress the same content anew.
    checksums: ClassVar[tuple[tuple[str, str], ...]] = (
        ("f68b3c2dcbeaaa9fbdd348bbdeb94873", "6bbc9ace898e44ae57da46a324031adb"),
        ("d53e105ee54ea40749a09fcbcd1e9432", "a25bea736e30d166cdddb491f175f624"),
        ("9fb629c4189551a2d022fa330f9573f3", "2646ac647ad5339dbf082846283269ea"),
        ("ec29112dd5afa0611ce80d1b7f02629c", "27ae3e4e09519cfbb04c329615203637"),
    )

    def read(self) -> Splits:
        train, train_labels, test, test_labels = map(self._read_file, FILES, self.checksums)

        return Splits(
            Pictures(train[16:].view(-1, 1, 28, 28), train_labels[8:]),
            Pictures(test[16:].view(-1, 1, 28, 28), test_labels[8:]),
        )

    @classmethod
    def local_file(cls, name: str) -> Path | None:
        r"""Returns one of the four files, if it needs no download."""

        found = find([f"{folder}/{name}{end}" for folder in cls.folders for end in (".gz", "")])
        installed = SYSTEM_DATA / cls.folders[0] / f"{name}.gz"

        return found or (installed if installed.exists() else None)

    def _read_file(self, name: str, checksums: tuple[str, str]) -> Tensor:
        advice = (
            f"Put {', '.join(f'{file}.gz' for file in FILES)} from {self.url} into a folder "
            f"{self.folders[0]!r} within the one that the variable CGMMD_DATA names."
        )
        path = self.local_file(name) or Path(
            download(f"{self.url}{name}.gz", checksums[0], self.folders[0], advice)
        )

        try:
            content = gzip.decompress(path.read_bytes()) if path.suffix else path.read_bytes()
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is truncated or damaged: {error}. {advice}") from None

        if hashlib.md5(content, usedforsecurity=False).hexdigest() != checksums[1]:
            raise ValueError(f"{path} is not the official file: its checksum differs. {advice}")

        return torch.frombuffer(bytearray(content), dtype=torch.uint8)


@dataclass(frozen=True)
class FashionMNIST(MNIST):
    r"""The pictures are the 60,000 training and 10,000 test garments of Fashion-MNIST."""

    folders = "fashion-mnist", "FashionMNIST/raw"
    url = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"
    checksums = (
        ("8d4fb7e6c68d591d4c3dfef9ec88bf0d", "f4a8712d7a061bf5bd6d2ca38dc4d50a"),
        ("25c81989df183df01b3e8a0aad5dffbe", "9018921c3c673c538a1fc5bad174d6f9"),
        ("bef4ecab320f06d8554ea6380940ec79", "8181f5470baa50b63fa0f6fddb340f0a"),
        ("bb300cfdad3c16e7a12a480ee83cd310", "15d484375f8d13e6eb1aabb0c3f46965"),
    )

r"""The ways to make a pair from a picture. Pixels run from 0 to 255 in x and y alike."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from pydantic import Field
from torch import Tensor

from benchmarks.tasks.images.sources import Pictures
from cgmmd.options import Options, Positive

__all__ = ["WHITE", "Corruption", "Downscaling", "LabelOnly", "LeftHalf", "Noise"]

WHITE, FACTOR, CLASSES = 255, 4, 10


@dataclass(frozen=True)
class Corruption(Options):
    r"""Each picture makes one pair."""

    def pairs(self, pictures: Pictures) -> tuple[Tensor, Tensor]:
        r"""Returns conditions and targets, using torch's global generator if it needs one."""

        raise NotImplementedError

    def whole(self, x: Tensor, y: Tensor) -> Tensor:
        r"""Returns the pictures that targets with shape :math:`(N, C, H, W)` stand for."""

        return y

    def seen(self, x: Tensor, y: Tensor) -> Tensor:
        r"""Returns the conditions as pictures of that size."""

        return F.interpolate(x, y.shape[2:])


@dataclass(frozen=True)
class Noise(Corruption):
    r"""The condition is the picture plus Gaussian noise, and is not clipped.

    Arguments:
        sigma: The deviation of the noise, for pixels in :math:`[0, 1]`.
    """

    sigma: Annotated[Positive, Field(le=10)] = 0.25

    def pairs(self, pictures: Pictures) -> tuple[Tensor, Tensor]:
        y = pictures.images

        return (y + WHITE * self.sigma * torch.randn(y.shape)).half(), y


@dataclass(frozen=True)
class Downscaling(Corruption):
    r"""The condition has the rounded mean of each 4 × 4 pixels."""

    def pairs(self, pictures: Pictures) -> tuple[Tensor, Tensor]:
        return F.avg_pool2d(pictures.images.float(), FACTOR).round().byte(), pictures.images


@dataclass(frozen=True)
class LeftHalf(Corruption):
    r"""The condition is the left half of the picture, and the target is the right half.

    The left half is mirrored, so that pixels that meet at the seam lie in the same column.
    """

    def pairs(self, pictures: Pictures) -> tuple[Tensor, Tensor]:
        left, right = pictures.images.chunk(2, dim=-1)

        return left.flip(-1), right

    def whole(self, x: Tensor, y: Tensor) -> Tensor:
        return torch.cat((x.flip(-1), y), dim=-1)

    def seen(self, x: Tensor, y: Tensor) -> Tensor:
        return self.whole(x, torch.full_like(y, WHITE // 2))


@dataclass(frozen=True)
class LabelOnly(Corruption):
    r"""The condition is the picture's class, as ten indicators."""

    def pairs(self, pictures: Pictures) -> tuple[Tensor, Tensor]:
        assert pictures.labels is not None

        return F.one_hot(pictures.labels.long(), CLASSES).float(), pictures.images

    def seen(self, x: Tensor, y: Tensor) -> Tensor:
        def card(label: int) -> Tensor:
            picture = Image.new("L", (y.shape[3], y.shape[2]), WHITE)
            ImageDraw.Draw(picture).text((8, 3), str(label), fill=0, font_size=18)
            return torch.from_numpy(np.array(picture)).expand(y.shape[1:])

        return torch.stack([card(label) for label in x.argmax(dim=1).tolist()])

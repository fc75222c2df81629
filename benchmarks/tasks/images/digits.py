r"""The 8 × 8 digits that come with scikit-learn, and so need no download.

References:
    | Optical Recognition of Handwritten Digits (Alpaydin and Kaynak, 1998), UCI repository
"""

from dataclasses import dataclass

import torch

from benchmarks.tasks.images.sources import Pictures, Source, Splits

__all__ = ["Digits"]

DARKEST = 16


@dataclass(frozen=True)
class Digits(Source):
    r"""Every fifth of the 1,797 images is a test image."""

    def read(self) -> Splits:
        from sklearn.datasets import load_digits

        images, labels = (torch.tensor(part) for part in load_digits(return_X_y=True))
        images = (images * 255 / DARKEST).round().byte().view(-1, 1, 8, 8)
        is_test = torch.arange(len(images)) % 5 == 0

        return Splits(*(Pictures(images[side], labels[side]) for side in (~is_test, is_test)))

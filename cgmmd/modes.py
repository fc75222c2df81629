r"""Finding the groups of points that a gap separates."""

import torch
import torch.nn.functional as F
from torch import Tensor

__all__ = ["separate_modes"]

ROUNDS = 5
SEPARATE = 2.4  # in sums of two deviations: the halves of a uniform law are 1.7 apart
FEW = 3  # fewer points make no mode, and so many of pooled variance steady a small one
LEAST_VARIANCE = 1e-3


def separate_modes(points: Tensor, most: int) -> tuple[Tensor, Tensor, Tensor]:
    r"""Clusters by k-means, and joins the closest clusters until all are well apart.

    Arguments:
        points: Points in standard units, with shape :math:`(N, p)`.
        most: The most modes to find.

    Returns:
        The weights :math:`(K,)`, means :math:`(K, p)` and variances :math:`(K, p)` of the modes.
    """

    means = points[torch.randint(len(points), (1,))]

    for _ in range(most - 1):  # far points are likely starts, however rare they are
        distances = torch.cdist(points, means).amin(dim=1).double()
        means = torch.cat((means, points[torch.multinomial(distances**4 + 1e-30, 1)]))

    for _ in range(ROUNDS):
        labels = torch.cdist(points, means).argmin(dim=1).unique(return_inverse=True)[1]
        members = F.one_hot(labels).to(points)
        means = members.T @ points / members.sum(dim=0)[:, None]

    groups = [points[labels == label] for label in range(len(means))]

    while len(groups) > 1:
        gap, i, j = min(
            (_gap(a, b), i, j) for j, b in enumerate(groups) for i, a in enumerate(groups[:j])
        )

        if gap > SEPARATE:
            break

        groups[i] = torch.cat((groups[i], groups.pop(j)))

    return (
        points.new_tensor([len(group) / len(points) for group in groups]),
        torch.stack([group.mean(dim=0) for group in groups]),
        torch.stack([group.var(dim=0, correction=0) for group in groups]).clamp(min=LEAST_VARIANCE),
    )


def _gap(a: Tensor, b: Tensor) -> float:
    r"""Returns the distance between two means over the sum of the deviations along that line."""

    line = a.mean(dim=0) - b.mean(dim=0)
    squared = float(line @ line)

    if min(len(a), len(b)) < FEW:
        return -1 / (1 + squared)  # first of all, and with the nearest

    squares = [len(group) * float((group @ line).var(correction=0)) for group in (a, b)]
    pooled = sum(squares) / (len(a) + len(b))
    sizes = len(a), len(b)
    deviations = (
        ((s + FEW * pooled) / (n + FEW)) ** 0.5 for s, n in zip(squares, sizes, strict=True)
    )

    return squared / (sum(deviations) + 1e-12)

r"""The expected conditional maximum mean discrepancy (ECMMD), and its test.

References:
    | A Kernel-Based Conditional Two-Sample Test Using Nearest Neighbors (Chatterjee et al., 2024)
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from cgmmd.data.arrays import as_rows, check_lengths
from cgmmd.losses.kernels import Kernel, gaussian, median_distance
from cgmmd.losses.neighbors import nearest_neighbors
from cgmmd.options import Count, Positive, checked
from cgmmd.randomness import seeded_locally

__all__ = ["ECMMDTest", "ecmmd", "ecmmd_test", "edge_terms", "kernel_score", "self_pair_terms"]


def edge_terms(kernel: Kernel, y: Tensor, z: Tensor, source: Tensor, target: Tensor) -> Tensor:
    r"""Returns :math:`H_{ij} = K(y_i, y_j) - K(y_i, z_j) - K(z_i, y_j) + K(z_i, z_j)` on edges.

    Arguments:
        kernel: The kernel :math:`K`.
        y: The targets, with shape :math:`(N, p)`.
        z: The draws, with shape :math:`(N, M, p)`.
        source: The indices :math:`i`, with shape :math:`(E,)`.
        target: The indices :math:`j`, with shape :math:`(E,)`.

    Returns:
        One term for each edge and draw, with shape :math:`(E, M)`.
    """

    y_i, y_j = y[source, None], y[target, None]
    z_i, z_j = z[source], z[target]  # on a GPU, the gradient of index_select varies between runs

    return kernel(y_i, y_j) - kernel(y_i, z_j) - kernel(z_i, y_j) + kernel(z_i, z_j)


def self_pair_terms(kernel: Kernel, y: Tensor, z: Tensor) -> Tensor:
    r"""Returns :math:`K(z_m, z_l) - K(z_m, y) - K(z_l, y)` for the draws at one condition.

    This is :math:`H_{ij}` for two draws at the same condition, without the term that no
    sampler can change. Its mean is therefore ECMMD² up to a constant, with no neighbours.

    Arguments:
        kernel: The kernel :math:`K`.
        y: The targets, with shape :math:`(N, p)`.
        z: The draws, with shape :math:`(N, M, p)`.

    Returns:
        The terms for :math:`m < l`, in the order of `torch.triu_indices`, with shape
        :math:`(N, M (M - 1) / 2)`.
    """

    first, second = torch.triu_indices(z.shape[1], z.shape[1], 1, device=z.device)

    # With rows last in memory, gathers copy whole blocks and sums over p are vectorised.
    z, y = z.permute(1, 2, 0).contiguous(), y.T.contiguous().T
    among = kernel(z.index_select(0, first).mT, z.index_select(0, second).mT)
    against = kernel(z.mT, y)

    return (among - against.index_select(0, first) - against.index_select(0, second)).T


def kernel_score(kernel: Kernel, y: Tensor, z: Tensor) -> Tensor:
    r"""Returns the unbiased estimate of :math:`E K(Z, Z') - 2 E K(Z, Y)`. Lower is better.

    Arguments:
        kernel: The kernel :math:`K`.
        y: The targets, with shape :math:`(N, p)`.
        z: At least two draws for each target, with shape :math:`(N, M, p)`.
    """

    return self_pair_terms(kernel, y, z).mean()


def ecmmd(x: Any, y: Any, z: Any, k: int = 5, bandwidth: float = 1.0) -> Any:
    r"""Estimates ECMMD² by :math:`\frac{1}{Nk} \sum_i \sum_{j \in N(i)} H_{ij}` (equation 2.3).

    The estimate is signed, and differentiable in y and z. Neighbours are those of x as it is
    given, so scale its columns first if their units differ.

    Arguments:
        x: The conditions, with shape :math:`(N, *)`.
        y: The targets, with shape :math:`(N, *)`.
        z: One draw at each condition, with the shape of y. With shape :math:`(N, M, *)`, the
            estimate is the derandomised one: the mean over :math:`M` draws.
        k: The number of neighbours.
        bandwidth: The bandwidth :math:`h` of the kernel :math:`\exp(-\|a - b\|^2 / 2h^2)`.

    Returns:
        A scalar: a tensor if y or z is one, else a NumPy number.

    Example:
        >>> x, y = torch.arange(3.0), torch.zeros(3)
        >>> ecmmd(x, y, y + 1, k=1)  # 2 - 2 exp(-1/2)
        tensor(0.7869)
    """

    terms, _ = _terms_on_neighbors(x, y, z, k, checked(bandwidth, Positive, "bandwidth"))

    if isinstance(y, Tensor) or isinstance(z, Tensor):
        return terms.mean()

    return terms.mean().numpy()[()]


@dataclass(frozen=True)
class ECMMDTest:
    r"""The outcome of :func:`ecmmd_test`.

    Arguments:
        ecmmd: The estimate of ECMMD².
        statistic: The estimate in units of its deviation under the null.
        pvalue: The two-sided p-value.
    """

    ecmmd: float
    statistic: float
    pvalue: float


def ecmmd_test(x: Any, y: Any, z: Any, k: int = 10, bandwidth: float | None = None) -> ECMMDTest:
    r"""Tests whether y and z have the same law given x.

    Under the null, :math:`\sum_{i \to j} H_{ij} / \sqrt{\sum_{i \to j} H_{ij}^2 (1 + 1[j \to i])}`
    tends to a standard normal. The pairs must be ones that the sampler was not fitted on.

    The arguments are those of :func:`ecmmd`. The default bandwidth is the median distance among
    y and z together.
    """

    with torch.no_grad():
        bandwidth = checked(bandwidth, Positive | None, "bandwidth")
        terms, neighbors = _terms_on_neighbors(x, y, z, k, bandwidth)

    rows = torch.arange(len(neighbors), device=neighbors.device)[:, None]
    mutual = torch.isin(rows * len(rows) + neighbors, neighbors * len(rows) + rows)

    terms = terms.double()
    deviation = float((terms.square() * (1 + mutual)).sum().sqrt())
    statistic = float(terms.sum()) / deviation if deviation > 0 else 0.0

    return ECMMDTest(float(terms.mean()), statistic, math.erfc(abs(statistic) / math.sqrt(2)))


def _terms_on_neighbors(
    x: Any, y: Any, z: Any, k: int, bandwidth: float | None
) -> tuple[Tensor, Tensor]:
    r"""Returns :math:`H_{ij}` averaged over draws, and the indices :math:`j`, as :math:`(N, k)`."""

    x, y, z = as_rows(x, "x"), as_rows(y, "y"), as_rows(z, "z")
    k = checked(k, Count, "number of neighbours k")
    check_lengths(x=x, y=y, z=z)

    if y.shape[1:] not in (z.shape[1:], z.shape[2:]) and y.numel() * z.numel() != len(y) ** 2:
        raise ValueError(
            f"z has shape {tuple(z.shape)}, but must have the shape {tuple(y.shape)} of y, or "
            "that shape with an axis of draws after the first."
        )

    y = y.to(z.device).reshape(len(y), -1)
    z = z.reshape(len(y), -1, y.shape[1])

    with seeded_locally(0, z.device):
        neighbors = nearest_neighbors(x.to(z.device).reshape(len(x), -1), k)

    kernel = partial(gaussian, bandwidth=bandwidth or median_distance(torch.cat((y, z[:, 0]))))
    rows = torch.arange(len(y), device=z.device)
    terms = [edge_terms(kernel, y, z, rows, column).mean(dim=1) for column in neighbors.T]

    return torch.stack(terms, dim=1), neighbors

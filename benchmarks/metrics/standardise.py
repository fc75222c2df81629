r"""Putting draws in the units of their reference."""

from torch import Tensor

__all__ = ["standardise"]

FURTHEST = 1e3  # in deviations: a wild draw stays wild, and overflows nothing


def standardise(reference: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
    r"""Scales both, with shapes :math:`(*, N, p)`, by the reference's mean and deviation."""

    scale, center = (f(reference.double(), dim=-2, keepdim=True) for f in (Tensor.std, Tensor.mean))
    scale = scale.where(scale > 0, 1)
    first, second = (
        ((rows - center) / scale).clamp(-FURTHEST, FURTHEST) for rows in (reference, draws)
    )

    return first.float(), second.float()

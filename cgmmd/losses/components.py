r"""The conditional MMD of a mixture under any kernel, from draws of every component."""

import torch
from torch import Tensor

from cgmmd.losses.kernels import Kernel
from cgmmd.networks.mixture import MixtureGenerator
from cgmmd.randomness import normal

__all__ = ["mixture_loss"]


def mixture_loss(
    generator: MixtureGenerator, x: Tensor, y: Tensor, kernel: Kernel, draws: int, l1: float = 0.0
) -> Tensor:
    r"""Estimates :math:`\sum_{k, l} \pi_k \pi_l E K(Z_k, Z'_l) - 2 \sum_k \pi_k E K(Z_k, Y)`.

    Drawing from every component makes the gradient of the weights exact. Each noise is also used
    with the other sign, which cancels most of the noise in the gradients of the widths.

    Arguments:
        generator: The mixture.
        x: The conditions, with shape :math:`(B, d)`.
        y: The targets, with shape :math:`(B, p)`.
        kernel: A kernel of differences.
        draws: The independent draws from each component, at least two.
        l1: The weight of the mean absolute difference between a draw and its target.
    """

    (rows, p), (log_weight, components) = y.shape, generator.mixture(x)
    noise = normal(draws, p + 1, generator.components, rows, device=x.device)
    z, weight = components.draws(torch.cat((noise, -noise)), generator.walls), log_weight.exp()

    errors = (z - y.T.contiguous()[:, None]).unflatten(0, (2, draws)).movedim(2, -1)
    first, second = errors.tensor_split(2, dim=1)

    among = kernel(first[:, :, None, :, None], second[:, None, :, None]).mean(dim=(0, 1, 2))
    against = kernel(errors, errors.new_zeros(())).mean(dim=(0, 1))
    terms = (among * weight).sum(dim=1) - 2 * against

    if l1:
        terms = terms + l1 * errors.abs().mean(dim=(0, 1, 4))

    return (terms * weight).sum() / rows

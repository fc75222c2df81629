r"""Solving a batch of ordinary differential equations at once."""

from collections.abc import Callable

import torch
from torch import Tensor

__all__ = ["solve"]


def solve(
    slope: Callable[[Tensor], Tensor], state: Tensor, interval: float, times: int, substeps: int
) -> Tensor:
    r"""Integrates :math:`u' = f(u)` by the classical Runge-Kutta method.

    The step is fixed, so that no row's solution depends on the others in its batch.

    Arguments:
        slope: The function :math:`f`.
        state: The states at time 0, with shape :math:`(*)`.
        interval: The time between reported states.
        times: The number of reported states, from time 0.
        substeps: The steps in each interval.

    Returns:
        The states, with shape :math:`(*, times)`.
    """

    states, h = [state], interval / substeps

    for _ in range(times - 1):
        for _ in range(substeps):
            k1 = slope(state)
            k2 = slope(state.add(k1, alpha=h / 2))
            k3 = slope(state.add(k2, alpha=h / 2))
            k4 = slope(state.add(k3, alpha=h))
            state = state.add((k1 + k4).add_(k2 + k3, alpha=2), alpha=h / 6)

        states.append(state)

    return torch.stack(states, dim=-1)

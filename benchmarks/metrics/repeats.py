r"""When a C2ST is only a lower bound.

Copies of a draw share a fold. If a sampler repeats few values, the classifier learns those by
heart and takes the held-out ones for exact draws, so that a wrong law can score near 0.5.
"""

from torch import Tensor

__all__ = ["repeats_too_much"]

MOST_COPIES = 0.5  # drawing n times among n values gives 1 / e


def repeats_too_much(reference: Tensor, draws: Tensor, atom: float) -> bool:
    r"""Tells whether most draws are copies, beyond the share of the exact draws that are.

    Arguments:
        reference: The exact draws, with shape :math:`(O, N, p)`.
        draws: The draws to judge, with shape :math:`(O, M, p)`.
        atom: The share of all rows above which copies are an atom.
    """

    largest = atom * (reference.shape[1] + draws.shape[1])  # an atom is spread over the folds

    def copies(side: Tensor) -> float:
        counts = (rows.unique(dim=0, return_counts=True)[1] for rows in side)
        return sum(int((n[n <= largest] - 1).sum()) for n in counts) / side.shape[:2].numel()

    return copies(draws) - copies(reference) > MOST_COPIES

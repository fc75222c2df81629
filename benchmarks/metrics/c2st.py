r"""The classifier two-sample test (C2ST).

Its protocol is frozen: a change to any constant here changes what every stored score means.

References:
    | Revisiting Classifier Two-Sample Tests (Lopez-Paz and Oquab, 2017)
    | https://arxiv.org/abs/1610.06545
"""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from benchmarks.metrics.repeats import repeats_too_much
from benchmarks.metrics.standardise import standardise
from benchmarks.trial import Trial
from cgmmd.randomness import seeded

__all__ = ["c2st", "measure", "paired_c2st"]

STEPS, BATCH, RATE = 4000, 256, 1e-2
NARROWEST, WIDEST = 32, 128  # between them, a layer has ten units for each target, as in sbibm
FOLDS, ENOUGH_TESTED = 5, 2000
QUICK_STEPS = 20
ATOM = 0.05  # the share of rows from which a repeated value is a feature of the law


def measure(trial: Trial) -> dict[str, Any]:
    if trial.exam.reference is None:
        return {}

    steps = QUICK_STEPS if trial.exam.quick else STEPS
    scores = c2st(trial.exam.reference.draws, trial.draws, steps)

    found = {"c2st": float(scores.mean()), "c2st_by_observation": scores.round(decimals=4).tolist()}
    is_a_bound = repeats_too_much(trial.exam.reference.draws, trial.draws, ATOM)

    return found | {"c2st_is_a_bound": 1} if is_a_bound else found


def c2st(reference: Tensor, draws: Tensor, steps: int = STEPS) -> Tensor:
    r"""Returns how well a perceptron tells held-out draws from exact ones: 0.5 is not at all.

    Each observation has a classifier of its own, and all are trained as one batch. A fifth of the
    rows is held out, and further fifths in turn until 2,000 rows of each side have been tested.

    Arguments:
        reference: The exact draws, with shape :math:`(O, N, p)`.
        draws: The draws to judge, with shape :math:`(O, M, p)`.
        steps: The training steps.

    Returns:
        The balanced accuracies, with shape :math:`(O,)`.
    """

    least = min(reference.shape[1], draws.shape[1])

    if least < FOLDS:
        raise ValueError(f"C2ST needs at least {FOLDS} rows on each side, but one has {least}.")

    folds = min(FOLDS, math.ceil(ENOUGH_TESTED * FOLDS / least))

    with seeded(0):
        shuffled = map(_shuffle, *standardise(reference, draws))
        first, second = (torch.stack(side) for side in zip(*shuffled, strict=True))

        return _accuracies(first, second, folds, steps)


def paired_c2st(first: Tensor, second: Tensor, steps: int) -> float:
    r"""Does the same for two sets :math:`(N, D)` whose rows share their conditions.

    The two rows of a condition stay in one fold. Apart, each would teach the wrong label for the
    other.
    """

    with seeded(0):
        order = torch.randperm(len(first)).to(first.device)
        first, second = standardise(first[None, order], second[None, order])

        return float(_accuracies(first, second, FOLDS, steps))


def _accuracies(reference: Tensor, draws: Tensor, folds: int, steps: int) -> Tensor:
    first, second = _split(reference, folds), _split(draws, folds)
    layers = _fit(first[0], second[0], steps)
    hits = [(sign * _forward(layers, side[1])[-1] > 0) for sign, side in ((-1, first), (1, second))]

    return torch.stack([h.double().view(folds, len(draws), -1).mean((0, 2)) for h in hits]).mean(0)


def _shuffle(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    r"""Shuffles both sides so that copies of a row share a fold, and cannot be looked up."""

    _, value, copies = torch.cat((first, second)).unique(
        dim=0, return_inverse=True, return_counts=True
    )
    is_atom = copies[value] > max(2, ATOM * len(value))
    own, shared = (torch.rand(len(t)).to(first.device) for t in (value, copies))
    keys = torch.where(is_atom, own, shared[value])

    return first[keys[: len(first)].argsort()], second[keys[len(first) :].argsort()]


def _split(rows: Tensor, folds: int) -> tuple[Tensor, Tensor]:
    r"""Returns the training and the test rows of each fold, stacked along the first axis."""

    size = rows.shape[1] // FOLDS
    rolled = torch.cat([rows.roll(-fold * size, dims=1) for fold in range(folds)])

    return rolled[:, size:], rolled[:, :size]


def _forward(layers: list[tuple[Tensor, Tensor]], rows: Tensor) -> list[Tensor]:
    r"""Returns the input of each layer, and then the logits."""

    values = [rows]

    for i, (weight, bias) in enumerate(layers, 1):
        output = torch.baddbmm(bias, values[-1], weight)
        values.append(output if i == len(layers) else output.relu_())

    return values


def _fit(first: Tensor, second: Tensor, steps: int) -> list[tuple[Tensor, Tensor]]:
    r"""Minimises the logistic loss by Adam, with a rate that falls to zero.

    The gradient is written out, because autograd would take longer than the arithmetic.
    """

    count, _, features = first.shape
    width = min(max(10 * features, NARROWEST), WIDEST)
    shapes = [(count, n, b) for a, b in pairwise((features, width, width, 1)) for n in (a, 1)]
    sizes = [math.prod(shape) for shape in shapes]
    flat, gradient, mean, square = first.new_zeros(4, sum(sizes))

    def as_layers(vector: Tensor) -> list[tuple[Tensor, Tensor]]:
        parts = [part.view(shape) for part, shape in zip(vector.split(sizes), shapes, strict=True)]
        return list(zip(parts[::2], parts[1::2], strict=True))

    layers, gradients = as_layers(flat), as_layers(gradient)

    for weight, bias in layers:
        bound = math.sqrt(6 / (weight.shape[1] + weight.shape[2]))

        for part in (weight, bias):  # from the CPU's generator, so that all devices start alike
            part.copy_(torch.empty(part.shape).uniform_(-bound, bound))

    rows, sides = torch.cat((first, second), dim=1), (first.shape[1], second.shape[1])
    batches = torch.cat([torch.randint(n, (steps, BATCH // 2)) for n in sides], dim=1)
    labels = torch.arange(2.0).to(rows).repeat_interleave(BATCH // 2)[:, None]
    batches[:, BATCH // 2 :] += sides[0]

    for step, batch in enumerate(batches.to(rows.device), 1):
        *inputs, logits = _forward(layers, rows.index_select(1, batch))
        error = logits.clamp_(-15, 15).sigmoid_().sub_(labels)

        for i in reversed(range(len(layers))):
            torch.bmm(inputs[i].mT, error, out=gradients[i][0])
            torch.sum(error, dim=1, keepdim=True, out=gradients[i][1])

            if i > 0:
                error = torch.bmm(error, layers[i][0].mT).mul_(inputs[i].sign_())

        gradient.add_(1e-12)  # keeps the moments of dead units from slow, subnormal numbers
        mean.lerp_(gradient, 0.1)
        square.lerp_(gradient.square(), 0.01)

        rate = RATE * (1 - (step - 1) / steps) * math.sqrt(1 - 0.99**step) / (1 - 0.9**step)
        flat.addcdiv_(mean, square.sqrt().add_(1e-6), value=-rate)

    return layers

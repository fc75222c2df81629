r"""Trainings that advance side by side, so that a losing one can stop early."""

from collections.abc import Sequence

from tqdm.auto import tqdm

from cgmmd.training.loop import Training

__all__ = ["race"]

GRACE = 0.06  # the share of its steps before which no training is out


def race(trainings: Sequence[Training], title: str = "training", progress: bool = False) -> None:
    r"""Runs trainings block by block, until each is done or out of the race.

    One is out when it would trail the leader on the held-out rows, even if it gained again what it
    gained in the later half of its steps so far.

    References:
        | Hoeffding Races: Accelerating Model Selection Search (Maron and Moore, 1993)
    """

    running = list(trainings)
    steps = max(training.options.steps for training in trainings) if trainings else 0

    with tqdm(None, title, steps, False, disable=not progress) as bar:
        while running := [training for training in running if not training.is_done]:
            bar.update(max(training.advance() for training in running) - bar.n)

            if len(trainings) > 1:
                leader = min(trainings, key=lambda training: float(training.record[-1].mean()))
                running = [training for training in running if _may_win(training, leader)]

    for training in trainings:
        training.finish()


def _may_win(training: Training, leader: Training) -> bool:
    now, halfway = training.record[-1], training.record[(len(training.record) - 1) // 2]
    hoped = now - (halfway - now).mean()

    is_early = training.step < GRACE * training.options.steps

    return is_early or training is leader or bool(hoped.mean() < leader.record[-1].mean())

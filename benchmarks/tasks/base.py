r"""What a task is, and tasks by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import torch
from pydantic import NonNegativeInt
from torch import Tensor
from torch.distributions import Distribution

from benchmarks.plugins import plugin
from benchmarks.tasks.finite import FinitePairs, numeric_pairs
from benchmarks.tasks.simulated import Simulations
from benchmarks.tasks.splits import TUNING_SEED, Split
from benchmarks.tasks.units import UNIT_PAIRS, Units
from cgmmd.data.layout import Kinds
from cgmmd.options import Options, checked, options_for
from cgmmd.randomness import derive_seed, seeded

__all__ = ["Reference", "SimulatorTask", "Task", "make_task"]

REFERENCE_DRAWS = 10_000
VALIDATION_PAIRS = 2000


class Reference(NamedTuple):
    r"""Exact draws at a few conditions.

    Arguments:
        observations: The conditions, with shape :math:`(O, d)`.
        draws: The draws at each, with shape :math:`(O, S, p)`.
    """

    observations: Tensor
    draws: Tensor


class Task:
    r"""A joint law of a condition :math:`X` and a target :math:`Y`.

    A subclass writes :meth:`_pairs`, and may use torch's global generator. If it knows the law of
    :math:`Y \mid X`, it also writes `conditional(x, n)`, which returns the shape :math:`(B, n, p)`,
    and sets `observations` to get a reference. If it knows which targets can occur, it writes
    `is_possible(y)`, which maps :math:`(*, p)` to booleans :math:`(*)`.

    Arguments:
        options: Values for the dataclass that annotates `options`.

    Attributes:
        version: It rises whenever the same options and seed would give other data. Records of one
            version are comparable, and without one, only those of the same code are. A subclass
            does not inherit it.
        bounds: The support of y as `(low, high)`, which every method is told.
        kinds: The stated kinds of targets by position, which every method is told too.
        is_pure: Whether a built-in task's data follow from its code alone, and need no hash.
        pixel_range: The values of black and white, if the targets are images.
        method_options: The options that a method's own paper gives it on this task.
        observations: The conditions at which draws are compared with exact ones.
        pictured_observations: The two observations that pictures show.
        pictured_targets: The two targets that they show.
    """

    options: Options
    version: ClassVar[int] = 0
    bounds: Any = None
    kinds: Kinds = None
    is_pure: ClassVar[bool] = False
    pixel_range: tuple[float, float] | None = None
    method_options: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    observations: Tensor | None = None
    pictured_observations: ClassVar[tuple[int, int]] = (0, 1)
    pictured_targets: ClassVar[tuple[int, int]] = (0, 1)

    def __init__(self, **options: Any) -> None:
        self.options = options_for(type(self), options)

    def __init_subclass__(cls) -> None:
        cls.version = checked(
            vars(cls).get("version", 0), NonNegativeInt, f"{cls.__name__} version"
        )

    @staticmethod
    def from_simulator(
        prior: Any, simulator: Callable[[Tensor], Any], bounds: Any = None
    ) -> "Task":
        r"""Returns the task of inferring parameters y from their simulation x.

        A row that raises an error, or holds NaN or an infinity, is dropped, counted and replaced.

        Arguments:
            prior: A distribution of torch or SciPy, or a function from a count to that many rows.
            simulator: A map from a tensor :math:`(n, p)` to an array :math:`(n, *)`. The global
                random generators are seeded for it.
            bounds: The support of y, as in :meth:`cgmmd.Sampler.fit`. By default, the prior's.
        """

        return SimulatedTask(prior, simulator, bounds)

    @staticmethod
    def from_arrays(x: Any, y: Any, bounds: Any = None, kinds: Kinds = None) -> "Task":
        r"""Returns the task of given pairs, which are as in :meth:`cgmmd.Sampler.fit`.

        Each seed holds out a fifth of the distinct rows, up to 2,000.
        """

        return ArrayTask(x, y, bounds, kinds)

    def _pairs(self, n: int) -> tuple[Tensor, Tensor]:
        r"""Returns independent pairs, with shapes :math:`(n, d)` and :math:`(n, p)`."""

        raise NotImplementedError(f"{type(self).__name__} has no _pairs.")

    @property
    def dataset(self) -> str:
        r"""A hash of the user's data, from which all seeds take their pairs."""

        return ""

    def available(self, split: str = "train") -> int | None:
        r"""Returns how many pairs a split has, or `None` if there is no end to them."""

        return None

    def pairs(self, n: int, seed: int = 0, split: str = "train") -> tuple[Tensor, Tensor]:
        r"""Returns :math:`n` pairs `(x, y)`. Each seed and each split has a stream of its own."""

        with seeded(derive_seed(seed, "pairs", split)):
            return self._pairs(n)

    def tuning_splits(self, n: int, seeds: int) -> list[Split]:
        r"""Returns up to :math:`n` pairs to fit and others to score, once or several times over.

        None is among the held-out pairs of the first `seeds` seeds.
        """

        if (available := self.available()) is None:
            scored = self.pairs(VALIDATION_PAIRS, TUNING_SEED, "validation")
            return [(self.pairs(n, TUNING_SEED), scored)]

        count = min(available // 5, VALIDATION_PAIRS)
        x, y = self.pairs(min(n + count, available))

        return [((x[count:], y[count:]), (x[:count], y[:count]))]

    @cached_property
    def units(self) -> Units:
        r"""The scales of the held-out metrics, which are the same for every method and seed."""

        return Units.of(*self.pairs(UNIT_PAIRS, split="units"), self.bounds, self.kinds)

    def units_of(self, seed: int) -> Units:
        r"""Returns :attr:`units`, unless a task learns them from each seed's training rows."""

        return self.units

    @cached_property
    def reference(self) -> Reference | None:
        conditional = getattr(self, "conditional", None)

        if self.observations is None or conditional is None:
            return None

        with seeded(derive_seed("reference")):
            return Reference(self.observations, conditional(self.observations, REFERENCE_DRAWS))


class SimulatorTask(Task, ABC):
    r"""A task whose targets are parameters from a prior, and whose conditions are simulated."""

    prior: Distribution

    @abstractmethod
    def simulator(self, y: Tensor) -> Tensor:
        r"""Simulates each row independently, from shape :math:`(n, p)` to :math:`(n, d)`."""

    def _pairs(self, n: int) -> tuple[Tensor, Tensor]:
        y = self.prior.sample(torch.Size([n]))

        return self.simulator(y), y


class SimulatedTask(Simulations, Task):
    r"""See :meth:`Task.from_simulator`."""


class ArrayTask(FinitePairs, Task):
    r"""See :meth:`Task.from_arrays`."""

    version = 1

    def __init__(self, x: Any, y: Any, bounds: Any, kinds: Kinds) -> None:
        super().__init__()

        self.bounds, (self.data, self.kinds) = bounds, numeric_pairs(x, y, kinds)


def make_task(name: str, /, **options: Any) -> Task:
    r"""Creates a task of the entry points `cgmmd.tasks` or of a file: a class, or a made task."""

    if isinstance(found := plugin("task", name), type) and issubclass(found, Task):
        return found(**options)
    if not isinstance(found, Task):
        raise ValueError(f"The task {name!r} is not a benchmarks.Task, or a subclass of it.")
    if options:
        raise ValueError(f"The task {name!r} is already made, and takes no options.")

    return found

r"""Any method, trained on pairs from an emulator of the simulator.

x given y is often simple where y given x is not. A model of that direction then learns more from
each simulation, and can supply a sampler with as many pairs as it needs.

References:
    | Likelihood-free inference with emulator networks (Lueckmann et al., 2019)
    | https://arxiv.org/abs/1805.09294
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any, ClassVar, Literal, cast

import torch
from pydantic import JsonValue
from torch import Tensor

from cgmmd.data.encoding import Encoding
from cgmmd.data.scaling import Scaler
from cgmmd.losses.discrepancy import kernel_score
from cgmmd.losses.kernels import logarithmic
from cgmmd.methods.emulator import Emulator, Roles
from cgmmd.methods.ensemble import Ensemble
from cgmmd.methods.named_ensemble import NamedEnsemble, NamedOptions
from cgmmd.methods.selection import Selection
from cgmmd.networks.trunk import trunks
from cgmmd.neural import NeuralSampler
from cgmmd.notices import notify
from cgmmd.options import Count, options_for
from cgmmd.randomness import derive_seed
from cgmmd.registry import sampler_class
from cgmmd.sampler import Sampler
from cgmmd.training.loop import TrainingOptions
from cgmmd.training.validation import held_out_last

__all__ = ["EmulatedCGMMD", "EmulatedMDN", "Emulation"]

PAIRS_PER_ROW, MOST_PAIRS, MOST_VALUES = 40, 1_000_000, 2**26
LEAST_ROWS, MOST_COLUMNS = 200, 32
SCORED_DRAWS, BANDWIDTH = 32, 0.01
STUDENT_STEPS, STUDENT_BATCH, USUAL_PAIRS = 3000, 512, 400_000

# The options of the candidates. Where x given y is one Gaussian, further components only blur it.
EMULATORS: dict[str, list[dict[str, Any]]] = {
    "prior": [{"steps": 400}],
    "likelihood": [{"generator": "mixture", "components": 1}, {}],
}


@dataclass(frozen=True)
class EmulationOptions(NamedOptions):
    r"""
    Arguments:
        emulator: The name of the method that models the prior, and x given y.
        emulator_options: That method's options.
        pairs: The number of emulated pairs. By default 40 for each real one, up to a million.
    """

    members: ClassVar[int] = 1  # type: ignore[misc]
    method: str = "diffusion"
    emulator: Literal["cgmmd", "mdn"] = "mdn"
    emulator_options: dict[str, JsonValue] | None = None
    pairs: Count | None = None


class Emulation(NamedEnsemble):
    r"""Fits a method to emulated pairs, and keeps that fit if it is better on real ones.

    Attributes:
        is_emulated: Whether draws come from the fit to emulated pairs, or from the direct one.

    Example:
        >>> y = torch.randn(300, 2)
        >>> sampler = Emulation(method="regression", preset="smoke")
        >>> sampler.fit(y + torch.randn(300, 2), y).sample(torch.zeros(4, 2), 9).shape
        torch.Size([4, 9, 2])
    """

    presets: ClassVar[dict[str, dict[str, Any]]] = {"smoke": {"pairs": 1000}}
    has_own_generator = True

    options: EmulationOptions
    is_emulated: bool

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        options_for(sampler_class(self.options.emulator), self.options.emulator_options or {})

    @classmethod
    def wrapped(cls, options: Mapping[str, Any]) -> tuple[str, ...]:
        chosen = options_for(cls, options)

        return chosen.method, chosen.emulator

    def _member_options(self) -> dict[str, Any]:
        return self._given_options()

    def _new_members(self, method: type[Sampler], options: dict[str, Any]) -> list[Sampler]:
        return [method(seed=self.seed, device=self.device, preset=self.preset, **options)]

    def _training_pairs(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return x, y  # each stage encodes them in its own way

    def _train(self, x: Tensor, y: Tensor) -> None:
        self._scope = self.checkpoint.scope
        student = self._student(x, y)
        self.is_emulated = isinstance(student, Sampler)

        if isinstance(student, Sampler):
            self.members = [student]
        else:
            notify(f"The result is the direct fit of {self.options.method}: {student}.")
            self._fit_part(self.members[0], "all rows", self.encoding, x, y, self._validation_rows)

        self.network = self._joined()

    def _student(self, x: Tensor, y: Tensor) -> Sampler | str:
        r"""Returns the fit to emulated pairs, or the reason against it."""

        if self.image_shape:
            return "images are not emulated"
        if len(x) < LEAST_ROWS:
            return f"under {LEAST_ROWS} pairs are too few to judge an emulator"
        if not (held := self._validation_rows):
            x, y, held = held_out_last(x, y, TrainingOptions.validation)

        encoding = replace(self.encoding, y=self.encoding.y.as_encoded(y))
        columns = Roles.of(encoding, x[:-held], y[:-held])

        if not 0 < (count := int(columns.is_dependent.sum())) <= MOST_COLUMNS:
            return f"{count} columns of x depend on y, and an emulator takes 1 to {MOST_COLUMNS}"

        direct = self._fit_part(self._new_member(), "direct", self.encoding, x, y, held)
        emulator = Emulator.fit(partial(self._best_model, held), encoding, x, y, columns)

        usual = min(PAIRS_PER_ROW * len(x), MOST_PAIRS, MOST_VALUES // x.shape[1])
        new_x, new_y = emulator.pairs(self.options.pairs or usual, x[:-held])
        x, y = torch.cat((new_x, x)), torch.cat((new_y.to(y), y))

        student = self._new_member(**self._student_options(direct, len(new_x)))
        self._fit_part(student, "emulated", replace(self.encoding, rows=len(x)), x, y, held)

        if _held_out_loss(student, x, y, held) < _held_out_loss(direct, x, y, held):
            return student

        return f"emulation did not lower the loss on {held:,} real pairs that were held out"

    def _best_model(
        self, held: int, stage: str, encoding: Encoding, x: Tensor, y: Tensor
    ) -> Sampler:
        r"""Fits the candidates for one part of the emulator, and returns the best."""

        method, seed = sampler_class(self.options.emulator), derive_seed(self.seed, stage)
        choices = [{"generator": "smooth"}] if self.preset == "smoke" else EMULATORS[stage]
        settings: dict[str, Any] = {"seed": seed, "device": self.device, "preset": self.preset}
        given: dict[str, Any] = self.options.emulator_options or {}
        parts = [method(**settings | options | given) for options in choices]

        for i, part in enumerate(parts):
            self._fit_part(part, f"{stage} {i}", encoding, x, y, held)

        return min(parts, key=lambda part: _held_out_loss(part, x, y, held))

    def _new_member(self, **defaults: Any) -> Sampler:
        return self._new_members(self._method(), defaults | self._member_options())[0]

    def _student_options(self, direct: Sampler, pairs: int) -> dict[str, Any]:
        r"""Spares `cgmmd` and `mdn` a second race, and most of the steps that so many rows get."""

        is_chosen = getattr(self._new_member().options, "generator", None) == "auto"

        if not (isinstance(first := _fits(direct)[0], Selection) and is_chosen):
            return {}

        generator = {"linear": "smooth"}.get(first.kept[-1], first.kept[-1])

        if self.preset != "cpu":
            return {"generator": generator}

        steps = round(STUDENT_STEPS * (pairs / USUAL_PAIRS) ** 0.5)

        return {"generator": generator, "batch_size": STUDENT_BATCH, "steps": steps, "members": 1}

    def _fit_part(
        self, part: Sampler, stage: str, encoding: Encoding, x: Tensor, y: Tensor, held: int
    ) -> Sampler:
        r"""Fits a sampler as its `fit` would, but does not train it on the last `held` rows."""

        part._configure(encoding)
        part.checkpoint, part.progress = self.checkpoint, self.progress
        part._validation_rows, self.checkpoint.scope = held, f"{self._scope}{stage}: "

        if held and not isinstance(_fits(part)[0], NeuralSampler):  # which would train on them
            x, y = x[:-held], y[:-held]

        with part._seeded_generators(derive_seed(part.seed, "fit")):
            part._train(*part._training_pairs(x, y))

        part._finish(0)

        return part

    def _structure(self) -> dict[str, Any]:
        return super()._structure() | {"emulated": self.is_emulated}

    def _restore(self, structure: dict[str, Any]) -> None:
        super()._restore(structure)
        self.is_emulated = structure["emulated"]


@dataclass(frozen=True)
class EmulatedCGMMDOptions(EmulationOptions):
    method: Literal["cgmmd"] = "cgmmd"
    emulator: Literal["cgmmd"] = "cgmmd"


@dataclass(frozen=True)
class EmulatedMDNOptions(EmulationOptions):
    method: Literal["mdn"] = "mdn"


class EmulatedCGMMD(Emulation):
    r"""`cgmmd` on pairs from an emulator that is `cgmmd` too, so that all is trained on MMD."""

    tuning = "about 550 fits, on sbibm's tasks among others"
    has_own_generator = True

    options: EmulatedCGMMDOptions


class EmulatedMDN(Emulation):
    r"""`mdn` on pairs from an emulator that is `mdn` too."""

    tuning = "about 550 fits, on sbibm's tasks among others"
    has_own_generator = True

    options: EmulatedMDNOptions


def _fits(sampler: Sampler) -> list[Sampler]:
    if isinstance(sampler, Ensemble):
        return [fit for member in sampler.members for fit in _fits(member)]

    return [sampler]


@torch.no_grad()
def _held_out_loss(sampler: Sampler, x: Tensor, y: Tensor, held: int) -> float:
    r"""Returns the method's own loss on the last pairs, or else the draws' log kernel score."""

    first, *_ = fits = _fits(sampler)
    x, y = x[-held:], y[-held:]

    with sampler._seeded_generators(derive_seed(sampler.seed, "held out")):
        if not isinstance(first, NeuralSampler) or first.teacher_of(
            {}
        ):  # whose loss is not its own
            draws = sampler._seeded_draws(x, SCORED_DRAWS, sampler.seed)
            kernel, encode = partial(logarithmic, bandwidth=BANDWIDTH), Scaler.fit(y).encode

            return float(kernel_score(kernel, encode(y), encode(draws)))

        x, y = sampler._training_pairs(x, y)

        if isinstance(first, Selection):
            return float(first._held_out_losses(trunks(sampler.network), x, y).mean())

        return fmean(float(cast(NeuralSampler, fit)._loss(x, y)) for fit in fits)

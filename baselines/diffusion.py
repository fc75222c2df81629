r"""Diffusion with classifier-free guidance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from baselines.denoising import LEVELS, Denoiser, VectorDenoiser, Velocity
from cgmmd.data.images import Rows, image_budget, is_image, sample_of
from cgmmd.losses.discrepancy import kernel_score
from cgmmd.losses.kernels import distance
from cgmmd.neural import NeuralSampler
from cgmmd.options import Count, Fraction, LogRange, NonNegative, Positive, SearchSpace
from cgmmd.randomness import derive_seed, integers, normal, reseeded, uniform
from cgmmd.training.loop import TrainingOptions

__all__ = ["Diffusion", "DiffusionOptions", "fewest_steps", "for_guidance", "guided"]

STEP_COUNTS = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 25, 32)
GUIDED_DROPOUT = 0.1
TRIAL_VALUES = 200_000  # in the held-out targets on which the counts are tried: 255 digits


@dataclass(frozen=True)
class DiffusionOptions(TrainingOptions):
    r"""
    Arguments:
        sampling_steps: The number of steps in a draw. `"auto"` takes the fewest, up to 32, whose
            energy score on held-out pairs is within 1% of the best.
        solver: `"ddim"`, whose draws are too narrow, or the second-order `"multistep"`.
        guidance_scale: The scale :math:`s`. Only 1 aims at the conditional law, and any other
            value doubles the network calls.
        condition_dropout: The share of training rows whose condition is hidden. Unless it is set,
            it is 0.1 under guidance and on images.
        width: The width of the denoiser.
        depth: Its number of residual blocks.
    """

    sampling_steps: Annotated[int, Field(ge=1, le=LEVELS)] | Literal["auto"] = 50
    solver: Literal["ddim", "multistep"] = "multistep"
    guidance_scale: NonNegative = 1.0
    condition_dropout: Fraction = 0.01
    width: Count = 48
    depth: Count = 4

    steps: Count = 5000
    learning_rate: Positive = 2.3e-3
    weight_decay: NonNegative = 0.055
    validate_every: Count = 200

    search_space: ClassVar[SearchSpace] = {
        "learning_rate": LogRange(1.5e-3, 2e-2),
        "weight_decay": LogRange(0.02, 1),
        "width": (32, 48, 64),
        "depth": (2, 3, 4),
        "condition_dropout": (0.01, 0.1),
    }

    def __post_init__(self) -> None:
        super().__post_init__()

        if self.guidance_scale != 1 and self.condition_dropout == 0:
            raise ValueError(
                "Guidance needs an unconditional model: set condition_dropout above 0."
            )


class Diffusion(NeuralSampler):
    r"""Regresses the velocity :math:`v` on :math:`(z_t, t, x)`, at times without :math:`x`, and
    draws by the probability flow of :math:`v_\emptyset + s (v_x - v_\emptyset)`.

    References:
        | Classifier-Free Diffusion Guidance (Ho and Salimans, 2022)
        | https://arxiv.org/abs/2207.12598

        | Denoising Diffusion Implicit Models (Song et al., 2021)
        | https://arxiv.org/abs/2010.02502

        | DPM-Solver++ (Lu et al., 2022)
        | https://arxiv.org/abs/2211.01095
    """

    tuning = "24 trials on two_moons and random problem 112"
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "smoke": {"steps": 20, "sampling_steps": 8},
        "full": {"steps": 60_000, "width": 128, "patience": 50},
    }
    has_own_generator = True
    is_static = True

    options: DiffusionOptions
    network: Denoiser

    @property
    def network_calls(self) -> float:  # type: ignore[override]
        return int(self.options.sampling_steps) * (1 if self.options.guidance_scale == 1 else 2)

    def _image_options(self) -> dict[str, Any]:
        if not is_image(self.y_shape):
            return {}

        return {
            **image_budget(self.preset, self.y_shape, self.n_train, steps=6000),
            "sampling_steps": 2 if self.preset == "smoke" else "auto",
            "depth": 2 if self.preset == "full" else 1,
            "width": 128 if self.preset == "full" else 64,
            "learning_rate": 2e-3,
            "weight_decay": 0.1,
            "condition_dropout": GUIDED_DROPOUT,
        }

    def _vector_options(self) -> dict[str, Any]:
        return super()._vector_options() | for_guidance(self._chosen)

    def _reads_batches(self) -> bool:
        return is_image(self.y_shape)

    def _build(self) -> Denoiser:
        o = self.options

        if is_image(self.y_shape):
            from baselines.unet import UNetDenoiser  # diffusers' models take seconds to import

            return UNetDenoiser(
                self.x_shape or (1,), self.encoding.y.standard_bounds, o.width, o.depth
            )

        return VectorDenoiser(self.x_features, self.y_features, o.width, o.depth)

    def _training_pairs(self, x: Any, y: Any) -> tuple[Rows, Rows]:
        x, y = super()._training_pairs(x, y)

        return x, self.support.unfold(y) if isinstance(y, Tensor) else y

    def _learn(self, x: Rows, y: Rows, held_out: tuple[Tensor, Tensor] | None) -> None:
        super()._learn(x, y, held_out)

        if self.options.sampling_steps == "auto":
            x, y = (t[: 1 + TRIAL_VALUES // self.y_features] for t in held_out or sample_of(x, y))
            scores = {steps: self._energy_score(x, y, steps) for steps in STEP_COUNTS}
            self.options = replace(self.options, sampling_steps=fewest_steps(scores))

    @torch.no_grad()
    def _energy_score(self, x: Tensor, y: Tensor, steps: int) -> float:
        r"""Scores two draws for each pair. Every count gets the same noise, which then cancels."""

        with reseeded(derive_seed(self.seed, "steps"), self.device):
            z = torch.cat(
                [self._draw(part, 2, steps) for part in x.split(1 + self._chunk_size // 2)]
            )

        z = z.clamp(*self.encoding.y.standard_bounds.view(2, -1))

        return float(kernel_score(distance, self.support.fold(y), z)) / 2

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        t, noise = integers(LEVELS, len(y), device=y.device), normal(*y.shape, device=y.device)
        kept = uniform(len(y), 1, device=y.device) >= self.options.condition_dropout

        scheduler = self.network.levels.scheduler
        z, v = scheduler.add_noise(y, noise, t), scheduler.get_velocity(y, noise, t)

        return (self.network.given(x, kept)(z[:, None], t[:, None])[:, 0] - v).square().mean()

    def _draw(self, x: Tensor, n: int, steps: int | None = None) -> Tensor:
        noise = normal(len(x), n, self.y_features, device=x.device)
        o, velocity = self.options, self._velocity(x)
        draws = self.network.levels.denoise(
            velocity, noise, steps or int(o.sampling_steps), o.solver == "multistep"
        )

        return self.support.fold(draws)

    def _velocity(self, x: Tensor) -> Velocity:
        return guided(self.network, x, self.options.guidance_scale)


def for_guidance(options: Mapping[str, Any]) -> dict[str, Any]:
    r"""Returns the default that guidance needs, so that the unconditional model is well trained."""

    return {} if options.get("guidance_scale", 1) == 1 else {"condition_dropout": GUIDED_DROPOUT}


def fewest_steps(scores: dict[int, float]) -> int:
    r"""Returns the fewest steps whose energy score is within 1% of the best."""

    best = min(scores.values())

    return min(steps for steps, score in scores.items() if score - best <= 0.01 * abs(best))


def guided(denoiser: Denoiser, x: Tensor, scale: float) -> Velocity:
    r"""Returns the velocity at conditions :math:`(B, d)` under guidance."""

    conditional = denoiser.given(x)

    if scale == 1:
        return conditional

    unconditional = denoiser.given(x, kept=False)

    return lambda z, t: unconditional(z, t).lerp(conditional(z, t), scale)

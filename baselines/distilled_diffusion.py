r"""Progressive distillation of a diffusion model."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from baselines.denoising import LEVELS, NoiseLevels, Velocity
from baselines.diffusion import Diffusion, DiffusionOptions, for_guidance, guided
from cgmmd.data.images import Rows, is_image
from cgmmd.options import Absent, Count, Positive
from cgmmd.randomness import derive_seed, integers, normal, reseeded
from cgmmd.storage.files import digest
from cgmmd.summarising import SequencePairs
from cgmmd.training.loop import Objective

__all__ = ["DistilledDiffusion", "distillation_target"]


@dataclass(frozen=True)
class DistillationOptions(DiffusionOptions):
    r"""The options of the teacher, and of its students.

    Arguments:
        sampling_steps: The number of steps of the last student.
        teacher: A `diffusion` that was fitted on the same pairs, to save training one.
        teacher_steps: The number of steps from which halving starts.
        halving_steps: The training steps of each student.
        halving_rate: Their highest learning rate.
    """

    sampling_steps: Literal[8, 4, 2, 1] = 4
    solver: Literal["ddim"] = "ddim"
    teacher: Diffusion | Absent | None = None
    teacher_steps: Literal[256, 128, 64, 32, 16] = 64
    halving_steps: Count = 1000
    halving_rate: Positive = 4e-3


class DistilledDiffusion(Diffusion):
    r"""Trains a diffusion teacher, and then students that each do in one step what the last one
    did in two. The first student learns the guided teacher, so a step is one network call.

    References:
        | Progressive Distillation for Fast Sampling of Diffusion Models (Salimans and Ho, 2022)
        | https://arxiv.org/abs/2202.00512

        | On Distillation of Guided Diffusion Models (Meng et al., 2023)
        | https://arxiv.org/abs/2210.03142
    """

    tuning = "the teacher's 24 trials, and 4 of its own"
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "smoke": {"steps": 20, "halving_steps": 5, "teacher_steps": 16},
        "full": {**Diffusion.presets["full"], "halving_steps": 5000},
    }
    has_own_generator = True

    options: DistillationOptions

    @property
    def network_calls(self) -> float:  # type: ignore[override]
        return self.options.sampling_steps

    @classmethod
    def teacher_of(cls, options: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        of_drawing = {"sampling_steps", "solver", "guidance_scale"}
        of_training = {field.name for field in fields(DiffusionOptions)} - of_drawing

        given = {name: options[name] for name in options if name in of_training}

        return "diffusion", for_guidance(options) | given

    def _image_options(self) -> dict[str, Any]:
        if not is_image(self.y_shape):
            return {}

        teacher = super()._image_options()
        halving = {"halving_steps": max(2, teacher["steps"] // 15), "halving_rate": 5e-4}
        start = {"teacher_steps": 16 if self.preset == "smoke" else 32, "sampling_steps": 4}

        return teacher | halving | start

    def _train_with_summary(self, series: SequencePairs) -> None:
        teacher = self.options.teacher

        if not (isinstance(teacher, Diffusion) and teacher.fitted and teacher.encoding.x.summary):
            return super()._train_with_summary(series)

        self._configure(replace(self.encoding, x=teacher.encoding.x))
        summaries = series.summaries(teacher.encoding.x.summary)
        self._train(*self._training_pairs(summaries, series.pairs.y))

    def _learn(self, x: Rows, y: Rows, held_out: tuple[Tensor, Tensor] | None) -> None:
        if isinstance(self.options.teacher, Diffusion):
            self._start_from(self.options.teacher)
        else:
            super()._learn(x, y, held_out)

        steps: int = self.options.teacher_steps
        scale = self.options.guidance_scale

        while steps > self.options.sampling_steps:
            steps //= 2

            with reseeded(derive_seed(self.seed, "student", steps), self.device):
                self._distil(x, y, held_out, steps, scale)

            scale = 1

    def _start_from(self, teacher: Diffusion) -> None:
        r"""Takes a teacher's weights. Its training counts towards this fit's time."""

        def traits(s: Diffusion) -> str:
            x, y = s.encoding.x, s.encoding.y
            units = x.scaler.center, y.scaler.center, y.scaler.scale, y.support.bounds
            return digest(units, s.x_shape, s.y_shape, s.options.width, s.options.depth)

        if not teacher.fitted or traits(teacher) != traits(self):
            raise ValueError(
                "The teacher must be fitted on the same pairs, bounds, width and depth."
            )

        self.network.load_state_dict(teacher.network.state_dict())
        self._borrowed_seconds = teacher.fit_seconds

    def _distil(
        self, x: Rows, y: Rows, held_out: tuple[Tensor, Tensor] | None, steps: int, scale: float
    ) -> None:
        r"""Makes the network a student of itself that draws in `steps` steps."""

        o, teacher, stride = self.options, copy.deepcopy(self.network), LEVELS // steps

        def loss(x: Tensor, y: Tensor) -> Tensor:
            t = stride * (1 + integers(steps, len(y), 1, device=y.device)) - 1
            noise = normal(*y.shape, device=y.device)
            z = teacher.levels.scheduler.add_noise(y, noise, t[:, 0])[:, None]

            with torch.no_grad():
                v = distillation_target(teacher.levels, guided(teacher, x, scale), z, t, stride)

            return (self.network.given(x)(z, t) - v).square().mean()

        objective = Objective(self.network, lambda rows: loss(x[rows], y[rows]))
        options = replace(o, steps=o.halving_steps, learning_rate=o.halving_rate)
        self._optimize([objective], len(x), held_out, loss, options, f"{steps}-step student")

    def _velocity(self, x: Tensor) -> Velocity:
        return self.network.given(x)


def distillation_target(
    levels: NoiseLevels, teacher: Velocity, z: Tensor, t: Tensor, stride: int
) -> Tensor:
    r"""Returns the velocity whose one step of `stride` ends where the teacher's two do.

    It is that of :math:`\tilde y = (z_s - r z_t) / (\alpha_s - r \alpha_t)`, where
    :math:`r = \sigma_s / \sigma_t`.
    """

    middle, s = t - stride // 2, t - stride
    end = levels.step(teacher, levels.step(teacher, z, t, middle), middle, s)

    (alpha, sigma), (end_alpha, end_sigma) = levels(t), levels(s)
    ratio = end_sigma / sigma
    y = (end - ratio * z) / (end_alpha - ratio * alpha)

    return (alpha * z - y) / sigma

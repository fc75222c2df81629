r"""Diffusion with classifier-free guidance."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from baselines.denoising import LEVELS, Denoiser, Velocity
from cgmmd.neural import NeuralSampler
from cgmmd.options import Count, Fraction, NonNegative
from cgmmd.training import TrainingOptions

__all__ = ["Diffusion", "DiffusionOptions", "guided"]


@dataclass(frozen=True)
class DiffusionOptions(TrainingOptions):
    r"""
    Arguments:
        sampling_steps: The number of steps in a draw.
        solver: `"ddim"`, whose draws are too narrow, or the second-order `"multistep"`.
        guidance_scale: The scale :math:`s`. Only 1 aims at the conditional law, and any other
            value doubles the network calls.
        condition_dropout: The share of training rows whose condition is hidden.
        width: The width of the denoiser.
        depth: Its number of residual blocks.
    """

    sampling_steps: Annotated[int, Field(ge=1, le=LEVELS)] = 50
    solver: Literal["ddim", "multistep"] = "multistep"
    guidance_scale: NonNegative = 1.0
    condition_dropout: Fraction = 0.1
    width: Count = 64
    depth: Count = 3

    steps: Count = 5000
    validate_every: Count = 200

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

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "smoke": {"steps": 20, "sampling_steps": 8},
        "full": {"steps": 60_000, "width": 128, "patience": 50},
    }

    options: DiffusionOptions
    network: Denoiser

    @property
    def network_calls(self) -> float:  # type: ignore[override]
        return self.options.sampling_steps * (1 if self.options.guidance_scale == 1 else 2)

    def _build(self) -> Denoiser:
        return Denoiser(self.x_features, self.y_features, self.options.width, self.options.depth)

    def _train(self, x: Tensor, y: Tensor) -> None:
        super()._train(x, self.support.unfold(y))

    def _loss(self, x: Tensor, y: Tensor) -> Tensor:
        t, noise = torch.randint(LEVELS, (len(y),), device=y.device), torch.randn_like(y)
        kept = torch.rand(len(y), 1, device=y.device) >= self.options.condition_dropout

        scheduler = self.network.levels.scheduler
        z, v = scheduler.add_noise(y, noise, t), scheduler.get_velocity(y, noise, t)

        return (self.network.given(x, kept)(z[:, None], t[:, None])[:, 0] - v).square().mean()

    def _draw(self, x: Tensor, n: int) -> Tensor:
        noise = torch.randn(len(x), n, self.y_features, device=x.device)
        o, velocity = self.options, self._velocity(x)
        draws = self.network.levels.denoise(
            velocity, noise, o.sampling_steps, o.solver == "multistep"
        )

        return self.support.fold(draws)

    def _velocity(self, x: Tensor) -> Velocity:
        return guided(self.network, x, self.options.guidance_scale)


def guided(denoiser: Denoiser, x: Tensor, scale: float) -> Velocity:
    r"""Returns the velocity at conditions :math:`(B, d)` under guidance."""

    conditional = denoiser.given(x)

    if scale == 1:
        return conditional

    unconditional = denoiser.given(x, kept=False)

    return lambda z, t: unconditional(z, t).lerp(conditional(z, t), scale)

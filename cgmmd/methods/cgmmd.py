r"""The conditional generator based on the maximum mean discrepancy (CGMMD)."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, get_args

from torch import Tensor

from cgmmd.methods.closed_form import ClosedFormCGMMD, conditional_mmd
from cgmmd.methods.ensemble import Ensemble, EnsembleOptions
from cgmmd.methods.paper_options import Bandwidths, GeneratorChoice
from cgmmd.methods.sampled import SampledCGMMD, SampledOptions
from cgmmd.methods.selection import Candidate, SelectionOptions
from cgmmd.networks.trunk import TrunkGenerator
from cgmmd.options import Count, Options
from cgmmd.sampler import Sampler

__all__ = ["CGMMD", "CGMMDOptions"]

CANDIDATES = "auto", *get_args(Candidate)
RECIPES: dict[str, type[Sampler]] = {cls.__name__: cls for cls in (ClosedFormCGMMD, SampledCGMMD)}
SAMPLED_OPTIONS = {f.name for f in fields(SampledOptions)} - {
    f.name for f in fields(SelectionOptions)
}


@dataclass(frozen=True)
class CGMMDOptions(EnsembleOptions, SelectionOptions, SampledOptions):  # type: ignore[misc]
    r"""On vectors, the loss has a closed form. Images, the paper's generators and any option of
    the kernel, the graph or the noise make it an estimate from draws.
    """

    generator: Literal["auto"] | Candidate | GeneratorChoice = "auto"  # type: ignore[assignment]
    curved: bool | None = None  # type: ignore[assignment]
    draws: Count | None = None  # type: ignore[assignment]
    bandwidth: Bandwidths | None = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        Options.__post_init__(self)

        given = {n: v for n, v in self.as_dict().items() if n in SAMPLED_OPTIONS and v is not None}
        generator: Any = "mixture" if self.generator in CANDIDATES else self.generator
        SampledOptions(generator=generator, batch_size=self.batch_size, **given)


class CGMMD(Ensemble):
    r"""Trains a generator :math:`g(\eta, x)` to minimise a conditional MMD, and draws in one pass.

    Its members are :class:`ClosedFormCGMMD` or :class:`SampledCGMMD`, as the options say.

    References:
        | One-shot Conditional Sampling: MMD meets Nearest Neighbors (Chatterjee et al., 2025)
        | https://arxiv.org/abs/2509.25507

    Example:
        >>> x = torch.randn(500, 3)
        >>> y = x[:, :2] + torch.randn(500, 2)
        >>> CGMMD(steps=10).fit(x, y).sample(x[:4], n=100).shape
        torch.Size([4, 100, 2])
    """

    tuning = "about 550 fits, on sbibm's tasks among others"
    presets: ClassVar[dict[str, dict[str, Any]]] = ClosedFormCGMMD.presets
    has_own_generator = True

    options: CGMMDOptions

    @property
    def _has_closed_form(self) -> bool:
        if (generator := self.options.generator) in ("auto", "mixture"):
            return self.image_shape is None and not self._changed_options() & SAMPLED_OPTIONS

        return generator in CANDIDATES

    def _vector_options(self) -> dict[str, Any]:
        return super()._vector_options() if self._has_closed_form else {}

    def _summary_losses(self, generator: TrunkGenerator, x: Tensor, y: Tensor) -> Tensor:
        return conditional_mmd([generator], x, y)

    def _method(self, name: str | None = None) -> type[Sampler]:
        return RECIPES[name] if name else ClosedFormCGMMD if self._has_closed_form else SampledCGMMD

    def _member_options(self) -> dict[str, Any]:
        options = super()._member_options()

        if self._has_closed_form:
            self._refuse_unused(SAMPLED_OPTIONS, f"{self.options.generator!r} has one loss")
            return {name: v for name, v in options.items() if name not in SAMPLED_OPTIONS}

        left_open = {"generator", "components", "curved", "draws", "bandwidth"}

        return {n: v for n, v in options.items() if n not in left_open - self._changed_options()}

r"""The conditional generator based on the maximum mean discrepancy (CGMMD)."""

from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from cgmmd.methods.closed_form import ClosedFormCGMMD
from cgmmd.methods.ensemble import Ensemble, EnsembleOptions
from cgmmd.methods.paper_options import GeneratorChoice
from cgmmd.methods.sampled import SampledCGMMD, SampledOptions
from cgmmd.methods.selection import Candidate, SelectionOptions
from cgmmd.sampler import Sampler

__all__ = ["CGMMD", "CGMMDOptions"]

RECIPES: dict[str, type[Sampler]] = {cls.__name__: cls for cls in (ClosedFormCGMMD, SampledCGMMD)}
CLOSED_FORM_OPTIONS = {field.name for field in fields(SelectionOptions)}


@dataclass(frozen=True)
class CGMMDOptions(EnsembleOptions, SelectionOptions, SampledOptions):  # type: ignore[misc]
    r"""On vectors, the loss has a closed form. Images, the paper's generators and any option of
    the kernel, the graph or the noise make it an estimate from draws.
    """

    generator: Literal["auto"] | Candidate | GeneratorChoice = "auto"  # type: ignore[assignment]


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

    has_own_generator = True

    options: CGMMDOptions

    def _method(self, name: str | None = None) -> type[Sampler]:
        if name is not None:
            return RECIPES[name]

        generator, chosen = self.options.generator, self._member_options().keys()

        if generator in ("linear", "smooth", "chain"):
            self._refuse_unused(chosen - CLOSED_FORM_OPTIONS, f"the loss of {generator!r} is fixed")
            return ClosedFormCGMMD

        suits = generator in ("auto", *get_args(Candidate)) and self.image_shape is None

        return ClosedFormCGMMD if suits and chosen <= CLOSED_FORM_OPTIONS else SampledCGMMD

    def _member_options(self) -> dict[str, Any]:
        left_open = ("generator", "auto"), ("components", None)

        return dict(item for item in super()._member_options().items() if item not in left_open)

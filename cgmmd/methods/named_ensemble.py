r"""The ensemble of any registered method."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from cgmmd.methods.ensemble import Ensemble, EnsembleOptions
from cgmmd.networks.trunk import TrunkGenerator
from cgmmd.options import Absent, Count, options_for
from cgmmd.registry import sampler_class
from cgmmd.sampler import Sampler
from cgmmd.summarising import SummaryOptions, summary_of

__all__ = ["NamedEnsemble", "NamedOptions"]


@dataclass(frozen=True)
class NamedOptions(EnsembleOptions, SummaryOptions):
    r"""
    Arguments:
        method: The name of the method to fit.
        options: That method's options.
    """

    members: Count = 5
    method: str = "mdn"
    options: dict[str, Any] | Absent | None = None


class NamedEnsemble(Ensemble):
    r"""Fits a registered method `members` times, and draws from their equal mixture.

    Example:
        >>> sampler = NamedEnsemble(method="regression", members=3, options={"steps": 5})
        >>> sampler.fit(torch.randn(50, 2), torch.randn(50)).sample(torch.zeros(4, 2), 9).shape
        torch.Size([4, 9])
    """

    presets: ClassVar[dict[str, dict[str, Any]]] = {"smoke": {"members": 2}}
    has_own_generator = True

    options: NamedOptions

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)

        if (method := self._method()).needs:
            raise ValueError(
                f"A wrapped method is given only pairs, but {self.options.method} needs "
                f"{' and '.join(method.needs)}."
            )

        if summary_of(options_for(method, self._member_options())) is not None:
            raise ValueError("Give summary beside `method`, and not among its options.")

        self.target_units = method.target_units  # type: ignore[misc]

    @classmethod
    def wrapped(cls, options: Mapping[str, Any]) -> tuple[str, ...]:
        return (options.get("method", NamedOptions.method),)

    def _method(self, name: str | None = None) -> type[Sampler]:
        return sampler_class(self.options.method)

    def _member_options(self) -> dict[str, Any]:
        has_members = "members" in options_for(self._method(), {}).as_dict()

        return ({"members": 1} if has_members else {}) | self._given_options()

    def _given_options(self) -> dict[str, Any]:
        if isinstance(options := self.options.options, Absent):
            options()

        return options or {}

    def _summary_losses(self, generator: TrunkGenerator, x: Tensor, y: Tensor) -> Tensor:
        return self.members[0]._summary_losses(generator, x, y)

    def _vector_options(self) -> dict[str, Any]:
        return {}

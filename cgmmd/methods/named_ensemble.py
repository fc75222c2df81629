r"""The ensemble of any registered method."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from cgmmd.methods.ensemble import Ensemble, EnsembleOptions
from cgmmd.options import Absent, Count, options_for
from cgmmd.registry import sampler_class
from cgmmd.sampler import Sampler

__all__ = ["NamedEnsemble"]


@dataclass(frozen=True)
class NamedOptions(EnsembleOptions):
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
                f"An ensemble gives its members only pairs, but {self.options.method} needs "
                f"{' and '.join(method.needs)}."
            )

        options_for(method, self._member_options())
        self.target_units = method.target_units  # type: ignore[misc]

    @classmethod
    def wrapped(cls, options: Mapping[str, Any]) -> str:
        return options.get("method", NamedOptions.method)

    def _method(self, name: str | None = None) -> type[Sampler]:
        return sampler_class(self.options.method)

    def _member_options(self) -> dict[str, Any]:
        if isinstance(options := self.options.options, Absent):
            options()

        single = {"members": 1} if issubclass(self._method(), Ensemble) else {}

        return single | (options or {})

    def _vector_options(self) -> dict[str, Any]:
        return {}

r"""Typed, frozen options of methods and tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, ClassVar, NoReturn, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from cgmmd.names import check_name

__all__ = [
    "Absent",
    "Count",
    "Fraction",
    "LogRange",
    "NonNegative",
    "Options",
    "Positive",
    "SearchSpace",
    "checked",
    "is_plain",
    "options_for",
]

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Fraction = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True)
class LogRange:
    r"""The positive numbers from `low` to `high`, which a search tries on a logarithmic scale."""

    low: float
    high: float


SearchSpace = Mapping[str, LogRange | Sequence[bool | int | float | str]]


@dataclass(frozen=True)
class Options:
    r"""The base of all options. Each value is checked against its field's annotation.

    Attributes:
        search_space: What `cgmmd tune` tries: for each option, a range or a list of values.
    """

    search_space: ClassVar[SearchSpace] = {}

    def __post_init__(self) -> None:
        hints = _hints(type(self))  # type: ignore[arg-type]

        for name, value in self.as_dict().items():
            object.__setattr__(self, name, checked(value, hints[name], f"option {name!r}"))

    def as_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True)
class Absent:
    r"""Stands for a function or a module that a saved model was made with."""

    name: str

    def __repr__(self) -> str:
        return f"<not stored in model files: pass it, as in cgmmd.load(path, {self.name}=...)>"

    def __call__(self, *args: Any) -> NoReturn:
        raise ValueError(f"The option {self.name!r} is {self}")


def options_for(owner: type, values: Mapping[str, Any]) -> Any:
    r"""Builds the options of a class, whose annotation `options` gives their type."""

    kind = _hints(owner)["options"]
    known = [field.name for field in fields(kind)]

    for name in values:
        check_name(name, known, f"{owner.__name__} option")

    return kind(**values)


def checked(value: Any, annotation: Any, name: str) -> Any:
    r"""Returns a value as the annotated type, or raises a `ValueError` that names it."""

    try:
        result = _adapter(annotation).validate_python(value)
    except ValidationError as error:
        reasons = dict.fromkeys(e["msg"].removeprefix("Input ") for e in error.errors())
        raise ValueError(f"The {name} is {value!r}, but {' or '.join(reasons)}.") from None

    if isinstance(value, bool) and not isinstance(result, bool):
        raise ValueError(f"The {name} is {value!r}, but should be a number.")

    return result


def is_plain(value: Any) -> bool:
    r"""Tells whether JSON can hold an option's value."""

    if isinstance(value, tuple | list):
        return all(map(is_plain, value))
    if isinstance(value, dict):
        return all(map(is_plain, value.values()))

    return value is None or isinstance(value, str | int | float)


@cache
def _hints(cls: type) -> dict[str, Any]:
    return get_type_hints(cls, include_extras=True)


@cache
def _adapter(annotation: Any) -> TypeAdapter:
    return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))

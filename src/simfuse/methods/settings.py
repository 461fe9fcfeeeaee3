"""Checks a method's settings against their annotations."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cache
from numbers import Real
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from simfuse.errors import SimfuseError, did_you_mean


@dataclass(frozen=True)
class Between:
    low: float
    high: float = math.inf


Count = Annotated[int, Between(1)]
Size = Annotated[int, Between(0)]
Amount = Annotated[float, Between(0)]
Share = Annotated[float, Between(0, 1)]


@cache
def annotations(method: type) -> dict[str, Any]:
    hints = get_type_hints(method, include_extras=True)
    return {setting.name: hints[setting.name] for setting in fields(method)}


def check_names(method: type, names: Iterable[str]) -> None:
    known = annotations(method)
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known) or " It has none."
            raise SimfuseError(f"{method.__name__} has no setting {name!r}.{hint}")


def checked(name: str, value: Any, annotation: Any) -> Any:
    """The value as its annotated type. Text, as the command line gives it, is converted."""
    if get_origin(annotation) is Literal:
        choices = get_args(annotation)
        if value not in choices:
            hint = did_you_mean(str(value), map(str, choices))
            raise SimfuseError(f"{name} is one of {', '.join(map(str, choices))}, not {value!r}.{hint}")
        return value
    kind, limits = get_args(annotation) if get_origin(annotation) is Annotated else (annotation, None)
    if kind is bool and isinstance(value, str):
        return checked(name, value.lower(), Literal["true", "false"]) == "true"
    return _number(name, value, kind, limits or Between(-math.inf)) if kind in (int, float) else value


def _number(name: str, value: Any, kind: type, limits: Between) -> Any:
    if isinstance(value, str | Real):
        with suppress(ValueError, OverflowError):
            number = float(value)
            if math.isfinite(number) and limits.low <= number <= limits.high and kind(number) == number:
                return kind(number)
    wanted = "a whole number" if kind is int else "a number"
    wanted += f" from {limits.low:g}" if limits.low > -math.inf else ""
    wanted += f" to {limits.high:g}" if limits.high < math.inf else ""
    raise SimfuseError(f"{name} must be {wanted}, not {value!r}.")

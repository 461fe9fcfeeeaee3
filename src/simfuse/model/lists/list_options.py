"""The options of a list: the one definition behind Python's keywords, the flags and the HTTP fields.

This imports nothing heavy, since `--help` reads it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal, Self

from simfuse.errors import SimfuseError, option

AimName = Literal["next", "soon", "any"]
ListKind = Literal["new", "again", "trending"]
RankBy = Literal["score", "rating"]
Where = Mapping[str, Any] | Sequence[str] | str
MaxPer = Mapping[str, int] | Sequence[str] | str
Tell = Callable[[str], None]  # takes a note for the caller, such as why a list is empty

_LAST_OFFSET = 10**9
_WHOLE, _REAL = (int, Integral), (float, Real)  # the plain type is much quicker to check, so it comes first


def _described(default: Any, description: str) -> Any:
    return field(default=default, metadata={"help": description})


@dataclass
class ListRules:
    """What any list of items takes, for a person or for an item."""

    n: int = _described(10, "The length of each list.")
    offset: int = _described(0, "Skip this many places, for the next page of the same list.")
    only: Any = _described(None, "List only these items.")
    exclude: Any = _described(None, "Never list these items.")
    where: Where | None = _described(
        None, "A condition on the items, as in genres=Comedy or price<=5, with =, !=, <, <=, > or >=."
    )
    max_per: MaxPer | None = _described(
        None, "At most N items for each value of an attribute, as in brand=2."
    )
    variety: float = _described(0.0, "From 0 to 1: how far to avoid items that are like those above them.")

    def __post_init__(self) -> None:
        _check_whole("n", self.n, least=1)
        _check_whole("offset", self.offset, least=0)
        if self.offset > _LAST_OFFSET:
            raise OptionError("offset", f"can be at most {_LAST_OFFSET:,}.")
        if not (isinstance(self.variety, _REAL) and 0 <= self.variety <= 1):
            raise OptionError("variety", f"must be a number from 0 to 1, not {self.variety!r}.")

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        """The options that are among a call's arguments, a command's flags or a request's fields."""
        return cls(**{name: values[name] for name in cls.__dataclass_fields__ if name in values})

    def limits(self) -> dict[str, int]:
        """`max_per`, in whichever form it was given."""
        given = as_several(self.max_per or ())
        if not isinstance(given, Mapping):
            given = dict(str(one).partition("=")[::2] for one in given)
        limits = {}
        for name, most in given.items():
            if not str(most).strip().isdecimal() or int(most) < 1:
                raise OptionError("max_per", "needs an attribute and a whole number from 1, as in brand=2.")
            limits[str(name).strip()] = int(most)
        return limits


@dataclass
class ListOptions(ListRules):
    """What a person's list takes."""

    kind: ListKind = _described(
        "new", "new: what they have not had. again: only what they have had. trending: what is popular now."
    )
    aim: AimName | None = _described(
        None,
        "next: their very next choice. soon: the coming weeks. any: whenever. "
        "Default: next with a context, soon on timed clicks and purchases, and otherwise any.",
    )
    context: Any = _described(None, "What they are looking at now, such as a visit or a cart, oldest first.")
    include_seen: bool = _described(False, "Also list what they already have.")
    rank_by: RankBy = _described("score", "rating orders by the predicted rating alone.")
    why: bool = _described(False, "Add each row's strongest reason, which is safe to show to that person.")

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("kind", self.kind, ("new", "again", "trending"))
        _check_choice("aim", self.aim or "any", ("next", "soon", "any"))
        _check_choice("rank_by", self.rank_by, ("score", "rating"))
        if self.rank_by == "rating" and self.kind != "new":
            raise OptionError("rank_by", f"does not go with {option('kind', self.kind)}: leave one out.")


class OptionError(SimfuseError):
    """A mistake in one option, which the server names as the `field` at fault."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"{option(name)} {problem}")
        self.field = name


def as_several(given: Any) -> Any:
    """One value stands for a list of one."""
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else given


def checked_length(n: Any, most: int) -> int:
    _check_whole("n", n, least=1)
    return max(1, min(int(n), most))


def _check_whole(name: str, value: Any, least: int) -> None:
    if not isinstance(value, _WHOLE) or value < least:
        raise OptionError(name, f"must be a whole number from {least}, not {value!r}.")


def _check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise OptionError(name, f"is {', '.join(choices[:-1])} or {choices[-1]}, not {value!r}.")

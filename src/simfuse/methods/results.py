"""What methods return: estimates for pairs, and the traces that explain them."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.runtime.jit import Floats, Positions


class Named(IntEnum):
    @classmethod
    def labels(cls) -> list[str]:
        """The members as a result frame spells them."""
        return [member.name.lower().replace("_", "-") for member in cls]


class Source(Named):
    """Where an answer came from."""

    MODEL = 0
    BIAS = 1
    USER_MEAN = 2
    ITEM_MEAN = 3
    GLOBAL_MEAN = 4
    POPULAR = 5
    TRENDING = 6
    NEW_ITEM = 7  # borrowed from the items that it resembles


class Kind(Named):
    """What one row of an explanation is."""

    BASELINE = 0  # the starting point
    USER_BIAS = 1
    ITEM_BIAS = 2
    SIMILAR_USER = 3  # another user, on this item
    SIMILAR_ITEM = 4  # this user, on another item
    SIMILAR_BOTH = 5  # another user, on another item
    JOINT = 6  # this user, on another item, weighed together with their others
    REPEAT = 7  # this user, on this item
    POPULAR = 8
    SHRINKAGE = 9  # what thin evidence costs a list score
    CLIP = 10  # the step back onto the rating scale
    MODEL = 11  # a method that gives no detail
    FOLLOWS = 12  # it often comes after another item of this user's
    TRENDING = 13
    LIKING = 14  # the chance that they would like it, beside choosing it
    BORROWED = 15  # a new item, from a trained item that it resembles


class Estimates(NamedTuple):
    """A value for each pair, unclipped. NaN means no evidence, and gets the fallback."""

    value: Floats
    source: NDArray[np.uint8] | None = None  # Source.MODEL if left out
    low: Floats | None = None  # the 80% interval, from a method that has one
    high: Floats | None = None

    def adjusted(self, shifts: Floats, widths: Floats) -> Estimates:
        """With each value moved by its shift, and each interval moved along and scaled about it."""
        low, high = (
            None if end is None else end + shifts + (widths - 1) * (end - self.value)
            for end in (self.low, self.high)
        )
        return Estimates(self.value + shifts, self.source, low, high)


class Trace(NamedTuple):
    """Rows whose contributions sum, for each pair, to its estimate. A pair without evidence has none."""

    pair: Positions
    kind: NDArray[np.uint8]
    user: Positions  # another training user, or -1
    item: Positions  # or -1
    rating: Floats  # or NaN
    weight: Floats  # or NaN
    contribution: Floats

    @classmethod
    def of(
        cls,
        pair: NDArray[Any],
        kind: Kind | NDArray[Any],
        contribution: Any,
        user: Any = -1,
        item: Any = -1,
        rating: Any = np.nan,
        weight: Any = np.nan,
    ) -> Trace:
        """Rows of one kind. A single value stands for the whole column."""
        columns = pair, kind, user, item, rating, weight, contribution
        dtypes = np.int32, np.uint8, np.int32, np.int32, np.float64, np.float64, np.float64
        return cls._make(np.full(len(pair), *column) for column in zip(columns, dtypes, strict=True))

    @classmethod
    def join(cls, parts: Sequence[Trace]) -> Trace:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def where(self, keep: NDArray[Any]) -> Trace:
        return Trace._make(column[keep] for column in self)

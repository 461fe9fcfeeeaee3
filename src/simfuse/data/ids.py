"""Ids and their positions. An id is its text: 42 and "42" are one id, "007" and "7" are two."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import xxhash
from numpy.typing import NDArray

from simfuse.runtime.jit import Positions

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_WHOLE_DECIMAL = r"^(-?[0-9]+)\.0+$"
_MOST_IN_A_DICT = 200_000  # more text ids are searched, which is slower but takes no memory


def id_text(value: object) -> str:
    """One id as text."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def without_point(text: str) -> str:
    """17850.0 as 17850, and any other text as it is."""
    whole = re.fullmatch(_WHOLE_DECIMAL, text)
    return whole[1] if whole else text


def as_ids(values: pl.Series | Iterable[object]) -> pl.Series:
    """A column of ids: Int64 if every one is a plain 64-bit integer, and String otherwise."""
    column = values if isinstance(values, pl.Series) else pl.Series(map(id_text, values), dtype=pl.String)
    if column.dtype.is_integer() or column.dtype.is_float():
        numbers = column.cast(pl.Int64, strict=False)
        if numbers.null_count() == column.null_count() and (numbers == column).all():
            return numbers
    text = column.cast(pl.String)
    if text.head(100).str.contains(r"[^-0-9.]").any():
        return text
    if all(part.str.contains(_WHOLE_DECIMAL).all() for part in (text.head(100), text)):
        text = text.str.replace(_WHOLE_DECIMAL, "$1")
    numbers = text.cast(pl.Int64, strict=False)
    return numbers if numbers.cast(pl.String).eq_missing(text).all() else text


class Ids:
    """The distinct ids of one axis, sorted, so that a lower position is a lower id."""

    def __init__(self, values: pl.Series) -> None:
        self.values = values

    @classmethod
    def factorize(cls, column: pl.Series) -> tuple[Ids, Positions]:
        """The ids in a column without nulls, and each row's position among them."""
        column = as_ids(column)
        if column.dtype == pl.Int64 and len(column):
            numbers = column.to_numpy()
            low, high = int(numbers.min()), int(numbers.max())
            if high - low < 4 * len(numbers):  # close enough together for a table, which beats hashing
                offsets, seen = numbers - low, np.zeros(high - low + 1, np.bool_)
                seen[offsets] = True
                places = np.cumsum(seen, dtype=np.int32) - 1
                return cls(pl.Series(column.name, np.flatnonzero(seen) + low)), places[offsets]
        ids = cls(column.unique().sort())
        return ids, ids.locate(column)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, position: int) -> int | str:
        numbers = self._numbers
        value: int | str = self.values[int(position)] if numbers is None else numbers.item(position)
        return value

    @cached_property
    def _numbers(self) -> NDArray[np.int64] | None:
        return self.values.to_numpy() if self.values.dtype == pl.Int64 else None

    @cached_property
    def _positions(self) -> dict[str, int] | None:
        if self._numbers is not None or len(self) > _MOST_IN_A_DICT:
            return None
        return {text: position for position, text in enumerate(self.values.to_list())}

    @cached_property
    def hashes(self) -> NDArray[np.uint64]:
        """A number for each id that depends on its text alone. Samples drawn by it do not shift with other ids."""
        texts = self.values.cast(pl.String).cast(pl.Binary)
        return np.fromiter(map(xxhash.xxh3_64_intdigest, texts.to_list()), np.uint64, len(self))

    def find(self, value: object) -> int:
        """The position of one id, or -1. "17850.0" finds 17850, unless it is an id itself."""
        if type(value) is int and self._numbers is not None:
            return self._find_number(self._numbers, value)
        text = id_text(value)
        position = self._find_exactly(text)
        if position < 0 and text != (whole := without_point(text)):
            position = self._find_exactly(text := whole)
        if position < 0 and self._numbers is None and _PLAIN_INTEGER.fullmatch(text):
            return self._find_exactly(text + ".0")  # 2.0 among 1.5 and 2.5 loses its point when it is alone
        return position

    def _find_exactly(self, text: str) -> int:
        if self._positions is not None:
            return self._positions.get(text, -1)
        if self._numbers is None:
            position = bisect_left(self.values, text)
            return position if position < len(self) and self.values[position] == text else -1
        return self._find_number(self._numbers, int(text)) if _PLAIN_INTEGER.fullmatch(text) else -1

    @staticmethod
    def _find_number(numbers: NDArray[np.int64], number: int) -> int:
        position = int(numbers.searchsorted(number))
        return position if position < len(numbers) and numbers.item(position) == number else -1

    def locate(self, column: pl.Series) -> Positions:
        """`find` for a whole column."""
        if len(self) == 0:
            return np.full(len(column), -1, np.int32)
        known = self.values
        if column.dtype != known.dtype:
            column, known = as_ids(column).cast(pl.String), known.cast(pl.String)
        places = pl.int_range(len(known), dtype=pl.Int32, eager=True)
        found = column.replace_strict(known, places, default=None, return_dtype=pl.Int32)
        if found.has_nulls() and column.dtype == pl.String:
            whole = column.str.extract(r"^(-?[0-9]+)(?:\.0+)?$")
            for spelt in (whole, whole + ".0"):
                found = found.fill_null(
                    spelt.replace_strict(known, places, default=None, return_dtype=pl.Int32)
                )
        return found.fill_null(-1).to_numpy(writable=True)

    def column_of(self, name: str | None) -> pl.Series:
        """One id, known or not, as a column of this axis's type if it can be."""
        numeric = name is None or (_PLAIN_INTEGER.fullmatch(name) and abs(int(name)) < 2**63)
        if self._numbers is not None and numeric:
            return pl.Series("", [None if name is None else int(name)], pl.Int64)
        return pl.Series("", [name], pl.String)

    def take(self, positions: NDArray[Any], name: str = "") -> pl.Series:
        """The ids at these positions."""
        if self._numbers is not None:
            return pl.Series(name, self._numbers.take(positions))
        return self.values[np.asarray(positions)].alias(name)  # `gather` would plan a query first

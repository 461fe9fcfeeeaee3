"""A column held as a short list of values and a code for each row, so that each value is parsed once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.arrays import banded_sort
from simfuse.data.ids import Ids
from simfuse.errors import SimfuseError
from simfuse.runtime.jit import Indices, Mask, Offsets, Positions

Complain = Callable[[int, str], SimfuseError]  # from a position and a problem


@dataclass(frozen=True, eq=False)
class Coded:
    values: pl.Series  # they may repeat, and some may be unused
    codes: Indices | None = None  # None if there is a value for each row
    all_used: bool = False  # if that is known, nothing need be counted

    def __len__(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    def map(self, convert: Callable[[pl.Series], pl.Series]) -> Coded:
        return Coded(convert(self.values), self.codes, self.all_used)

    def by_value(self, complain: Complain) -> Complain:
        """A complaint about one of `values` becomes one about the first row that has it."""
        if self.codes is None:
            return complain

        def complain_of_value(place: int, problem: str) -> SimfuseError:
            has_it = self.map(lambda values: values == values[place]).rows()
            return complain(int(has_it.arg_true()[0]), problem)

        return complain_of_value

    def rows(self) -> pl.Series:
        """A value for each row."""
        return self.values if self.codes is None else self.values.gather(self.codes)

    def floats(self) -> NDArray[np.float32]:
        numbers = self.values.cast(pl.Float32).to_numpy()
        return numbers if self.codes is None else banded_sort.look_up(numbers, self.codes)

    def where(self, keep: Mask) -> Coded:
        return Coded(self.values.filter(keep)) if self.codes is None else Coded(self.values, self.codes[keep])

    @cached_property
    def counts(self) -> Offsets:
        """How many rows have each of `values`."""
        if self.codes is None:
            return np.broadcast_to(np.int64(1), len(self))
        return banded_sort.count(self.codes, len(self.values))

    def count(self, marked: pl.Series) -> int:
        """How many rows have one of the marked values."""
        return int(self.counts[marked.fill_null(False).to_numpy()].sum()) if marked.any() else 0

    def present(self) -> Mask:
        return self.map(pl.Series.is_not_null).rows().to_numpy()

    def used(self) -> pl.Series:
        """The values that some row has."""
        return self.values if self.codes is None or self.all_used else self.values.filter(self.counts > 0)

    def histogram(self) -> tuple[NDArray[Any], Offsets]:
        """The distinct numbers, in order, and how often each occurs."""
        if self.codes is None:
            return np.unique(self.values.drop_nulls().drop_nans().to_numpy(), return_counts=True)
        numbers = self.values.to_numpy()
        real = ~np.isnan(numbers) & (self.counts > 0)
        levels, places = np.unique(numbers[real], return_inverse=True)
        return levels, np.bincount(places, self.counts[real]).astype(np.int64)

    def positions_in(self, ids: Ids) -> Positions:
        """`Ids.locate` of the rows."""
        places = ids.locate(self.values)
        return places if self.codes is None else banded_sort.look_up(places, self.codes)

    def factorize(self) -> tuple[Ids, Positions]:
        """`Ids.factorize` of the rows."""
        ids, places = Ids.factorize(self.used())
        if self.codes is None:
            return ids, places
        table = places
        if len(places) < len(self.values):
            table = np.zeros(len(self.values), np.int32)
            table[self.counts > 0] = places
        return ids, banded_sort.look_up(table, self.codes)

"""The items that a list can hold, by position: the trained ones, and then those that only the catalogue has."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse
from simfuse.data.catalogue import AVAILABLE
from simfuse.data.column_names import key
from simfuse.data.ids import Ids, id_text
from simfuse.data.ratings import Ratings
from simfuse.errors import did_you_mean, option
from simfuse.methods.new_items import NewItems
from simfuse.model import lookup
from simfuse.model.lists.conditions import Attribute
from simfuse.model.lists.list_options import OptionError
from simfuse.runtime.jit import Floats, Mask, Positions

_FEW = 100  # texts; up to here, picking them from a Python list is quicker than from a Polars column


class ListableItems:
    """`before` holds the new items of the same model's last catalogue, which spares finding their lenders again."""

    def __init__(self, ratings: Ratings, popularity: Floats, before: NewItems | None = None) -> None:
        self.ratings = ratings
        self.trained = len(ratings.items)
        self.new = NewItems.of(ratings.catalogue, ratings.items, popularity, before)
        self.ids = ratings.items
        if len(self.new.ids):
            parts = [ids.values.to_frame("id") for ids in (ratings.items, self.new.ids)]
            self.ids = Ids(pl.concat(parts, how="vertical_relaxed", rechunk=True)["id"])
        self.size = len(self.ids)
        self._has_text_ids = self.ids.values.dtype == pl.String
        self._attributes: dict[str, Attribute] = {}

    @cached_property
    def titles(self) -> pl.Series | None:
        catalogue = self.ratings.catalogue
        if not (catalogue and catalogue.has_titles):
            return None
        return catalogue.column("title", self.ids.values).alias("title")

    def ids_at(self, positions: NDArray[Any], name: str = "") -> pl.Series:
        if self._has_text_ids and len(positions) <= _FEW:
            return _picked(self._texts, positions, name)
        return self.ids.take(positions, name)

    def titles_at(self, positions: NDArray[Any]) -> pl.Series:
        assert self.titles is not None
        if len(positions) <= _FEW:
            return _picked(self._title_list, positions, "title")
        return self.titles[positions]

    @property
    def dated(self) -> bool:
        """False where there are no times, or they are only an order."""
        return self.ratings.interactions.times is not None and self.ratings.schema.dated

    def restocked(self, ratings: Ratings) -> ListableItems:
        """This table, with all that it has worked out, for a catalogue in which only availability differs."""
        table = copy(self)
        table.ratings = ratings
        table._attributes = {name: one for name, one in list(self._attributes.items()) if name != AVAILABLE}
        vars(table).pop("_new_available", None)
        return table

    def listable(self, available: Mask) -> Mask:
        """`available`, which is for the trained items, and then whether each new item is."""
        return np.concatenate((available, self._new_available)) if self.size > self.trained else available

    def lenders_of(self, position: int) -> Sparse:
        """One row: how much a new item borrows from each of its lenders."""
        return self.new.lenders.take(np.array([position - self.trained]))

    @cached_property
    def closest_lenders(self) -> Positions:
        """For each new item, the trained item that it resembles most, or -1."""
        resemblance = self.new.resemblance
        closest = np.full(resemblance.height, -1, np.int32)
        lent = resemblance.lengths() > 0
        closest[lent] = resemblance.columns[resemblance.starts[:-1][lent]]
        return closest

    @cached_property
    def closest_borrowers(self) -> dict[int, list[int]]:
        """`closest_lenders` the other way round."""
        borrowers: dict[int, list[int]] = {}
        for new, lender in enumerate(self.closest_lenders.tolist()):
            if lender >= 0:
                borrowers.setdefault(lender, []).append(new)
        return borrowers

    @cached_property
    def lookalikes(self) -> Sparse:
        """Trained × new: how closely each new item resembles its lenders."""
        return self.new.resemblance.transposed()

    @cached_property
    def latest_time(self) -> float:
        times = self.ratings.interactions.times
        return 0.0 if times is None else float(np.nanmax(times, initial=0.0))

    def text(self, position: int) -> str:
        """An item's id as text."""
        return self._texts[position]

    def title(self, position: int) -> str | None:
        return None if self.titles is None else self._title_list[position]

    def name(self, position: int) -> str:
        """As a sentence names an item."""
        text = self._texts[position]
        return self.title(position) or (f"item {text}" if text.isdigit() else text)

    def find(self, name: object, strict: bool = False) -> int:
        """The position of an id or else of a title, or -1."""
        position = self._positions.get(id_text(name), -1)
        if position < 0 and (known := lookup.known_id(self.ratings, name)):
            position = self._positions[known]
        if position < 0 and strict:
            raise lookup.unknown_item(self.ratings, name)
        return position

    def locate(self, names: Iterable[object], strict: bool = False) -> Positions:
        return np.array([self.find(name, strict) for name in names], np.int32)

    def attribute(self, name: str, wanted_by: str) -> Attribute:
        """A column of the catalogue, in any letter case. `wanted_by` is the option that an error blames."""
        catalogue = self.ratings.catalogue
        if catalogue is None:
            problem = f"needs the items' attributes: give a file of them as {option('items')}."
            raise OptionError(wanted_by, problem)
        columns = catalogue.attributes.columns
        column = name if name in columns else next((one for one in columns if key(one) == key(name)), None)
        if column is None:
            problem = f"names {name!r}, but the items have no such column.{did_you_mean(name, columns)}"
            raise OptionError(wanted_by, problem)
        if column not in self._attributes:
            self._attributes[column] = Attribute(catalogue.column(column, self.ids.values).alias(column))
        return self._attributes[column]

    @cached_property
    def _new_available(self) -> Mask:
        assert self.ratings.catalogue is not None
        return self.ratings.catalogue.available(self.new.ids.values)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {text: position for position, text in enumerate(self._texts)}

    @cached_property
    def _texts(self) -> list[str]:
        return self.ids.values.cast(pl.String).to_list()

    @cached_property
    def _title_list(self) -> list[str | None]:
        assert self.titles is not None
        return self.titles.to_list()


def _picked(texts: Sequence[str | None], positions: NDArray[Any], name: str) -> pl.Series:
    return pl.Series(name, [texts[position] for position in positions.tolist()], pl.String)

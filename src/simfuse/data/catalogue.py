"""Titles and other attributes of items, rated or not."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from simfuse.data.ids import Ids, as_ids
from simfuse.data.titles import TitleIndex
from simfuse.runtime.jit import Floats, Mask, Positions

AVAILABLE = "available"
_NO = ["false", "f", "no", "n", "0", "0.0"]


@dataclass(frozen=True, eq=False)
class Catalogue:
    ids: Ids
    attributes: pl.DataFrame  # a row for each id, in order; `title`, if it is there, is text

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Catalogue:
        """From a column `item` and any others, kept as text. Of two rows for one item, the later stands."""
        frame = frame.with_columns(pl.exclude("item").cast(pl.String), item=as_ids(frame["item"]))
        frame = frame.unique("item", keep="last").sort("item")
        return cls(Ids(frame["item"]), frame.drop("item"))

    @property
    def has_titles(self) -> bool:
        return "title" in self.attributes.columns

    def frame(self) -> pl.DataFrame:
        """The columns that `of` takes."""
        return pl.DataFrame([self.ids.values.alias("item"), *self.attributes])

    def column(self, name: str, items: pl.Series) -> pl.Series:
        """One attribute of these items; null for an item that the catalogue lacks."""
        places = pl.Series(self.ids.locate(items))
        return self.attributes[name].gather(places.set(places < 0, None))

    def available(self, items: pl.Series) -> Mask:
        """Whether lists may hold each of these items: all but those whose `available` attribute says no."""
        # A file may spell it `Available`. A later change is in a later column, and stands.
        names = [name for name in reversed(self.attributes.columns) if name.lower() == AVAILABLE]
        if not names:
            return np.ones(len(items), np.bool_)
        said = pl.select(pl.coalesce(self.column(name, items) for name in names)).to_series()
        said = said.str.strip_chars().str.to_lowercase()
        return (~said.is_in(_NO).fill_null(False)).to_numpy(writable=True)

    def updated(self, frame: pl.DataFrame) -> Catalogue:
        """With these rows (`item` and any attributes) added. A null leaves an item's attribute as it was."""
        names, places = as_ids(frame["item"]).cast(pl.String).clone(), self.ids.locate(frame["item"])
        if frame.columns == ["item", AVAILABLE] and AVAILABLE in self.attributes and (places >= 0).all():
            return self._with_availability(places, frame[AVAILABLE].cast(pl.String))
        names.scatter(np.flatnonzero(places >= 0), self.ids.take(places[places >= 0]).cast(pl.String))
        new = frame.with_columns(pl.exclude("item").cast(pl.String), item=names)
        both = pl.concat([self.frame().cast({"item": pl.String}), new], how="diagonal_relaxed")
        return Catalogue.of(both.group_by("item").agg(pl.all().drop_nulls().last()))

    def describes_as(self, other: Catalogue) -> bool:
        """Whether the two differ at most in which items are available."""
        own, theirs = (one.attributes.drop(AVAILABLE, strict=False) for one in (self, other))
        return self.ids is other.ids and own.equals(theirs)

    def _with_availability(self, places: Positions, said: pl.Series) -> Catalogue:
        """Stock changes often, so this keeps the ids and the index of titles."""
        before = self.attributes[AVAILABLE]
        column = before.clone().scatter(places, said).fill_null(before)
        changed = Catalogue(self.ids, self.attributes.with_columns(column))
        if "_index" in vars(self):
            vars(changed)["_index"] = self._index
        return changed

    def find_title(self, text: str) -> int | str | None:
        return self._index.find(text) if self.has_titles else None

    def search(self, text: str, n: int = 10, popularity: Floats | None = None) -> Positions:
        return self._index.search(text, n, popularity) if self.has_titles else np.empty(0, np.int32)

    @cached_property
    def _index(self) -> TitleIndex:
        return TitleIndex(self.ids, self.attributes["title"])

"""Titles and other attributes of items, rated or not."""

from dataclasses import dataclass

import polars as pl

from simfuse.data.ids import Ids


@dataclass(frozen=True, eq=False)
class Catalogue:
    ids: Ids
    attributes: pl.DataFrame  # a row for each id, in order; `title`, if it is there, is text

    def column(self, name: str, items: pl.Series) -> pl.Series:
        """One attribute of these items; null for an item that the catalogue lacks."""
        places = pl.Series(self.ids.locate(items))
        return self.attributes[name].gather(places.set(places < 0, None))

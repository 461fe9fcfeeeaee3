"""Result frames, with ids and titles gathered by position."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.arrays.product import Nearest
from simfuse.data.ids import Ids
from simfuse.data.ratings import Ratings
from simfuse.io.values import as_written
from simfuse.methods.results import Estimates, Kind, Source, Trace
from simfuse.methods.similarity import Axis
from simfuse.model import lookup, reasons
from simfuse.model.lists import Listed, OneList

_SOURCES = pl.Series("source", Source.labels())
_KINDS = pl.Series(Kind.labels())


class Frames:
    def __init__(self, ratings: Ratings) -> None:
        self.ratings = ratings

    @cached_property
    def titles(self) -> pl.Series | None:
        """A title for each training item."""
        catalogue = self.ratings.catalogue
        if not (catalogue and catalogue.has_titles):
            return None
        return catalogue.column("title", self.ratings.items.values).alias("title")

    def lists(self, people: pl.Series, listed: Listed) -> pl.DataFrame:
        ranks, sources = pl.Series("rank", listed.ranks), _SOURCES[listed.sources]
        frame = self._lists(people[listed.rows], ranks, sources, listed)
        if listed.reasons is None:
            return frame
        rows = self.explanation(listed.reasons, None).iter_rows(named=True)
        return frame.hstack([pl.Series("why", map(reasons.sentence, rows, frame["item"]), pl.String)])

    def one_list(self, person: pl.Series, found: OneList) -> pl.DataFrame:
        length = len(found.items)
        ranks, sources = _ranks_and_sources(length, found.ranked)
        return self._lists(person.new_from_index(0, length), ranks, sources, found)

    def _lists(
        self, users: pl.Series, ranks: pl.Series, sources: pl.Series, found: Listed | OneList
    ) -> pl.DataFrame:
        columns = [
            ranks,
            self.ratings.items.take(found.items, "item"),
            pl.Series("score", found.scores),
            sources,
        ]
        if found.predictions is not None:
            columns.append(pl.Series("prediction", found.predictions))
        if self.titles is not None:
            columns.append(self.titles[found.items])
        return users.to_frame("user").hstack(columns, in_place=True)

    def predictions(self, users: pl.Series, items: pl.Series, estimates: Estimates) -> pl.DataFrame:
        assert estimates.source is not None
        columns = {
            "user": users,
            "item": items,
            "prediction": estimates.value,
            "source": _SOURCES[estimates.source],
        }
        if estimates.low is not None:
            columns |= {"low": estimates.low, "high": estimates.high}
        if self.ratings.catalogue is not None and lookup.has_titles(self.ratings):
            columns["title"] = self.ratings.catalogue.column("title", items)
        return pl.DataFrame(columns)

    def neighbours(self, axis: Axis, ids: pl.Series, nearest: Nearest) -> pl.DataFrame:
        found = nearest.products
        rows = found.rows()
        columns = {
            axis[:-1]: ids[rows],
            "rank": (np.arange(1, len(rows) + 1) - found.starts[rows]).astype(np.int32),
            "neighbour": getattr(self.ratings, axis).take(found.columns),
            "similarity": found.values.astype(np.float64),
            "overlap": nearest.overlaps,
        }
        if axis == "items" and self.titles is not None:
            columns["title"] = self.titles[found.columns]
        return pl.DataFrame(columns)

    def explanation(self, trace: Trace, asker: pl.Series | None) -> pl.DataFrame:
        users = _or_null(self.ratings.users, trace.user)
        if asker is not None:
            own = np.flatnonzero(np.isin(trace.kind, reasons.OWN_KINDS))
            users = users.cast(asker.dtype).scatter(own, asker[0])
        columns = {
            "kind": _KINDS[trace.kind],
            "user": users,
            "item": _or_null(self.ratings.items, trace.item),
            "rating": as_written(trace.rating),
            "weight": pl.Series(trace.weight, nan_to_null=True),
            "contribution": trace.contribution,
        }
        if self.titles is not None:
            columns["title"] = _or_null(Ids(self.titles), trace.item)
        return pl.DataFrame(columns)


@lru_cache(16)
def _ranks_and_sources(length: int, ranked: int) -> tuple[pl.Series, pl.Series]:
    places = np.arange(length, dtype=np.int32)
    return pl.Series("rank", places + 1), _SOURCES[np.where(places < ranked, Source.MODEL, Source.POPULAR)]


def _or_null(ids: Ids, positions: NDArray[Any]) -> pl.Series:
    places = pl.Series(positions)
    return ids.values.gather(places.set(places < 0, None))

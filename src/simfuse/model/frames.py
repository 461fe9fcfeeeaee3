"""Result frames, with ids and titles gathered by position."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.data.ids import Ids
from simfuse.data.ratings import Ratings
from simfuse.kernels.product import Nearest
from simfuse.methods.results import Estimates, Kind, Source, Trace
from simfuse.methods.similarity import Axis
from simfuse.model import names, reasons
from simfuse.model.listing import Listed

_SOURCES = pl.Series(Source.labels())
_KINDS = pl.Series(Kind.labels())


class Frames:
    def __init__(self, ratings: Ratings) -> None:
        self.ratings = ratings

    @cached_property
    def titles(self) -> pl.Series | None:
        """A title for each training item."""
        catalogue = self.ratings.catalogue
        return (
            catalogue.column("title", self.ratings.items.values)
            if catalogue and catalogue.has_titles
            else None
        )

    def lists(self, people: pl.Series, listed: Listed) -> pl.DataFrame:
        columns: dict[str, Any] = {
            "user": people.gather(listed.rows),
            "rank": listed.ranks,
            "item": self.ratings.items.take(listed.items),
            "score": listed.scores,
            "source": _SOURCES.gather(listed.sources),
        }
        if listed.predictions is not None:
            columns["prediction"] = listed.predictions
        if self.titles is not None:
            columns["title"] = self.titles.gather(listed.items)
        if listed.reasons is not None:
            rows = self.explanation(listed.reasons, None).iter_rows(named=True)
            columns["why"] = pl.Series(map(reasons.sentence, rows, columns["item"]), dtype=pl.String)
        return pl.DataFrame(columns)

    def predictions(self, users: pl.Series, items: pl.Series, estimates: Estimates) -> pl.DataFrame:
        assert estimates.source is not None
        columns = {
            "user": users,
            "item": items,
            "prediction": estimates.value,
            "source": _SOURCES.gather(estimates.source),
        }
        if estimates.low is not None:
            columns |= {"low": estimates.low, "high": estimates.high}
        if self.ratings.catalogue is not None and names.has_titles(self.ratings):
            columns["title"] = self.ratings.catalogue.column("title", items)
        return pl.DataFrame(columns)

    def neighbours(self, axis: Axis, ids: pl.Series, nearest: Nearest) -> pl.DataFrame:
        found = nearest.products
        rows = found.rows()
        columns = {
            axis[:-1]: ids.gather(rows),
            "rank": (np.arange(1, len(rows) + 1) - found.starts[rows]).astype(np.int32),
            "neighbour": getattr(self.ratings, axis).take(found.columns),
            "similarity": found.values.astype(np.float64),
            "overlap": nearest.overlaps,
        }
        if axis == "items" and self.titles is not None:
            columns["title"] = self.titles.gather(found.columns)
        return pl.DataFrame(columns)

    def explanation(self, trace: Trace, asker: pl.Series | None) -> pl.DataFrame:
        users = _or_null(self.ratings.users, trace.user)
        if asker is not None:
            own = np.flatnonzero(np.isin(trace.kind, reasons.OWN_KINDS))
            users = users.cast(asker.dtype).scatter(own, asker[0])
        columns = {
            "kind": _KINDS.gather(trace.kind),
            "user": users,
            "item": _or_null(self.ratings.items, trace.item),
            # By way of text, so that a rating of 0.1 is not shown as 0.10000000149.
            "rating": pl.Series(trace.rating, nan_to_null=True)
            .cast(pl.Float32)
            .cast(pl.String)
            .cast(pl.Float64),
            "weight": pl.Series(trace.weight, nan_to_null=True),
            "contribution": trace.contribution,
        }
        if self.titles is not None:
            columns["title"] = _or_null(Ids(self.titles), trace.item)
        return pl.DataFrame(columns)


def _or_null(ids: Ids, positions: NDArray[Any]) -> pl.Series:
    places = pl.Series(positions)
    return ids.values.gather(places.set(places < 0, None))

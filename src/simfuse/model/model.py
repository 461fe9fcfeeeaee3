"""The one fitted model, whatever its method."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from simfuse.arrays.product import Nearest, Product, stream_nearest
from simfuse.arrays.sparse import empty
from simfuse.data.ids import as_ids
from simfuse.errors import SimfuseError
from simfuse.methods.base import Learned, Method, Target
from simfuse.methods.neighbours.voters import compare_items
from simfuse.methods.similarity import Axis
from simfuse.model import lists, lookup, people, predicting, reasons
from simfuse.model.lifecycle import Lifecycle
from simfuse.model.lists import ListOptions, checked_length
from simfuse.model.people import People
from simfuse.model.result_frames import Frames
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import using


class Model(Lifecycle):
    """Answers by id or title, in Polars frames. `simfuse.fit` and `simfuse.load` make one.

    An unknown id gets a fallback that the `source` column names, unless `strict` is set.
    """

    @property
    def titles(self) -> pl.Series | None:
        """A title for each item, by position."""
        return self._frames.titles

    def recommend(
        self, user: Any = None, n: int = 10, *, history: Any = None, strict: bool = False, **options: Any
    ) -> pl.DataFrame:
        """The n best items for one user, for a list of users, for a `history`, or with neither for a newcomer.

        A history is `{item: rating}`, a list of liked items, or a file. The options are `only`, `exclude`,
        `where`, `include_seen`, `rank_by` and `why`.
        """
        asked, chosen = self.people(user, history, strict), ListOptions.of(options, self.ratings.explicit)
        if len(asked.histories) != 1 or chosen.why:
            return _joined(self.stream_lists(asked, n, **options))
        eligible = lists.eligible_items(self.ratings, asked, chosen, self.available)
        found = lists.one_list(self.scorer, asked.histories, eligible, n, chosen.rank_by)
        if found.predictions is None and self.ratings.explicit:
            rated = self.scorer.estimate(asked.histories, np.zeros_like(found.items), found.items)
            found = found._replace(predictions=rated.value)
        return self._frames.one_list(asked.ids, found)

    def recommend_all(
        self, n: int = 10, *, threads: int | None = None, cluster: Any = None, **options: Any
    ) -> pl.DataFrame:
        """`recommend` for every user."""
        with using(threads, cluster):
            return _joined(self.stream_lists(None, n, **options))

    def stream_lists(
        self, asked: People | None = None, n: int = 10, **options: Any
    ) -> Iterator[pl.DataFrame]:
        """Lists a batch at a time, for everyone by default, so that memory does not grow with the output."""
        asked = asked or people.everyone(self.ratings, self.recent)
        chosen = ListOptions.of(options, self.ratings.explicit)
        eligible = lists.eligible_items(self.ratings, asked, chosen, self.available)
        blocks = lists.stream_lists(self.scorer, asked.histories, eligible, n, chosen)
        return (self._frames.lists(asked.ids, listed) for listed in blocks)

    def predict(
        self, pairs: Any, *, distribution: bool = False, strict: bool = False, threads: int | None = None
    ) -> pl.DataFrame:
        """A prediction for each row of a frame, file or list of user and item, in order."""
        with using(threads):
            return _joined(self.stream_predictions(pairs, distribution=distribution, strict=strict))

    def stream_predictions(
        self, pairs: Any, *, distribution: bool = False, strict: bool = False
    ) -> Iterator[pl.DataFrame]:
        """`predict`, a batch at a time."""
        from simfuse.io.query_files import read_pairs

        table = read_pairs(pairs, self.ratings.options)
        return predicting.stream_predictions(
            self.scorer, self._frames, self.recent, table, distribution, strict
        )

    def similar_items(self, item: Any = None, n: int = 10, *, strict: bool = False) -> pl.DataFrame:
        """The n items most like this one, or like each item if none is named. An unknown item has none."""
        return _joined(self.stream_similar_items(item, n, strict=strict))

    def stream_similar_items(
        self, item: Any = None, n: int = 10, *, strict: bool = False
    ) -> Iterator[pl.DataFrame]:
        """`similar_items`, a batch at a time."""
        if item is None:
            items = np.arange(len(self.ratings.items))
        else:
            named = item if isinstance(item, list | tuple) else [item]
            items = np.array([lookup.find_item(self.ratings, name, strict) for name in named], np.int64)
            items = items[items >= 0]
        space, by_item = self._item_space, self.ratings.rated_by_item
        product = compare_items(self.method.measure("items"), space, by_item, items)
        return self._neighbours("items", self.ratings.items.take(items), product, n)

    def similar_users(
        self, user: Any = None, n: int = 10, *, history: Any = None, strict: bool = False
    ) -> pl.DataFrame:
        """The n users most like this one."""
        ids, histories = self.people(user, history, strict)
        product = self.method.measure("users").compare(
            self._user_space, histories.rated, histories.own, histories.hidden
        )
        return _joined(self._neighbours("users", ids, product, n))

    def audience(
        self, item: Any, n: int = 10, *, include_seen: bool = False, strict: bool = False
    ) -> pl.DataFrame:
        """The n users to offer this item to, by the score that it would have in their lists."""
        position = lookup.find_item(self.ratings, item, strict)
        ids, histories = people.everyone(self.ratings, self.recent)
        n = checked_length(n, len(ids))
        rows, scores = predicting.audience(self.scorer, self.ratings, histories, position, n, include_seen)
        asked = lookup.echoed(self.ratings.items, as_ids([item]), np.array([position]))
        ranks = np.arange(1, len(rows) + 1, dtype=np.int32)
        frame = pl.DataFrame(
            {"item": asked.gather(0 * rows), "rank": ranks, "user": ids.gather(rows), "score": scores}
        )
        catalogue = self.ratings.catalogue
        titled = catalogue is not None and catalogue.has_titles
        return frame.with_columns(catalogue.column("title", frame["item"])) if catalogue and titled else frame

    def explain(
        self, user: Any, item: Any, of: Target = "prediction", *, history: Any = None, strict: bool = False
    ) -> pl.DataFrame:
        """The baseline, ratings and neighbours behind a prediction or a list score. The contributions sum to it."""
        if of not in ("prediction", "score"):
            raise SimfuseError(f"`of` is prediction or score, not {of!r}.")
        ids, histories = self.people(user, history, strict)
        if len(ids) != 1:
            raise SimfuseError("An explanation is for one user at a time.")
        trace = reasons.account(self.scorer, histories, lookup.find_item(self.ratings, item, strict), of)
        return self._frames.explanation(trace, ids)

    def summary(self) -> dict[str, str]:
        ratings, summary = self.ratings, self.scorer.summary
        scale = f"ratings from {summary.low:g} to {summary.high:g}" if ratings.explicit else "interactions"
        return {
            "model": self.name,
            "data": f"{len(ratings):,} {scale}",
            "users": f"{len(ratings.users):,}",
            "items": f"{len(ratings.items):,}",
        }

    def __repr__(self) -> str:
        return "<Model {model}: {data}, {users} users × {items} items>".format_map(self.summary())

    def _repr_html_(self) -> str:
        from html import escape

        rows = (f"<tr><th>{name}</th><td>{escape(text)}</td></tr>" for name, text in self.summary().items())
        return f"<table>{''.join(rows)}</table>"

    @cached_property
    def _frames(self) -> Frames:
        return Frames(self.ratings)

    @cached_property
    def _item_space(self) -> Learned:
        return self.method.measure("items").learn(self.ratings, "items")

    @cached_property
    def _user_space(self) -> Learned:
        return self.method.measure("users").learn(self.ratings, "users")

    def _neighbours(self, axis: Axis, ids: pl.Series, product: Product, n: int) -> Iterator[pl.DataFrame]:
        n = checked_length(n, product.right.matrix.width)
        if len(ids) == 0:
            return iter([self._frames.neighbours(axis, ids, Nearest(empty(0, 0), np.empty(0, np.int32)))])
        return (
            self._frames.neighbours(axis, ids[rows], part)
            for rows, part in stream_nearest(product, n, counted=True)
        )


def fit_method(
    method: Method, data: Any, threads: int | None, cluster: Any, reading: dict[str, Any]
) -> Model:
    from simfuse.io.read import read

    with using(threads, cluster):
        ratings = read(data, **reading)
        return Model(Scorer.fit(method, ratings), ratings)


def _joined(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    first, *rest = frames
    return pl.concat([first, *rest], rechunk=True) if rest else first

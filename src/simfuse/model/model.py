"""The one fitted model, whatever its method."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any, Self

import numpy as np
import polars as pl

from simfuse.arrays.product import stream_nearest
from simfuse.data.catalogue import Catalogue
from simfuse.data.ids import as_ids
from simfuse.errors import SimfuseError, suggesting_keywords
from simfuse.methods.base import Learned, Method, Target
from simfuse.methods.new_items import NewItems
from simfuse.model import predicting, reasons, result_frames
from simfuse.model.lifecycle import Lifecycle
from simfuse.model.lists import audience, planning, route, similar
from simfuse.model.lists.list_options import (
    AimName,
    ListKind,
    ListOptions,
    ListRules,
    MaxPer,
    OptionError,
    RankBy,
    Tell,
    Where,
    as_several,
    checked_length,
)
from simfuse.model.lists.listable_items import ListableItems
from simfuse.model.lists.listed import Listed
from simfuse.model.people import People
from simfuse.model.result_frames import lists_frame, write_folder
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import using
from simfuse.runtime.forks import refuse_if_forked
from simfuse.runtime.jit import Mask

_log = logging.getLogger("simfuse")


class Model(Lifecycle):
    """Answers by id or title, in Polars frames. `simfuse.fit` and `simfuse.load` make one.

    An unknown id gets a fallback that the `source` column names, unless `strict` is set.
    Notes, such as why a list is empty, are warnings of the logger `simfuse`.
    """

    _earlier_new_items: NewItems | None = None

    @suggesting_keywords
    def recommend(
        self,
        user: Any = None,
        n: int = 10,
        *,
        history: Any = None,
        context: Any = None,
        kind: ListKind = "new",
        aim: AimName | None = None,
        only: Any = None,
        exclude: Any = None,
        where: Where | None = None,
        max_per: MaxPer | None = None,
        variety: float = 0.0,
        offset: int = 0,
        include_seen: bool = False,
        rank_by: RankBy = "score",
        why: bool = False,
        strict: bool = False,
    ) -> pl.DataFrame:
        """The n best items for a user, for a list of users, for a visitor, or with nobody given for a newcomer.

        >>> model.recommend(42, n=5, where=["genres!=Horror"], variety=0.5, why=True)
        >>> model.recommend(history={"Alien": 5, "Heat": 4}, context=["Aliens"])

        Args:
            user: An id, a list of ids, or the Path of a file of them.
            n: The length of each list.
            history: `{item: rating}`, a list of liked items or of `{item, rating, time}`, a frame or a file.
                It adds to the user's own history, and is not stored.
            context: The items that they are looking at now, such as a visit or a cart, oldest first.
            kind: "new" lists what they have not had, "again" what they have had, and "trending" what is popular now.
            aim: "next" is their very next choice, "soon" the coming weeks, and "any" whenever. The default is
                "next" with a context, "soon" on timed clicks and purchases, and otherwise "any".
            only: List only these items: a list, a frame or a file.
            exclude: Never list these items, or these pairs of user and item.
            where: Conditions such as `["price<=5", "genres!=Horror"]`, or `{"genres": "Comedy"}`.
            max_per: At most so many items for each value of an attribute, as in `{"brand": 2}`.
            variety: From 0 to 1, how far to avoid items that are like those above them.
            offset: Skip this many places, for the next page of the same list.
            include_seen: Also list what they already have.
            rank_by: "rating" orders by the predicted rating alone.
            why: Add each row's strongest reason, which is safe to show to that person.
            strict: Raise an error for an unknown id, instead of falling back.
        """
        rules = n, offset, only, exclude, where, max_per, variety  # `among` would add a tenth to a quick list
        options = ListOptions(*rules, kind, aim, context, include_seen, rank_by, why)
        asked = self.people(user, history, strict, context)
        if len(asked.histories) != 1:
            return _joined(self.lists_for(asked, options))
        job = self.list_job(asked, options)  # for one person, streaming would cost more than a classical list
        listed = route.make_lists(job, route.ONE)
        if len(listed.items) == 0:
            _log.warning(planning.why_no_list(job, options))
        return lists_frame(self.item_table, asked.ids, job, route.ONE, listed)

    @suggesting_keywords
    def recommend_all(
        self,
        n: int = 10,
        *,
        kind: ListKind = "new",
        aim: AimName | None = None,
        only: Any = None,
        exclude: Any = None,
        where: Where | None = None,
        max_per: MaxPer | None = None,
        variety: float = 0.0,
        offset: int = 0,
        include_seen: bool = False,
        rank_by: RankBy = "score",
        why: bool = False,
        threads: int | None = None,
        cluster: Any = None,
    ) -> pl.DataFrame:
        """A list for every user, with the options of `recommend`, on `threads` or on a Dask `cluster`.

        >>> model.recommend_all(n=3, exclude="sold-out.txt", why=True).write_csv("mailing.csv")
        """
        options = ListOptions.among(locals())
        with using(threads, cluster):
            return _joined(self.lists_for(self.everyone(), options))

    @suggesting_keywords
    def stream_lists(
        self,
        n: int = 10,
        *,
        kind: ListKind = "new",
        aim: AimName | None = None,
        only: Any = None,
        exclude: Any = None,
        where: Where | None = None,
        max_per: MaxPer | None = None,
        variety: float = 0.0,
        offset: int = 0,
        include_seen: bool = False,
        rank_by: RankBy = "score",
        why: bool = False,
    ) -> Iterator[pl.DataFrame]:
        """`recommend_all`, a batch of users at a time, so that memory does not grow with the output.

        >>> for batch in model.stream_lists(5):
        ...     batch.write_database("lists", connection, if_table_exists="append")
        """
        options = ListOptions.among(locals())
        return self.lists_for(self.everyone(), options)

    @suggesting_keywords
    def write_lists(
        self,
        folder: str | PathLike[str],
        n: int = 10,
        *,
        kind: ListKind = "new",
        aim: AimName | None = None,
        only: Any = None,
        exclude: Any = None,
        where: Where | None = None,
        max_per: MaxPer | None = None,
        variety: float = 0.0,
        offset: int = 0,
        include_seen: bool = False,
        rank_by: RankBy = "score",
        why: bool = False,
        threads: int | None = None,
        cluster: Any = None,
    ) -> int:
        """`recommend_all`, written to a new or empty folder as Parquet files. It gives the number of rows.

        >>> model.write_lists("/shared/lists", 20, cluster="tcp://scheduler:8786")

        Each worker writes its own files, so on a cluster the folder must be at a path that they all share.
        """
        options = ListOptions.among(locals())
        with using(threads, cluster):
            everyone = self.everyone()
            return write_folder(self.list_job(everyone, options), self.item_table, everyone.ids, folder)

    def predict(
        self, pairs: Any, *, distribution: bool = False, strict: bool = False, threads: int | None = None
    ) -> pl.DataFrame:
        """A prediction for each row of a frame, file or list of user and item, in order.

        >>> model.predict([(42, "Alien"), (42, "Heat")])

        A `time` column says when each pair is asked about. `distribution` adds each rating's probability.
        """
        with using(threads):
            return _joined(self.stream_predictions(pairs, distribution=distribution, strict=strict))

    def stream_predictions(
        self, pairs: Any, *, distribution: bool = False, strict: bool = False
    ) -> Iterator[pl.DataFrame]:
        """`predict`, a batch at a time.

        >>> total = sum(batch["prediction"].sum() for batch in model.stream_predictions("pairs.csv"))
        """
        from simfuse.io.query_files import read_pairs

        table = read_pairs(pairs, self.ratings.schema)
        return predicting.stream_predictions(self, table, distribution, strict)

    @suggesting_keywords
    def similar_items(
        self,
        item: Any = None,
        n: int = 10,
        *,
        only: Any = None,
        exclude: Any = None,
        where: Where | None = None,
        max_per: MaxPer | None = None,
        variety: float = 0.0,
        offset: int = 0,
        strict: bool = False,
    ) -> pl.DataFrame:
        """The n items most like this one, like each of a list, or like every item if none is named.

        >>> model.similar_items("Alien", n=5, where="genres!=Horror")

        The options are those of `recommend`. An unknown item has no neighbours.
        """
        rules = ListRules.among(locals())
        return _joined(self.neighbours_of(item, rules, strict))

    def similar_users(
        self, user: Any = None, n: int = 10, *, history: Any = None, strict: bool = False
    ) -> pl.DataFrame:
        """The n users most like this one, or like someone with this `history`.

        >>> model.similar_users(42, n=5)
        """
        asked = self.people(user, history, strict)
        histories, n = asked.histories, checked_length(n, len(self.ratings.users))
        if len(histories) == 0:
            return result_frames.similar_users_frame(self.ratings, asked.ids, Listed.nothing(0))
        measure = self.method.measure("users")
        product = measure.compare(self._user_space, histories.rated, histories.own, histories.hidden)
        return _joined(
            result_frames.similar_users_frame(self.ratings, asked.ids[rows], Listed.of_nearest(found))
            for rows, found in stream_nearest(product, n, counted=True)
        )

    def audience(
        self, item: Any, n: int = 10, *, include_seen: bool = False, strict: bool = False
    ) -> pl.DataFrame:
        """The n users to offer this item to, by the score that it would have in their lists.

        >>> model.audience("Alien", n=100)

        Those who have it already are left out unless `include_seen` is set, and those who hid it always are.
        """
        table, everyone = self.item_table, self.everyone()
        position, n = table.find(item, strict), checked_length(n, len(everyone.ids))
        rows, scores = audience.best_users(self.scorer, table, everyone, position, n, include_seen)
        named = as_ids([item]) if position < 0 else table.ids_at(np.array([position]))
        return result_frames.audience_frame(table, named, position, everyone.ids[rows], scores)

    @suggesting_keywords
    def explain(
        self,
        user: Any,
        item: Any,
        of: Target = "prediction",
        *,
        history: Any = None,
        context: Any = None,
        kind: ListKind = "new",
        aim: AimName | None = None,
        strict: bool = False,
    ) -> pl.DataFrame:
        """The rows behind a prediction, or with `of="score"` behind a list's score. The contributions sum to it.

        >>> model.explain(42, "Alien", of="score", context=["Heat"])

        `history`, `context`, `kind` and `aim` are those of the list. The rows name other users, so they are for
        the operator.
        """
        options = ListOptions.among(locals())
        asked = self.people(user, history, strict, context)
        explained = self.explanation(asked, self.item_table.find(item, strict), of, options)
        return result_frames.explanation_frame(self.item_table, explained.trace, asked.ids)

    def summary(self) -> dict[str, str]:
        """The model's name and the size of its data, in words."""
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

    # The command line and the server share the rest with the calls above.

    @cached_property
    def item_table(self) -> ListableItems:
        return ListableItems(self.ratings, self.scorer.summary.popularity, self._earlier_new_items)

    @cached_property
    def available(self) -> Mask:
        """The trained items that lists may hold."""
        catalogue, items = self.ratings.catalogue, self.ratings.items
        return np.ones(len(items), np.bool_) if catalogue is None else catalogue.available(items.values)

    @property
    def titles(self) -> pl.Series | None:
        """A title for each item, by position."""
        return self.item_table.titles

    def with_catalogue(self, catalogue: Catalogue | None) -> Self:
        """The same model with other titles and attributes. The two share their changes."""
        changed = type(self)(self.scorer, replace(self.ratings, catalogue=catalogue), self.recent)
        made = "item_table" in vars(self)
        changed._earlier_new_items = self.item_table.new if made else self._earlier_new_items
        if made and catalogue and self.ratings.catalogue and catalogue.describes_as(self.ratings.catalogue):
            changed.item_table = self.item_table.restocked(changed.ratings)
        return changed

    def list_job(self, asked: People, options: ListOptions, tell: Tell = _log.warning) -> route.ListJob:
        return planning.plan_lists(self.scorer, self.item_table, self.available, asked, options, tell)

    def lists_for(
        self, asked: People, options: ListOptions, tell: Tell = _log.warning
    ) -> Iterator[pl.DataFrame]:
        job = self.list_job(asked, options, tell)  # so that a bad option is refused before the first batch
        frames = (lists_frame(self.item_table, asked.ids, job, *block) for block in route.stream_lists(job))
        return _noting_if_empty(frames, lambda: tell(planning.why_no_list(job, options)))

    def neighbours_of(
        self, item: Any, rules: ListRules, strict: bool, tell: Tell = _log.warning
    ) -> Iterator[pl.DataFrame]:
        refuse_if_forked()
        table = self.item_table
        items = (
            np.arange(table.size, dtype=np.int32) if item is None else table.locate(as_several(item), strict)
        )
        job = similar.plan_neighbours(self.scorer, table, self.available, items[items >= 0], rules, tell)
        frames = (
            result_frames.similar_items_frame(table, job.items[rows], listed, rules.offset)
            for rows, listed in similar.stream_neighbours(job)
        )
        return _noting_if_empty(frames, lambda: tell(similar.why_no_neighbours(job, rules)))

    def explanation(
        self, asked: People, item: int, of: Target, options: ListOptions, unnamed: Collection[int] = ()
    ) -> reasons.Explained:
        if of not in ("prediction", "score"):
            raise OptionError("of", f"is prediction or score, not {of!r}.")
        if len(asked.ids) != 1:
            raise SimfuseError("An explanation is for one user at a time.")
        histories = planning.aimed(self.scorer, asked.histories, options)
        return reasons.explain(self.scorer, self.item_table, histories, item, of, options.kind, unnamed)

    @cached_property
    def _user_space(self) -> Learned:
        return self.method.measure("users").learn(self.ratings, "users")


def fit_method(
    method: Method, data: Any, threads: int | None, cluster: Any, reading: dict[str, Any]
) -> Model:
    from simfuse.io.read import read

    with using(threads, cluster):
        ratings = read(data, **reading)
        return Model(Scorer.fit(method, ratings), ratings)


def _noting_if_empty(frames: Iterator[pl.DataFrame], note: Callable[[], None]) -> Iterator[pl.DataFrame]:
    rows = 0
    for frame in frames:
        rows += len(frame)
        yield frame
    if rows == 0:
        note()


def _joined(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    first, *rest = frames
    return pl.concat([first, *rest], rechunk=True) if rest else first

"""A learned method with its fallbacks: histories in, finite arrays out. It knows nothing of ids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simfuse.arrays.top_lists import Eligible, Lists
from simfuse.data.interactions import Aim, Histories
from simfuse.data.ratings import Ratings
from simfuse.methods.base import Learned, Method, Target, rank_everything
from simfuse.methods.neighbours.neighbour_method import NeighbourMethod
from simfuse.methods.results import Estimates, Kind, Source, Trace
from simfuse.methods.similar_items.item_space import ItemSpace
from simfuse.methods.summary import Summary, summarise
from simfuse.model.lists.filling import Filling
from simfuse.model.lists.list_options import RankBy
from simfuse.runtime.jit import Floats, Positions
from simfuse.runtime.memory import require_memory


@dataclass(frozen=True, eq=False)
class Scorer:
    """Pairs come as `rows` (into `histories`, ascending) and `items` (training positions, or -1)."""

    method: Method
    learned: Learned
    summary: Summary
    _made_space: list[ItemSpace] = field(default_factory=list, init=False, repr=False)

    @classmethod
    def fit(cls, method: Method, ratings: Ratings) -> Scorer:
        require_memory(method.memory(ratings), f"Fitting {len(ratings):,} ratings")
        return cls(method, method.learn(ratings), summarise(ratings, method.popularity(ratings)))

    @classmethod
    def unlearned(cls, method: Method, ratings: Ratings) -> Scorer:
        """Holds a method until there is a rating to learn from."""
        return cls(method, {}, summarise(ratings, Method().popularity(ratings)))

    def estimate(
        self, histories: Histories, rows: Positions, items: Positions, times: Floats | None = None
    ) -> Estimates:
        """Predictions on the rating scale, or scores on clicks, each with its `source`.

        `times` says when each pair is asked about, and is NaN for a pair without one.
        """
        if not histories.explicit:
            return self.scores(histories, rows, items)
        rated = self._rated(histories, rows, items)
        if times is not None and not np.isnan(times).all():
            times = np.require(times, np.float64, ["C", "W"])  # for kernels; a frame's column is read-only
            shifts, widths = self.method.time_effects(self.learned, histories, rows, items, times)
            rated = rated.adjusted(shifts, widths)
        return self.completed(rated, histories, rows, items)

    def estimate_variants(
        self, variants: Sequence[Any], histories: Histories, rows: Positions, items: Positions
    ) -> Iterator[Floats]:
        """Predicted ratings from each of several methods that differ from this one only in `query_settings`."""
        known = items >= 0
        if len(variants) == 1 or not known.any() or not isinstance(self.method, NeighbourMethod):
            yield from [self.estimate(histories, rows, items).value] * len(variants)
            return
        fallbacks = self._fall_back(histories, rows, items).value
        for values in self.method.rate_variants(variants, self.learned, histories, rows[known], items[known]):
            rated = fallbacks.copy()
            rated[known] = np.where(np.isfinite(values), values, rated[known])
            yield self.clipped(rated)

    def completed(
        self, rated: Estimates, histories: Histories, rows: Positions, items: Positions
    ) -> Estimates:
        """A method's ratings, with fallbacks in the gaps, clipped to the scale."""
        value, source, low, high = rated
        source = np.zeros(len(rows), np.uint8) if source is None else source
        gaps = ~np.isfinite(value)
        if gaps.any():
            fallback = self._fall_back(histories, rows[gaps], items[gaps])
            value, source = value.copy(), source.copy()
            for whole, part in zip((value, source, low, high), fallback, strict=True):
                if whole is not None and part is not None:
                    whole[gaps] = part
        if low is None or high is None:
            return Estimates(self.clipped(value), source)
        return Estimates(self.clipped(value), source, self.clipped(low), self.clipped(high))

    def scores(self, histories: Histories, rows: Positions, items: Positions) -> Estimates:
        """List scores. Without evidence: an item's popularity for a newcomer, and 0 for anyone else."""
        known = items >= 0
        value = np.full(len(rows), np.nan)
        if known.any():
            value[known] = self.method.score(self.learned, histories, rows[known], items[known])
        gaps = ~np.isfinite(value)
        newcomer = histories.cells.lengths()[rows[gaps]] == 0
        shares, _, source = self.filling(histories.aim)
        value[gaps] = np.where(newcomer & known[gaps], shares[items[gaps]], 0.0)
        return Estimates(value, gaps * np.uint8(source))

    def lists(self, histories: Histories, eligible: Eligible, n: int, rank_by: RankBy = "score") -> Lists:
        """Top-n lists: the method's ranking, and after it what is popular or trending."""
        if rank_by == "rating":
            lists = rank_everything(self._unclipped, self.learned, histories, eligible, n)
        else:
            lists = self.method.rank(self.learned, histories, eligible, n)
        is_short = min(lists.lengths.tolist()) < n
        return self.filling(histories.aim).added_to(lists, eligible) if is_short else lists

    def filling(self, aim: Aim) -> Filling:
        if aim != "any" and self.method.answers_aims:
            return Filling(self.summary.trending, self.summary.trending_order, Source.TRENDING)
        return Filling(self.summary.popularity, self.summary.popular_order, Source.POPULAR)

    def trending(self) -> Filling:
        """Without times, what is trending is what is popular."""
        summary = self.summary
        source = Source.POPULAR if np.array_equal(summary.trending, summary.popularity) else Source.TRENDING
        return Filling(summary.trending, summary.trending_order, source)

    def trace(self, histories: Histories, rows: Positions, items: Positions, of: Target) -> Trace:
        """The method's own account of these pairs. Those that it has no evidence for are left out."""
        known = np.flatnonzero(items >= 0).astype(np.int32)
        if len(known) == 0:
            return Trace.of(known, Kind.MODEL, 0.0)
        of = of if histories.explicit else "score"
        trace = self.method.trace(self.learned, histories, rows[known], items[known], of)
        return trace._replace(pair=known[trace.pair])

    def item_space(self, ratings: Ratings) -> ItemSpace:
        """How alike the items of the training data are. It is made when it is first wanted, and kept."""
        if not self._made_space:
            method = self.method if len(ratings.rated.values) else Method()  # `unlearned`
            self._made_space.append(method.item_space(self.learned, ratings))
        return self._made_space[0]

    def clipped(self, values: Floats) -> Floats:
        return np.minimum(np.maximum(values, self.summary.low), self.summary.high)

    def rating_at(self, share: float) -> float:
        """The rating this far up the scale. In a file of fours and fives, the scale still starts at one."""
        bottom = min(self.summary.low, self.summary.high / 5)
        return bottom + share * (self.summary.high - bottom)

    def _fall_back(self, histories: Histories, rows: Positions, items: Positions) -> Estimates:
        """The method's own fallback, or else the user's mean, the item's, or the mean of all."""
        if own := self.method.fall_back(self.learned, histories, rows, items):
            return own
        user_mean = histories.rated.row_means()[rows]
        item_mean = np.where(items >= 0, self.summary.item_mean[items], np.nan)
        known = [~np.isnan(user_mean), ~np.isnan(item_mean)]
        source = np.select(known, [Source.USER_MEAN, Source.ITEM_MEAN], Source.GLOBAL_MEAN)
        return Estimates(np.select(known, [user_mean, item_mean], self.summary.mean), source.astype(np.uint8))

    def _rated(self, histories: Histories, rows: Positions, items: Positions) -> Estimates:
        known = items >= 0
        if len(rows) and known.all():
            rated = self.method.rate(self.learned, histories, rows, items)
            return rated if isinstance(rated, Estimates) else Estimates(np.asarray(rated, np.float64))
        whole = self._fall_back(histories, rows, items)
        if known.any():
            for column, part in zip(whole, self._rated(histories, rows[known], items[known]), strict=True):
                if column is not None:
                    column[known] = Source.MODEL if part is None else part
        return whole

    def _unclipped(self, learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Floats:
        return self._rated(histories, rows, items).value

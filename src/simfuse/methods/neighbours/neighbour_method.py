"""The one formula behind user-knn, item-knn and the paper's models.

Each term is a mean of deviations, Σ s·(r − c) / Σ s, where c is a user's centre plus an item's. A prediction is
the pair's own c plus the weighted terms (Eq. 5 and 17). On clicks a term is Σ s.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from simfuse.arrays.product import nearest
from simfuse.arrays.sparse import Sparse
from simfuse.arrays.top_lists import Eligible, Lists, empty_lists, join_lists
from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.methods.base import Learned, Method, Target
from simfuse.methods.baseline import history_biases, learn_biases
from simfuse.methods.neighbours import neighbour_search
from simfuse.methods.neighbours.neighbour_search import Neighbours
from simfuse.methods.neighbours.user_lists import Scoring, list_scores, lists_from_users
from simfuse.methods.neighbours.vote_sums import (
    BOTH_TERM,
    ITEM_TERM,
    SUPPORT,
    TOTAL,
    USER_TERM,
    Centres,
    PairNeighbours,
    sum_votes,
)
from simfuse.methods.results import Kind, Trace
from simfuse.methods.settings import Count
from simfuse.methods.summary import rating_statistics
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.jit import Floats, Positions

Centring = Literal["none", "mean", "bias"]

_NEIGHBOURS_AT_ONCE = 6_000_000
_MOST_VOTES = 2**31 - 1
_NEIGHBOURS_PER_BLOCK = 400_000
_KINDS = np.array([Kind.SIMILAR_USER, Kind.SIMILAR_ITEM, Kind.SIMILAR_BOTH])


@dataclass(frozen=True)
class NeighbourMethod(Method):
    """Methods that differ only in their `query_settings` share one search, so a grid over those is cheap."""

    query_settings: ClassVar[tuple[str, ...]] = ()  # those that can change without learning again
    trusted_term: ClassVar[int] = USER_TERM  # its Σ s says how far a list trusts an estimate

    k: Count = 40
    center: Centring = "mean"

    @property
    def shares(self) -> tuple[float, float, float]:
        """The weights of similar users, similar items, and similar users on similar items."""
        raise NotImplementedError

    def learn_centres(self, ratings: Ratings, users: bool, items: bool) -> Learned:
        """`center="mean"` takes off the means of the users, of the items, or both."""
        user_centres, item_centres = np.zeros(len(ratings.users)), np.zeros(len(ratings.items))
        mean, low, _ = rating_statistics(ratings)
        learned: Learned = {"low": low}
        if self.center == "bias":
            learned["biases"] = biases = learn_biases(ratings.rated)
            user_centres, item_centres = biases["user"], biases["mean"] + biases["item"]
        else:
            learned["centres_users"] = self.center == "mean" and users
        if self.center == "mean" and len(ratings.rated.values):
            if users:
                user_centres = ratings.rated.row_means()
            if items:
                item_centres = ratings.rated.column_means() - (mean if users else 0.0)
        return learned | {"user_centres": user_centres, "item_centres": item_centres}

    def centres(self, learned: Learned, histories: Histories) -> Centres:
        if self.center == "bias":
            own = history_biases(learned["biases"], histories.rated)
        else:
            own = histories.rated.row_means() if learned["centres_users"] else np.zeros(len(histories))
        return Centres(learned["user_centres"], learned["item_centres"], own)

    def rate(self, learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Floats:
        return self.rate_variants([self], learned, histories, rows, items).ravel()

    def score(self, learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Floats:
        return self.rate_variants([self], learned, histories, rows, items, of="score").ravel()

    def rate_variants(
        self,
        variants: Sequence[Self],
        learned: Learned,
        histories: Histories,
        rows: Positions,
        items: Positions,
        of: Target = "prediction",
    ) -> Floats:
        """A row of ratings, or of list scores, for each variant. Votes are counted once for each k."""
        answers = np.empty((len(variants), len(rows)))
        needed = np.any([variant._needed_for(of) for variant in variants], axis=0).tolist()
        sizes = {variant.k for variant in variants}
        for pairs, found in self.neighbour_batches(learned, histories, rows, items, max(sizes), needed):
            sums = {k: _sums(found, learned, k, needed[BOTH_TERM]) for k in sizes}
            for answer, variant in zip(answers, variants, strict=True):
                answer[pairs] = variant._estimates(found, sums[variant.k], histories.explicit)
                if of == "score":
                    support = sums[variant.k][:, variant.trusted_term, SUPPORT]
                    answer[pairs] = list_scores(answer[pairs], support, learned["low"], histories.explicit)
        return answers

    def rank_variants(
        self, variants: Sequence[Self], learned: Learned, histories: Histories, eligible: Eligible, n: int
    ) -> list[Lists]:
        """Like `rate_variants`, for lists."""
        return [variant.rank(learned, histories, eligible, n) for variant in variants]

    def trace(
        self, learned: Learned, histories: Histories, rows: Positions, items: Positions, of: Target
    ) -> Trace:
        parts = [Trace.of(rows[:0], Kind.BASELINE, 0.0)]
        batches = self.neighbour_batches(learned, histories, rows, items, self.k, self._needed_for(of))
        for pairs, found in batches:
            trace = self._trace(found, learned, histories.explicit, of)
            parts.append(trace._replace(pair=trace.pair + pairs.start))
        return Trace.join(parts)

    def neighbour_batches(
        self,
        learned: Learned,
        histories: Histories,
        rows: Positions,
        items: Positions,
        k: int,
        needed: Sequence[bool],
    ) -> Iterator[tuple[slice, PairNeighbours]]:
        """The pairs in batches of bounded size, with the neighbours of the needed terms."""
        centres = self.centres(learned, histories)
        k = min(k, max(learned["by_user"].height, learned["by_user"].width))
        for pairs in blocks_of(len(rows), max(1, _NEIGHBOURS_AT_ONCE // k)):
            asked = learned, histories, rows[pairs], items[pairs], k
            users = others = Neighbours.empty(pairs.stop - pairs.start, 0)
            if needed[USER_TERM] or needed[BOTH_TERM]:
                users = neighbour_search.similar_users(self.measure("users"), *asked)
            if needed[ITEM_TERM] or needed[BOTH_TERM]:
                others = neighbour_search.similar_items(self.measure("items"), *asked)
            own_centres = centres._replace(own=centres.own[rows[pairs]])
            yield pairs, PairNeighbours(users, others, items[pairs], own_centres)

    def scoring(self, learned: Learned, histories: Histories, k: int) -> Scoring:
        centres = self.centres(learned, histories)
        return Scoring(centres, min(k, _MOST_VOTES), histories.explicit, learned["low"])

    def rank_by_users(self, learned: Learned, histories: Histories, eligible: Eligible, n: int) -> Lists:
        """Exact lists from the similar users alone."""
        product = neighbour_search.compare_histories(self.measure("users"), learned, histories)
        similarities, blocks = product.planned()
        by_user, parts = learned["by_user"], []
        shortlist = neighbour_search.shortlist_length(by_user, self.k)
        for block in blocks:
            neighbours = nearest(similarities.take(block), 0).products
            parts.append(empty_lists(neighbours.height, n, histories.explicit))
            scoring = self.scoring(learned, histories.take(block), self.k)
            lists_from_users(neighbours, shortlist, by_user, scoring, eligible.take(block), parts[-1])
        return join_lists(parts)

    def _needed_for(self, of: Target) -> list[bool]:
        return [
            share > 0 or (of == "score" and term == self.trusted_term)
            for term, share in enumerate(self.shares)
        ]

    def _weights(self, sums: Floats, explicit: bool) -> Floats:
        """What a vote's s is multiplied by in each term. An empty term is dropped, and the rest rescaled."""
        support = sums[:, :, SUPPORT]
        shares = np.where(support > 0, self.shares, 0.0)
        if not explicit:
            return shares / [1, 1, self.k]  # the third term has k times the votes
        np.divide(shares, support * shares.sum(axis=1, keepdims=True), out=shares, where=shares > 0)
        return shares

    def _estimates(self, found: PairNeighbours, sums: Floats, explicit: bool) -> Floats:
        weights = self._weights(sums, explicit)
        estimates = np.einsum("ps,ps->p", weights, sums[:, :, TOTAL if explicit else SUPPORT])
        if explicit:
            estimates += found.baselines()
        return np.where(weights.any(axis=1), estimates, np.nan)

    def _trace(self, found: PairNeighbours, learned: Learned, explicit: bool, of: Target) -> Trace:
        with_both = self.shares[BOTH_TERM] > 0
        sums, votes = sum_votes(found, learned["by_user"], self.k, with_both=with_both, record=True)
        results = estimates = self._estimates(found, sums, explicit)
        if of == "score":
            results = list_scores(estimates, sums[:, self.trusted_term, SUPPORT], learned["low"], explicit)
        weight = votes.similarity * self._weights(sums, explicit)[votes.pair, votes.term]
        contribution, rating = (weight * votes.deviation, votes.rating) if explicit else (weight, np.nan)
        cited = {"user": votes.user, "item": votes.item, "rating": rating, "weight": weight}
        parts = [Trace.of(votes.pair, _KINDS[votes.term], contribution, **cited).where(weight > 0)]
        pairs = np.arange(len(results))
        if explicit:
            parts.append(Trace.of(pairs, Kind.BASELINE, found.baselines()))
        if explicit and of == "score":
            parts.append(Trace.of(pairs, Kind.SHRINKAGE, results - estimates))
        trace = Trace.join(parts)
        return trace.where(~np.isnan(results[trace.pair]))


def _sums(found: PairNeighbours, learned: Learned, k: int, with_both: bool) -> Floats:
    blocks = blocks_of(len(found.targets), max(1, _NEIGHBOURS_PER_BLOCK // k))
    shared = found, learned["by_user"], k, with_both
    return np.concatenate(list(map_blocks(_sums_block, shared, blocks, "Counting votes")))


def _sums_block(shared: tuple[PairNeighbours, Sparse, int, bool], pairs: slice) -> Floats:
    found, by_user, k, with_both = shared
    return sum_votes(found.take(pairs), by_user, k, with_both=with_both)[0]

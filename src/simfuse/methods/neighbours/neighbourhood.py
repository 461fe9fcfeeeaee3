"""The one formula behind user-knn, item-knn and the paper's models.

Each source is a mean of deviations, Σ s·(r − c) / Σ s, where c is a user's centre plus an item's. A prediction is
the pair's own c plus the weighted sources (Eq. 5 and 17). On clicks a source is Σ s.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from simfuse.arrays.product import nearest
from simfuse.arrays.top_lists import Eligible, Lists, empty_lists, join_lists
from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.methods.base import Learned, Method, Target
from simfuse.methods.baseline import history_biases, learn_biases
from simfuse.methods.neighbours import voters, votes
from simfuse.methods.neighbours.user_lists import Scoring, lists_from_users, shrunk
from simfuse.methods.neighbours.votes import BOTH, ITEMS, USERS, Ballots, Centres, Voters
from simfuse.methods.results import Kind, Trace
from simfuse.methods.settings import Count
from simfuse.methods.summary import rating_statistics
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.jit import Floats, Positions

Centring = Literal["none", "mean", "bias"]

_VOTERS_AT_ONCE = 6_000_000
_MOST_VOTES = 2**31 - 1
_VOTERS_PER_BLOCK = 400_000
_KINDS = np.array([Kind.SIMILAR_USER, Kind.SIMILAR_ITEM, Kind.SIMILAR_BOTH])


class Poll(NamedTuple):
    """A batch of pairs with their voters."""

    users: Voters
    items: Voters
    targets: Positions
    centres: Centres

    def take(self, pairs: slice) -> "Poll":
        users, items = (Voters._make(column[pairs] for column in side) for side in (self.users, self.items))
        return Poll(
            users, items, self.targets[pairs], self.centres._replace(askers=self.centres.askers[pairs])
        )

    def baselines(self) -> Floats:
        return self.centres.askers + self.centres.items[self.targets]


@dataclass(frozen=True)
class Neighbourhood(Method):
    k: Count = 40
    center: Centring = "mean"

    @property
    def shares(self) -> tuple[float, float, float]:
        """The weights of similar users, similar items, and similar users on similar items."""
        raise NotImplementedError

    @property
    def witness(self) -> int:
        """The source whose Σ s says how far a list trusts an estimate."""
        return USERS

    def learn_centres(self, ratings: Ratings, users: bool, items: bool) -> Learned:
        """`center="mean"` takes off the means of the users, of the items, or both."""
        centres = {"user_centres": np.zeros(len(ratings.users)), "item_centres": np.zeros(len(ratings.items))}
        low = rating_statistics(ratings)[1]
        if self.center == "bias":
            biases = learn_biases(ratings.rated)
            return {
                "low": low,
                "user_centres": biases["user"],
                "item_centres": biases["mean"] + biases["item"],
                "biases": biases,
            }
        if self.center == "mean" and len(ratings.rated.values):
            mean = ratings.rated.values.mean(dtype=np.float64)
            if users:
                centres["user_centres"] = ratings.rated.row_means()
            if items:
                centres["item_centres"] = ratings.rated.column_means() - (mean if users else 0.0)
        return centres | {"low": low, "centres_users": self.center == "mean" and users}

    def centres(self, learned: Learned, histories: Histories) -> Centres:
        if self.center == "bias":
            askers = history_biases(learned["biases"], histories.rated)
        else:
            askers = histories.rated.row_means() if learned["centres_users"] else np.zeros(len(histories))
        return Centres(learned["user_centres"], learned["item_centres"], askers)

    def rate(self, learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Floats:
        return self.rate_variants([self], learned, histories, rows, items).ravel()

    def rate_variants(
        self,
        variants: Sequence[Self],
        learned: Learned,
        histories: Histories,
        rows: Positions,
        items: Positions,
    ) -> Floats:
        """Neighbours are found once, and votes are counted once for each k."""
        estimates = np.empty((len(variants), len(rows)))
        needed = np.any([variant.shares for variant in variants], axis=0)
        sizes = {variant.k for variant in variants}
        for pairs, poll in self.polls(learned, histories, rows, items, max(sizes), needed):
            sums = {k: _sums(poll, learned, k, needed[BOTH]) for k in sizes}
            for estimate, variant in zip(estimates, variants, strict=True):
                estimate[pairs] = variant._estimates(poll, sums[variant.k], histories.explicit)
        return estimates

    def score(self, learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Floats:
        return self.score_variants([self], learned, histories, rows, items).ravel()

    def score_variants(
        self,
        variants: Sequence[Self],
        learned: Learned,
        histories: Histories,
        rows: Positions,
        items: Positions,
    ) -> Floats:
        """A row of scores for each of several variants that have this one's k."""
        scores = np.empty((len(variants), len(rows)))
        needed = np.any([variant._needed_for("score") for variant in variants], axis=0)
        for pairs, poll in self.polls(learned, histories, rows, items, self.k, needed):
            sums = _sums(poll, learned, self.k, needed[BOTH])
            for score, variant in zip(scores, variants, strict=True):
                score[pairs] = variant._scores(poll, sums, learned, histories.explicit)
        return scores

    def trace(
        self, learned: Learned, histories: Histories, rows: Positions, items: Positions, of: Target
    ) -> Trace:
        parts = [Trace.of(rows[:0], Kind.BASELINE, 0.0)]
        for pairs, poll in self.polls(learned, histories, rows, items, self.k, self._needed_for(of)):
            with_both = self.shares[BOTH] > 0
            users, others = poll.users.counts.astype(np.int64), poll.items.counts
            ballots = votes.empty_ballots(int((users + others + users * others * with_both).sum()))
            sums, recorded = _tally(poll, learned, self.k, with_both, ballots)
            ballots = Ballots._make(column[:recorded] for column in ballots)
            trace = self._trace(poll, sums, ballots, learned, histories.explicit, of)
            parts.append(trace._replace(pair=trace.pair + pairs.start))
        return Trace.join(parts)

    def polls(
        self,
        learned: Learned,
        histories: Histories,
        rows: Positions,
        items: Positions,
        k: int,
        needed: Sequence[bool],
    ) -> Iterator[tuple[slice, Poll]]:
        """The pairs in batches of bounded size, with the voters of the needed sources."""
        centres = self.centres(learned, histories)
        k = min(k, max(learned["by_user"].height, learned["by_user"].width))
        for pairs in blocks_of(len(rows), max(1, _VOTERS_AT_ONCE // k)):
            asked = learned, histories, rows[pairs], items[pairs], k
            users = others = votes.empty_voters(pairs.stop - pairs.start, 0)
            if needed[USERS] or needed[BOTH]:
                users = voters.user_voters(self.measure("users"), *asked)
            if needed[ITEMS] or needed[BOTH]:
                others = voters.item_voters(self.measure("items"), *asked)
            yield (
                pairs,
                Poll(users, others, items[pairs], centres._replace(askers=centres.askers[rows[pairs]])),
            )

    def scoring(self, learned: Learned, histories: Histories, k: int) -> Scoring:
        return Scoring(
            self.centres(learned, histories), min(k, _MOST_VOTES), histories.explicit, learned["low"]
        )

    def rank_by_users(self, learned: Learned, histories: Histories, eligible: Eligible, n: int) -> Lists:
        """Exact lists from the similar users alone."""
        similarities, blocks = voters.compare_histories(self.measure("users"), learned, histories).planned()
        by_user, parts = learned["by_user"], []
        for block in blocks:
            neighbours = nearest(similarities.take(block), by_user.height).products
            parts.append(empty_lists(neighbours.height, n, histories.explicit))
            scoring = self.scoring(learned, histories.take(block), self.k)
            lists_from_users(neighbours, by_user, scoring, eligible.take(block), parts[-1])
        return join_lists(parts)

    def _needed_for(self, of: Target) -> list[bool]:
        return [
            share > 0 or (of == "score" and source == self.witness)
            for source, share in enumerate(self.shares)
        ]

    def _weights(self, sums: Floats, explicit: bool) -> Floats:
        """What a vote's s is multiplied by in each source. An empty source is dropped, and the rest rescaled."""
        support = sums[:, :, 1]
        shares = np.where(support > 0, self.shares, 0.0)
        if not explicit:
            return shares / [1, 1, self.k]  # the third source has k times the votes
        np.divide(shares, support * shares.sum(axis=1, keepdims=True), out=shares, where=shares > 0)
        return shares

    def _estimates(self, poll: Poll, sums: Floats, explicit: bool) -> Floats:
        weights = self._weights(sums, explicit)
        estimates = np.einsum("ps,ps->p", weights, sums[:, :, 0 if explicit else 1])
        return np.where(weights.any(axis=1), estimates + poll.baselines() if explicit else estimates, np.nan)

    def _scores(self, poll: Poll, sums: Floats, learned: Learned, explicit: bool) -> Floats:
        estimates, support = self._estimates(poll, sums, explicit), sums[:, self.witness, 1]
        return np.where(
            support > 0, shrunk(estimates, support, learned["low"]) if explicit else estimates, np.nan
        )

    def _trace(
        self, poll: Poll, sums: Floats, ballots: Ballots, learned: Learned, explicit: bool, of: Target
    ) -> Trace:
        estimates = self._estimates(poll, sums, explicit)
        results = self._scores(poll, sums, learned, explicit) if of == "score" else estimates
        weight = ballots.similarity * self._weights(sums, explicit)[ballots.pair, ballots.source]
        contribution, rating = (weight * ballots.deviation, ballots.rating) if explicit else (weight, np.nan)
        kinds = _KINDS[ballots.source]
        parts = [
            Trace.of(ballots.pair, kinds, contribution, ballots.user, ballots.item, rating, weight).where(
                weight > 0
            )
        ]
        pairs = np.arange(len(results))
        if explicit:
            parts.append(Trace.of(pairs, Kind.BASELINE, poll.baselines()))
        if explicit and of == "score":
            parts.append(Trace.of(pairs, Kind.SHRINKAGE, results - estimates))
        trace = Trace.join(parts)
        return trace.where(~np.isnan(results[trace.pair]))


def _sums(poll: Poll, learned: Learned, k: int, with_both: bool) -> Floats:
    blocks = blocks_of(len(poll.targets), max(1, _VOTERS_PER_BLOCK // k))
    shared = poll, {"by_user": learned["by_user"]}, k, with_both
    return np.concatenate(list(map_blocks(_sums_block, shared, blocks, "Counting votes")))


def _sums_block(shared: tuple[Poll, Learned, int, bool], pairs: slice) -> Floats:
    poll, learned, k, with_both = shared
    return _tally(poll.take(pairs), learned, k, with_both, votes.empty_ballots(0))[0]


def _tally(poll: Poll, learned: Learned, k: int, with_both: bool, ballots: Ballots) -> tuple[Floats, int]:
    count = votes.Count(np.zeros((len(poll.targets), 3, 2)), ballots, np.zeros(1, np.int64))
    for source, side in (USERS, poll.users), (ITEMS, poll.items):
        votes.tally(side, source, poll.targets, poll.centres, k, count)
    if with_both:
        votes.tally_both(poll.users, poll.items, learned["by_user"], poll.centres, k, count)
    return count.sums, count.recorded.item()

"""The two sides of a market as the users see it: who is worth scoring for whom, and the scores."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.arrays import sparse
from simfuse.arrays.pairs import values_at
from simfuse.arrays.sparse import Sparse
from simfuse.arrays.top_lists import Eligible
from simfuse.data.interactions import Histories
from simfuse.io.values import as_written
from simfuse.matching.direction import Direction, Preferences, numbered, pattern
from simfuse.matching.entries import Entries, read_excluded
from simfuse.matching.groups import LEFT_OUT, Places
from simfuse.matching.scale import NO, YES, answers_in
from simfuse.model.people import People
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.jit import Mask, Offsets, Positions, Values
from simfuse.runtime.memory import require_memory

SMALL_MARKET = 2_000_000  # up to this many pairs, counted from both ends, every one is scored
_BYTES_PER_PAIR = 80


class Scored(NamedTuple):
    """Pairs of a user's row and a position on the other side."""

    rows: Positions
    items: Positions
    forward: Preferences
    backward: Preferences

    def take(self, pairs: NDArray[Any]) -> Scored:
        return Scored(
            self.rows[pairs], self.items[pairs], self.forward.take(pairs), self.backward.take(pairs)
        )

    def scores(self) -> Values:
        """The harmonic mean of the two directions."""
        forward, backward = self.forward.values, self.backward.values
        scores: Values = 2 * forward * backward / np.maximum(forward + backward, np.float32(1e-30))
        return scores

    def mutual(self) -> Mask:
        """Whether both have said yes."""
        both: Mask = (self.forward.verdicts == YES) & (self.backward.verdicts == YES)
        return both

    def frame(self, users: pl.Series, items: pl.Series) -> pl.DataFrame:
        columns = {
            "user": users.gather(self.rows),
            "item": items.gather(self.items),
            "score": as_written(self.scores()),
            "forward": as_written(self.forward.values),
            "backward": as_written(self.backward.values),
        }
        return pl.DataFrame(columns)


class MatchRules(NamedTuple):
    """What keeps a batch of users from the other side."""

    pools: Positions
    groups: Positions
    others: Places
    available: Mask
    banned: Sparse

    def allow(self, rows: Positions, items: Positions) -> Mask:
        meet = self.others.meets(self.pools[rows], self.groups[rows], items) & self.available[items]
        return meet & np.isnan(values_at(self.banned, rows, items))


@dataclass(frozen=True, eq=False)
class Sides:
    """With one set of people, the two directions are one object."""

    forward: Direction
    backward: Direction
    users: Places
    others: Places
    reach: Offsets  # how many people the groups let each user meet
    groups: pl.DataFrame | None
    excluded: pl.DataFrame  # pairs of `user` and `item`, where a null means everyone

    @classmethod
    def of(cls, entries: Entries, forward: Direction, backward: Direction) -> Sides:
        users, others = entries.places
        return cls(forward, backward, users, others, users.reach(others), entries.groups, entries.excluded)

    def turned(self) -> Sides:
        """As the people of the reverse file see it."""
        swap = {"user": "item", "item": "user"}
        groups = None if self.groups is None else self.groups.with_columns(pl.col("group").replace(swap))
        excluded, reach = self.excluded.rename(swap).select("user", "item"), self.others.reach(self.users)
        return Sides(self.backward, self.forward, self.others, self.users, reach, groups, excluded)

    def excluding(self, exclude: Any) -> Sides:
        """With these people or pairs barred too."""
        if exclude is None:
            return self
        more = read_excluded(exclude, self.forward.model.ratings)
        return replace(self, excluded=pl.concat([self.excluded, more]))

    @property
    def shared(self) -> bool:
        return self.forward is self.backward

    def places_of(self, asked: People) -> tuple[Positions, Positions]:
        """Each user's pool and group. A newcomer's are guessed from their answers."""
        own, users = asked.histories.own, self.users
        pools, groups, new = users.pool[own], users.group[own], np.flatnonzero(own < 0)
        if len(new):
            possible = np.flatnonzero(np.bincount(users.group[users.pool != LEFT_OUT], minlength=1))
            answered = answers_in(asked.histories.interactions).take(new)
            pools[new], groups[new] = self.others.guess(answered, possible)
        return pools, groups

    def capacities(self, asked: People) -> Positions:
        own = asked.histories.own
        return np.where(own >= 0, self.users.capacity[own], np.int32(1))

    def available(self) -> Mask:
        """Who on the other side may be offered at all."""
        model = self.forward.model
        available = model.available.copy()
        barred = model.ratings.items.locate(self.excluded.filter(pl.col("user").is_null())["item"])
        available[barred[barred >= 0]] = available[self.backward.model.recent.hidden] = False
        return available

    def rules(self, asked: People, include_seen: bool) -> MatchRules:
        own, people, excluded = asked.histories.own, self.forward.model.ratings.items, self.excluded
        closed = [asked.histories.hides] + (
            [] if include_seen else [answers_in(asked.histories.interactions)]
        )
        banned: list[tuple[Any, Any]] = [(pairs.rows(), pairs.columns.astype(np.int32)) for pairs in closed]
        if self.shared:
            banned.append((np.arange(len(own)), own))
        pools, groups = self.places_of(asked)
        if len(excluded):
            if self.shared:  # an exclusion holds in both directions
                excluded = pl.concat([excluded, excluded.select(user="item", item="user")])
            named = excluded.join(numbered(asked, "user"), on="user")
            pools[named.filter(pl.col("item").is_null())["row"].to_numpy()] = LEFT_OUT
            pairs = named.drop_nulls()
            banned.append((pairs["row"].to_numpy(), people.locate(pairs["item"])))
        rows, items = map(np.concatenate, zip(*banned, strict=True))
        barred = pattern(rows, items, len(own), len(people))
        return MatchRules(pools, groups, self.others, self.available(), barred)

    def offers(self, asked: People, size: int, include_seen: bool) -> Scored:
        """The scored candidates, less those who turned the user down."""
        pairs = self.score(asked, *self.candidates(asked, self.rules(asked, include_seen), size))
        refused = pairs.backward.values == 0 if include_seen else pairs.backward.verdicts == NO
        return pairs.take(~refused) if refused.any() else pairs

    def candidates(self, asked: People, rules: MatchRules, size: int | None) -> tuple[Positions, Positions]:
        """The pairs worth scoring, in order: all that are allowed, in a small market or without a `size`.

        Otherwise they are each user's `size` favourites by the model, and everyone who has answered them.
        """
        width, count = len(rules.available), len(asked.ids)
        if size is None or self.reach.sum() <= SMALL_MARKET:
            size = width
        else:
            pairs = count * min(size, int(self.reach.max()))
            require_memory(_BYTES_PER_PAIR * pairs, f"Matching {count:,} people")
        scorer = self.forward.model.scorer
        order = np.lexsort((rules.groups, rules.pools)).astype(np.int32)
        edges = np.flatnonzero(np.diff(rules.pools[order]) | np.diff(rules.groups[order])) + 1
        blocks = [
            cohort[block]
            for cohort in np.split(order, edges)
            for block in blocks_of(len(cohort), scorer.method.lists_per_block)
        ]
        admirers = self.backward.admirers(asked) if size < width else sparse.empty(count, width)
        search = _CandidateSearch(scorer, asked.histories, rules, admirers, size)
        parts = list(map_blocks(_search_block, search, blocks, "Finding candidates"))
        found = sparse.stack([sparse.empty(0, width), *parts])
        found = found.take(np.argsort(order)) if len(edges) else found
        return found.rows(), found.columns.astype(np.int32)

    def score(self, asked: People, rows: Positions, items: Positions) -> Scored:
        if self.shared and np.array_equal(asked.histories.own, np.arange(len(self.others.pool))):
            # Everyone asks and is asked about, so one pass over the histories serves both directions.
            both = self.forward.preferences(asked, np.append(rows, items), asked, np.append(items, rows))
            return Scored(rows, items, both.take(slice(len(rows))), both.take(slice(len(rows), None)))
        named = np.zeros(len(self.others.pool), bool)
        named[items] = True
        others = self.backward.people_at(np.flatnonzero(named).astype(np.int32))
        scored = self.between(asked, rows, others, (np.cumsum(named, dtype=np.int32) - 1)[items])
        return scored._replace(items=items)

    def between(self, asked: People, rows: Positions, others: People, columns: Positions) -> Scored:
        """`score` where the others may be unknown too. The result's `items` are rows of `others`."""
        forward = self.forward.preferences(asked, rows, others, columns)
        return Scored(rows, columns, forward, self.backward.preferences(others, columns, asked, rows))


class _CandidateSearch(NamedTuple):
    scorer: Scorer
    histories: Histories
    rules: MatchRules
    admirers: Sparse
    size: int


def _search_block(search: _CandidateSearch, users: Positions) -> Sparse:
    """The candidates of users who share a pool and a group."""
    rules, width = search.rules, len(search.rules.available)
    reachable = rules.others.open_to(rules.pools[users[0]], rules.groups[users[0]])
    rows: NDArray[Any]
    if len(reachable) <= 2 * search.size:
        rows, items = np.repeat(np.arange(len(users)), len(reachable)), np.tile(reachable, len(users))
    else:
        allowed = np.zeros(width, bool)
        allowed[reachable] = rules.available[reachable]
        banned, admirers = rules.banned.take(users), search.admirers.take(users)
        rows, items = admirers.rows(), admirers.columns.astype(np.int32)
        skipped = pattern(np.append(rows, banned.rows()), np.append(items, banned.columns), len(users), width)
        lists = search.scorer.lists(search.histories.take(users), Eligible(allowed, skipped), search.size)
        filled = lists.filled()
        rows, items = np.append(rows, filled.nonzero()[0]), np.append(items, lists.items[filled])
    return pattern(rows, np.where(rules.allow(users[rows], items), items, -1), len(users), width)

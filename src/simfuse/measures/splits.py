"""Ways to hold data out. Each marks raw events, and each side is then merged on its own, so nothing leaks.

Events are sorted by user and item, so a seed gives the same split whatever the order of the file's rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from simfuse.data.ids import Ids
from simfuse.data.interactions import Histories, Interactions
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError
from simfuse.runtime.jit import Floats, Mask, Offsets, Positions, Values


@dataclass(frozen=True, eq=False)
class Holdout:
    """Training data, and the test pairs as the `histories`, `rows` and `items` that a scorer takes."""

    train: Ratings
    test: Ratings
    given: Ratings | None = None  # what test users reveal when they ask, which no model learns from

    def __post_init__(self) -> None:
        for side in ("train", "test"):
            if len(getattr(self, side).rated.values) == 0:
                raise SimfuseError(f"This split leaves nothing to {side} on: use more data or another split.")

    @classmethod
    def of(cls, ratings: Ratings, held: Mask, given: Mask | None = None) -> "Holdout":
        """The `held` events are the test, and those that are neither held nor `given` train."""
        kept = ~held if given is None else ~held & ~given
        revealed = ratings.subset(given) if given is not None and given.any() else None
        return cls(ratings.subset(kept), ratings.subset(held), revealed)

    @cached_property
    def histories(self) -> Histories:
        """A row for each of `test.users`, over the training items. It is empty for a user never seen."""
        known = self.train if self.given is None else self.given
        events, times = known.interactions.events, known.interactions.times
        rows = self.test.users.locate(known.users.values)[events.rows()]
        items = self.train.items.locate(known.items.values)[events.columns]
        kept = (rows >= 0) & (items >= 0)
        shape = len(self.test.users), len(self.train.items)
        times = None if times is None else times[kept]
        shown = Interactions.of(rows[kept], items[kept], events.values[kept], times, shape, known.feedback)
        return Histories(shown, self.train.users.locate(self.test.users.values), np.empty(0, np.int32))

    @cached_property
    def rows(self) -> Positions:
        """Each test pair's row of `histories`, ascending."""
        return self.test.rated.rows()

    @cached_property
    def items(self) -> Positions:
        """Each test pair's position among the training items, or -1."""
        return self.train.items.locate(self.test.items.values)[self.test.rated.columns]

    @property
    def values(self) -> Values:
        """Each test pair's rating, or 1 on clicks."""
        return self.test.rated.values

    @cached_property
    def history_lengths(self) -> Offsets:
        """How many items each test pair's user is known to have."""
        return self.histories.cells.lengths()[self.rows]

    @cached_property
    def item_counts(self) -> Offsets:
        """How many training users have each test pair's item."""
        return np.append(self.train.cells.column_counts(), 0)[self.items]


def at_random(ratings: Ratings, share: float, seed: int, mutual: bool = False) -> Mask:
    """This share of the pairs. A pair's repeats stay together, and if `mutual` so do A → B and B → A."""
    return _pair_draws(ratings, seed, mutual) < share


def in_folds(ratings: Ratings, folds: int, seed: int, mutual: bool = False) -> list[Mask]:
    """Like `at_random`, with every pair held out exactly once."""
    fold_of_event = (_pair_draws(ratings, seed, mutual) * folds).astype(np.int64)
    return [fold_of_event == fold for fold in range(folds)]


def cutoff_for(ratings: Ratings, share: float) -> float:
    """The moment from which about this share of the events happened."""
    times = _times(ratings)
    times = times[~np.isnan(times)]
    later = times[times > times.min()]
    if len(later) == 0:
        raise SimfuseError("Every event has the same time, so none comes later: use --split random.")
    return float(max(np.quantile(times, 1 - share, method="higher"), later.min()))


def from_time(ratings: Ratings, cutoff: float) -> Mask:
    """Everyone's events from one moment on. An event without a time counts as old."""
    return _times(ratings) >= cutoff


def last_of_each(ratings: Ratings, seed: int) -> Mask:
    """The latest item of each user who has several. Of items at the same moment, one is drawn."""
    events, pairs = ratings.interactions.events, _pair_numbers(ratings)
    times, rows = np.nan_to_num(_times(ratings), nan=-np.inf), events.rows()
    testable = ~np.isnan(events.values) if ratings.explicit else events.values > 0
    order = np.lexsort((_pair_draws(ratings, seed), times, testable, rows))
    last = order[events.starts[1:][rows] - 1]  # for each event, its user's last
    held: Mask = (pairs == pairs[last]) & (ratings.cells.lengths()[rows] > 1)
    # An earlier purchase of the item is a fair clue, but an earlier rating of it gives the answer away.
    return held if ratings.explicit else held & (times >= times[last])


def some_users(ratings: Ratings, count: int, seed: int) -> Mask:
    """Marks this many users at random. With one seed, a smaller draw lies within a larger."""
    return np.random.default_rng([seed, 1]).permutation(len(ratings.users)) < count


def given_n(ratings: Ratings, test_users: Mask, n: int, seed: int) -> Holdout:
    """The paper's protocol: each test user reveals n items, and the rest of theirs are predicted.

    No model learns from test users, so they are not each other's neighbours.
    """
    events, pairs = ratings.interactions.events, _pair_numbers(ratings)
    rows = events.rows()
    draws, first_events = _pair_draws(ratings, seed), np.flatnonzero(np.diff(pairs, prepend=-1))
    places = np.empty(len(first_events), np.int64)
    places[np.lexsort((draws[first_events], rows[first_events]))] = np.arange(len(places))
    revealed = places[pairs] - pairs[events.starts[rows]] < n
    return Holdout.of(ratings, test_users[rows] & ~revealed, test_users[rows] & revealed)


def _times(ratings: Ratings) -> Floats:
    if ratings.interactions.times is None:
        raise SimfuseError(
            "This split needs times: name their column with --time-col, or use --split random."
        )
    return ratings.interactions.times


def _pair_numbers(ratings: Ratings) -> Offsets:
    """For each event, a number that only the repeats of its pair share. They ascend from 0."""
    events = ratings.interactions.events
    keys = events.rows().astype(np.int64) * events.width + events.columns
    return np.cumsum(np.diff(keys, prepend=-1) > 0) - 1


def _mutual_numbers(ratings: Ratings) -> Offsets:
    events, sides = ratings.interactions.events, (ratings.users.values, ratings.items.values)
    people, positions = Ids.factorize(pl.concat([side.cast(pl.String) for side in sides]))
    ends = positions[events.rows()], positions[len(ratings.users) :][events.columns]
    keys = np.minimum(*ends).astype(np.int64) * len(people) + np.maximum(*ends)
    return np.unique(keys, return_inverse=True)[1]


def _pair_draws(ratings: Ratings, seed: int, mutual: bool = False) -> Floats:
    """For each event, its pair's lot. The lots are spread evenly between 0 and 1, so shares come out exact."""
    pairs = _mutual_numbers(ratings) if mutual else _pair_numbers(ratings)
    count = int(pairs.max(initial=0)) + 1
    return (np.random.default_rng(seed).permutation(count)[pairs] + 0.5) / count

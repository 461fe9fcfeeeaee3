"""Ways to hold data out. Each marks raw events, and each side is then merged on its own, so nothing leaks.

Events are sorted by user and item, so a seed gives the same split whatever the order of the file's rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.pairs import values_at
from simfuse.arrays.sparse import Sparse
from simfuse.data.hides import pair_numbers
from simfuse.data.ids import Ids
from simfuse.data.interactions import Histories, Interactions
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, option
from simfuse.runtime.jit import Floats, Mask, Offsets, Positions, Values


@dataclass(frozen=True, eq=False)
class Holdout:
    """Training data, and the test pairs as the `histories`, `rows` and `items` that a scorer takes."""

    train: Ratings
    test: Ratings
    given: Ratings | None = None  # what test users reveal when they ask, which no model learns from

    def __post_init__(self) -> None:
        if len(self.train.rated.values) == 0 or len(self.test.rated.values) == 0:
            side = "test" if len(self.train.rated.values) else "train"
            raise SimfuseError(f"This split leaves nothing to {side} on: use more data or another split.")

    @classmethod
    def of(cls, ratings: Ratings, held: Mask, given: Mask | None = None) -> Holdout:
        """The `held` events are the test, and those that are neither held nor `given` train."""
        kept = ~held if given is None else ~held & ~given
        revealed = ratings.subset(given) if given is not None and given.any() else None
        return cls(ratings.subset(kept), ratings.subset(held), revealed)

    @cached_property
    def histories(self) -> Histories:
        """A row for each of `test.users`, over the training items. It is empty for a user never seen."""
        shown = moved(self.train if self.given is None else self.given, self.test.users, self.train.items)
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
    def times(self) -> Floats | None:
        """The time of each test pair's latest event, or NaN."""
        times, events = self.test.interactions.times, self.test.interactions.events
        if times is None:
            return None
        keys = pair_keys(events.rows(), events.columns, events.width)
        keys, first_events = np.unique(keys, return_index=True)
        latest: Floats = np.fmax.reduceat(times, first_events)
        return latest[np.searchsorted(keys, pair_keys(self.rows, self.test.rated.columns, events.width))]

    @cached_property
    def item_counts(self) -> Offsets:
        """How many training users have each test pair's item."""
        return np.append(self.train.cells.column_counts(), 0)[self.items]


def moved(ratings: Ratings, users: Ids, items: Ids) -> Interactions:
    """The same events over other tables of ids, without those whose user or item is not there."""
    events, times, kinds = ratings.interactions.events, ratings.interactions.times, ratings.interactions.kinds
    rows = users.locate(ratings.users.values)[events.rows()]
    columns = items.locate(ratings.items.values)[events.columns]
    kept = (rows >= 0) & (columns >= 0)
    return Interactions.of(
        rows[kept],
        columns[kept],
        events.values[kept],
        times=None if times is None else times[kept],
        shape=(len(users), len(items)),
        feedback=ratings.feedback,
        kinds=None if kinds is None else kinds[kept],
    )


def has_pairs(matrix: Sparse, rows: Positions, columns: Positions) -> Mask:
    """Whether the matrix has an entry for each pair, whatever its value."""
    return ~np.isnan(values_at(matrix.with_values(np.ones_like(matrix.values)), rows, columns))


def pair_keys(rows: NDArray[Any], items: NDArray[Any], width: int) -> Offsets:
    """One number for each pair, in the order of rows and then items. An item may be -1."""
    keys: Offsets = rows.astype(np.int64) * (width + 1) + items + 1
    return keys


def draws(pairs: Offsets, seed: int) -> Floats:
    """For each event, its pair's random number. Those are spread evenly between 0 and 1, so shares come out exact."""
    count = int(pairs.max(initial=0)) + 1
    return (np.random.default_rng(seed).permutation(count)[pairs] + 0.5) / count


def at_random(ratings: Ratings, share: float, seed: int) -> Mask:
    """This share of the pairs. A pair's repeats stay together."""
    return draws(pair_numbers(ratings.interactions.events), seed) < share


def in_folds(ratings: Ratings, folds: int, seed: int) -> list[Mask]:
    """Like `at_random`, with every pair held out exactly once."""
    fold_of_event = (draws(pair_numbers(ratings.interactions.events), seed) * folds).astype(np.int64)
    return [fold_of_event == fold for fold in range(folds)]


def cutoff_for(ratings: Ratings, share: float) -> float:
    """The moment from which about this share of the events happened."""
    times = times_of(ratings)
    times = times[~np.isnan(times)]
    later = times[times > times.min()]
    if len(later) == 0:
        raise SimfuseError(
            f"Every event has the same time, so none comes later: use {option('split', 'random')}."
        )
    return float(max(np.quantile(times, 1 - share, method="higher"), later.min()))


def last_of_each(ratings: Ratings) -> Mask:
    """The latest step of each user who has several. A step is one moment, so an order's lines stay together."""
    events, pairs = ratings.interactions.events, pair_numbers(ratings.interactions.events)
    times, rows = np.nan_to_num(times_of(ratings), nan=-np.inf), events.rows()
    testable = ~np.isnan(events.values) if ratings.explicit else events.values > 0
    last_time = latest_by_user(ratings, np.where(testable, times, -np.inf))[rows]
    held: Mask = np.isin(pairs, pairs[testable & (times == last_time)])
    if not ratings.explicit:
        # An earlier purchase of the item is a fair clue, whereas an earlier rating of it gives the answer away.
        held &= times >= last_time
    has_history = np.bincount(rows[testable & ~held], minlength=events.height) > 0
    return held & has_history[rows]


def latest_by_user(ratings: Ratings, times: Floats) -> Floats:
    """The largest of each user's values, from one for each event. NaN is skipped, and -inf stands for none."""
    latest = np.full(len(ratings.users), -np.inf)
    np.fmax.at(latest, ratings.interactions.events.rows(), times)
    return latest


def some_users(ratings: Ratings, count: int, seed: int) -> Mask:
    """Marks this many users at random. With one seed, a smaller draw lies within a larger."""
    return np.random.default_rng([seed, 1]).permutation(len(ratings.users)) < count


def given_n(ratings: Ratings, test_users: Mask, n: int, seed: int) -> Holdout:
    """The paper's protocol: each test user reveals n items, and the rest of theirs are predicted.

    No model learns from test users, so they are not each other's neighbours.
    """
    events, pairs = ratings.interactions.events, pair_numbers(ratings.interactions.events)
    rows, first_events = events.rows(), np.flatnonzero(np.diff(pairs, prepend=-1))
    places = np.empty(len(first_events), np.int64)
    places[np.lexsort((draws(pairs, seed)[first_events], rows[first_events]))] = np.arange(len(places))
    revealed = places[pairs] - pairs[events.starts[rows]] < n
    return Holdout.of(ratings, test_users[rows] & ~revealed, test_users[rows] & revealed)


def times_of(ratings: Ratings) -> Floats:
    if ratings.interactions.times is None:
        raise SimfuseError(
            f"This split needs times: name their column with {option('time_col')}, "
            f"or use {option('split', 'random')}."
        )
    return ratings.interactions.times

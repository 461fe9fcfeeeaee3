"""The training data as the signals see it. Samples are drawn by id, so that other ids never shift them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse, starts_of
from simfuse.data.interactions import Interactions
from simfuse.methods.base import Learned
from simfuse.methods.learned_lists.choices import Choices
from simfuse.methods.learned_lists.taste import taste_of
from simfuse.runtime.jit import Floats

Hashes = NDArray[np.uint64]
Result = TypeVar("Result")

SAMPLED_EVENTS = 10_000_000

_AMPLE_CELLS = 50_000
_LEAST_TRUST = 0.02
_PAUSE_STEPS, _MOST_PAUSES = 3, 0.8
_ODD_MULTIPLIER, _HALF_THE_BITS = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


class Training(Choices):
    """Everyone's histories, from which each signal learns its table."""

    def __init__(self, scale: Learned, interactions: Interactions, users: Hashes, items: Hashes) -> None:
        super().__init__(scale, interactions)
        self.user_hashes, self.item_hashes = users, items
        self._results: dict[Any, Any] = {}

    def of(self, interactions: Interactions) -> "Training":
        """Other events of the same users and items."""
        return Training(self.scale, interactions, self.user_hashes, self.item_hashes)

    def once(self, learn: Callable[["Training"], Result]) -> Result:
        """`learn(self)`, worked out once however many signals need it."""
        if learn not in self._results:
            self._results[learn] = learn(self)
        result: Result = self._results[learn]
        return result

    @property
    def is_ample(self) -> bool:
        """Whether there is enough data to tell that a signal should weigh less than 0."""
        return len(self.cells.columns) >= _AMPLE_CELLS

    @cached_property
    def chosen(self) -> Sparse:
        """Users × items: how much each choice counts in a table."""
        taste = taste_of(self.scale, self.interactions)  # not kept, as it is four numbers for each cell
        weights = taste.fade * taste.liking
        if not self.interactions.explicit:  # to click on everything is to say nothing
            lengths = self.cells.lengths()
            trust = np.maximum(1 - (lengths / self.cells.width) ** 2, _LEAST_TRUST)
            weights *= trust.astype(np.float32).repeat(lengths)
        return self.cells.with_values(weights)

    @cached_property
    def item_totals(self) -> Floats:
        return self.chosen.column_sums()

    @property
    def sample(self) -> "Training":
        """All the users, or on very large data a share of them. Use it for whatever looks at `events`."""
        return self.once(_sample) if len(self.interactions.events.columns) > SAMPLED_EVENTS else self

    def thinned(self, events: int) -> "Training":
        """So many of the users that they have about this many events."""
        share = events / max(len(self.interactions.events.columns), 1)
        if share >= 1:
            return self
        draws = uniform(self.user_hashes, "sample")
        users = np.flatnonzero(draws <= max(share, draws.min()))
        return Training(self.scale, self.interactions.take(users), self.user_hashes[users], self.item_hashes)

    @cached_property
    def timeline(self) -> Sparse:
        """Steps × items, with the weights of `chosen`: each user's steps in turn, oldest first."""
        events = self.events
        items = self.cells.columns[events.cells]
        order = np.argsort(events.step + self.pair_draws(events.rows, items, "timeline") / 2)
        starts = starts_of(np.bincount(events.step))
        return Sparse(starts, items[order], self.chosen.values[events.cells[order]], self.cells.width)

    def pause_steps(self) -> int:
        """How many steps a pause counts for. None where nearly every step follows one, as orders do."""
        sample = self.sample
        steps = sample.events.steps
        later_steps = steps.sum() - np.count_nonzero(steps)
        pauses = sample.pauses.sum() - sample.pauses[(steps.cumsum() - steps)[steps > 0]].sum()
        return _PAUSE_STEPS if pauses < _MOST_PAUSES * later_steps else 0

    def pair_draws(self, users: NDArray[Any], items: NDArray[Any], purpose: str) -> Floats:
        """`uniform` for pairs."""
        return uniform(self.user_hashes[users] * _ODD_MULTIPLIER + self.item_hashes[items], purpose)


def uniform(hashes: Hashes, purpose: str) -> Floats:
    """A number from 0 to 1 for each hash, as if at random. Draws for different purposes are unrelated."""
    bits = hashes ^ np.uint64(int.from_bytes(purpose.encode()[:8]))
    for _ in range(2):
        bits *= _ODD_MULTIPLIER
        bits ^= bits >> _HALF_THE_BITS
    return np.asarray((bits >> _HALF_THE_BITS).astype(np.uint32) / 2.0**32)


def _sample(training: Training) -> Training:
    return training.thinned(SAMPLED_EVENTS)

"""The training data as the signals see it."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.draws import Hashes, pair_hashes, uniform
from simfuse.arrays.sparse import Sparse, starts_of
from simfuse.data.interactions import Interactions
from simfuse.methods.base import Learned
from simfuse.methods.learned_lists.choices import Choices
from simfuse.methods.learned_lists.taste import taste_of
from simfuse.runtime.jit import Floats

SAMPLED_EVENTS = 10_000_000

_AMPLE_CELLS = 50_000
_LEAST_TRUST = 0.02
_PAUSE_STEPS, _MOST_PAUSES = 3, 0.8


class Training(Choices):
    """Everyone's histories, from which each signal learns its table."""

    def __init__(self, scale: Learned, interactions: Interactions, users: Hashes, items: Hashes) -> None:
        super().__init__(scale, interactions)
        self.user_hashes, self.item_hashes = users, items

    def of(self, interactions: Interactions) -> Training:
        """Other events of the same users and items."""
        return Training(self.scale, interactions, self.user_hashes, self.item_hashes)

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
    def sample(self) -> Training:
        """All the users, or on very large data a share of them. Use it for whatever looks at `events`."""
        return self.once(_sample) if len(self.interactions.events.columns) > SAMPLED_EVENTS else self

    def thinned(self, events: int) -> Training:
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
        return uniform(pair_hashes(self.user_hashes[users], self.item_hashes[items]), purpose)


def _sample(training: Training) -> Training:
    return training.thinned(SAMPLED_EVENTS)

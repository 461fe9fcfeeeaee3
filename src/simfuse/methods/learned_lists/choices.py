"""People's histories as the signals see them: weighted items, in steps.

A step is one distinct time in a history, so an order's lines are one step. Events without a time are the
oldest step. Everything is worked out on first use, so a list pays only for what its signals ask for.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.pairs import values_at
from simfuse.arrays.sparse import Sparse, group
from simfuse.data.interactions import Interactions
from simfuse.methods.base import Learned
from simfuse.methods.learned_lists.taste import Taste, taste_of
from simfuse.runtime.jit import Floats, Mask, Offsets, Positions, Values

# What a step counts for, from the latest one back. Each ends with the 0 that all older steps get.
LATEST = np.array([1, 0], np.float32)
RECENT = np.append(0.75 ** np.arange(14), 0).astype(np.float32)
EARLIER = np.append(0, RECENT).astype(np.float32)
LATELY = np.append(0.93 ** np.arange(50), 0).astype(np.float32)

_PAUSE_SECONDS = 3600
_TINY = 1e-30


class Events(NamedTuple):
    """The events that count, sorted by person and item: no returns, and none of a pair that is no cell."""

    rows: Positions
    cells: Offsets  # each event's place among the cells
    firsts: Offsets  # each cell's first event
    times: Floats  # minus infinity where there is none
    step: Offsets  # numbered through the whole batch, each person's oldest first
    steps_back: Offsets  # 0 in a person's latest step
    steps: Offsets  # how many steps each person has


class Choices:
    """A batch of histories. Unless it says otherwise, an array has a number for each of `cells`."""

    def __init__(self, scale: Learned, interactions: Interactions) -> None:
        self.scale, self.interactions, self.cells = scale, interactions, interactions.cells
        self._results: dict[Any, Any] = {}

    def __len__(self) -> int:
        return self.cells.height

    def once[Result](self, work_out: Callable[[Self], Result]) -> Result:
        """`work_out(self)`, worked out once however many signals need it."""
        if work_out not in self._results:
            self._results[work_out] = work_out(self)
        result: Result = self._results[work_out]
        return result

    @cached_property
    def rows(self) -> Positions:
        return self.cells.rows()

    @cached_property
    def taste(self) -> Taste:
        return taste_of(self.scale, self.interactions)

    @cached_property
    def fade(self) -> Values:
        """What a half-life leaves of each cell, beside the history's freshest: taste outlasts an absence."""
        fade = self.taste.fade
        if not self.scale["half_life"]:
            return fade
        freshest = np.zeros(len(self), np.float32)
        np.maximum.at(freshest, self.rows, fade)
        return fade / freshest[self.rows]

    @cached_property
    def liked(self) -> Values:
        """About 1 for an ordinary cell. A low rating has 0, so that it speaks for no other item."""
        return self._undisliked * self.taste.liking

    @cached_property
    def lengths(self) -> Floats:
        """For each person, how many items speak for their taste."""
        return self.totals(self._undisliked)

    @cached_property
    def _undisliked(self) -> Values:
        return np.asarray(self.fade * (self.taste.dislike == 0))

    @cached_property
    def whole(self) -> Values:
        """The view of a history that ignores time. Like the next four, it sums to 1 for each person."""
        return self.shares(self.liked)

    @cached_property
    def latest(self) -> Values:
        """The latest step alone."""
        return self._view(LATEST)

    @cached_property
    def recent(self) -> Values:
        """Mostly the last few steps."""
        return self._view(RECENT)

    @cached_property
    def earlier(self) -> Values:
        """Mostly the few steps before the latest."""
        return self._view(EARLIER)

    @cached_property
    def lately(self) -> Values:
        """Mostly the last few dozen steps."""
        return self._view(LATELY)

    @cached_property
    def events(self) -> Events:
        events, times = self.interactions.events, self.interactions.times
        rows, items = events.rows(), events.columns
        times = np.zeros(len(rows)) if times is None else np.fmax(times, -np.inf)
        if len(items) > len(self.cells.columns):
            counted = counted_events(self.interactions)
            rows, items, times = rows[counted], items[counted], times[counted]
        new_cell = _changes(rows) | _changes(items)
        step, steps = steps_of(rows, times, len(self))
        steps_back = (steps.cumsum() - 1)[rows] - step
        return Events(rows, new_cell.cumsum() - 1, new_cell.nonzero()[0], times, step, steps_back, steps)

    @cached_property
    def pauses(self) -> Mask:
        """Marks the steps that come more than an hour after the one before."""
        step_times = np.empty(self.events.steps.sum())
        step_times[self.events.step] = self.events.times
        paused = np.zeros(len(step_times), bool)
        np.greater(step_times[1:], step_times[:-1] + _PAUSE_SECONDS, out=paused[1:])
        return paused

    @cached_property
    def positions(self) -> Offsets:
        """For each step, a number that grows by 1, and by more over a pause. Decays go by these."""
        if not self.scale["pause_steps"]:
            return np.arange(self.events.steps.sum())
        return np.asarray((1 + self.scale["pause_steps"] * self.pauses).cumsum())

    @cached_property
    def distances(self) -> Offsets:
        """How far each event's position is before its person's latest."""
        events = self.events
        return np.asarray(self.positions[events.step + events.steps_back] - self.positions[events.step])

    @cached_property
    def counts(self) -> Offsets:
        """How many events each cell has."""
        return np.bincount(self.events.cells, minlength=len(self.cells.columns))

    def totals(self, values: NDArray[Any]) -> Floats:
        """For each person, the sum over their cells."""
        return np.asarray(np.bincount(self.rows, values, len(self)), np.float64)

    def summed(self, of_events: NDArray[Any]) -> Floats:
        """For each cell, the sum over its `events`."""
        return np.asarray(np.bincount(self.events.cells, of_events, len(self.cells.columns)), np.float64)

    @cached_property
    def _step_shares(self) -> Floats:
        """Each event's part of its step, so that one large order does not drown out the steps around it."""
        events = self.events
        return np.asarray(self.liked[events.cells] / np.bincount(events.step)[events.step])

    def _view(self, decay: Values) -> Values:
        return self.shares(self.summed(self._step_shares * decay.take(self.distances, mode="clip")))

    def shares(self, values: NDArray[Any]) -> Values:
        """The values, scaled to sum to 1 for each person."""
        return np.asarray(values / (self.totals(values) + _TINY)[self.rows], np.float32)


def counted_events(interactions: Interactions) -> Mask:
    """Marks the events whose pair is a cell, and that are no return."""
    events = interactions.events
    cells: Sparse = interactions.cells.with_values(np.ones(len(interactions.cells.columns), np.float32))
    counted = values_at(cells, events.rows(), events.columns.view(np.int32)) == 1
    return np.asarray(counted if interactions.explicit else counted & (events.values > 0))


def steps_of(rows: Positions, times: Floats, people: int) -> tuple[Offsets, Offsets]:
    """Each event's step, and how many steps each person has."""
    order = times.argsort()
    if people > 1:
        order = order[group(rows[order], people)[1]]
    new_step = _changes(rows) | _changes(times[order])  # `rows` ascend, so the order leaves them as they are
    steps = np.bincount(rows[new_step], minlength=people)
    step = np.empty(len(rows), np.int64)
    step[order] = new_step.cumsum() - 1
    return step, steps


def _changes(values: NDArray[Any]) -> Mask:
    """Marks the first value, and each that differs from the one before."""
    changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed

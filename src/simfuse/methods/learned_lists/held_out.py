"""Holds choices out of the training data, so that each aim's weights are learned on its own question.

One set of tables, learned from the rest, serves all the aims.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simfuse.arrays.draws import uniform
from simfuse.arrays.pairs import values_at
from simfuse.arrays.sparse import Sparse, from_entries
from simfuse.data.interactions import Aim, Interactions
from simfuse.methods.base import Learned
from simfuse.methods.learned_lists.choices import Choices, counted_events
from simfuse.methods.learned_lists.training import Training
from simfuse.runtime.jit import Floats, Mask, Offsets

_FEWEST_CELLS = 300  # a smaller file keeps the usual weights
_MOST_EVENTS = 5_000_000
_FUTURE = 0.12  # of the events, for `soon`
_AT_RANDOM = 0.15  # of a user's items, for `any`
# Each aim takes users until it has enough held-out events, or histories that are too long to score quickly.
_FEWEST_USERS, _MOST_USERS = 1000, 12_000
_ENOUGH_HELD_OUT, _MOST_SHOWN = 30_000, 600_000  # events
_MOST_SCORES = 500_000_000  # users times items
_SHORTENED = 0.15  # of the users show only a few of their choices, as a new visitor would
_LONGEST_SHORTENED = 12
_CARTS = 0.5  # of the users whose latest step has several items show some of them, as a cart would
_LARGEST_CART = 5
_ONE_CHANGE_IN = 16  # users


class Cases(NamedTuple):
    """A row for each user who is asked one aim's question."""

    histories: Interactions
    wanted: Sparse  # what they went on to choose, by how much they liked it
    had: Sparse  # all that they had before, though a shortened history shows only some of it
    repeats: bool  # whether anyone went on to choose what they had had


class _Split(NamedTuple):
    """Each marks events."""

    shown: Mask
    wanted: Mask
    had: Mask
    times: Floats | None


def hold_out(training: Training) -> tuple[Training, dict[Aim, Cases]]:
    """What is left to learn tables from, and the cases of each aim that has any."""
    if len(training.cells.columns) < _FEWEST_CELLS:
        return training, {}
    training = training.thinned(_MOST_EVENTS)
    data = training.interactions
    training = training.of(replace(data, kinds=None).where(counted_events(data)))
    rows = training.events.rows
    known = np.ones(len(rows), bool)
    cases: dict[Aim, Cases] = {}
    if training.scale["timed"]:
        late = _future(training)
        cases["soon"], _ = _cases(training, _soon(training, late), "soon")
        split = _next(training, late)
        cases["next"], asked = _cases(training, split, "next", first=_users_with(training, late))
        cases["next"] = _with_changes_of_mind(training.scale, cases["next"])
        known = ~late & ~(asked[rows] & (training.events.steps_back == 0))
    split = _any(training, known)
    cases["any"], asked = _cases(training, split, "any")
    known &= ~(asked[rows] & split.wanted)
    rest = training.of(training.interactions.where(known))
    return rest, {aim: found for aim, found in cases.items() if len(found.histories)}


def _future(training: Training) -> Mask:
    """The latest events of all. Where users share no clock, each user's latest steps."""
    events = training.events
    if len(training.scale["moments"]):
        cut = np.quantile(events.times, 1 - _FUTURE, method="lower")
        late = events.times > cut
        if not late.any():  # the last moment alone holds that many
            late = events.times == cut
        if late.mean() <= 0.5:
            return np.asarray(late)
    held_steps = np.minimum(np.ceil(_FUTURE * events.steps), events.steps - 1)
    return np.asarray(events.steps_back < held_steps[events.rows])


def _soon(training: Training, late: Mask) -> _Split:
    """Half of the newcomers show their earlier steps, as they would through live events."""
    events = training.events
    newcomer = ~_users_with(training, ~late)
    showing = newcomer & (uniform(training.user_hashes, "newcomer") < 0.5)
    earlier = events.steps_back >= np.maximum(events.steps // 2, 1)[events.rows]
    shown = ~late | (showing[events.rows] & earlier)
    return _Split(shown, ~shown, shown, training.interactions.times)


def _next(training: Training, late: Mask) -> _Split:
    """One of each user's late steps, or else their last. Some show a part of it, as a cart would."""
    events = training.events
    late_steps = np.zeros(len(training), np.int64)
    np.maximum.at(late_steps, events.rows[late], events.steps_back[late] + 1)
    choice_of = np.minimum(late_steps, events.steps - 1)  # their first step would leave no history
    steps_back = events.steps_back - np.floor(choice_of * uniform(training.user_hashes, "step"))[events.rows]
    asked = steps_back == 0

    sizes = np.bincount(events.rows[asked], minlength=len(training))
    draws = uniform(training.user_hashes, "cart") / _CARTS
    cart_sizes = np.where(draws < 1, np.minimum(1 + np.floor(draws * _LARGEST_CART), sizes - 1), 0)
    places = _shuffled_places(training, asked)
    in_cart = asked & (places < cart_sizes[events.rows])
    times = np.where(
        in_cart, np.maximum(events.times, 0) + places, events.times
    )  # a step each, as in a context

    had = (steps_back > 0) | in_cart
    shown = had & (steps_back <= _shown_limits(training)[events.rows])
    # If everyone's last step were taken, a thing that people do last would be missing from the tables.
    may_be_asked = (late_steps > 0) | (uniform(training.user_hashes, "last") < 0.5)
    wanted = asked & ~in_cart & (may_be_asked & _users_with(training, had))[events.rows]
    return _Split(shown, wanted, had, np.where(np.isfinite(times), times, np.nan))


def _any(training: Training, known: Mask) -> _Split:
    """Each user with two items or more keeps one and loses one, at least."""
    rows = training.events.rows
    places = _shuffled_places(training, known)
    lengths = np.zeros(len(training), np.int64)
    np.maximum.at(lengths, rows[known], places[known] + 1)
    kept = np.maximum(np.floor(lengths * (1 - _AT_RANDOM)), 1)
    had = known & (places < kept[rows])
    return _Split(
        had & (places < _shown_limits(training)[rows]), known & ~had, had, training.interactions.times
    )


def _shuffled_places(training: Training, among: Mask) -> Offsets:
    """Each marked event's place, from 0, once its user's marked items are shuffled. An item's events share one."""
    marked = np.zeros(len(training.rows), bool)
    marked[training.events.cells[among]] = True
    cells = np.flatnonzero(marked)
    rows = training.rows[cells]
    order = np.argsort(rows + training.pair_draws(rows, training.cells.columns[cells], "shuffle"))
    counts = np.bincount(rows, minlength=len(training))
    places = np.zeros(len(marked), np.int64)
    places[cells[order]] = np.arange(len(cells)) - (counts.cumsum() - counts)[rows]
    return places[training.events.cells]


def _users_with(training: Training, marked: Mask) -> Mask:
    return np.asarray(np.bincount(training.events.rows[marked], minlength=len(training)) > 0)


def _shown_limits(training: Training) -> Floats:
    draws = uniform(training.user_hashes, "shorten") / _SHORTENED
    return np.where(draws < 1, np.floor(_LONGEST_SHORTENED ** np.minimum(draws, 1)), np.inf)


def _cases(training: Training, split: _Split, aim: Aim, first: Mask | bool = False) -> tuple[Cases, Mask]:
    """The cases of a sample of the users, and which users those are. The `first` are taken before the others."""
    data = training.interactions
    held = np.bincount(training.events.rows[split.wanted], minlength=len(training))
    users = np.flatnonzero(held)
    most = min(_MOST_USERS, max(_MOST_SCORES // data.cells.width, _FEWEST_USERS))
    users = users[np.argsort((uniform(training.user_hashes, aim) - first)[users])][:most]
    shown = np.bincount(training.events.rows[split.shown], minlength=len(training))
    spent = np.maximum(held[users].cumsum() / _ENOUGH_HELD_OUT, shown[users].cumsum() / _MOST_SHOWN)
    users = users[: max(int(spent.searchsorted(1)), _FEWEST_USERS)]
    starts, entries = data.events.entries(users)
    events = Sparse(starts, data.events.columns[entries], data.events.values[entries], data.events.width)
    theirs = Interactions(
        events, None if split.times is None else split.times[entries], events, data.feedback
    )
    wanted = Choices(training.scale, theirs.where(split.wanted[entries]))
    liking = wanted.taste.liking * (wanted.taste.dislike == 0) if data.explicit else np.ones(len(wanted.rows))
    had = theirs.where(split.had[entries]).cells
    again = values_at(
        had.with_values(np.ones(len(had.columns))), wanted.rows, wanted.cells.columns.view(np.int32)
    )
    cases = Cases(
        theirs.where(split.shown[entries]), wanted.cells.with_values(liking), had, bool((again == 1).any())
    )
    asked = np.zeros(len(training), bool)
    asked[users] = True
    return cases, asked


def _with_changes_of_mind(scale: Learned, cases: Cases) -> Cases:
    """Gives a few users another's past before their own latest step.

    People do turn to something new. Where the two disagree, these cases teach that the latest step leads.
    """
    histories = cases.histories
    events = Choices(scale, histories).events
    moved = (events.rows % _ONE_CHANGE_IN == 0) & (events.steps_back > 0)
    if not moved.any() or histories.times is None:
        return cases
    users = np.arange(0, len(histories), _ONE_CHANGE_IN)
    rows = np.where(moved, np.roll(users, 1)[events.rows // _ONE_CHANGE_IN], events.rows)
    span = np.ptp(events.times[np.isfinite(events.times)])
    times = histories.times - moved * (span + 1)
    items, values, shape = (
        histories.events.columns,
        histories.events.values,
        (len(histories), cases.had.width),
    )
    had_rows, had_items = np.append(cases.had.rows(), rows[moved]), np.append(cases.had.columns, items[moved])
    return cases._replace(
        histories=Interactions.of(rows, items, values, times, shape, histories.feedback),
        had=from_entries(had_rows, had_items, had_items, *shape)[0],
    )

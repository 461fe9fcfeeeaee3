"""What someone has had, and may have again: how often, how lately, and whether it is due."""

import numpy as np

from simfuse.methods import trends
from simfuse.methods.learned_lists.choices import RECENT, Choices
from simfuse.methods.learned_lists.signal_sums import SignalTable
from simfuse.methods.learned_lists.tables import TIMED_AIMS, Signal, to_itself
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind
from simfuse.runtime.jit import Floats, Values

_RATE_DAMPING = 5  # users
_FRESH_HALF_LIFE = 0.15  # of all events
_LEAST_HAD = -5.0  # where few things are had twice, to have had one speaks against it


def itself(training: Training) -> SignalTable | None:
    return None if training.interactions.explicit else to_itself(np.ones(training.cells.width))


def repeated(training: Training) -> SignalTable | None:
    """Like `itself`, but only where someone has had an item at two times."""
    return training.once(itself) if training.once(repeat_rate) else None


def repeat_rate(training: Training) -> SignalTable | None:
    """Of each item's users, the share who had it again, over that share among all items."""
    if training.interactions.explicit or not training.scale["timed"]:
        return None
    sample = training.sample
    first, last = _first_and_last(sample)
    again, items = last > first, sample.cells.columns
    if not again.any():
        return None
    repeaters = np.bincount(items, again, sample.cells.width) + _RATE_DAMPING * again.mean()
    return to_itself(repeaters / (sample.cells.column_counts() + _RATE_DAMPING) / again.mean())


def had(choices: Choices) -> Values:
    return choices.fade


def strength(choices: Choices) -> Values:
    """What they have had beyond one ordinary event."""
    return choices.fade * np.maximum(choices.taste.strength - 1, 0)


def share_of_steps(choices: Choices) -> Floats:
    return np.asarray(choices.fade * choices.counts / choices.events.steps[choices.rows])


def share_of_recent_steps(choices: Choices) -> Floats:
    events = choices.events
    most = RECENT.cumsum().take(events.steps - 1, mode="clip")
    return np.asarray(choices.summed(RECENT.take(choices.distances, mode="clip")) / most[choices.rows])


def freshness(choices: Choices) -> Floats:
    """Its events, each halved for every so many of everyone's events since."""
    ages = trends.ages_among(choices.scale["moments"], choices.events.times)
    return choices.summed(np.exp2(-ages / _FRESH_HALF_LIFE))


def due(choices: Choices) -> Floats:
    """1 when the person's usual gap has passed since they last had it. It is 0 just after, and fades when overdue.

    The present is the end of the training data, or the person's latest event if that is later.
    """
    first, last = _first_and_last(choices)
    moments = choices.scale["moments"]
    now = np.full(len(choices), moments[-1] if len(moments) else -np.inf)
    np.maximum.at(now, choices.rows, last)
    cells = np.flatnonzero((last > first) & np.isfinite(first))
    gaps = (last[cells] - first[cells]) / (choices.counts[cells] - 1)
    waited = (now[choices.rows[cells]] - last[cells]) / gaps
    dueness = np.zeros(len(last))
    dueness[cells] = waited * np.exp(1 - waited)
    return dueness


def _first_and_last(choices: Choices) -> tuple[Floats, Floats]:
    times, firsts = choices.events.times, choices.events.firsts
    return np.minimum.reduceat(times, firsts), np.maximum.reduceat(times, firsts)


SIGNALS = [
    Signal("strength", Kind.REPEAT, itself, strength, TIMED_AIMS, usual=(0.6, 0.3)),
    # A choice that is held out at random is never a repeat, so it cannot weigh this.
    Signal("habit", Kind.REPEAT, itself, strength, ("any",), usual=(2.0, 1.0), learned=False),
    Signal("had", Kind.REPEAT, repeated, had, TIMED_AIMS, usual=(0.1, 0.1), least=_LEAST_HAD),
    Signal("repeat rate", Kind.REPEAT, repeat_rate, had, TIMED_AIMS),
    Signal("share of steps", Kind.REPEAT, repeated, share_of_steps, TIMED_AIMS, usual=(0.5, 0.5)),
    Signal(
        "share of recent steps", Kind.REPEAT, repeated, share_of_recent_steps, TIMED_AIMS, usual=(0.1, 0.1)
    ),
    Signal("freshness", Kind.REPEAT, repeated, freshness, TIMED_AIMS, usual=(0.1, 0.1)),
    Signal("due", Kind.REPEAT, repeated, due, TIMED_AIMS, usual=(0.4, 0.3)),
]

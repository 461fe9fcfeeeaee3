"""What people have been choosing lately, over a short time and a longer one."""

import numpy as np

from simfuse.methods import trends
from simfuse.methods.learned_lists.choices import Choices
from simfuse.methods.learned_lists.signal_sums import SignalTable
from simfuse.methods.learned_lists.tables import TIMED_AIMS, Signal, for_everyone
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind
from simfuse.runtime.jit import Floats

_SHORT, _TRIED, _RISING, _LONG = 0.015, 0.03, 0.04, 0.1  # half-lives, as shares of all events
_RISING_DAMPING = 1.5  # users


def short_trend(training: Training) -> SignalTable | None:
    return _trend(training, _SHORT)


def long_trend(training: Training) -> SignalTable | None:
    return _trend(training, _LONG)


def rising(training: Training) -> SignalTable | None:
    """How many people first chose an item lately, over how many its popularity would lead one to expect.

    A regular who has passed a bestseller over for a year is more likely to try what is new or in season.
    """
    if len(training.scale["moments"]) == 0:
        return None
    sample = training.sample
    ages = sample.once(first_ages)
    lately = sample.cells.with_values(np.exp2(-ages / _RISING)).column_sums()
    expected = sample.cells.column_counts() * lately.sum() / max(len(ages), 1)
    return for_everyone(lately / (expected + _RISING_DAMPING), unit=1.0)


def newly_tried(training: Training) -> SignalTable | None:
    """How many people first chose an item lately. Someone who tries nearly everything counts for less."""
    if len(training.scale["moments"]) == 0:
        return None
    sample = training.sample
    weights = np.exp2(-sample.once(first_ages) / _TRIED) / np.sqrt(sample.cells.lengths())[sample.rows]
    return for_everyone(sample.cells.with_values(weights).column_sums())


def _trend(training: Training, half_life: float) -> SignalTable | None:
    if len(training.scale["moments"]) == 0:
        return None
    sample = training.sample
    cells = sample.events.cells
    weights = np.exp2(-sample.once(_ages) / half_life) * np.minimum(sample.chosen.values[cells], 1)
    return for_everyone(np.bincount(sample.cells.columns[cells], weights, sample.cells.width))


def first_ages(training: Training) -> Floats:
    """For each cell, the age of its first event."""
    return np.maximum.reduceat(training.once(_ages), training.events.firsts)


def _ages(training: Training) -> Floats:
    """Among these events alone: when the latest are held out, the ones before them are new."""
    return trends.ages(training.events.times)


def presence(choices: Choices) -> Floats:
    """1 for someone who is here now or is new, and less for a history that ended before these trends began."""
    events = choices.events
    latest = np.full(len(choices), np.inf)
    latest[events.rows[events.steps_back == 0]] = events.times[events.steps_back == 0]
    return np.exp2(-trends.ages_among(choices.scale["moments"], latest) / _LONG)


SIGNALS = [
    Signal("short trend", Kind.TRENDING, short_trend, aims=("soon",), usual=(0.1, 0.1), least=0.03),
    Signal("long trend", Kind.TRENDING, long_trend, aims=TIMED_AIMS, usual=(0.2, 0.2), least=0.01),
    Signal("rising", Kind.TRENDING, rising, aims=("soon",), usual=(0.2, 0.1)),
    Signal("newly tried", Kind.TRENDING, newly_tried, aims=("soon",), usual=(0.03, 0.03)),
    Signal(
        "short trend, if here",
        Kind.TRENDING,
        short_trend,
        aims=("next",),
        usual=(0.1, 0.1),
        relevance=presence,
    ),
    Signal("rising, if here", Kind.TRENDING, rising, aims=("next",), usual=(0.2, 0.1), relevance=presence),
]

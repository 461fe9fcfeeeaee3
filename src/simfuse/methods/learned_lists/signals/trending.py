"""What people have been choosing lately, over a short time and a longer one."""

import numpy as np

from simfuse.methods import trends
from simfuse.methods.learned_lists.signal_sums import Table
from simfuse.methods.learned_lists.tables import (
    TIMED_AIMS,
    Signal,
    for_everyone,
)
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind
from simfuse.runtime.jit import Floats

_SHORT, _LONG = 0.015, 0.1  # half-lives, as shares of all events


def short_trend(training: Training) -> Table | None:
    return _trend(training, _SHORT)


def long_trend(training: Training) -> Table | None:
    return _trend(training, _LONG)


def _trend(training: Training, half_life: float) -> Table | None:
    if len(training.scale["moments"]) == 0:
        return None
    sample = training.sample
    cells = sample.events.cells
    weights = np.exp2(-sample.once(_ages) / half_life) * np.minimum(sample.chosen.values[cells], 1)
    return for_everyone(np.bincount(sample.cells.columns[cells], weights, sample.cells.width))


def _ages(training: Training) -> Floats:
    """Among these events alone: when the latest are held out, the ones before them are new."""
    return trends.ages(training.events.times)


SIGNALS = [
    Signal("short trend", Kind.TRENDING, short_trend, aims=TIMED_AIMS, usual=(0.1, 0.1)),
    Signal("long trend", Kind.TRENDING, long_trend, aims=TIMED_AIMS, usual=(0.15, 0.15)),
]

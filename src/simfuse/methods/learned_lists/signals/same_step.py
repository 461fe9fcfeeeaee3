"""Items that are chosen at one time, such as the lines of an order. It is what completes a cart."""

from operator import attrgetter

import numpy as np

from simfuse.methods.learned_lists.choices import Choices
from simfuse.methods.learned_lists.signal_sums import Table
from simfuse.methods.learned_lists.signals import together
from simfuse.methods.learned_lists.tables import Signal, between_items
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind
from simfuse.runtime.jit import Floats

_POWERS = together.Powers(source=0.7, target=0.3, user=0.5)


def table(training: Training) -> Table | None:
    if not training.scale["timed"]:
        return None
    sample = training.sample
    timeline, steps = sample.timeline, sample.events.steps
    shared = np.flatnonzero(timeline.lengths() > 1)
    if len(shared) == 0:
        return None
    steps_left = steps.cumsum().repeat(steps) - np.arange(timeline.height)
    hashes = sample.user_hashes.repeat(steps) + steps_left.astype(np.uint64)
    sides = together.sides_of(sample, timeline.take(shared), hashes[shared])
    return between_items(together.links_of(sample, sides, _POWERS))


def in_cart(choices: Choices) -> Floats:
    """1 if the latest step is a single item, as in a context. A whole order needs no completing."""
    events = choices.events
    return np.asarray(
        np.bincount(events.rows[events.steps_back == 0], minlength=len(choices)) == 1, np.float64
    )


SIGNALS = [
    Signal("same step, latest", Kind.SIMILAR_ITEM, table, attrgetter("latest"), ("next",), relevance=in_cart),
    Signal("same step, recent", Kind.SIMILAR_ITEM, table, attrgetter("recent"), ("next",), relevance=in_cart),
]

"""Items that are chosen at one time, such as the lines of an order. It is what completes a cart."""

import numpy as np

from simfuse.methods.learned_lists.choices import RECENT, Choices
from simfuse.methods.learned_lists.signal_sums import SignalTable
from simfuse.methods.learned_lists.signals import together
from simfuse.methods.learned_lists.tables import Signal, between_items
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind
from simfuse.runtime.jit import Values

_FEWEST_SHARED = 0.4  # of the events; where fewer share a step, those are coincidences and not orders
_POWERS = together.Powers(source=0.7, target=0.3, user=0.5)


def table(training: Training) -> SignalTable | None:
    if not training.scale["timed"]:
        return None
    sample = training.sample
    timeline, steps = sample.timeline, sample.events.steps
    shared = np.flatnonzero(timeline.lengths() > 1)
    if timeline.lengths()[shared].sum() <= _FEWEST_SHARED * len(timeline.columns):
        return None
    steps_left = steps.cumsum().repeat(steps) - np.arange(timeline.height)
    hashes = sample.user_hashes.repeat(steps) + steps_left.astype(np.uint64)
    sides = together.sides_of(sample, timeline.take(shared), hashes[shared])
    return between_items(together.links_of(sample, sides, _POWERS))


def cart(choices: Choices) -> Values:
    """The latest steps that hold one item each, as a context's do. A whole order needs no completing."""
    events = choices.events
    alone = np.bincount(events.step)[events.step] == 1
    cart_sizes = events.steps.copy()
    np.minimum.at(cart_sizes, events.rows[~alone], events.steps_back[~alone])
    in_cart = events.steps_back < cart_sizes[events.rows]
    weights = in_cart * choices.liked[events.cells] * RECENT.take(choices.distances, mode="clip")
    return choices.shares(choices.summed(weights))


SIGNALS = [Signal("same step", Kind.SIMILAR_ITEM, table, cart, ("next",), usual=(0.8, 0.4), least=0.3)]

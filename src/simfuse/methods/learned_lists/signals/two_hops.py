"""The neighbours of an item's neighbours, which reach further where visits are short and items are many."""

from operator import attrgetter

import numpy as np

from simfuse.arrays.product import Side
from simfuse.methods.learned_lists.signal_sums import SignalTable
from simfuse.methods.learned_lists.signals import together
from simfuse.methods.learned_lists.tables import Signal, between_items
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind

_FIRST_HOP = 30  # links


def table(training: Training) -> SignalTable | None:
    neighbours = training.once(together.cosine) if training.scale["timed"] else None
    if neighbours is None:
        return None
    first = together.strongest_links(neighbours.links, _FIRST_HOP)
    totals = np.nan_to_num(first.row_means(), nan=1) * np.maximum(first.lengths(), 1)
    second = Side(neighbours.links, np.ones(first.width))
    return between_items(together.best_links(training, Side(first, 1 / totals), second))


SIGNALS = [Signal("two hops", Kind.SIMILAR_ITEM, table, attrgetter("recent"), ("next",))]

"""What the people who have an item have been taking up lately: a trend within one taste."""

from operator import attrgetter

import numpy as np

from simfuse.arrays.product import Side
from simfuse.methods.learned_lists.signal_sums import SignalTable
from simfuse.methods.learned_lists.signals import together, trending
from simfuse.methods.learned_lists.tables import Signal, between_items
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind

_HALF_LIFE, _OLDEST = 0.1, 0.6  # as shares of all events
_SOURCE_POWER, _TARGET_POWER = 0.6, 0.8


def table(training: Training) -> SignalTable | None:
    if len(training.scale["moments"]) == 0:
        return None
    sample = training.sample
    ages = sample.once(trending.first_ages)
    sides = sample.once(together.user_sides)
    by_item, lengths = sides.by_item, np.maximum(sides.user_lengths, 1)
    lately = sample.chosen.with_values(sample.chosen.values * np.exp2(-ages / _HALF_LIFE)).where(
        ages < _OLDEST
    )
    source_scale = (sample.item_totals + together.ITEM_DAMPING) ** -_SOURCE_POWER / sides.item_shares
    target_scale = together.target_scale(sample, _TARGET_POWER, lately.column_sums())
    left = Side(by_item.with_values(by_item.values / lengths[by_item.columns]), source_scale)
    right = Side(together.sides_of(sample, lately, sample.user_hashes).by_user, target_scale)
    return between_items(together.best_links(sample, left, right))


SIGNALS = [Signal("taken up", Kind.SIMILAR_ITEM, table, attrgetter("whole"), ("soon",))]

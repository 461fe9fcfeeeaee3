"""Whether someone would like an item once they chose it: how it is rated, and how they rated its like.

Held-out choices cannot weigh these, since people also choose what they turn out not to like. The weights were
set on validation data, to make lists hold a third fewer low ratings at little cost in what is chosen.
"""

import numpy as np

from simfuse.arrays.product import Side
from simfuse.methods.learned_lists.choices import Choices
from simfuse.methods.learned_lists.signal_sums import SignalTable
from simfuse.methods.learned_lists.signals import together
from simfuse.methods.learned_lists.tables import Signal, between_items, for_everyone
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind
from simfuse.runtime.jit import Floats, Values

_HARSHNESS_DAMPING, _HARSHNESS_POWER = 10, 0.8
_NORM_DAMPING = 20  # ratings
_LENGTH_DAMPING = 30  # ratings
_LINKS = 100
_POOR = -0.5  # an item this far below its raters' means, as a share of the scale, gains nothing


def quality(training: Training) -> SignalTable | None:
    if not training.interactions.explicit:
        return None
    table = for_everyone(np.maximum(training.scale["item_heights"] - _POOR, 0), unit=1.0)
    if table is None:
        return None
    # The best item gains 0 and the rest lose, or harsh raters would score everything highest and lead every audience.
    return table._replace(common=table.common - table.common.max(axis=1, keepdims=True))


def agreement(training: Training) -> SignalTable | None:
    """The cosine of two items' ratings, once the users' and the items' means are taken out."""
    if not training.interactions.explicit:
        return None
    sample = training.sample
    cells = sample.cells
    # Of the same events, so that their taste, four numbers for each cell, is not kept.
    residuals = _residuals(sample.of(sample.interactions)) * cells.lengths().repeat(cells.lengths()) ** -0.25
    squares = cells.with_values(residuals**2)
    if not squares.values.any():
        return None
    scale = (squares.column_sums() + _NORM_DAMPING * squares.values.mean()) ** -0.5
    sides = together.sides_of(sample, cells.with_values(residuals), sample.user_hashes)
    left, right = (
        Side(sides.by_item, scale / sides.item_shares),
        Side(sides.by_user, scale * together.credit(sample)),
    )
    return between_items(together.best_links(sample, left, right, _LINKS), unit=10.0)


def surprise(choices: Choices) -> Floats:
    """Each rating's height above the person's mean and the item's. A low rating never speaks for an item."""
    above = _residuals(choices)
    above = np.where(choices.taste.dislike > 0, np.minimum(above, 0), above) * choices.fade
    return np.asarray(above / np.sqrt(choices.cells.lengths() + _LENGTH_DAMPING)[choices.rows])


def harshness(choices: Choices) -> Floats:
    """How often each person gives a low rating, over how often everyone does. The easily pleased need little help."""
    usual = max(choices.scale["low_share"], 0.01)
    low = choices.totals(choices.taste.dislike > 0) + _HARSHNESS_DAMPING * usual
    return np.asarray((low / (choices.cells.lengths() + _HARSHNESS_DAMPING) / usual) ** _HARSHNESS_POWER)


def _residuals(choices: Choices) -> Values:
    cells = choices.cells
    residuals = choices.taste.height - choices.scale["item_heights"][cells.columns]
    return np.where(np.isnan(cells.values), 0, residuals)


SIGNALS = [
    Signal("quality", Kind.LIKING, quality, usual=(4.0, 0.0), learned=False, relevance=harshness),
    Signal(
        "agreement",
        Kind.SIMILAR_ITEM,
        agreement,
        surprise,
        usual=(3.0, 0.0),
        learned=False,
        relevance=harshness,
    ),
]

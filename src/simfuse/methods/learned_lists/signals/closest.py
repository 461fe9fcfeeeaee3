"""An item's closest relatives, such as its sequels. A like lifts them, and a low rating pushes them down.

People who disliked a film do often see its sequel, so held-out choices cannot weigh the second.
"""

from operator import attrgetter

import numpy as np

from simfuse.arrays import sparse
from simfuse.arrays.repeats import merge
from simfuse.methods.learned_lists.choices import Choices
from simfuse.methods.learned_lists.signal_sums import SignalTable
from simfuse.methods.learned_lists.signals import together
from simfuse.methods.learned_lists.tables import Signal, between_items
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind
from simfuse.runtime.jit import Floats

_CLOSEST = 8  # items
_MOST_LINKS_BACK = 24
_CLOSENESS_POWER = 6
_DILUTION = 20  # items
_CROWDING_POWER = 1.75


def table(training: Training) -> SignalTable | None:
    """From each item to its nearest, and to those whose nearest it is, as a film is for its sequels."""
    neighbours = training.once(together.cosine)
    if neighbours is None:
        return None
    most = np.where(together.long_tail(training), 0, _CLOSEST)
    nearest = together.strongest_links(neighbours.links, most)
    rows, width = nearest.rows(), nearest.width
    closeness = (nearest.values / nearest.values[nearest.starts[rows]]) ** _CLOSENESS_POWER
    # A bestseller is the nearest of thousands, which are hardly its relatives.
    back = together.strongest_to_each(nearest, _MOST_LINKS_BACK)
    sources, targets = np.append(rows, nearest.columns[back]), np.append(nearest.columns, rows[back])
    links, _ = sparse.from_entries(sources, targets, np.append(closeness, closeness[back]), width, width)
    return between_items(merge(links, None, add_up=True), unit=1.0)


def dislikes(choices: Choices) -> Floats:
    """A dislike says less among many others, and in a long history."""
    dislike = choices.fade * choices.taste.dislike
    crowding = np.maximum(choices.totals(dislike), 1) ** _CROWDING_POWER
    dilution = crowding * (1 + choices.lengths / _DILUTION) ** _CROWDING_POWER
    return np.asarray(-dislike / dilution[choices.rows])


def on_ratings(training: Training) -> SignalTable | None:
    return training.once(table) if training.interactions.explicit else None


SIGNALS = [
    # Its least weight keeps the list of someone with a few items recognisably theirs.
    Signal("closest", Kind.SIMILAR_ITEM, table, attrgetter("whole"), ("any",), (0.5, 0.3), least=0.25),
    Signal("dislikes", Kind.SIMILAR_ITEM, on_ratings, dislikes, usual=(7.0, 0.0), learned=False),
]

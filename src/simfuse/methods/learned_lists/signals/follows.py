"""What comes after what. Each time that someone has j some steps after i, the link from i to j grows."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from simfuse.arrays import sparse
from simfuse.arrays.sparse import Sparse, span
from simfuse.arrays.top_k import index_of, key_buffer, score_of, select
from simfuse.methods.learned_lists.signal_sums import SignalTable
from simfuse.methods.learned_lists.signals import together
from simfuse.methods.learned_lists.tables import Signal, between_items
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind
from simfuse.runtime.executor import blocks_by_cost, map_blocks
from simfuse.runtime.jit import Indices, Values, kernel

_WINDOW = 40  # events after each one
_LINKS = 100
# What a pair adds when it is 1, 2, 3… steps apart.
_CLOSELY = 0.5 ** np.arange(6, dtype=np.float32)
_LATER = np.arange(2, _WINDOW + 2, dtype=np.float32) ** -0.7
SOURCE_POWER, TARGET_POWER, _USER_POWER = 0.6, 0.4, 0.1
_EVENTS_PER_BLOCK = 100_000


class _Sequences(NamedTuple):
    timeline: Sparse  # steps × items
    by_item: Sparse  # items × steps
    positions: Indices  # of each entry of `timeline`, in steps
    last_steps: Indices  # for each step, its user's last
    target_scale: Values
    most_links: int = _LINKS


def closely(training: Training) -> SignalTable | None:
    return _table(training, _CLOSELY)


def later(training: Training) -> SignalTable | None:
    return _table(training, _LATER)


def later_if_ample(training: Training) -> SignalTable | None:
    return training.once(later) if training.is_ample else None


def _table(training: Training, decay: Values) -> SignalTable | None:
    if not training.scale["timed"]:
        return None
    sequences = training.sample.once(_sequences)
    blocks = blocks_by_cost(sequences.by_item.lengths() + 1, _EVENTS_PER_BLOCK)
    return between_items(
        sparse.stack(list(map_blocks(_block, (sequences, decay), blocks, "Following items")))
    )


def _sequences(training: Training) -> _Sequences:
    timeline, steps = training.timeline, training.events.steps
    user_scale = (np.maximum(training.cells.lengths(), 1) ** -_USER_POWER).repeat(steps)
    by_item = timeline.transposed()
    source_scale = (timeline.column_sums() + together.ITEM_DAMPING) ** -SOURCE_POWER
    return _Sequences(
        timeline,
        by_item.with_values(
            by_item.values * user_scale[by_item.columns] * source_scale.repeat(by_item.lengths())
        ),
        training.positions.repeat(timeline.lengths()).astype(np.uint32),
        (steps.cumsum() - 1).repeat(steps).astype(np.uint32),
        together.target_scale(training, TARGET_POWER).astype(np.float32),
    )


def _block(shared: tuple[_Sequences, Values], items: slice) -> Sparse:
    sequences, decay = shared
    width = sequences.timeline.width
    room = int(np.minimum(sequences.by_item.take(items).lengths() * _WINDOW, _LINKS).sum())
    starts = np.zeros(items.stop - items.start + 1, np.int64)
    links = Sparse(starts, np.empty(room, np.uint32), np.empty(room, np.float32), width)
    scratch = np.zeros(width, np.float32), np.empty(width + 1, np.uint32), np.empty(width, np.float32)
    _follow(sequences, decay, items.start, links, *scratch)
    return links.take(slice(0, links.height))


@kernel
def _follow(
    sequences: _Sequences,
    decay: Values,
    first: int,
    links: Sparse,
    sums: Values,
    touched: Indices,
    found: Values,
) -> None:
    """Fill `links` with the rows of the items from `first` on."""
    timeline, by_item, most = sequences.timeline, sequences.by_item, sequences.most_links
    keys = key_buffer(most)
    size = 0
    for row in range(len(links.starts) - 1):
        count = np.uint64(0)
        for entry in span(by_item.starts, first + row):
            step = np.int64(by_item.columns[entry])
            start, end = timeline.starts[step + 1], timeline.starts[sequences.last_steps[step] + 1]
            for event in range(np.uint64(start), np.uint64(min(end, start + _WINDOW))):
                apart = np.uint64(sequences.positions[event] - sequences.positions[start - 1] - 1)
                if apart >= len(decay):
                    break
                item = timeline.columns[event]
                weight = by_item.values[entry] * timeline.values[event] * decay[apart]
                touched[count] = item  # it stays only if the item is new, which spares a branch
                count += np.uint64((sums[item] == 0) & (weight > 0))
                sums[item] += weight
        sums[first + row] = 0  # repeats are another signal's
        for place in range(count):
            found[place] = sums[touched[place]] * sequences.target_scale[touched[place]]
            sums[touched[place]] = 0
        for place in range(select(found, touched, int(np.int64(count)), 0.0, most, keys)):
            links.columns[size], links.values[size] = index_of(keys[place]), score_of(keys[place])
            size += 1
        links.starts[row + 1] = size


SIGNALS = [
    Signal("follows closely, recent", Kind.FOLLOWS, closely, attrgetter("recent"), ("soon",)),
    Signal("follows later, recent", Kind.FOLLOWS, later, attrgetter("recent"), ("soon",)),
    # The latest step and those before it are separate evidence: the very next item should suit both.
    Signal("follows closely, latest", Kind.FOLLOWS, closely, attrgetter("latest"), ("soon",)),
    Signal("follows next", Kind.FOLLOWS, closely, attrgetter("latest"), ("next",), (1.0, 0.6), least=0.1),
    Signal("follows closely, earlier", Kind.FOLLOWS, closely, attrgetter("earlier"), ("next",), (0.05, 0.05)),
    Signal("follows later, earlier", Kind.FOLLOWS, later, attrgetter("earlier"), ("next",), (0.1, 0.1)),
    Signal("follows later, lately", Kind.FOLLOWS, later, attrgetter("lately"), ("next",), (0.03, 0.03)),
    # These may weigh less than 0. What follows the latest item only later is not next, and what follows
    # their old items has probably been passed over.
    Signal(
        "follows later, latest",
        Kind.FOLLOWS,
        later_if_ample,
        attrgetter("latest"),
        ("next",),
        (0.05, 0.1),
        least=-2,
    ),
    Signal(
        "follows later", Kind.FOLLOWS, later_if_ample, attrgetter("whole"), ("next",), (0.05, 0.05), least=-1
    ),
]

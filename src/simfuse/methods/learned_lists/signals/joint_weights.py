"""A history's items weighed together, so that five sequels do not count five times.

Each popular item is regressed on all the others, as in Steck's EASE: the links are B = −P / diag(P) off the
diagonal, for P = (ZᵀZ + ridge)⁻¹. Z is the users' weights, each divided by the fourth root of their length.
"""

from operator import attrgetter

import numpy as np

from simfuse.arrays.product import column_products
from simfuse.arrays.sparse import Sparse
from simfuse.methods.learned_lists.signal_sums import SignalTable
from simfuse.methods.learned_lists.signals.together import ITEMS_OF_A_USER, credit
from simfuse.methods.learned_lists.tables import TIMED_AIMS, Signal, among_head
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind
from simfuse.runtime.jit import Indices

LARGEST_HEAD = 4096

# The inverse is cubic, so a smaller file has a smaller head: by the root of its cells, and then more slowly.
_HEAD_PER_ROOT_CELL, _MIDDLING_HEAD, _CELLS_PER_FURTHER_ITEM = 6, 2500, 2000
_RAREST_IN_HEAD = 0.2  # of the mean item
_USER_POWER = 0.3
# What comes next is a narrower question than what suits someone, and clicks in order answer it with less ridge.
_DIAGONAL_RIDGE, _DIAGONAL_RIDGE_IN_ORDER = 1.5, 0.7
_POPULARITY_TILT = 0.2
_BYTES_PER_LINK = 14


def head_size(cells: Sparse) -> int:
    """At most this many of the most popular items get joint weights."""
    count = len(cells.values)
    affordable = min(int(_HEAD_PER_ROOT_CELL * count**0.5), _MIDDLING_HEAD + count // _CELLS_PER_FURTHER_ITEM)
    return min(cells.width, LARGEST_HEAD, affordable)


def memory(cells: Sparse) -> int:
    return _BYTES_PER_LINK * head_size(cells) ** 2


def table(training: Training) -> SignalTable | None:
    from scipy.linalg import lapack

    head = _head(training)
    if len(head) < 2:
        return None
    gram = column_products(_head_columns(training.sample, head), np.ones(len(head)))
    gram /= gram.diagonal().mean() or 1
    diagonal = gram.diagonal().copy()
    in_order = training.scale["timed"] and not training.interactions.explicit
    np.fill_diagonal(gram, (1 + (_DIAGONAL_RIDGE_IN_ORDER if in_order else _DIAGONAL_RIDGE)) * diagonal + 1)
    factor, _ = lapack.spotrf(gram.T, overwrite_a=True)
    half = lapack.spotri(factor, overwrite_c=True)[0].T
    pivots = half.diagonal() * np.maximum(diagonal, _RAREST_IN_HEAD) ** _POPULARITY_TILT
    np.fill_diagonal(half, 0)
    links = half + half.T
    links /= -pivots
    return among_head(head, links, training.cells.width)


def _head(training: Training) -> Indices:
    """Most popular first. Equally popular items are all in the head, or all out of it."""
    totals, size = training.item_totals * credit(training), head_size(training.cells)
    first_out = np.partition(totals, -size - 1)[-size - 1] if len(totals) > size else 0
    head = np.flatnonzero(totals > max(first_out, _RAREST_IN_HEAD * totals.mean()))
    return head[np.lexsort((training.item_hashes[head], -totals[head]))].astype(np.uint32)


def _head_columns(training: Training, head: Indices) -> Sparse:
    """Z, with a column for each of the head's items. A very long history is sampled."""
    chosen, lengths = training.chosen, training.cells.lengths()
    places = np.full(chosen.width, -1, np.int32)
    places[head] = np.arange(len(head))
    columns = places[chosen.columns]
    kept = columns >= 0
    heavy = chosen.entries(np.flatnonzero(lengths > ITEMS_OF_A_USER))[1]
    users = training.rows[heavy]
    kept[heavy] &= (
        training.pair_draws(users, chosen.columns[heavy], "joint") < ITEMS_OF_A_USER / lengths[users]
    )
    values = chosen.values * (np.maximum(lengths, 1) ** -_USER_POWER).astype(np.float32).repeat(lengths)
    return Sparse(chosen.starts, columns.view(np.uint32), values, len(head)).where(kept)


SIGNALS = [
    Signal("joint", Kind.JOINT, table, attrgetter("whole")),
    Signal("joint, lately", Kind.JOINT, table, attrgetter("lately"), TIMED_AIMS, usual=(0.1, 0.1)),
    Signal("joint, recent", Kind.JOINT, table, attrgetter("recent"), TIMED_AIMS, usual=(0.1, 0.1)),
    Signal("joint, latest", Kind.JOINT, table, attrgetter("latest"), ("next",), usual=(0.03, 0.03)),
]

"""What a signal is, and the tables that it may learn."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays import sparse
from simfuse.arrays.sparse import Sparse
from simfuse.data.interactions import Aim
from simfuse.methods.learned_lists.choices import Choices
from simfuse.methods.learned_lists.signal_sums import SignalTable, curves
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind
from simfuse.runtime.jit import Floats, Indices, Values

EVERY_AIM: tuple[Aim, ...] = ("next", "soon", "any")
TIMED_AIMS: tuple[Aim, ...] = ("next", "soon")

_ORDINARY_SUM = 2  # what an ordinary link sums to, which puts it on the bend of the curves
_ORDINARY_LINKS = 100  # in a row of a dense table, this many of the largest stand for its links
_ROWS_MEASURED = 256

_NOTHING = SignalTable(
    links=sparse.empty(0, 0),
    dense=np.empty((0, 0), np.int16),
    dense_rows=np.empty(0, np.int32),
    dense_items=np.empty(0, np.uint32),
    common=np.empty((0, 0), np.float32),
    unit=1.0,
    counts=False,
    chance_from=np.empty(0, np.float32),
    chance_to=np.empty(0, np.float32),
)


@dataclass(frozen=True)
class Signal:
    """One kind of evidence for an item: a history's terms, summed through a table."""

    name: str  # its weights are stored under this
    kind: Kind  # of the rows that explain it
    table: Callable[
        [Training], SignalTable | None
    ]  # None where the data has no use for it; signals may share one
    terms: Callable[[Choices], NDArray[Any]] | None = None  # a number for each cell; none with `for_everyone`
    aims: tuple[Aim, ...] = EVERY_AIM
    usual: tuple[float, float] = (0.2, 0.2)  # the weights of its two curves, until held-out choices move them
    least: float = 0.0  # no learned weight is lower
    learned: bool = True  # if not, it keeps the usual weights, since it is not about what people choose
    relevance: Callable[[Choices], Floats] | None = None  # for each person, a factor on its weights

    @cached_property
    def table_name(self) -> str:
        return f"{self.table.__module__.rpartition('.')[2]}.{self.table.__name__}"


def between_items(links: Sparse, unit: float | None = None) -> SignalTable | None:
    """From items × items: each of a history's items speaks for those in its row.

    The links are counts of shared users, on any scale. Links that are something else come with a `unit` to
    multiply them by, and are not taken to show that an item beats chance.
    """
    if len(links.values) == 0:
        return None
    if unit:
        return _NOTHING._replace(links=links, unit=unit)
    return _NOTHING._replace(
        links=links, unit=_ORDINARY_SUM / float(links.values.mean(dtype=np.float64)), counts=True
    )


def to_itself(values: NDArray[Any]) -> SignalTable | None:
    """Each of a history's items speaks for itself, by this much."""
    items = np.arange(len(values) + 1)
    return between_items(
        Sparse(items, items[:-1].astype(np.uint32), values.astype(np.float32), len(values)), 1.0
    )


def among_head(head: Indices, links: Values, width: int) -> SignalTable | None:
    """Like `between_items`, from a dense table over some items. It overwrites `links`, and keeps 16 bits of each."""
    if links.max(initial=0) <= 0:
        return None
    links *= np.iinfo(np.int16).max / max(links.max(), -links.min())
    dense = np.rint(links, out=links).astype(np.int16)
    largest = np.sort(dense[:: len(head) // _ROWS_MEASURED + 1])[:, -_ORDINARY_LINKS:]
    rows = np.full(width, -1, np.int32)
    rows[head] = np.arange(len(head))
    unit = _ORDINARY_SUM / float(largest[largest > 0].mean() if largest.max() > 0 else dense.max())
    return _NOTHING._replace(dense=dense, dense_rows=rows, dense_items=head, unit=unit)


def for_everyone(values: NDArray[Any], unit: float | None = None) -> SignalTable | None:
    """A number for each item, whatever the history. Without a `unit`, the mean counts as 1."""
    if not values.any():
        return None
    return _NOTHING._replace(common=curves((values * (unit or 1 / values.mean())).astype(np.float32)))


def with_chances(table: SignalTable, popularity: Floats) -> SignalTable:
    """The table, with the links that it would have if tastes were unrelated.

    As in a test of independence, that is the row's total times the column's share of all links.
    """
    if not table.counts:
        return table
    links, lengths = table.links, table.links.lengths()
    totals = np.nan_to_num(links.row_means()) * lengths
    received = links.with_values(links.values * popularity.astype(np.float32).repeat(lengths)).column_sums()
    given_by_others = popularity @ totals - popularity * totals
    shares = np.divide(received, given_by_others, out=np.zeros(len(totals)), where=given_by_others > 0)
    return table._replace(chance_from=totals.astype(np.float32), chance_to=shares.astype(np.float32))

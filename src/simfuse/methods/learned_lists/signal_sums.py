"""The kernels behind every signal: sum a history's terms through a table, and share a sum among its terms.

A signal's sum for an item is s = unit × Σ term × link, over the history's items. It adds
a·log(1 + s) + b·log(1 + 8s) to the item's score, or the opposite for a negative sum. The two curves let the
learned weights a and b say how soon more evidence stops counting.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse, prefetch_row, span
from simfuse.runtime.jit import Indices, Mask, Offsets, Positions, Values, kernel
from simfuse.runtime.scratch import helper

STEEP = np.float32(8)
LEAST_LIFT = np.float32(1.25)  # times the link that popularity alone would give

_SWEPT_PER_LISTED = 4  # items swept in the time that one is listed
_ROWS_AHEAD = 2  # of the one being summed, are fetched
_UNLISTED = -1  # so many items were touched that all are swept
_ONE = np.float32(1)
_ROOT_HALF_BITS, _FRACTION_BITS = np.int32(0x3F3504F3), 23
_LOG_2 = np.float32(0.69314718)
_SERIES = np.float32(2), np.float32(0.66655), np.float32(0.41204)  # of 2·atanh(z), fitted for |z| < 0.172


class SignalTable(NamedTuple):
    """What a signal has learned. tables.py makes the three sorts, each of which leaves the others' fields empty."""

    links: Sparse  # from a history's item to the items that it speaks for
    dense: NDArray[np.int16]  # the same, for a head of popular items
    dense_rows: Positions  # each item's row of `dense`, or -1
    dense_items: Indices  # the item of each of its columns
    common: Values  # 2 × items: the two curves of a sum that is the same for everyone
    unit: float
    counts: bool  # whether `links` count shared users
    # If so, and tastes were unrelated, the link from i to j would be `chance_from[i] * chance_to[j]`.
    chance_from: Values
    chance_to: Values


class Terms(NamedTuple):
    """A row for each history."""

    starts: Offsets
    items: Indices
    values: Values
    weights: Values  # a and b for a new item, and then for one of the history's own


class Pairs(NamedTuple):
    """The items that are asked about for history r are `items[starts[r]:starts[r + 1]]`."""

    starts: Offsets
    items: Positions


class Scratch(NamedTuple):
    """Each has a place for every item."""

    totals: Values  # zeros, before and after
    touched: Indices
    found: Values


@kernel
def sum_terms(
    terms: Terms, table: SignalTable, scores: Values, pairs: Pairs, sums: Values, scratch: Scratch
) -> None:
    """Add the signal to `scores`, a histories × items table. If that has no rows, set `sums` for the pairs."""
    unit, (totals, touched, found) = np.float32(table.unit), scratch
    for row in range(len(terms.weights)):
        a, b, had_a, had_b = _weights(terms, row)
        if a == b == had_a == had_b == 0:
            continue
        if len(table.common):
            for item in range(scores.shape[1]):
                scores[row, item] += a * table.common[0, item] + b * table.common[1, item]
            continue
        if len(table.dense):
            count = _sum_dense(terms, row, table, scratch)
        else:
            count = _sum_links(terms, row, table.links, scratch)
        if len(scores) == 0:
            for pair in span(pairs.starts, row):
                sums[pair] = totals[pairs.items[pair]] * unit
        elif a != had_a or b != had_b:
            for entry in span(terms.starts, row):
                scores[row, terms.items[entry]] += _gain(totals[terms.items[entry]] * unit, had_a, had_b)
                totals[terms.items[entry]] = 0
        if count == _UNLISTED:
            for item in range(scores.shape[1]):
                scores[row, item] += _gain(totals[item] * unit, a, b)
            for item in range(len(totals)):
                totals[item] = 0
            continue
        for place in range(count):
            found[place] = totals[touched[place]] * unit
            totals[touched[place]] = 0
        if len(scores):
            for place in range(count):
                found[place] = _gain(found[place], a, b)
            for place in range(count):
                scores[row, touched[place]] += found[place]


@helper
def _weights(terms: Terms, row: int) -> tuple[Any, Any, Any, Any]:
    return terms.weights[row, 0], terms.weights[row, 1], terms.weights[row, 2], terms.weights[row, 3]


@helper
def _sum_links(terms: Terms, row: int, links: Sparse, scratch: Scratch) -> int:
    """Add one history's terms to `scratch.totals`. Returns how many items it lists as touched, or `_UNLISTED`."""
    totals, touched, _ = scratch
    work = 0
    for entry in span(terms.starts, row):
        if terms.values[entry] != 0:
            work += links.starts[terms.items[entry] + 1] - links.starts[terms.items[entry]]
    listed = work * _SWEPT_PER_LISTED < len(totals)
    count, last = np.uint64(0), terms.starts[row + 1] - 1
    for entry in span(terms.starts, row):
        term = terms.values[entry]
        if term == 0:
            continue
        prefetch_row(links, terms.items[min(np.int64(entry) + _ROWS_AHEAD, last)])
        if listed:
            for link in span(links.starts, terms.items[entry]):
                item = links.columns[link]
                touched[count] = item  # it stays only if the item is new, which spares a branch
                count += np.uint64(totals[item] == 0)
                totals[item] += term * links.values[link]
        else:
            for link in span(links.starts, terms.items[entry]):
                totals[links.columns[link]] += term * links.values[link]
    return int(np.int64(count)) if listed else _UNLISTED


@helper
def _sum_dense(terms: Terms, row: int, table: SignalTable, scratch: Scratch) -> int:
    """The same through a dense table. Four rows are read side by side, which hides the wait for memory."""
    (totals, touched, found), size = scratch, len(table.dense_items)
    items, values = terms.items[terms.starts[row] : terms.starts[row + 1]], terms.values[terms.starts[row] :]
    used = 0
    for at in range(len(items)):
        touched[used] = at
        used += (values[at] != 0) & (table.dense_rows[items[at]] >= 0)
    if not used:
        return 0
    for place in range(size):
        found[place] = 0
    for first in range(0, used, 4):
        four = touched[first : min(first + 4, used)]
        term_0, links_0 = _dense_term(table, items, values, four, 0)
        term_1, links_1 = _dense_term(table, items, values, four, 1)
        term_2, links_2 = _dense_term(table, items, values, four, 2)
        term_3, links_3 = _dense_term(table, items, values, four, 3)
        for place in range(size):
            first_two = term_0 * np.float32(links_0[place]) + term_1 * np.float32(links_1[place])
            last_two = term_2 * np.float32(links_2[place]) + term_3 * np.float32(links_3[place])
            found[place] += first_two + last_two
    for place in range(size):
        touched[place] = table.dense_items[place]
        totals[touched[place]] = found[place]
    return size if size * _SWEPT_PER_LISTED < len(totals) else _UNLISTED


@helper
def _dense_term(
    table: SignalTable, items: Indices, values: Values, places: Indices, nth: int
) -> tuple[Any, Any]:
    """The term and the links of a history's item at the nth of these places. Past the last, the term is 0."""
    at = places[min(nth, len(places) - 1)]
    return values[at] * np.float32(nth < len(places)), table.dense[table.dense_rows[items[at]]]


@kernel
def share_sums(
    terms: Terms, table: SignalTable, pairs: Pairs, parts: Values, lifted: Mask, slots: Indices
) -> None:
    """Add to `parts` what each of a history's items gives each of its pairs, one pair after another.

    `lifted` marks the parts that rest on a link that is stronger than chance. `slots` is zeros, before and after.
    """
    first = 0
    for row in range(len(terms.weights)):
        items = pairs.items[pairs.starts[row] : pairs.starts[row + 1]]
        start, length = terms.starts[row], terms.starts[row + 1] - terms.starts[row]
        a, b, had_a, had_b = _weights(terms, row)
        if not a == b == had_a == had_b == 0:
            links = np.zeros((len(items), length), np.float32)
            for place in range(len(items)):
                slots[items[place]] = place + 1
            _find_links(terms, row, table, items, slots, links)
            for place, item in enumerate(items):
                own_links = links[slots[item] - 1]  # an item that is asked about twice has one slot
                total, had = np.float32(0), False
                for at in range(length):
                    total += terms.values[start + at] * own_links[at]
                    had |= terms.items[start + at] == item
                if total == 0:
                    continue
                factor = (
                    _gain(total * np.float32(table.unit), had_a if had else a, had_b if had else b) / total
                )
                for at in range(length):
                    part = factor * terms.values[start + at] * own_links[at]
                    parts[first + place * length + at] += part
                    if table.counts and part > 0:
                        chance = table.chance_from[terms.items[start + at]] * table.chance_to[item]
                        lifted[first + place * length + at] |= own_links[at] > LEAST_LIFT * chance
            for item in items:
                slots[item] = 0
        first += len(items) * length


@helper
def _find_links(
    terms: Terms, row: int, table: SignalTable, items: Positions, slots: Indices, links: Values
) -> None:
    """Fill `links`, a table of the items that are asked about × the history's items."""
    for at in range(links.shape[1]):
        source = terms.items[terms.starts[row] + at]
        if terms.values[terms.starts[row] + at] == 0:
            continue
        if not len(table.dense):
            for link in span(table.links.starts, source):
                slot = slots[table.links.columns[link]]
                if slot:
                    links[slot - 1, at] = table.links.values[link]
        elif table.dense_rows[source] >= 0:
            for place in range(len(items)):
                if table.dense_rows[items[place]] >= 0:
                    links[place, at] = table.dense[table.dense_rows[source], table.dense_rows[items[place]]]


def curves(sums: Values) -> Values:
    """The two curves of these sums, along a new first axis."""
    both = np.empty((2, *sums.shape), np.float32)
    _curves(sums.ravel(), both.reshape(2, -1))
    return both


@kernel
def _curves(sums: Values, both: Values) -> None:
    for place in range(len(sums)):
        both[0, place] = _gain(sums[place], _ONE, np.float32(0))
        both[1, place] = _gain(sums[place], np.float32(0), _ONE)


@helper
def _gain(total: Any, a: Any, b: Any) -> Any:
    gain = a * _log1p(abs(total)) + b * _log1p(STEEP * abs(total))
    return gain if total >= 0 else -gain


@helper
def _log1p(x: Any) -> Any:
    """log(1 + x) to within 1e-6. The library's is one call a number, and this vectorises."""
    bits = np.float32(_ONE + x).view(np.int32)
    exponent = np.int32(bits - _ROOT_HALF_BITS) >> _FRACTION_BITS
    rest = np.int32(bits - (exponent << _FRACTION_BITS)).view(np.float32)  # from √½ to √2
    z = (rest - _ONE) / (rest + _ONE)
    return np.float32(np.int32(exponent)) * _LOG_2 + z * (
        _SERIES[0] + z * z * (_SERIES[1] + z * z * _SERIES[2])
    )

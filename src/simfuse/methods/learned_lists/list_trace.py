"""A list score taken apart, exactly. Each signal's part is shared among the history's items behind it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import starts_of
from simfuse.arrays.top_lists import Lists
from simfuse.methods.learned_lists.choices import Choices
from simfuse.methods.learned_lists.scoring import Evidence, common_part, pairs_of
from simfuse.methods.learned_lists.signal_sums import share_sums
from simfuse.methods.learned_lists.taste import places
from simfuse.methods.results import Kind, Source, Trace
from simfuse.runtime.jit import Mask, Offsets, Positions, Values
from simfuse.runtime.scratch import zeros

# For one of their items to be the reason, their items add more than popularity, plus this share of the trends.
_SHARE_OF_TRENDS = 0.2
_LEAST_CITED_RATING = 0.6  # of the scale
_LEAST_TREND_SHARE = 0.25  # of what popularity adds, for an item to be called trending


class _Parts(NamedTuple):
    """Pair p has a column for each of its history's items, from `starts[p]` to `starts[p + 1]`."""

    starts: Offsets
    kinds: list[Kind]
    personal: Values  # kinds × columns
    lifted: Mask  # for each column, whether the two items go together more than by chance
    common: dict[Kind, Values]  # for each pair, what is the same for everyone


def every_part(evidence: list[Evidence], choices: Choices, rows: Positions, items: Positions) -> Trace:
    parts = _parts(evidence, choices, rows, items)
    kinds, columns = parts.personal.nonzero()
    pairs = parts.starts.searchsorted(columns, "right") - 1
    personal = _personal_rows(parts, choices, rows, pairs, kinds, columns)
    each = np.arange(len(rows))
    common = [Trace.of(each, kind, values, item=items) for kind, values in parts.common.items()]
    return Trace.join([personal, *common])


def reasons(evidence: list[Evidence], choices: Choices, rows: Positions, items: Positions) -> Trace:
    """For each pair, the row of `every_part` that speaks most for it.

    That is its own repeats; or else the history's item that lifts it most; or else a trend or its popularity.
    """
    parts = _parts(evidence, choices, rows, items)
    popular, trending = parts.common.get(Kind.POPULAR, 0), parts.common.get(Kind.TRENDING, 0)
    trends = _is_trend(parts.common, choices.cells.lengths()[rows] == 0)
    kind = np.where(trends, np.uint8(Kind.TRENDING), np.uint8(Kind.POPULAR))
    found = Trace.of(np.arange(len(rows)), kind, np.where(trends, trending, popular), item=items)
    if parts.personal.size == 0:
        return found

    lengths = np.diff(parts.starts)
    lifts = parts.personal * parts.lifted
    if choices.interactions.explicit:
        cells = np.arange(parts.starts[-1]) + (choices.cells.starts[rows] - parts.starts[:-1]).repeat(lengths)
        lifts *= ~(places(choices.scale, choices.cells) < _LEAST_CITED_RATING)[cells]
    if Kind.REPEAT in parts.kinds:
        repeats = parts.kinds.index(Kind.REPEAT)
        lifts[repeats] = np.where(parts.personal[repeats] > 0, np.inf, 0)
    by_column = lifts.max(0)
    pairs = lengths.nonzero()[0]
    firsts = parts.starts[pairs]
    best_columns = (by_column == np.maximum.reduceat(by_column, firsts).repeat(lengths[pairs])).nonzero()[0]
    columns = best_columns[best_columns.searchsorted(firsts)]
    bar = np.zeros(len(rows)) + popular + _SHARE_OF_TRENDS * trending
    telling = np.add.reduceat(lifts.sum(0), firsts) > bar[pairs]
    pairs, columns = pairs[telling], columns[telling]
    personal = _personal_rows(parts, choices, rows, pairs, lifts[:, columns].argmax(0), columns)
    for name in Trace._fields:
        getattr(found, name)[pairs] = getattr(personal, name)
    return found


def sources(evidence: list[Evidence], choices: Choices, lists: Lists) -> NDArray[np.uint8]:
    """For each place: the model, or else popularity or a trend where nothing in the history adds to its score."""
    rows, items = np.arange(len(choices), dtype=np.int32)[:, None], np.where(lists.filled(), lists.items, 0)
    common: dict[Kind, Values] = {}
    total = np.zeros(items.shape, np.float32)
    for one in evidence:
        if not one.signal.terms:
            part = common_part(one, rows, items)
            common[one.signal.kind] = common.get(one.signal.kind, 0) + part
            total += part
    impersonal = total == lists.scores
    if not impersonal.any():
        return np.full(items.shape, Source.MODEL, np.uint8)
    trends = _is_trend(common, choices.cells.lengths()[:, None] == 0)
    named = np.where(trends, np.uint8(Source.TRENDING), np.uint8(Source.POPULAR))
    return np.where(impersonal, named, np.uint8(Source.MODEL))


def _is_trend(common: dict[Kind, Values], newcomer: Mask) -> Mask:
    """A newcomer's list is the trend, whatever part popularity has in it."""
    bar = _LEAST_TREND_SHARE * ~newcomer * common.get(Kind.POPULAR, 0)
    return np.asarray(common.get(Kind.TRENDING, 0) > bar)


def _parts(evidence: list[Evidence], choices: Choices, rows: Positions, items: Positions) -> _Parts:
    width, starts = choices.cells.width, starts_of(choices.cells.lengths()[rows])
    kinds = sorted({one.signal.kind for one in evidence if one.signal.terms})
    shape = len(kinds), starts[-1]
    parts = _Parts(starts, kinds, np.zeros(shape, np.float32), np.zeros(starts[-1], bool), {})
    pairs, slots = pairs_of(rows, items, len(choices)), zeros(width, np.uint32)
    for one in evidence:
        kind = one.signal.kind
        if one.signal.terms:
            place = kinds.index(kind)
            share_sums(one.terms, one.table, pairs, parts.personal[place], parts.lifted, slots)
        else:
            parts.common[kind] = parts.common.get(kind, 0) + common_part(one, rows, items)
    return parts


def _personal_rows(
    parts: _Parts, choices: Choices, rows: Positions, pairs: Offsets, kinds: NDArray[Any], columns: Offsets
) -> Trace:
    """A row's `weight` is how much its item counts in the history."""
    cells = choices.cells.starts[rows[pairs]] + columns - parts.starts[pairs]
    return Trace.of(
        pairs,
        np.array(parts.kinds, np.uint8)[kinds],
        parts.personal[kinds, columns],
        item=choices.cells.columns[cells],
        rating=choices.cells.values[cells] if choices.interactions.explicit else np.nan,
        weight=choices.liked[cells],
    )

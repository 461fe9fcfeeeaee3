"""A list score taken apart into the terms of its sums."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse
from simfuse.data.interactions import Histories
from simfuse.methods.base import Learned
from simfuse.methods.learned_lists.fuse import BOTH, ITEMS, JOINT, POPULAR, USERS, Fused, Query, values_at
from simfuse.methods.results import Kind, Trace
from simfuse.runtime.jit import Floats, Positions, Values


def trace_of(
    learned: Learned, histories: Histories, query: Query, fused: Fused, rows: Positions, items: Positions
) -> Trace:
    """For pairs that have a score. A contribution is its row's `weight` times a liking or a vote."""
    scales = fused.scales[rows].T.astype(np.float64) * learned["credit"][items]
    peaks = fused.peaks[rows].astype(np.float64)

    def terms(kind: Kind, left: Sparse, right: Sparse | None, factors: Floats) -> Trace:
        """The terms of left × right at each pair. No `right` stands for the joint weights."""
        starts, entries = left.entries(rows)
        pair = np.repeat(np.arange(len(rows)), np.diff(starts))
        middle, values = left.columns[entries], left.values[entries]
        links = (
            _joint_at(learned, middle, items[pair])
            if right is None
            else values_at(right, middle, items[pair])
        )
        adds = np.flatnonzero(factors[pair] * values * links)
        pair, middle, values, links = pair[adds], middle[adds], values[adds], links[adds]
        parts = factors[pair] * values * links
        if kind == Kind.SIMILAR_USER:
            rating = values_at(learned["cells"], middle, items[pair]) if histories.explicit else np.nan
            return Trace.of(pair, kind, parts, middle, items[pair], rating, parts / links)
        own = histories.explicit and kind != Kind.SIMILAR_BOTH
        rating = values_at(histories.cells, rows[pair], middle) if own else np.nan
        return Trace.of(pair, kind, parts, -1, middle, rating, parts / values)

    each = np.arange(len(rows))
    repeats = peaks * values_at(query.repeated, rows, items)
    popular = scales[POPULAR] * learned["popular"][items]
    return Trace.join(
        [
            terms(Kind.SIMILAR_ITEM, query.liked, learned["similar"], scales[ITEMS]),
            terms(Kind.SIMILAR_ITEM, query.disliked, learned["closest"], -peaks),
            terms(Kind.JOINT, query.liked, None, scales[JOINT]),
            terms(Kind.SIMILAR_USER, query.neighbours, learned["votes"], scales[USERS]),
            terms(Kind.SIMILAR_BOTH, fused.bridges, learned["similar"], scales[BOTH]),
            Trace.of(each, Kind.REPEAT, repeats, item=items, weight=peaks).where(repeats != 0),
            Trace.of(each, Kind.POPULAR, popular, item=items, weight=scales[POPULAR]),
        ]
    )


def _joint_at(learned: Learned, sources: NDArray[Any], targets: Positions) -> Values:
    rows, columns = learned["head_place"][sources], learned["head_place"][targets]
    inside = (rows >= 0) & (columns >= 0)
    links = np.zeros(len(rows), np.float32)
    links[inside] = learned["joint"][rows[inside], columns[inside]]
    return links

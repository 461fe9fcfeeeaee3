"""The ranked pool that each kind of list is cut from. A shallower pool is a prefix of a deeper one."""

import numpy as np

from simfuse.arrays.sparse import Sparse, starts_of
from simfuse.arrays.top_lists import Eligible, Lists, empty_lists, extend
from simfuse.data.interactions import Histories, Interactions
from simfuse.methods.results import Source
from simfuse.methods.summary import Summary
from simfuse.model.lists.list_options import RankBy
from simfuse.model.lists.listed import Listed
from simfuse.model.scorer import Scorer
from simfuse.runtime.jit import Floats, Offsets


def best_items(
    scorer: Scorer, histories: Histories, eligible: Eligible, depth: int, rank_by: RankBy
) -> Listed:
    """The method's ranking, and after it what is popular or trending."""
    lists, ranked = scorer.lists(histories, eligible, depth, rank_by)
    pool = flattened(lists)
    if len(pool.items) > (ranked.item() if len(ranked) == 1 else ranked.sum()):
        filling = pool.places() >= ranked[pool.rows()]
        pool.sources[filling] = scorer.filling(histories.aim)[2]
        if pool.predictions is not None:
            pool.predictions[filling] = np.nan
    return pool


def trending_items(summary: Summary, eligible: Eligible, depth: int) -> Listed:
    lists = empty_lists(eligible.banned.height, depth)
    extend(summary.trending_order, summary.trending, np.zeros(len(lists.lengths)), eligible, lists)
    pool = flattened(lists)
    pool.sources[:] = trending_source(summary)
    return pool


def trending_source(summary: Summary) -> Source:
    """Without times, what is trending is what is popular."""
    return Source.POPULAR if np.array_equal(summary.trending, summary.popularity) else Source.TRENDING


def had_items(scorer: Scorer, histories: Histories, eligible: Eligible, depth: int) -> Listed:
    """What each person has had and did not dislike, most due first, and then the latest."""
    cells = histories.cells
    rows, items = cells.rows(), cells.columns.astype(np.int32)
    due, last = had_before(histories.interactions)
    kept = eligible.allowed[items]
    if len(eligible.banned.columns):
        kept &= ~np.isin(_pair_keys(cells), _pair_keys(eligible.banned))
    if histories.explicit:
        kept &= ~(cells.values < rating_at(scorer.summary, 0.5))
    rows, items, due, last = rows[kept], items[kept], due[kept], last[kept]
    if learns_repeats(scorer, histories):
        due = scorer.scores(histories, rows, items).value
    order = np.lexsort((-last, -due, rows))
    pool = Listed.of(np.bincount(rows, minlength=len(histories)), items[order], due[order], Source.MODEL)
    return pool._replace(last_had=last[order]).between(0, depth)


def learns_repeats(scorer: Scorer, histories: Histories) -> bool:
    """Whether the method's own score says what is due. Otherwise `had_before` does."""
    return scorer.method.answers_aims and not histories.explicit


def had_before(interactions: Interactions) -> tuple[Floats, Floats]:
    """For each cell: its rating, or how often it was had, or else its strength; and when it was last had."""
    cells, events, times = interactions.cells, interactions.events, interactions.times
    amounts, last = np.nan_to_num(cells.values).astype(np.float64), np.full(len(cells.values), np.nan)
    if times is None or len(amounts) == 0:
        return amounts, last
    cell_keys, event_keys = _pair_keys(cells), _pair_keys(events)
    cell_of = cell_keys.searchsorted(event_keys).clip(max=len(amounts) - 1)
    counted = (cell_keys[cell_of] == event_keys) & (interactions.explicit | (events.values > 0))
    np.fmax.at(last, cell_of[counted], times[counted])
    if not interactions.explicit:
        amounts = np.bincount(cell_of[counted], minlength=len(amounts)).astype(np.float64)
    return amounts, last


def rating_at(summary: Summary, share: float) -> float:
    """The rating this far up the scale. In a file of fours and fives, the scale still starts at one."""
    bottom = min(summary.low, summary.high / 5)
    return bottom + share * (summary.high - bottom)


def flattened(lists: Lists) -> Listed:
    if len(lists.lengths) == 1:  # the usual request, for which nothing is copied
        length = lists.lengths.item()
        starts, filled = np.array([0, length]), (0, slice(length))
    else:
        starts, filled = starts_of(lists.lengths), lists.filled()  # type: ignore[assignment]
    items = lists.items[filled]
    predictions = lists.predictions[filled] if len(lists.predictions) else None
    sources = lists.sources[filled] if len(lists.sources) else np.zeros(len(items), np.uint8)
    return Listed(starts, items, lists.scores[filled], sources, predictions)


def _pair_keys(matrix: Sparse) -> Offsets:
    return matrix.rows().astype(np.int64) * matrix.width + matrix.columns

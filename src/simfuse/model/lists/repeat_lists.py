"""Lists of kind `again`: what someone has had, and how due each item is."""

import numpy as np

from simfuse.arrays.sparse import Sparse
from simfuse.arrays.top_lists import Eligible
from simfuse.data.interactions import Histories, Interactions
from simfuse.methods.results import Source
from simfuse.model.lists.listed import Listed
from simfuse.model.scorer import Scorer
from simfuse.runtime.jit import Floats, Offsets


def had_items(scorer: Scorer, histories: Histories, eligible: Eligible, depth: int) -> Listed:
    """What each person has had and did not dislike, most due first, and then the latest."""
    cells = histories.cells
    rows, items = cells.rows(), cells.columns.astype(np.int32)
    due, last = had_before(histories.interactions)
    kept = eligible.allowed[items]
    if len(eligible.banned.columns):
        kept &= ~np.isin(_pair_keys(cells), _pair_keys(eligible.banned))
    if histories.explicit:
        kept &= ~(cells.values < scorer.rating_at(0.5))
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


def _pair_keys(matrix: Sparse) -> Offsets:
    return matrix.rows().astype(np.int64) * matrix.width + matrix.columns

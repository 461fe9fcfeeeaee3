"""The probability of each rating (Eq. 15), from the votes behind a prediction."""

import numpy as np

from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.methods.results import Kind
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.jit import Floats, Positions

_MOST_LEVELS = 21
_PAIRS_PER_BLOCK = 500


def scale_levels(ratings: Ratings) -> Floats:
    """The values that a rating can take. A continuous scale is cut into 20 steps."""
    levels = np.unique(ratings.rated.values).astype(str).astype(np.float64)
    if (levels % 1 == 0).all() and levels[-1] - levels[0] < _MOST_LEVELS:
        return np.arange(levels[0], levels[-1] + 1)
    return levels if len(levels) <= _MOST_LEVELS else np.linspace(levels[0], levels[-1], _MOST_LEVELS)


def probabilities(
    scorer: Scorer,
    histories: Histories,
    rows: Positions,
    items: Positions,
    predictions: Floats,
    levels: Floats,
) -> Floats:
    """Pairs × levels. Each vote's weight is shared between the two levels nearest to what it predicts."""
    shared = scorer, histories, rows, items, predictions, levels
    blocks = blocks_of(len(rows), _PAIRS_PER_BLOCK) or [slice(0, 0)]
    return np.concatenate(list(map_blocks(_block, shared, blocks, "Counting votes")))


def _block(shared: tuple[Scorer, Histories, Positions, Positions, Floats, Floats], block: slice) -> Floats:
    scorer, histories, rows, items, predictions, levels = shared
    count = block.stop - block.start
    trace = scorer.trace(histories, rows[block], items[block], "prediction")
    baselines = np.bincount(trace.pair, trace.contribution * (trace.kind == Kind.BASELINE), count)
    votes = trace.where(trace.kind != Kind.BASELINE)
    silent = np.flatnonzero(np.bincount(votes.pair, minlength=count) == 0)  # their fallback is the one vote
    pairs = np.append(votes.pair, silent)
    weights = np.append(votes.weight, np.ones(len(silent)))
    predicted = np.append(
        baselines[votes.pair] + votes.contribution / votes.weight, predictions[block][silent]
    )
    upper_share, lower = np.modf(np.interp(predicted, levels, np.arange(len(levels))))
    cells, width = pairs * (len(levels) + 1) + lower.astype(np.int64), len(levels) + 1
    table = np.bincount(cells, weights * (1 - upper_share), count * width)
    table += np.bincount(cells + 1, weights * upper_share, count * width)
    return table.reshape(count, width)[:, :-1].astype(np.float64)

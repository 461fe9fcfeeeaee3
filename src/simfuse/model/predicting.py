"""Predictions for pairs of ids, a batch at a time and in the order asked, and each rating's probability."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from simfuse.arrays.sparse import group
from simfuse.data.ids import Ids
from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, option
from simfuse.methods.neighbours.neighbour_method import NeighbourMethod
from simfuse.methods.results import Estimates, Kind
from simfuse.model import lookup
from simfuse.model.lifecycle import Lifecycle
from simfuse.model.result_frames import predictions_frame
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.jit import Floats, Positions

_PAIRS_AT_ONCE = 500_000
_PAIRS_PER_TRACE = 500
_MOST_LEVELS = 21


def stream_predictions(
    model: Lifecycle, pairs: pl.DataFrame, with_distribution: bool, strict: bool
) -> Iterator[pl.DataFrame]:
    scorer, ratings = model.scorer, model.ratings
    if with_distribution and not (isinstance(scorer.method, NeighbourMethod) and ratings.explicit):
        raise SimfuseError(
            f"A distribution needs ratings and a model that counts votes: use {option('model', 'sf2')}."
        )
    levels = _scale_levels(ratings) if with_distribution else None
    distinct, person_of_pair = Ids.factorize(pairs["user"])
    people = model.people(distinct.values, strict=strict)
    item_of_pair = lookup.locate_items(ratings, pairs["item"], strict)
    item_ids = lookup.echoed(ratings.items, pairs["item"], item_of_pair)
    times = pairs["time"].to_numpy() if "time" in pairs.columns else None
    for block in blocks_of(len(pairs), _PAIRS_AT_ONCE) or [slice(0, 0)]:
        # Methods take pairs grouped by user, so that a history is prepared once.
        starts, order = group(person_of_pair[block], len(distinct))
        named = np.flatnonzero(np.diff(starts))
        histories = people.histories if len(named) == len(distinct) else people.histories.take(named)
        rows = np.repeat(np.arange(len(named), dtype=np.int32), np.diff(starts)[named])
        items = item_of_pair[block][order]
        estimates = scorer.estimate(histories, rows, items, None if times is None else times[block][order])
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        in_order = Estimates._make(None if column is None else column[back] for column in estimates)
        users = people.ids.gather(person_of_pair[block])
        frame = predictions_frame(ratings, users, item_ids[block], in_order)
        if levels is not None:
            shared = scorer, histories, rows, items, estimates.value, levels
            parts = map_blocks(
                _probabilities, shared, blocks_of(len(rows), _PAIRS_PER_TRACE), "Counting votes"
            )
            table = np.concatenate([np.empty((0, len(levels))), *parts])[back]
            frame = frame.with_columns(
                pl.Series(f"p_{level:g}", table[:, place]) for place, level in enumerate(levels)
            )
        yield frame


def _scale_levels(ratings: Ratings) -> Floats:
    """The values that a rating can take. A continuous scale is cut into 20 steps."""
    levels = np.unique(ratings.rated.values).astype(str).astype(np.float64)
    if (levels % 1 == 0).all() and levels[-1] - levels[0] < _MOST_LEVELS:
        return np.arange(levels[0], levels[-1] + 1)
    return levels if len(levels) <= _MOST_LEVELS else np.linspace(levels[0], levels[-1], _MOST_LEVELS)


def _probabilities(
    shared: tuple[Scorer, Histories, Positions, Positions, Floats, Floats], block: slice
) -> Floats:
    """Pairs × levels (Eq. 15). Each vote's weight is shared between the two levels nearest to what it predicts."""
    scorer, histories, rows, items, predictions, levels = shared
    count = block.stop - block.start
    trace = scorer.trace(histories, rows[block], items[block], "prediction")
    baselines = np.bincount(trace.pair, trace.contribution * (trace.kind == Kind.BASELINE), count)
    votes = trace.where(trace.kind != Kind.BASELINE)
    silent = np.flatnonzero(np.bincount(votes.pair, minlength=count) == 0)  # their fallback is the one vote
    pairs = np.append(votes.pair, silent)
    weights = np.append(votes.weight, np.ones(len(silent)))
    voted = baselines[votes.pair] + votes.contribution / votes.weight
    predicted = np.append(voted, predictions[block][silent])
    upper_share, lower = np.modf(np.interp(predicted, levels, np.arange(len(levels))))
    cells, width = pairs * (len(levels) + 1) + lower.astype(np.int64), len(levels) + 1
    table = np.bincount(cells, weights * (1 - upper_share), count * width)
    table += np.bincount(cells + 1, weights * upper_share, count * width)
    return table.reshape(count, width)[:, :-1].astype(np.float64)

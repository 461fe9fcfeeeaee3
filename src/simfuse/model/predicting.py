"""Predictions for pairs of ids, a batch at a time and in the order asked."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from simfuse.arrays.sparse import group
from simfuse.data.ids import Ids
from simfuse.errors import SimfuseError, option
from simfuse.methods.neighbours.neighbour_method import NeighbourMethod
from simfuse.methods.results import Estimates
from simfuse.model import distribution, lookup
from simfuse.model.lifecycle import Lifecycle
from simfuse.model.result_frames import predictions_frame
from simfuse.runtime.executor import blocks_of

_PAIRS_AT_ONCE = 500_000


def stream_predictions(
    model: Lifecycle, pairs: pl.DataFrame, with_distribution: bool, strict: bool
) -> Iterator[pl.DataFrame]:
    scorer, ratings = model.scorer, model.ratings
    if with_distribution and not (isinstance(scorer.method, NeighbourMethod) and ratings.explicit):
        raise SimfuseError(
            f"A distribution needs ratings and a model that counts votes: use {option('model', 'sf2')}."
        )
    levels = distribution.scale_levels(ratings) if with_distribution else None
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
        frame = predictions_frame(
            ratings, people.ids.gather(person_of_pair[block]), item_ids[block], in_order
        )
        if levels is not None:
            table = distribution.probabilities(scorer, histories, rows, items, estimates.value, levels)[back]
            frame = frame.with_columns(
                pl.Series(f"p_{level:g}", table[:, place]) for place, level in enumerate(levels)
            )
        yield frame

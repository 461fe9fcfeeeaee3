"""Predictions for pairs of ids, a batch at a time and in the order asked."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from simfuse.arrays.sparse import group
from simfuse.data.ids import Ids
from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError
from simfuse.methods.neighbours.neighbourhood import Neighbourhood
from simfuse.methods.results import Estimates, Source
from simfuse.model import distribution, lookup
from simfuse.model.people import people_in
from simfuse.model.recent import Recent
from simfuse.model.result_frames import Frames
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.jit import Floats, Positions

_PAIRS_AT_ONCE = 500_000


def stream_predictions(
    scorer: Scorer, frames: Frames, recent: Recent, pairs: pl.DataFrame, with_distribution: bool, strict: bool
) -> Iterator[pl.DataFrame]:
    ratings = frames.ratings
    if with_distribution and not (isinstance(scorer.method, Neighbourhood) and ratings.explicit):
        raise SimfuseError("A distribution needs ratings and a model that counts votes: use --model sf2.")
    levels = distribution.scale_levels(ratings) if with_distribution else None
    distinct, person_of_pair = Ids.factorize(pairs["user"])
    people = people_in(ratings, recent, distinct.values, strict)
    item_of_pair = lookup.locate_items(ratings, pairs["item"], strict)
    item_ids = lookup.echoed(ratings.items, pairs["item"], item_of_pair)
    for block in blocks_of(len(pairs), _PAIRS_AT_ONCE) or [slice(0, 0)]:
        # Methods take pairs grouped by user, so that a history is prepared once.
        starts, order = group(person_of_pair[block], len(distinct))
        askers = np.flatnonzero(np.diff(starts))
        histories = people.histories if len(askers) == len(distinct) else people.histories.take(askers)
        rows = np.repeat(np.arange(len(askers), dtype=np.int32), np.diff(starts)[askers])
        items = item_of_pair[block][order]
        estimates = scorer.estimate(histories, rows, items)
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        in_order = Estimates._make(None if column is None else column[back] for column in estimates)
        frame = frames.predictions(people.ids.gather(person_of_pair[block]), item_ids[block], in_order)
        if levels is not None:
            table = distribution.probabilities(scorer, histories, rows, items, estimates.value, levels)[back]
            frame = frame.with_columns(
                pl.Series(f"p_{level:g}", table[:, place]) for place, level in enumerate(levels)
            )
        yield frame


class _Audience(NamedTuple):
    scorer: Scorer
    histories: Histories
    item: int
    include_seen: bool


def audience(
    scorer: Scorer, ratings: Ratings, histories: Histories, item: int, n: int, include_seen: bool
) -> tuple[Positions, Floats]:
    """The n histories that score an item highest. Those without evidence follow, the most active first."""
    blocks = blocks_of(len(histories), 4 * scorer.method.lists_per_block) or [slice(0, 0)]
    job = _Audience(scorer, histories, item, include_seen)
    scores = np.concatenate(list(map_blocks(_audience_block, job, blocks, "Scoring users")))
    silent = np.isnan(scores)
    floor = scores[np.isfinite(scores)].min(initial=0.0) - 1 if np.isfinite(scores).any() else 0.0
    scores[silent] = floor + histories.cells.lengths()[silent] / len(ratings.items)
    best = np.argsort(-scores, kind="stable")[:n]
    best = best[np.isfinite(scores[best])]
    return best.astype(np.int32), scores[best]


def _audience_block(job: _Audience, block: slice) -> Floats:
    histories = job.histories.take(block)
    wanted = np.ones(len(histories), bool)
    if not job.include_seen:
        wanted[histories.cells.rows()[histories.cells.columns == job.item]] = False
    rows = np.flatnonzero(wanted).astype(np.int32)
    estimates = job.scorer.scores(histories, rows, np.full(len(rows), job.item, np.int32))
    scores = np.full(len(histories), -np.inf)
    scores[rows] = np.where(estimates.source == Source.MODEL, estimates.value, np.nan)
    return scores

"""The one route to a person's list, over arrays: draw a ranked pool, apply the rules, and cut.

Python, the command line, the server and evaluation all make a `ListJob`, and differ in how they show its result.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from simfuse.arrays.top_lists import Eligible, empty_lists
from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.methods.results import Estimates
from simfuse.model import reasons
from simfuse.model.lists.borrowing import LEADING_PLACES, Borrowing, with_new_items
from simfuse.model.lists.cutting import Cut, Limit, cut_lists
from simfuse.model.lists.filters import banned_items
from simfuse.model.lists.list_options import ListKind, ListOptions, ListRules, RankBy
from simfuse.model.lists.listed import Listed
from simfuse.model.lists.repeat_lists import had_items
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.jit import Floats

ONE = slice(0, 1)  # the rows of a job for one person

_PLACES_PER_BLOCK = 500_000
_LONGEST_LIST = 10**9  # a larger n also means every item


class ListJob(NamedTuple):
    scorer: Scorer
    histories: Histories  # with the aim that the lists answer
    eligible: Eligible
    cut: Cut
    kind: ListKind = "new"
    rank_by: RankBy = "score"
    borrowing: Borrowing | None = None
    predicted: bool = False  # whether to add predicted ratings
    explained_by: Ratings | None = None  # the training data, if reasons are wanted

    @classmethod
    def over_all_items(
        cls, scorer: Scorer, ratings: Ratings, histories: Histories, options: ListOptions
    ) -> ListJob:
        """Lists of the trained items with no filter, as evaluation judges them."""
        eligible = Eligible(np.ones(histories.cells.width, bool), banned_items(histories, options))
        cut = cut_of(scorer, ratings, options)
        return cls(scorer, histories, eligible, cut, options.kind, options.rank_by)


def cut_of(scorer: Scorer, ratings: Ratings, rules: ListRules, limits: Sequence[Limit] = ()) -> Cut:
    users = scorer.item_space(ratings).index if rules.variety else None
    first, length = int(rules.offset), min(int(rules.n), _LONGEST_LIST)
    return Cut(first, first + length, limits, rules.variety, users)


def blocks_of_lists(job: ListJob) -> list[slice]:
    """The people in blocks. There is at least one, so that an empty result has its columns."""
    places = min(job.cut.stop, len(job.eligible.allowed))
    size = max(1, min(job.scorer.method.lists_per_block, _PLACES_PER_BLOCK // places))
    return blocks_of(len(job.histories), size) or [slice(0, 0)]


def stream_lists(job: ListJob) -> Iterator[tuple[slice, Listed]]:
    """Each block of people with its lists."""
    blocks = blocks_of_lists(job)
    return zip(blocks, map_blocks(make_lists, job, blocks, "Making lists"), strict=True)


def make_lists(job: ListJob, rows: slice) -> Listed:
    """The lists of one block of people."""
    listed = cut_lists(partial(_draw_pools, job), rows, job.cut)
    if not job.predicted and job.explained_by is None:
        return listed
    scorer, histories = job.scorer, histories_in(job, rows)
    if job.predicted:
        listed = listed._replace(predictions=_predictions(scorer, histories, listed))
    if job.explained_by is not None:
        found = reasons.list_reasons(scorer, job.explained_by, histories, listed, job.kind, job.rank_by)
        listed = listed._replace(reasons=found)
    return listed


def _draw_pools(job: ListJob, rows: slice, depth: int) -> Listed:
    """The best eligible items for each of these people. A shallower pool is a prefix of a deeper one."""
    scorer, histories, eligible = job.scorer, histories_in(job, rows), job.eligible
    if histories is not job.histories:
        eligible = eligible.take(rows)
    height, width = rows.stop - rows.start, len(eligible.allowed)
    if job.kind == "again":
        return had_items(scorer, histories, eligible, depth)
    if height == 0:
        return Listed.nothing(0)
    if job.kind == "trending":
        return Listed.of_lists(scorer.trending().added_to(empty_lists(height, min(depth, width)), eligible))
    if job.borrowing is None:
        return Listed.of_lists(scorer.lists(histories, eligible, min(depth, width), job.rank_by))
    trained = Listed.of_lists(scorer.lists(histories, eligible, min(max(depth, LEADING_PLACES), width)))
    both = with_new_items(scorer, histories, trained, job.borrowing, rows.start)
    return both if both is trained and depth >= LEADING_PLACES else both.between(0, depth)


def histories_in(job: ListJob, rows: slice) -> Histories:
    return job.histories if rows.stop - rows.start == len(job.histories) else job.histories.take(rows)


def _predictions(scorer: Scorer, histories: Histories, listed: Listed) -> Floats:
    """Those that the method had at hand, or else fresh ones. A new item gets the fallback."""
    at_hand = listed.predictions
    if at_hand is not None and np.isfinite(at_hand).all():
        return scorer.clipped(at_hand)
    items = np.where(listed.items < histories.cells.width, listed.items, np.int32(-1))
    if at_hand is not None:
        return scorer.completed(Estimates(at_hand), histories, listed.rows(), items).value
    return scorer.estimate(histories, listed.rows(), items).value

"""Top-n lists: the filters that go before the cut, and the blocks that make them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import numpy as np
import polars as pl

from simfuse.arrays import sparse
from simfuse.arrays.sparse import Sparse
from simfuse.arrays.top_lists import Eligible
from simfuse.data.ids import Ids
from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, did_you_mean
from simfuse.methods.results import Estimates, Source, Trace
from simfuse.model import lookup, reasons
from simfuse.model.conditions import matching
from simfuse.model.people import People
from simfuse.model.scorer import RankBy, Scorer
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.jit import Floats, Mask, Positions

_PLACES_PER_BLOCK = 500_000
_WHOLE = int, np.integer


@dataclass(frozen=True, kw_only=True)
class ListOptions:
    """The keywords of `Model.recommend` and `Model.recommend_all`."""

    only: Any = None  # items that may be listed; an empty list allows nothing
    exclude: Any = None  # items, or user and item pairs
    where: Mapping[str, Any] | None = None  # attributes that an item must have
    include_seen: bool = False
    rank_by: RankBy = "score"
    why: bool = False

    @classmethod
    def of(cls, keywords: dict[str, Any], explicit: bool) -> "ListOptions":
        if not keywords:
            return NO_OPTIONS
        for name in keywords.keys() - cls.__annotations__.keys():
            raise SimfuseError(
                f"Lists have no option {name!r}.{did_you_mean(name, [*cls.__annotations__, 'history'])}"
            )
        options = cls(**keywords)
        if options.rank_by not in get_args(RankBy):
            raise SimfuseError(f"rank_by is score or rating, not {options.rank_by!r}.")
        if options.rank_by == "rating" and not explicit:
            raise SimfuseError(
                "This model was fitted on clicks, which have no ratings to rank by: leave out rank_by."
            )
        return options


NO_OPTIONS = ListOptions()


class Listed(NamedTuple):
    """A block's lists, a row for each place."""

    rows: Positions  # into the whole batch of histories
    ranks: Positions
    items: Positions
    scores: Floats
    sources: Any
    predictions: Floats | None
    reasons: Trace | None


class OneList(NamedTuple):
    """The usual request, kept apart because a block's bookkeeping would cost more than the list."""

    items: Positions
    scores: Floats
    ranked: int  # how many places came from the method; popular items fill the rest
    predictions: Floats | None


class _Job(NamedTuple):
    scorer: Scorer
    histories: Histories
    eligible: Eligible
    n: int
    rank_by: RankBy
    why: bool


def checked_length(n: Any, most: int) -> int:
    if not isinstance(n, _WHOLE) or n < 1:
        raise SimfuseError(f"n must be a whole number from 1, not {n!r}.")
    return max(1, min(int(n), most))


def eligible_items(ratings: Ratings, people: People, options: ListOptions, available: Mask) -> Eligible:
    allowed, cells = available, people.histories.cells
    if options is NO_OPTIONS:
        return Eligible(allowed, cells)
    banned = sparse.empty(cells.height, cells.width) if options.include_seen else cells
    if options.only is not None:
        from simfuse.io.query_files import read_ids

        allowed = allowed & _mask(ratings, lookup.locate_items(ratings, read_ids(options.only, "item")))
    if options.where:
        if ratings.catalogue is None:
            raise SimfuseError("Filtering by an attribute needs a file of items: add --items FILE.")
        allowed = allowed & _mask(
            ratings, ratings.items.locate(matching(ratings.catalogue, dict(options.where)))
        )
    if options.exclude is not None:
        from simfuse.io.query_files import read_exclusions

        excluded = read_exclusions(options.exclude)
        items = lookup.locate_items(ratings, excluded["item"])
        if "user" in excluded.columns:
            banned = _with_pairs(banned, people.ids, excluded["user"], items)
        else:
            allowed = allowed & ~_mask(ratings, items)
    return Eligible(allowed, banned)


def stream_lists(
    scorer: Scorer, histories: Histories, eligible: Eligible, n: int, options: ListOptions
) -> Iterator[Listed]:
    """At least one block, so that even an empty result has its columns."""
    n = checked_length(n, len(eligible.allowed))
    size = max(1, min(scorer.method.lists_per_block, _PLACES_PER_BLOCK // n))
    job = _Job(scorer, histories, eligible, n, options.rank_by, options.why)
    return map_blocks(_list_block, job, blocks_of(len(histories), size) or [slice(0, 0)], "Making lists")


def one_list(scorer: Scorer, history: Histories, eligible: Eligible, n: int, rank_by: RankBy) -> OneList:
    """The predictions are there only if the method had them at hand for every place."""
    lists, ranked = scorer.lists(history, eligible, checked_length(n, len(eligible.allowed)), rank_by)
    length, by_method = lists.lengths.item(), ranked.item()
    at_hand = len(lists.predictions) and by_method == length
    predictions = scorer.clipped(lists.predictions[0, :length]) if at_hand else None
    return OneList(lists.items[0, :length], lists.scores[0, :length], by_method, predictions)


def _list_block(job: _Job, block: slice) -> Listed:
    scorer, histories, eligible = job.scorer, job.histories, job.eligible
    if block.stop - block.start < len(histories):
        histories, eligible = histories.take(block), eligible.take(block)
    rows = places = items = ranked = np.empty(0, np.int32)
    scores, predictions = np.empty(0), None
    if len(histories):
        lists, ranked = scorer.lists(histories, eligible, job.n, job.rank_by)
        filled = lists.filled()
        rows, places = np.array(filled.nonzero(), np.int32)
        items, scores = lists.items[filled], lists.scores[filled]
        if len(lists.predictions):
            rated = Estimates(np.where(places < ranked[rows], lists.predictions[filled], np.nan))
            predictions = scorer.completed(rated, histories, rows, items).value
    sources = (places >= ranked[rows]) * np.uint8(Source.POPULAR)
    if histories.explicit and predictions is None:
        predictions = scorer.estimate(histories, rows, items).value
    strongest = None
    if job.why:
        explained = np.where(sources == Source.MODEL, items, -1)
        strongest = reasons.strongest(
            scorer, histories, rows, explained, "score" if job.rank_by == "score" else "prediction"
        )
    return Listed(rows + block.start, places + 1, items, scores, sources, predictions, strongest)


def _mask(ratings: Ratings, positions: Positions) -> Mask:
    mask = np.zeros(len(ratings.items), bool)
    mask[positions[positions >= 0]] = True
    return mask


def _with_pairs(banned: Sparse, people: pl.Series, users: pl.Series, items: Positions) -> Sparse:
    if people.has_nulls() or people.is_empty():
        return banned
    distinct, person_of_row = Ids.factorize(people)
    persons = distinct.locate(users)
    known = (persons >= 0) & (items >= 0)
    pairs, _ = sparse.from_entries(persons[known], items[known], items[known], len(distinct), banned.width)
    pairs = pairs.take(person_of_row)
    rows, columns = np.append(banned.rows(), pairs.rows()), np.append(banned.columns, pairs.columns)
    return sparse.from_entries(rows, columns, columns, banned.height, banned.width)[0]

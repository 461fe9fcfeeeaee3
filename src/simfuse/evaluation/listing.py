"""The lists that an evaluation marks: those that users would get, unless ids alone would decide them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simfuse.arrays import sparse
from simfuse.arrays.top_lists import Eligible, Lists
from simfuse.data.interactions import Histories
from simfuse.methods.base import Method
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.jit import Mask, Positions
from simfuse.runtime.memory import require_memory

_PLACES_PER_BLOCK = 2_000_000
_DEEPER = 16


class Listing(NamedTuple):
    """A row for each history and a column for each place."""

    items: Positions  # -1 where the place is empty
    fallback: Mask  # whether the popular fill took the place


class _Job(NamedTuple):
    scorer: Scorer
    variants: Sequence[Method]
    histories: Histories
    eligible: Eligible
    n: int
    seed: int


def make_lists(
    scorer: Scorer, variants: Sequence[Method], histories: Histories, n: int, include_seen: bool, seed: int
) -> list[Listing]:
    """Lists over the whole catalogue from each of several methods that share what `scorer` learned."""
    cells = histories.cells
    n = min(n, cells.width)
    require_memory(len(histories) * n * (10 * len(variants) + 24), f"Marking lists of {n:,}")
    banned = sparse.empty(cells.height, cells.width) if include_seen else cells
    job = _Job(scorer, variants, histories, Eligible(np.ones(cells.width, bool), banned), n, seed)
    size = max(1, min(scorer.method.lists_per_block, _PLACES_PER_BLOCK // (n * len(variants))))
    blocks = map_blocks(_list_block, job, blocks_of(len(histories), size), "Making lists")
    return [Listing(*map(np.concatenate, zip(*parts, strict=True))) for parts in zip(*blocks, strict=True)]


def _list_block(job: _Job, block: slice) -> list[Listing]:
    scorer, n = job.scorer, job.n
    histories, eligible = job.histories.take(block), job.eligible.take(block)
    depth = min(2 * n, len(eligible.allowed))
    asked = scorer.learned, histories, eligible, depth
    alone = len(job.variants) == 1  # then by `rank` itself, which a subclass may have replaced
    unfilled = [scorer.method.rank(*asked)] if alone else scorer.method.rank_variants(job.variants, *asked)
    listings = []
    for variant, lists in zip(job.variants, unfilled, strict=True):
        ranked = scorer.fill(lists, eligible)
        filled = lists.filled()[:, :n]
        listing = Listing(
            np.where(filled, lists.items[:, :n], -1), filled & (np.arange(n) >= ranked[:, None])
        )
        for row in _widely_tied(lists, n):
            items, fallback = _drawn(job._replace(scorer=replace(scorer, method=variant)), block.start + row)
            listing.items[row, : len(items)], listing.fallback[row, : len(items)] = items, fallback
        listings.append(listing)
    return listings


def _widely_tied(lists: Lists, n: int) -> Positions:
    """The rows where one score runs through a whole list, or from its last place to twice as far."""
    rows = np.flatnonzero(lists.lengths > 1).astype(np.int32)
    lengths, scores = lists.lengths[rows], lists.scores
    past_the_end = (lengths > n) & (scores[rows, n - 1] == scores[rows, lengths - 1])
    throughout = scores[rows, 0] == scores[rows, np.minimum(lengths, max(n, 2)) - 1]
    tied: Positions = rows[past_the_end | throughout]
    return tied


def _drawn(job: _Job, row: int) -> Listing:
    """One list with its ties drawn by lot. Ids often follow age or popularity, which a model must earn."""
    one, width = slice(row, row + 1), len(job.eligible.allowed)
    depth = job.n
    while True:
        depth = min(depth * _DEEPER, width)
        lists, ranked = job.scorer.lists(job.histories.take(one), job.eligible.take(one), depth)
        scores = lists.scores[0, : lists.lengths[0]]
        if len(scores) < depth or depth == width or scores[job.n - 1] != scores[-1]:
            break
    places = np.lexsort((np.random.default_rng([job.seed, row]).random(len(scores)), -scores))[: job.n]
    return Listing(lists.items[0, places], places >= ranked[0])

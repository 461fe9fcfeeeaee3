"""Explanations: a method's trace completed so that it sums to the answer, and put into words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simfuse.arrays.sparse import empty
from simfuse.arrays.top_lists import Eligible
from simfuse.data.interactions import Histories
from simfuse.methods.base import Target
from simfuse.methods.results import Kind, Trace
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import blocks_of
from simfuse.runtime.jit import Positions

OWN_KINDS = [Kind.USER_BIAS, Kind.SIMILAR_ITEM, Kind.JOINT, Kind.REPEAT]  # rows about the asker

_PAIRS_AT_ONCE = 250  # a pair can have thousands of rows
# A reason that names a neighbour beats one about everybody, which beats none.
_TIERS = np.zeros(len(Kind), np.int8)
_TIERS[[Kind.SIMILAR_USER, Kind.SIMILAR_ITEM, Kind.SIMILAR_BOTH, Kind.JOINT, Kind.REPEAT]] = 2
_TIERS[[Kind.ITEM_BIAS, Kind.POPULAR]] = 1

_SENTENCES = {
    "baseline": "the starting point",
    "user-bias": "how you usually rate",
    "item-bias": "how {item} is usually rated",
    "similar-user": "{others} {did}",
    "similar-item": "you {did}",
    "similar-both": "{others} {did}",
    "joint": "you {did}",
    "repeat": "you already {did}",
    "popular": "many people chose it",
    "shrinkage": "a discount for limited evidence",
    "clip": "keeping to the rating scale",
    "model": "the model's estimate",
}


def account(scorer: Scorer, histories: Histories, item: int, of: Target) -> Trace:
    """The rows for one history and one item: the baseline first, then the largest contributions."""
    pair, items = np.zeros(1, np.int32), np.array([item], np.int32)
    trace = scorer.trace(histories, pair, items, of)
    if of == "score" and len(trace.pair) == 0:
        return Trace.of(pair, Kind.POPULAR, _filling_score(scorer, histories, item), item=item)
    if of == "prediction":
        answer = scorer.estimate(histories, pair, items).value[0]
        if len(trace.pair) == 0:
            return Trace.of(pair, Kind.BASELINE if histories.explicit else Kind.POPULAR, answer)
        excess = trace.contribution.sum() - answer
        if histories.explicit and answer in (scorer.summary.low, scorer.summary.high) and abs(excess) > 1e-9:
            trace = Trace.join([trace, Trace.of(pair, Kind.CLIP, -excess)])
    opening, closing = trace.kind <= Kind.ITEM_BIAS, np.isin(trace.kind, [Kind.SHRINKAGE, Kind.CLIP])
    size = np.where(opening | closing, trace.kind, -np.abs(trace.contribution))
    return trace.where(np.lexsort((trace.item, trace.user, size, closing, ~opening)))


def strongest(scorer: Scorer, histories: Histories, rows: Positions, items: Positions, of: Target) -> Trace:
    """One row for each pair: what speaks most for the item. An item of -1 is there for its popularity."""
    best = Trace.of(np.arange(len(rows)), Kind.POPULAR, 0.0)
    for pairs in blocks_of(len(rows), _PAIRS_AT_ONCE):
        trace = scorer.trace(histories, rows[pairs], items[pairs], of)
        tiers = np.where(trace.contribution > 0, _TIERS[trace.kind], -1)
        top_tier = np.full(pairs.stop - pairs.start, -1)
        np.maximum.at(top_tier, trace.pair, tiers)
        trace = trace.where(tiers == top_tier[trace.pair])
        largest = np.full(len(top_tier), -np.inf)
        np.maximum.at(largest, trace.pair, trace.contribution)
        trace = trace.where(trace.contribution == largest[trace.pair])
        explained, first = np.unique(trace.pair, return_index=True)
        for name in Trace._fields[1:]:
            getattr(best, name)[pairs.start + explained] = getattr(trace, name)[first]
    return best


def sentence(row: Mapping[str, Any], target: object = None) -> str:
    """One row of an explanation frame in words. The item being explained, `target`, is "it"."""
    item = "it" if row["item"] is None or row["item"] == target else row.get("title") or row["item"]
    did = f"chose {item}" if row["rating"] is None else f"gave {item} a {row['rating']:.4g}"
    others = "people like you" if row["user"] is None else f"user {row['user']}, who is like you,"
    return _SENTENCES[row["kind"]].format(others=others, item=item, did=did)


def _filling_score(scorer: Scorer, histories: Histories, item: int) -> float:
    if item < 0:
        return 0.0
    width = histories.cells.width
    banned = empty(1, width) if item in histories.cells.columns else histories.cells
    lists, _ = scorer.lists(histories, Eligible(np.ones(width, bool), banned), width)
    filled = lists.filled()
    return float(lists.scores[filled][lists.items[filled] == item][0])

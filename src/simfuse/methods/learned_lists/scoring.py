"""From histories, tables and weights to list scores."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.pairs import values_at
from simfuse.arrays.sparse import Sparse, starts_of
from simfuse.methods.learned_lists.choices import Choices
from simfuse.methods.learned_lists.signal_sums import Pairs, Scratch, SignalTable, Terms, curves, sum_terms
from simfuse.methods.learned_lists.tables import Signal
from simfuse.runtime.executor import blocks_of
from simfuse.runtime.jit import Floats, Positions, Values
from simfuse.runtime.scratch import zeros

# A signal has weights for histories of each of these lengths. Any other history lies between two of them.
LENGTHS = (0, 1, 8, 64, 512)

_LOG_LENGTHS, _PLACES = np.log1p(LENGTHS), np.arange(len(LENGTHS))
_SCORES_AT_ONCE = 400_000  # so that they stay in the cache from one signal to the next
_NO_SCORES, _NO_VALUES = np.empty((0, 0), np.float32), np.empty(0, np.float32)
_NO_PAIRS = Pairs(np.zeros(1, np.int64), np.empty(0, np.int32))


class Evidence(NamedTuple):
    """One signal, ready for a batch of histories."""

    signal: Signal
    table: SignalTable
    terms: Terms


def blend(lengths: NDArray[Any]) -> Floats:
    """Histories × LENGTHS: the share that each length's weights have in each history's."""
    places = np.interp(np.log1p(lengths), _LOG_LENGTHS, _PLACES)
    return np.asarray(np.maximum(1 - np.abs(places[:, None] - _PLACES), 0))


def evidence_of(
    signals: Sequence[Signal], tables: Sequence[SignalTable], weights: Floats, choices: Choices
) -> list[Evidence]:
    """`weights` is signals × LENGTHS × 4. A signal that weighs nothing for these histories is left out."""
    blended = np.einsum("hl,slc->shc", blend(choices.lengths), weights).astype(np.float32, order="C")
    cells, evidence = choices.cells, []
    for place in blended.any((1, 2)).nonzero()[0].tolist():
        signal = signals[place]
        if signal.relevance:
            blended[place] *= choices.once(signal.relevance)[:, None]
        values = _NO_VALUES if signal.terms is None else np.asarray(choices.once(signal.terms), np.float32)
        evidence.append(
            Evidence(signal, tables[place], Terms(cells.starts, cells.columns, values, blended[place]))
        )
    return evidence


def all_scores(evidence: list[Evidence], height: int, width: int) -> Iterator[tuple[slice, Values]]:
    """Every item's score, for a few histories at a time. Each block overwrites the one before."""
    scratch, at_once = _scratch(width), max(1, _SCORES_AT_ONCE // width)
    room = np.empty((min(at_once, height), width), np.float32)
    for block in blocks_of(height, at_once):
        scores = room[: block.stop - block.start]
        scores.fill(0)
        for _, table, terms in evidence:
            if len(scores) < height:
                terms = Terms(terms.starts[block.start :], terms.items, terms.values, terms.weights[block])
            sum_terms(terms, table, scores, _NO_PAIRS, _NO_VALUES, scratch)
        yield block, scores


def pair_scores(evidence: list[Evidence], cells: Sparse, rows: Positions, items: Positions) -> Values:
    """Exactly what `all_scores` has for these pairs."""
    had = (
        values_at(
            cells.with_values(np.ones(len(cells.columns))), rows, np.require(items, np.int32, ["C", "W"])
        )
        == 1
    )
    scores = np.zeros(len(rows), np.float32)
    for one in evidence:
        weights = one.terms.weights[rows].T
        weighed = np.where(had, weights[2:], weights[:2]) * pair_curves(one, rows, items, cells.width)
        scores += weighed[0] + weighed[1]
    return scores


def common_part(one: Evidence, rows: Positions, items: Positions) -> Values:
    """What a signal that is the same for everyone adds to each pair's score."""
    weights, both = one.terms.weights, one.table.common
    return np.asarray(weights[:, 0][rows] * both[0][items] + weights[:, 1][rows] * both[1][items])


def pair_curves(one: Evidence, rows: Positions, items: Positions, width: int) -> Values:
    """2 × pairs: the curves of one signal's sums."""
    if len(one.table.common):
        return one.table.common[:, items]
    sums = np.zeros(len(rows), np.float32)
    pairs = pairs_of(rows, items, len(one.terms.weights))
    sum_terms(one.terms, one.table, _NO_SCORES, pairs, sums, _scratch(width))
    return curves(sums)


def pairs_of(rows: Positions, items: Positions, height: int) -> Pairs:
    return Pairs(starts_of(np.bincount(rows, minlength=height)), np.require(items, np.int32, ["C", "W"]))


def _scratch(width: int) -> Scratch:
    return Scratch(zeros(width)[:width], np.empty(width + 1, np.uint32), np.empty(width, np.float32))

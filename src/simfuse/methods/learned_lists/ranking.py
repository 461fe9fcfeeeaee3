"""The default model's lists: what a person is likely to choose and like."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from simfuse.arrays.top_lists import Eligible, Lists, cut, empty_lists
from simfuse.data.interactions import Aim, Histories, Interactions
from simfuse.data.ratings import Ratings
from simfuse.methods import trends
from simfuse.methods.base import Learned
from simfuse.methods.learned_lists import list_trace
from simfuse.methods.learned_lists.choices import Choices
from simfuse.methods.learned_lists.held_out import hold_out
from simfuse.methods.learned_lists.scoring import Evidence, all_scores, evidence_of, pair_scores
from simfuse.methods.learned_lists.signal_sums import SignalTable
from simfuse.methods.learned_lists.signal_weights import Weights, learn_weights, without_times
from simfuse.methods.learned_lists.signals import SIGNALS, joint_weights
from simfuse.methods.learned_lists.signals.together import most_links
from simfuse.methods.learned_lists.tables import with_chances
from simfuse.methods.learned_lists.taste import learn_scale
from simfuse.methods.learned_lists.training import SAMPLED_EVENTS, Training
from simfuse.methods.results import Kind, Trace
from simfuse.runtime.executor import blocks_by_cost, map_blocks, together
from simfuse.runtime.jit import Floats, Mask, Positions

_NEGLIGIBLE_SHARE = 0.01  # where no more of the cells are held out, the tables are not learned again
_BOTH_AT_ONCE = 3_000_000  # cells; on more, the memory matters more than the time
_SCORED_AT_ONCE = 50_000  # pairs, and items of their histories
_EXPLAINED_AT_ONCE = 1_000_000  # pairs times the items of their histories
_TABLES, _TABLES_WITH_TIMES = 3, 8  # between items
# What `learn` needs, as measured on simulated data.
_BYTES_PER_CELL, _BYTES_PER_SAMPLED_EVENT, _BYTES_PER_ITEM, _BYTES_PER_LINK = 20, 150, 150, 8


_kept: WeakKeyDictionary[Interactions, tuple[Learned, Aim, tuple[Choices, list[Evidence]]]] = (
    WeakKeyDictionary()
)


class _Asked(NamedTuple):
    learned: Learned
    histories: Histories
    rows: Positions
    items: Positions


def learn(ratings: Ratings, half_life: float | None) -> Learned:
    """`scale`, `tables` by name, and for each aim `weights` by the signal's name."""
    times = ratings.interactions.times
    scale = learn_scale(ratings, half_life)
    scale["timed"] = times is not None and bool(np.isfinite(times).any())
    scale["moments"] = trends.moments_of(ratings)
    training = Training(scale, ratings.interactions, ratings.users.hashes, ratings.items.hashes)
    scale["pause_steps"] = training.pause_steps() if ratings.schema.dated and scale["timed"] else 0
    weights, training = _weights_and_tables(training)
    if not scale["timed"]:
        weights = without_times(SIGNALS, weights["any"])
    tables = {}
    for signal in SIGNALS:
        weighs = any(np.any(named.get(signal.name, 0)) for named in weights.values())
        if weighs and signal.table_name not in tables and (table := training.once(signal.table)):
            tables[signal.table_name] = with_chances(table, training.item_totals)._asdict()
    usable = {signal.name for signal in SIGNALS if signal.table_name in tables}
    weights = {
        aim: {name: values for name, values in named.items() if name in usable and values.any()}
        for aim, named in weights.items()
    }
    return {"scale": scale, "tables": tables, "weights": weights}


def _weights_and_tables(training: Training) -> tuple[dict[Aim, Weights], Training]:
    """The weights, and the data to take the tables from, which may already hold them."""
    rest, cases = hold_out(training)
    weigh, cells = partial(learn_weights, SIGNALS, rest, cases), len(training.cells.columns)
    if not training.scale["timed"] and len(rest.cells.columns) >= (1 - _NEGLIGIBLE_SHARE) * cells:
        return weigh(), rest
    if cells <= _BOTH_AT_ONCE:
        return together(weigh, partial(_with_tables, training))
    return weigh(), training


def _with_tables(training: Training) -> Training:
    for signal in SIGNALS:
        training.once(signal.table)
    return training


def memory(ratings: Ratings) -> int:
    """About how many bytes `learn` needs, beyond the ratings."""
    sampled = min(len(ratings.interactions.events.columns), SAMPLED_EVENTS)
    tables = _TABLES if ratings.interactions.times is None else _TABLES_WITH_TIMES
    links = most_links(ratings.cells.column_counts(), tables)
    sets_of_tables = 2 if len(ratings) <= _BOTH_AT_ONCE else 1
    return (
        _BYTES_PER_CELL * len(ratings)
        + _BYTES_PER_SAMPLED_EVENT * sampled
        + _BYTES_PER_ITEM * len(ratings.items)
        + sets_of_tables * (_BYTES_PER_LINK * links + joint_weights.memory(ratings.cells))
    )


def rank(learned: Learned, histories: Histories, eligible: Eligible, n: int) -> Lists:
    choices, evidence = _evidence(learned, histories)
    height, width = len(histories), histories.cells.width
    lists = empty_lists(height, n)
    for block, scores in all_scores(evidence, height, width):
        cut(scores, eligible if len(scores) == height else eligible.take(block), lists.take(block))
    lists.lengths[~_answered(evidence, histories)] = 0
    return lists._replace(sources=list_trace.sources(evidence, choices, lists))


def score(learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Floats:
    asked = _Asked(learned, histories, rows, items)
    costs = 1 + (histories.cells.lengths() / np.maximum(np.bincount(rows, minlength=len(histories)), 1))[rows]
    return np.concatenate([[], *_in_blocks(_score_block, asked, costs / _SCORED_AT_ONCE, "Scoring")])


def trace(learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Trace:
    """The parts of `score`: a row for each kind of signal and each of the history's items that adds to it."""
    return _explained(_trace_block, _Asked(learned, histories, rows, items))


def strongest(learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Trace:
    """One row for each pair: its reason."""
    return _explained(_strongest_block, _Asked(learned, histories, rows, items))


def _evidence(learned: Learned, histories: Histories) -> tuple[Choices, list[Evidence]]:
    """One person's is kept while their history lives, since a request may rank, score and explain in turn."""
    if len(histories) > 1:
        return _fresh_evidence(learned, histories)
    kept = _kept.get(histories.interactions)
    if kept is None or kept[0] is not learned or kept[1] != histories.aim:
        kept = _kept[histories.interactions] = learned, histories.aim, _fresh_evidence(learned, histories)
    return kept[2]


def _fresh_evidence(learned: Learned, histories: Histories) -> tuple[Choices, list[Evidence]]:
    aim = histories.aim
    if aim not in learned["weights"] or (
        histories.interactions.times is None and not learned["scale"]["timed"]
    ):
        aim = "any"
    weights, tables = learned["weights"][aim], learned["tables"]
    signals = [signal for signal in SIGNALS if signal.name in weights]
    # With a copy of the interactions, or `_kept` would keep them alive.
    choices = Choices(learned["scale"], replace(histories.interactions))
    if not signals:
        return choices, []
    stacked = np.array([weights[signal.name] for signal in signals])
    return choices, evidence_of(
        signals, [SignalTable(**tables[signal.table_name]) for signal in signals], stacked, choices
    )


def _answered(evidence: list[Evidence], histories: Histories) -> Mask:
    """An empty history is left to the popular list, unless there is a trend to go by."""
    answered = histories.cells.lengths() > 0
    for one in evidence:
        if one.signal.kind == Kind.TRENDING:
            answered |= one.terms.weights.any(1)
    return answered


def _in_blocks[Result](
    task: Callable[[_Asked, slice], Result], asked: _Asked, costs: Floats, label: str
) -> Iterator[Result]:
    """`costs` has each pair's share of a block."""
    return map_blocks(task, asked, blocks_by_cost(costs, 1), label)


def _explained(task: Callable[[_Asked, slice], Trace], asked: _Asked) -> Trace:
    costs = (1 + asked.histories.cells.lengths()[asked.rows]) / _EXPLAINED_AT_ONCE
    if len(costs) and costs.sum() <= 1:
        return task(asked, slice(0, len(costs)))
    return Trace.join(
        [Trace.of(asked.rows[:0], Kind.MODEL, 0), *_in_blocks(task, asked, costs, "Explaining")]
    )


def _only(asked: _Asked, block: slice) -> _Asked:
    """A block of the pairs, with just the histories that it names."""
    learned, histories, rows, items = asked
    if len(histories) == 1:
        return _Asked(learned, histories, rows[block], items[block])
    named, places = np.unique(rows[block], return_inverse=True)
    return _Asked(learned, histories.take(named), places.astype(np.int32), items[block])


def _score_block(asked: _Asked, block: slice) -> Floats:
    learned, histories, rows, items = _only(asked, block)
    _, evidence = _evidence(learned, histories)
    scores = pair_scores(evidence, histories.cells, rows, items)
    return np.where(_answered(evidence, histories)[rows], scores, np.nan)


def _trace_block(asked: _Asked, block: slice) -> Trace:
    learned, histories, rows, items = _only(asked, block)
    choices, evidence = _evidence(learned, histories)
    found = list_trace.every_part(evidence, choices, rows, items)
    found = found.where(_answered(evidence, histories)[rows[found.pair]])
    return found._replace(pair=found.pair + np.int32(block.start))


def _strongest_block(asked: _Asked, block: slice) -> Trace:
    learned, histories, rows, items = _only(asked, block)
    choices, evidence = _evidence(learned, histories)
    found = list_trace.reasons(evidence, choices, rows, items)
    return found._replace(pair=found.pair + np.int32(block.start))

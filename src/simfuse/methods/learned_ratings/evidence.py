"""What the tables say about pairs, before it is weighed."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from simfuse.methods.base import Learned
from simfuse.methods.learned_ratings.joint import joint_estimates
from simfuse.methods.learned_ratings.neighbour_votes import count_votes
from simfuse.methods.learned_ratings.pair_batch import PairBatch
from simfuse.methods.learned_ratings.residuals import Residuals, residuals_of
from simfuse.methods.neighbours.vote_sums import ITEM_TERM, SUPPORT, TERMS, TOTAL, USER_TERM
from simfuse.runtime.jit import Floats, Offsets, Positions, kernel

# The signals, which are weighed and added to `bias`. The votes are in the order of the paper's terms.
OFFSET, USER_BIAS, ITEM_BIAS, CONSENSUS, USER_VOTES, ITEM_VOTES, BOTH_VOTES, JOINT = SIGNALS = range(8)
DAMPINGS = (3e-4, 3e-4, 1e-7)  # for each term, the weight of a vote for 0

# The gates: the circumstances that a signal's weight, and the size of an error, may depend on.
CONSTANT, NEW_USER, NEW_ITEM, _THIN_USER, _THIN_ITEM, _USER_SUPPORT, _ITEM_SUPPORT = range(7)
_USER_SPREAD, _ITEM_SPREAD, _HEIGHT, _HEIGHT_SQUARED, _OUTSIDE_TABLE = range(7, 12)
_GATES = 12
_NEW_COUNT, _THIN_USER_COUNT, _THIN_ITEM_COUNT = 2, 20, 30  # the counts of ratings at which those gates halve
_USUAL_LOG_SUPPORT, _LOG_SUPPORT_RANGE = -3.2, 8.0  # these bring a support's gate to between about -1 and 1

_SIGNAL_COUNT, _TERM_COUNT = len(SIGNALS), len(TERMS)


class RatingEvidence(NamedTuple):
    """A row for each pair. Everything but `bias` is in units of the residuals' spread."""

    bias: Floats  # μ + b_u + b_i
    signals: Floats
    gates: Floats
    counts: Offsets  # of the history's ratings
    sides: Offsets  # how many of the user and the item have ratings


class _ItemFacts(NamedTuple):
    facts: Floats  # a row for each item: bias, count, spread and consensus
    slots: Positions
    mean: float
    unit: float


def evidence_of(tables: Learned, batch: PairBatch, neighbours: bool = True) -> RatingEvidence:
    """Without `neighbours`, only the biases count, and an item may be -1."""
    pairs, residuals = (
        len(batch.items),
        residuals_of(batch.rated, batch.fading, tables["biases"], tables["unit"]),
    )
    if neighbours:
        sums, _ = count_votes(tables, batch, residuals.z)
        joint = joint_estimates(tables, batch, residuals.z)
    else:
        sums, joint = np.zeros((pairs, _TERM_COUNT, 2)), np.zeros(pairs)
    signals, gates = np.empty((pairs, _SIGNAL_COUNT)), np.empty((pairs, _GATES))
    evidence = RatingEvidence(
        np.empty(pairs), signals, gates, np.empty(pairs, np.int64), np.empty(pairs, np.int64)
    )
    items = _ItemFacts(tables["item_facts"], tables["slots"], tables["biases"]["mean"], tables["unit"])
    _fill_evidence(batch, residuals, items, sums, joint, evidence)
    if not neighbours:
        np.minimum(evidence.sides, 1, out=evidence.sides)
    return evidence


def without_users_on_head(evidence: RatingEvidence) -> RatingEvidence:
    """What `evidence_of` would give if the tables' `users_vote_on_head` were off."""
    signals, gates = evidence.signals.copy(), evidence.gates.copy()
    on_head = gates[:, _OUTSIDE_TABLE] == 0
    signals[on_head, USER_VOTES] = signals[on_head, BOTH_VOTES] = 0
    gates[on_head, _USER_SUPPORT] = (np.log(DAMPINGS[USER_TERM]) - _USUAL_LOG_SUPPORT) / _LOG_SUPPORT_RANGE
    return evidence._replace(signals=signals, gates=gates)


def joined[Columns: tuple[Any, ...]](parts: Iterable[Columns]) -> Columns:
    """Named tuples of arrays, end to end."""
    first, *others = parts
    return type(first)(*map(np.concatenate, zip(first, *others, strict=True)))


@kernel
def _fill_evidence(
    batch: PairBatch,
    residuals: Residuals,
    items: _ItemFacts,
    sums: Floats,
    joint: Floats,
    evidence: RatingEvidence,
) -> None:
    """A kernel, since for the ten pairs of a list the calls to NumPy would cost more than the votes."""
    signals, gates = evidence.signals, evidence.gates
    for row in range(len(batch.own)):
        count = batch.rated.starts[row + 1] - batch.rated.starts[row]
        user_bias, spread = residuals.biases[row], residuals.spreads[row]
        for pair in range(batch.pair_starts[row], batch.pair_starts[row + 1]):
            item = batch.items[pair]
            item_bias, item_count = items.facts[item, 0], items.facts[item, 1]
            item_spread, consensus = items.facts[item, 2], items.facts[item, 3]
            evidence.bias[pair] = items.mean + (user_bias + item_bias)
            evidence.counts[pair], evidence.sides[pair] = count, int(count > 0) + int(item_count > 0)

            signals[pair, OFFSET] = 1
            signals[pair, USER_BIAS] = user_bias / items.unit
            signals[pair, ITEM_BIAS] = item_bias / items.unit
            signals[pair, CONSENSUS] = consensus
            for term in range(_TERM_COUNT):
                mean_vote = sums[pair, term, TOTAL] / (sums[pair, term, SUPPORT] + DAMPINGS[term])
                signals[pair, USER_VOTES + term] = mean_vote * spread
            signals[pair, JOINT] = joint[pair] * spread

            gates[pair, CONSTANT] = 1
            gates[pair, NEW_USER] = _NEW_COUNT / (count + _NEW_COUNT)
            gates[pair, NEW_ITEM] = _NEW_COUNT / (item_count + _NEW_COUNT)
            gates[pair, _THIN_USER] = _THIN_USER_COUNT / (count + _THIN_USER_COUNT)
            gates[pair, _THIN_ITEM] = _THIN_ITEM_COUNT / (item_count + _THIN_ITEM_COUNT)
            for term in range(USER_TERM, ITEM_TERM + 1):
                log_support = np.log(sums[pair, term, SUPPORT] + DAMPINGS[term])
                gates[pair, _USER_SUPPORT + term] = (log_support - _USUAL_LOG_SUPPORT) / _LOG_SUPPORT_RANGE
            gates[pair, _USER_SPREAD] = np.log(spread)
            gates[pair, _ITEM_SPREAD] = np.log(item_spread)
            # Near either end of the scale a rating has less room to move.
            height = np.tanh(((user_bias + item_bias) / items.unit + joint[pair]) / 2)
            gates[pair, _HEIGHT], gates[pair, _HEIGHT_SQUARED] = height, height * height
            gates[pair, _OUTSIDE_TABLE] = item < 0 or items.slots[item] < 0

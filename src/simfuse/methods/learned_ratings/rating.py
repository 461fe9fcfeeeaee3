"""The default model's predicted ratings: `bias`, plus sources weighed by what held-out ratings say of them.

docs/default-model-ratings.md has the formulas.
"""

import numpy as np

from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.methods.base import Learned
from simfuse.methods.fading import cell_fading, learn_clock
from simfuse.methods.learned_ratings.evidence import Asked, evidence_of, joined
from simfuse.methods.learned_ratings.item_table import head_size
from simfuse.methods.learned_ratings.rating_tables import from_latest, learn_tables
from simfuse.methods.learned_ratings.rating_trace import trace_of
from simfuse.methods.learned_ratings.rating_weights import (
    error_range,
    learn_weights,
    source_weights,
)
from simfuse.methods.results import Estimates, Source, Trace
from simfuse.methods.similar_items.user_index import shuffled
from simfuse.runtime.executor import map_blocks
from simfuse.runtime.jit import Floats, Positions

_FEW_PAIRS = 256  # not worth splitting into blocks


def learn(ratings: Ratings, half_life: float | None) -> Learned:
    clock = learn_clock(ratings.interactions, half_life)
    fading = cell_fading(clock, ratings.interactions, ratings.rated)
    order = shuffled(ratings.users.hashes)
    weights = learn_weights(ratings.rated, fading, half_life is not None, order)
    return learn_tables(ratings.rated, fading, half_life is not None, order) | {
        "clock": clock,
        "weights": weights,
    }


def rate(learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Estimates:
    """Every pair gets a value and an 80% interval: `bias`, where the user or the item has no ratings."""
    asked = _asked(learned, histories, rows, items)
    if len(rows) <= _FEW_PAIRS:
        return _estimates(learned, asked, neighbours=True)
    return joined(map_blocks(_rate_block, (learned, asked), asked.blocks(), "Predicting"))


def fall_back(learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Estimates:
    """`bias` and its interval. An item may be -1: unknown."""
    return _estimates(learned, _asked(learned, histories, rows, items), neighbours=False)


def time_effects(
    learned: Learned, histories: Histories, rows: Positions, items: Positions, times: Floats
) -> Floats:
    """What to add to each predicted rating, given when it is asked about."""
    return np.zeros(len(rows))


def trace(learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Trace:
    """The biases, neighbours and ratings whose contributions sum to `rate`."""
    return trace_of(learned, _asked(learned, histories, rows, items))


def memory(ratings: Ratings) -> int:
    """About how many bytes `learn` needs, beyond the ratings."""
    return 38 * len(ratings) + 10 * head_size(ratings.rated) ** 2


def _asked(learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Asked:
    fading = cell_fading(learned["clock"], histories.interactions, histories.rated)
    if learned["clock"]["half_life"]:
        fading = from_latest(histories.rated, fading)
    return Asked(histories.rated, fading, histories.own, histories.hidden, rows, items)


def _rate_block(shared: tuple[Learned, Asked], block: tuple[slice, slice]) -> Estimates:
    learned, asked = shared
    return _estimates(learned, asked.take(*block), neighbours=True)


def _estimates(learned: Learned, asked: Asked, neighbours: bool) -> Estimates:
    evidence, weights, unit = evidence_of(learned, asked, neighbours), learned["weights"], learned["unit"]
    corrections = np.einsum("ps,ps->p", source_weights(weights, evidence), evidence.sources)
    value = evidence.bias + unit * corrections
    low, high = value + unit * error_range(weights, evidence)
    source = np.full(len(value), Source.GLOBAL_MEAN, np.uint8)
    source[(asked.items >= 0) | (evidence.counts > 0)] = Source.BIAS
    source[evidence.sides == 2] = Source.MODEL
    return Estimates(value, source, low, high)

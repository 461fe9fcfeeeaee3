"""The default model's predicted ratings: `bias`, plus signals weighed by what held-out ratings say of them.

docs/default-model-ratings.md has the formulas.
"""

import numpy as np

from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.methods.base import Learned, no_time_effects
from simfuse.methods.fading import cell_fading, learn_clock
from simfuse.methods.learned_ratings.evidence import evidence_of, joined
from simfuse.methods.learned_ratings.head_table import head_size
from simfuse.methods.learned_ratings.pair_batch import Block, PairBatch, pair_starts
from simfuse.methods.learned_ratings.rating_tables import Shuffles, learn_tables
from simfuse.methods.learned_ratings.rating_trace import trace_of
from simfuse.methods.learned_ratings.rating_weights import learn_weights, weighed
from simfuse.methods.learned_ratings.residuals import from_latest
from simfuse.methods.learned_ratings.time_effects import nearby_residuals, rating_times, weigh_nearby
from simfuse.methods.results import Estimates, Source, Trace
from simfuse.runtime.executor import map_blocks
from simfuse.runtime.jit import Floats, Positions

_FEW_PAIRS = 256  # not worth splitting into blocks
_SOURCE_BY_SIDES = np.array([Source.GLOBAL_MEAN, Source.BIAS, Source.MODEL], np.uint8)


def learn(ratings: Ratings, half_life: float | None) -> Learned:
    clock, fades = learn_clock(ratings.interactions, half_life), half_life is not None
    fading, shuffles = cell_fading(clock, ratings.interactions, ratings.rated), Shuffles.of(ratings)
    weights, head_table = learn_weights(ratings, fading, fades, shuffles)
    return learn_tables(ratings.rated, fading, fades, shuffles, head_table) | weights | {"clock": clock}


def rate(learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Estimates:
    """Every pair gets a value and an 80% interval: `bias`, where the user or the item has no ratings."""
    batch = _batch(learned, histories, rows, items)
    if len(rows) <= _FEW_PAIRS:
        return _estimates(learned, batch, neighbours=True)
    return joined(map_blocks(_rate_block, (learned, batch), batch.blocks(), "Predicting"))


def fall_back(learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Estimates:
    """`bias` and its interval. An item may be -1: unknown."""
    return _estimates(learned, _batch(learned, histories, rows, items), neighbours=False)


def time_effects(
    learned: Learned, histories: Histories, rows: Positions, items: Positions, times: Floats
) -> Floats:
    """Two rows: what each pair's time adds to its rating, and what it multiplies its interval's width by."""
    weights = learned["weights"]["times"]
    if histories.interactions.times is None or not weights.any():
        return no_time_effects(len(rows))
    batch = _batch(learned, histories, rows, items)
    nearby = nearby_residuals(learned, batch, rating_times(histories.interactions), times)
    return weigh_nearby(weights, nearby, learned["unit"])


def trace(learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Trace:
    """The biases, neighbours and ratings whose contributions sum to `rate`."""
    return trace_of(learned, _batch(learned, histories, rows, items))


def memory(ratings: Ratings) -> int:
    """About how many bytes `learn` needs beyond the ratings: so much a rating, an item, a user and a cell of K."""
    sides = 200 * len(ratings.items) + 160 * len(ratings.users)
    return 38 * len(ratings) + sides + 10 * head_size(ratings.rated) ** 2


def _batch(learned: Learned, histories: Histories, rows: Positions, items: Positions) -> PairBatch:
    rated = histories.rated
    fading = cell_fading(learned["clock"], histories.interactions, rated)
    if learned["clock"]["half_life"]:
        fading = from_latest(rated, fading)
    starts = pair_starts(rows, len(histories))
    return PairBatch(
        rated, fading, histories.own, histories.hidden, starts, np.require(items, np.int32, ["C", "W"])
    )


def _rate_block(shared: tuple[Learned, PairBatch], block: Block) -> Estimates:
    learned, batch = shared
    return _estimates(learned, batch.take(*block), neighbours=True)


def _estimates(learned: Learned, batch: PairBatch, neighbours: bool) -> Estimates:
    evidence = evidence_of(learned, batch, neighbours)
    value, low, high = weighed(learned["weights"], evidence, learned["unit"])
    source = _SOURCE_BY_SIDES[evidence.sides]
    if not neighbours:  # an item that is known but unrated has a bias too, of 0
        source[batch.items >= 0] = Source.BIAS
    return Estimates(value, source, low, high)

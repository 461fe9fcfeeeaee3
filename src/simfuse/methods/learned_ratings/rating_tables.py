"""What the signals of a predicted rating read: residuals, an index of raters, and the item table."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse
from simfuse.data.ratings import Ratings
from simfuse.methods.base import Learned
from simfuse.methods.baseline import learn_biases
from simfuse.methods.learned_ratings.head_table import SHRINKAGE, HeadTable, head_size, learn_head_table
from simfuse.methods.learned_ratings.residuals import from_latest, residuals_of
from simfuse.methods.similar_items.user_index import shuffled, transposed_sample
from simfuse.methods.summary import descending
from simfuse.runtime.jit import Floats, Indices, Values

MOST_RATERS = 500  # of an item, among whom its similar users are found

_DAMPING = 5.0  # ratings
_TRUST_POWER = 0.25  # of a user's similarity, which is later raised to the fourth power
_TOO_FEW_TO_JUDGE = 15  # ratings
# A user loses trust by the product of two things: how far their log spread exceeds the median by more than
# `_USUAL_LOG_SPREAD`, and how far the log odds that they follow the items' biases fall short of `_SURE_LOG_ODDS`.
_USUAL_LOG_SPREAD, _SURE_LOG_ODDS, _DISTRUST_RATE, _LEAST_LOG_TRUST = 0.15, 2.0, 5.0, -7.0


class Shuffles(NamedTuple):
    """Users and items in the order of their ids' hashes, which decides samples and ties."""

    users: Indices
    items: Indices

    @classmethod
    def of(cls, ratings: Ratings) -> Shuffles:
        return cls(shuffled(ratings.users.hashes), shuffled(ratings.items.hashes))


def learn_tables(
    rated: Sparse, fading: Values, fades: bool, shuffles: Shuffles, head_table: HeadTable | None = None
) -> Learned:
    """The ratings are kept as they are, and not as residuals too, so that a model file holds them once."""
    biases = _faded_biases(rated, fading) if fades else learn_biases(rated, _DAMPING)
    own_fading = from_latest(rated, fading) if fades else fading
    unit = _unit(rated, own_fading, biases)
    residuals, biases["user"], spreads = residuals_of(rated, own_fading, biases, unit)
    trust = _trust(rated, biases["item"], spreads * unit)
    weights = np.repeat(trust.astype(np.float32), rated.lengths()) * fading
    counts = _column_sums(rated, weights)
    squares = _column_sums(rated, weights * residuals.values**2)
    precisions = np.repeat((1 / spreads).astype(np.float32), rated.lengths()) * weights
    consensus = _column_sums(rated, precisions * residuals.values)
    del precisions
    if head_table is None:
        head = shuffles.items[descending(counts[shuffles.items])[: head_size(rated)]]
        head_table = learn_head_table(residuals, weights, head, counts, squares)
    by_item = transposed_sample(residuals, shuffles.users, MOST_RATERS)
    rater_fading = np.empty(0, np.float32)
    if fades:
        rater_fading = transposed_sample(rated.with_values(fading), shuffles.users, MOST_RATERS).values
    user_scales = trust**_TRUST_POWER / np.sqrt(rated.lengths() + _DAMPING)
    item_spreads = np.sqrt((squares + SHRINKAGE) / (counts + SHRINKAGE))
    facts = biases["item"], counts, item_spreads, consensus / (counts + _DAMPING)
    return head_table._asdict() | {
        "biases": biases,
        "unit": unit,
        "trust": trust.astype(np.float32),
        "by_user": rated,
        "user_centres": (biases["mean"] + biases["user"]).astype(np.float32),
        "item_biases": biases["item"].astype(np.float32),
        "residual_scales": (1 / (unit * spreads)).astype(np.float32),
        "by_item": by_item,
        "user_order": shuffles.users,
        "user_places": np.argsort(shuffles.users).astype(np.uint32),
        "most_raters": MOST_RATERS,
        "users_vote_on_head": True,
        "rater_fading": rater_fading,
        "rater_scales": user_scales[shuffles.users].astype(np.float32),
        "item_scales": (1 / np.sqrt(by_item.lengths() + _DAMPING)).astype(np.float32),
        # Bias, count, spread and consensus. The extra last row is what an unknown item, -1, looks up.
        "item_facts": np.vstack([np.column_stack(facts), [0, 0, 1, 0]]),
    }


def _faded_biases(rated: Sparse, fading: Values) -> Learned:
    """An item's bias is drawn towards that of all time, which so stands until newer ratings outweigh it."""
    biases = learn_biases(rated, _DAMPING)
    above = (rated.values - biases["mean"] - np.repeat(biases["user"], rated.lengths())) * fading
    totals = _column_sums(rated, above) + _DAMPING * biases["item"]
    item = totals / (_column_sums(rated, fading) + _DAMPING)
    return biases | {"item": item, "previous_item": item}


def _unit(rated: Sparse, fading: Values, biases: Learned) -> float:
    """The spread of the residuals, or 1 if the ratings are all the same."""
    if len(rated.values) == 0 or rated.values.min() == rated.values.max():
        return 1.0
    width = float(rated.values.max()) - float(rated.values.min())
    residuals, _, spreads = residuals_of(rated, fading, biases, width)
    squares = residuals.with_values(residuals.values**2).row_means() * spreads**2
    return width * max(float(np.sqrt(np.nansum(squares * rated.lengths()) / len(rated.values))), 1e-6)


def _trust(rated: Sparse, item_biases: Floats, spreads: Floats) -> Floats:
    """1, unless a user is unusually erratic and their ratings neither follow nor oppose the item biases."""
    lengths = rated.lengths()
    judged = lengths > _TOO_FEW_TO_JUDGE
    if not judged.any():
        return np.ones(rated.height)
    expected = item_biases.astype(np.float32)[rated.columns]
    expected -= np.repeat(rated.with_values(expected).row_means().astype(np.float32), lengths)
    covariance = rated.with_values(expected * rated.values).row_means()
    variance = rated.with_values(expected * expected).row_means()
    log_odds = lengths * (np.abs(covariance) - variance / 2) / spreads**2  # of a slope of ±1, against 0
    erratic = np.maximum(np.log(spreads / np.median(spreads[judged])) - _USUAL_LOG_SPREAD, 0)
    log_trust = np.clip(_DISTRUST_RATE * erratic * (log_odds - _SURE_LOG_ODDS), _LEAST_LOG_TRUST, 0)
    return np.exp(np.where(judged, log_trust, 0))


def _column_sums(matrix: Sparse, values: NDArray[np.floating]) -> Floats:
    return matrix.with_values(values).column_sums()

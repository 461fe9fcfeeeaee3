"""What the sources of a predicted rating read: residuals, an index of raters, and the item table."""

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse
from simfuse.methods.base import Learned
from simfuse.methods.baseline import learn_biases
from simfuse.methods.learned_ratings.item_table import SHRINKAGE, learn_item_table
from simfuse.methods.learned_ratings.residuals import Centre, standardise
from simfuse.methods.similar_items.user_index import SAMPLED_USERS, transposed_sample
from simfuse.runtime.jit import Floats, Indices, Values

_DAMPING = 5.0
_TOO_FEW_TO_JUDGE = 15


def learn_tables(rated: Sparse, fading: Values, fades: bool, order: Indices) -> Learned:
    """`order` is that in which users are sampled."""
    biases = learn_biases(rated, _DAMPING)
    if fades:
        above = (rated.values - biases["mean"] - np.repeat(biases["user"], rated.lengths())) * fading
        # Drawn towards the bias of all time, which so stands until newer ratings outweigh it.
        item = (_column_sums(rated, above) + _DAMPING * biases["item"]) / (
            _column_sums(rated, fading) + _DAMPING
        )
        biases |= {"item": item, "previous_item": item}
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
    slots, table = learn_item_table(residuals, weights, counts, squares)
    by_item = transposed_sample(residuals, order, SAMPLED_USERS)
    rater_fading = np.empty(0, np.float32)
    if fades:
        rater_fading = transposed_sample(rated.with_values(fading), order, SAMPLED_USERS).values
    item_spreads = np.sqrt((squares + SHRINKAGE) / (counts + SHRINKAGE))
    facts = biases["item"], counts, item_spreads, consensus / (counts + _DAMPING)
    return {
        "biases": biases,
        "unit": unit,
        "trust": trust,
        "user_centres": (biases["mean"] + biases["user"]).astype(np.float32),
        "residual_scales": (1 / (unit * spreads)).astype(np.float32),
        "ratings": rated.values,
        "by_user": residuals,
        "by_item": by_item,
        "most_raters": SAMPLED_USERS,
        "rater_fading": rater_fading,
        "user_scales": (trust**0.25 / np.sqrt(rated.lengths() + _DAMPING)).astype(np.float32),
        "item_scales": (1 / np.sqrt(by_item.lengths() + _DAMPING)).astype(np.float32),
        # Bias, count, spread and consensus. The extra last row is what an unknown item, -1, looks up.
        "item_facts": np.vstack([np.column_stack(facts), [0, 0, 1, 0]]),
        "slots": slots,
        "table": table,
    }


def residuals_of(
    rated: Sparse, fading: Values, biases: Learned, unit: float
) -> tuple[Sparse, Floats, Floats]:
    """Standardised residuals, with each row's bias and its spread in units."""
    centre = Centre(biases["mean"], biases["item"], biases["previous_item"], biases["damping"], unit)
    residuals, row_biases, spreads = (
        np.empty_like(rated.values),
        np.empty(rated.height),
        np.empty(rated.height),
    )
    standardise(rated, fading, centre, residuals, row_biases, spreads)
    return rated.with_values(residuals), row_biases, spreads


def from_latest(rated: Sparse, fading: Values) -> Values:
    """Fading counted back from each row's latest rating, so that someone who was away keeps their taste."""
    lengths = rated.lengths()
    latest = np.maximum.reduceat(fading, rated.starts[:-1][lengths > 0])
    return np.asarray(fading / np.repeat(latest, lengths[lengths > 0]))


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
    erratic = np.maximum(np.log(spreads / np.median(spreads[judged])) - 0.15, 0)
    return np.exp(np.where(judged, np.clip(5 * erratic * (log_odds - 2), -7, 0), 0))


def _column_sums(matrix: Sparse, values: NDArray[np.floating]) -> Floats:
    return matrix.with_values(values).column_sums()

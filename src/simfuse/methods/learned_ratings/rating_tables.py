"""What the sources of a predicted rating read: residuals, an index of raters, and the item table."""

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.product import column_products
from simfuse.arrays.sparse import Sparse, starts_of
from simfuse.methods.base import Learned
from simfuse.methods.baseline import learn_biases
from simfuse.methods.learned_ratings.neighbour_votes import TABLE_STEP
from simfuse.methods.learned_ratings.residuals import Centre, fill_index, standardise
from simfuse.methods.summary import descending
from simfuse.runtime.executor import blocks_of
from simfuse.runtime.jit import Floats, Positions, Values

MOST_RATERS = 1000
LARGEST_HEAD = 4096
_TABLE_CELLS_PER_RATING = 32
_SHRINKAGE = 40.0  # ratings' worth added to an item's norm, so that a rare item's cosines are small
_DAMPING = 5.0
_TOO_FEW_TO_JUDGE = 15


def head_size(rated: Sparse) -> int:
    """How many of the most rated items the dense table covers."""
    return min(rated.width, LARGEST_HEAD, int(np.sqrt(_TABLE_CELLS_PER_RATING * len(rated.values))))


def learn_tables(rated: Sparse, fading: Values, fades: bool) -> Learned:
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
    slots, table = _item_table(residuals, weights, counts, squares)
    by_item = _index(residuals)
    item_spreads = np.sqrt((squares + _SHRINKAGE) / (counts + _SHRINKAGE))
    facts = biases["item"], counts, item_spreads, consensus / (counts + _DAMPING)
    return {
        "biases": biases,
        "unit": unit,
        "trust": trust,
        "ratings": rated.values,
        "by_user": residuals,
        "by_item": by_item,
        "most_raters": MOST_RATERS,
        "rater_fading": _index(rated.with_values(fading)).values if fades else np.empty(0, np.float32),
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


def _index(by_user: Sparse) -> Sparse:
    """Up to `MOST_RATERS` for each item. All items prefer the same users, whose rows so stay whole."""
    starts = starts_of(np.minimum(by_user.column_counts(), MOST_RATERS))
    by_item = Sparse(
        starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32), by_user.height
    )
    order = np.random.default_rng(0).permutation(by_user.height).astype(np.uint32)
    fill_index(by_user, order, by_item, starts.copy())
    return by_item


def _item_table(
    residuals: Sparse, weights: Values, counts: Floats, squares: Floats
) -> tuple[Positions, NDArray[np.int16]]:
    """Each item's row or -1, and K over the head."""
    head = np.sort(descending(counts)[: head_size(residuals)])
    slots = np.full(residuals.width, -1, np.int32)
    slots[head] = np.arange(len(head))
    inside = (slots >= 0)[residuals.columns]
    kept, roots = residuals.where(inside), np.sqrt(weights[inside])
    kept = Sparse(kept.starts, slots.astype(np.uint32)[kept.columns], kept.values * roots, len(head))
    agreement = _cosines(kept, squares[head] + _SHRINKAGE)
    overlap = _cosines(kept.with_values(roots), counts[head] + 1)
    table = np.empty(overlap.shape, np.int16)
    for rows in blocks_of(len(head), 32):
        c, o = agreement[rows], overlap[rows]
        table[rows] = np.rint((0.5 * c + 1.5 * o + 5 * c * o) / TABLE_STEP)
    return slots, table


def _cosines(by_user: Sparse, squares: Floats) -> Values:
    return column_products(by_user, 1 / np.sqrt(squares))

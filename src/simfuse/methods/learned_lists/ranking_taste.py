"""What each cell says of a person's taste, from its rating, its strength and its age."""

from typing import NamedTuple

import numpy as np

from simfuse.arrays.cell_weights import pool
from simfuse.arrays.sparse import Sparse
from simfuse.data.interactions import Interactions
from simfuse.data.ratings import Ratings
from simfuse.methods import fading
from simfuse.methods.base import Learned
from simfuse.runtime.jit import Values

_LIKING_SLOPE = 1.5  # the weight gained from the bottom of the scale to the top
_LEAST_LIKING = 0.1  # even a bad rating shows what a person chooses
_MOST_LIKING = 2.5  # on clicks, however strong
_MEAN_DAMPING = 5
_DISLIKED_BELOW, _HATED_BELOW = 0.25, 0.125  # places on the scale, from 0 to 1


class Taste(NamedTuple):
    """A number for each cell."""

    fade: Values
    liking: Values  # about 1 for an ordinary cell
    dislike: Values  # from 0 to 1
    repeats: Values  # the doublings of an ordinary event that the cell holds


def learn_scale(ratings: Ratings, half_life: float | None) -> Learned:
    """The clock, and the rating scale or the size of an ordinary event."""
    clock = fading.learn_clock(ratings.interactions, half_life)
    if not ratings.explicit:
        sizes = ratings.interactions.events.values
        sizes = sizes[sizes > 0]
        return clock | {"ordinary": float(np.median(sizes)) if len(sizes) else 1.0}
    values = ratings.rated.values if len(ratings.rated.values) else np.zeros(1)
    top = float(values.max())
    bottom = min(float(values.min()), top / 5)  # in a file of fours and fives, four is no dislike
    if bottom == top:
        bottom = top - 1
    mean = (float(values.mean(dtype=np.float64)) - bottom) / (top - bottom)
    return clock | {"bottom": bottom, "range": top - bottom, "mean": mean}


def taste_of(scale: Learned, interactions: Interactions) -> Taste:
    cells = interactions.cells
    fade = fading.cell_fading(scale, interactions, cells)
    nothing = np.zeros(len(fade), np.float32)
    if interactions.explicit:
        return Taste(fade, *_from_ratings(scale, cells), nothing)
    # An event is worth from 0.5 to 3 ordinary ones, however small or large it is.
    sizes = interactions.events.values
    worth = np.where(sizes > 0, 3 - 10 / (np.abs(sizes) / scale["ordinary"] + 4), 0)
    worth *= fading.event_fading(scale, interactions)
    strength = pool(interactions.events, worth, cells, True) / fade
    liking = _MOST_LIKING * strength / (strength + _MOST_LIKING - 1)
    return Taste(fade, liking, nothing, np.log2(np.maximum(strength, 1)))


def _from_ratings(scale: Learned, cells: Sparse) -> tuple[Values, Values]:
    """Liking is a rating's height above the person's mean; dislike, its nearness to the bottom."""
    places = ((cells.values - scale["bottom"]) / scale["range"]).clip(0, 1)
    unrated = np.isnan(places)
    heights = places - scale["mean"]
    heights[unrated] = 0
    lengths = cells.lengths()
    means = cells.with_values(heights).row_means() * lengths / (lengths + _MEAN_DAMPING)
    heights -= np.repeat(means.astype(np.float32), lengths)
    heights[unrated] = 0
    dislike = np.minimum(np.fmax((_DISLIKED_BELOW - places) / (_DISLIKED_BELOW - _HATED_BELOW), 0), 1)
    return np.maximum((1 + _LIKING_SLOPE * heights) * (1 - dislike), _LEAST_LIKING), dislike

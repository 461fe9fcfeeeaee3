"""What each cell says of a person's taste, from its rating, its strength and its age."""

from typing import NamedTuple

import numpy as np

from simfuse.arrays.cell_weights import pool
from simfuse.arrays.sparse import Sparse, span
from simfuse.data.interactions import Interactions
from simfuse.data.ratings import Ratings
from simfuse.methods import fading
from simfuse.methods.base import Learned
from simfuse.runtime.jit import Values, kernel

_LIKING_SLOPE = 1.5  # the weight gained from the bottom of the scale to the top
_LEAST_LIKING = 0.1  # even a bad rating shows what a person chooses
_MOST_LIKING = 2.5  # on clicks, however strong
_MEAN_DAMPING = 5  # ratings
_DISLIKED_BELOW, _HATED_BELOW = 0.45, 0.125  # places on the scale, from 0 to 1
# A scale reaches down this far at least: among fours and fives, four is no dislike.
_LOWEST_SHARE_OF_TOP = 0.2
_NONE = np.empty(0, np.float32)


class Taste(NamedTuple):
    """A number for each cell."""

    fade: Values  # 1 without a half-life
    liking: Values  # about 1 for an ordinary cell
    dislike: Values  # from 0 to 1, and above 0 for every low rating
    strength: Values  # on clicks: how many ordinary events the cell holds
    height: Values  # on ratings: how far above the person's mean, as a share of the scale; 0 if it is unrated


def learn_scale(ratings: Ratings, half_life: float | None) -> Learned:
    """The clock that fades events, and the rating scale or the size of an ordinary event."""
    clock = fading.learn_clock(ratings.interactions, half_life)
    if not ratings.explicit:
        sizes = ratings.interactions.events.values
        sizes = sizes[sizes > 0]
        return clock | {"ordinary": float(np.median(sizes)) if len(sizes) else 1.0}
    values = ratings.rated.values if len(ratings.rated.values) else np.zeros(1)
    top = float(values.max())
    bottom = min(float(values.min()), _LOWEST_SHARE_OF_TOP * top)
    if bottom == top:
        bottom = top - 1
    mean = (float(values.mean(dtype=np.float64)) - bottom) / (top - bottom)
    scale = clock | {"bottom": bottom, "range": top - bottom, "mean": mean}
    cells = ratings.cells
    heights = cells.with_values(taste_of(scale, ratings.interactions).height)
    item_heights = heights.column_sums() / (cells.column_counts() + _MEAN_DAMPING)
    low_share = float(np.mean(values < bottom + _DISLIKED_BELOW * (top - bottom)))
    return scale | {"item_heights": item_heights.astype(np.float32), "low_share": low_share}


def taste_of(scale: Learned, interactions: Interactions) -> Taste:
    cells = interactions.cells
    fade = fading.cell_fading(scale, interactions, cells)
    if interactions.explicit:
        taste = Taste(fade, np.empty_like(fade), np.empty_like(fade), _NONE, np.empty_like(fade))
        _read_ratings(cells, scale["bottom"], scale["range"], scale["mean"], taste)
        return taste
    # An event is worth from 0.5 to 3 ordinary ones, however small or large it is.
    sizes = interactions.events.values
    worth = np.where(sizes > 0, 3 - 10 / (np.abs(sizes) / scale["ordinary"] + 4), 0)
    worth *= fading.event_fading(scale, interactions)
    strength = pool(interactions.events, worth, cells, True) / fade
    liking = _MOST_LIKING * strength / (strength + _MOST_LIKING - 1)
    return Taste(fade, liking, np.zeros(len(fade), np.float32), strength, _NONE)


@kernel
def _read_ratings(cells: Sparse, bottom: float, extent: float, mean: float, taste: Taste) -> None:
    """A kernel, since for one history the calls to NumPy would cost more than the list."""
    for row in range(len(cells.starts) - 1):
        total = 0.0
        for cell in span(cells.starts, row):
            taste.height[cell] = taste.dislike[cell] = 0
            if not np.isnan(cells.values[cell]):
                place = min(max((cells.values[cell] - bottom) / extent, 0.0), 1.0)
                dislike = (_DISLIKED_BELOW - place) / (_DISLIKED_BELOW - _HATED_BELOW)
                taste.height[cell], taste.dislike[cell] = place - mean, min(max(dislike, 0.0), 1.0)
                total += place - mean
        own_mean = total / (cells.starts[row + 1] - cells.starts[row] + _MEAN_DAMPING)
        for cell in span(cells.starts, row):
            if not np.isnan(cells.values[cell]):
                taste.height[cell] -= own_mean
            liking = (1 + _LIKING_SLOPE * taste.height[cell]) * (1 - taste.dislike[cell])
            taste.liking[cell] = max(liking, _LEAST_LIKING)


def places(scale: Learned, cells: Sparse) -> Values:
    """Each rating's place on the scale, from 0 to 1."""
    return np.asarray(np.minimum(np.maximum((cells.values - scale["bottom"]) / scale["range"], 0), 1))

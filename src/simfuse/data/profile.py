"""What is in a set of ratings: the figures that `simfuse inspect` reports."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse
from simfuse.data.ratings import Ratings, as_written
from simfuse.runtime.executor import ceil_div

COLD = 5  # a user or an item with fewer ratings than this is cold
_SHOWN_ROWS = 5
_MOST_BARS = 21
_SAMPLED_USERS = 1000
_MOST_SAMPLED_ENTRIES = 200_000


def profile(ratings: Ratings) -> dict[str, Any]:
    """JSON values only. `ratings` counts pairs, without those that are seen but not rated."""
    cells = ratings.rated if ratings.explicit else ratings.cells
    per_user, per_item = ratings.cells.lengths(), ratings.cells.column_counts()
    popular = np.sort(per_item)[::-1].cumsum() / len(ratings)
    times = pl.Series(
        [] if ratings.interactions.times is None else ratings.interactions.times, dtype=pl.Float64
    )
    return {
        "users": len(ratings.users),
        "items": len(ratings.items),
        "ratings": len(cells.values),
        "mean": float(cells.values.mean(dtype=np.float64)),
        "feedback": ratings.feedback,
        "lowest": as_written(cells.values.min()),
        "highest": as_written(cells.values.max()),
        "sparsity": 1 - len(ratings) / (len(per_user) * len(per_item)),
        "first_time": _moment(times.min()),
        "last_time": _moment(times.max()),
        "per_user": _spread(per_user),
        "per_item": _spread(per_item),
        "cold_users": float((per_user < COLD).mean()),
        "cold_items": float((per_item < COLD).mean()),
        "long_tail": {
            f"top_{percent}_percent": float(popular[ceil_div(len(popular) * percent, 100) - 1])
            for percent in (1, 10, 20)
        },
        "overlap": _overlap(ratings.cells),
        "histogram": _histogram(cells.values, ratings.explicit),
        "sample": _sample(ratings),
        "reading": ratings.reading,
    }


def _sample(ratings: Ratings) -> list[dict[str, Any]]:
    """A few events from across the data, as they were understood."""
    interactions, catalogue, rows = ratings.interactions, ratings.catalogue, []
    events = interactions.events
    for entry in np.unique(np.linspace(0, len(events.columns) - 1, _SHOWN_ROWS).astype(np.int64)):
        item, value = ratings.items.take(events.columns[[entry]]), events.values[entry]
        user = ratings.users[int(events.starts.searchsorted(entry, "right")) - 1]
        row: dict[str, Any] = {"user": user, "item": item[0]}
        if catalogue is not None and catalogue.has_titles:
            row["title"] = catalogue.column("title", item)[0]
        row["rating" if ratings.explicit else "strength"] = None if np.isnan(value) else as_written(value)
        if interactions.times is not None:
            time = float(interactions.times[entry])
            row["time"] = None if np.isnan(time) else (ratings.schema.dated and _moment(time)) or time
        if interactions.kinds is not None:
            row["event"] = ratings.schema.event_names[interactions.kinds[entry]] or None
        rows.append(row)
    return rows


def _moment(seconds: Any) -> str | None:
    """Small numbers only put events in order, and are no dates."""
    if seconds is None or not 1e6 < abs(seconds) < 1e11:
        return None
    return str(np.datetime64(int(seconds), "s")) + "Z"


def _spread(counts: NDArray[Any]) -> dict[str, float]:
    return {"least": int(counts.min()), "median": float(np.median(counts)), "most": int(counts.max())}


def _overlap(cells: Sparse) -> dict[str, float] | None:
    """The items that two users share: the exact mean, and from a seeded sample, how often there are any."""
    if cells.height < 2:
        return None
    users = np.random.default_rng(0).permutation(cells.height)[:_SAMPLED_USERS]
    affordable = np.searchsorted(cells.lengths()[users].cumsum(), _MOST_SAMPLED_ENTRIES)
    sample = cells.take(users[: max(int(affordable), 2)])
    seen = sample.with_values(np.ones(len(sample.columns), np.float32)).to_scipy()
    shared = (seen @ seen.T).toarray()[np.triu_indices(sample.height, 1)]
    per_item = cells.column_counts().astype(np.float64)
    return {
        "mean": float((per_item * (per_item - 1)).sum() / (cells.height * (cells.height - 1))),
        "at_least_1": float((shared >= 1).mean()),
        "at_least_5": float((shared >= 5).mean()),
    }


def _histogram(values: NDArray[np.float32], explicit: bool) -> list[dict[str, float]]:
    """A bar for each value if there are few. Otherwise equal ranges of ratings, or doubling strengths."""
    lows, counts = np.unique(values, return_counts=True)
    highs = lows
    if len(lows) > _MOST_BARS:
        numbers = lows.astype(np.float64)
        scale = numbers if explicit else np.floor(np.log2(numbers))
        bars = 10 if explicit else min(scale[-1] - scale[0] + 1, _MOST_BARS)
        span = scale[-1] - scale[0] + (0 if explicit else 1)
        bar = np.minimum((scale - scale[0]) * bars // span, bars - 1)
        firsts = np.flatnonzero(np.diff(bar, prepend=-1))
        lows, highs, counts = lows[firsts], np.maximum.reduceat(lows, firsts), np.add.reduceat(counts, firsts)
    return [
        {"from": as_written(low), "to": as_written(high), "count": int(count)}
        for low, high, count in zip(lows, highs, counts, strict=True)
    ]

"""What the values mean: ratings, strengths, or a marker for no rating."""

import re
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.data import column_names
from simfuse.data.coded import Coded, Complain
from simfuse.data.interactions import Feedback
from simfuse.data.options import ReadOptions
from simfuse.data.schema import Schema
from simfuse.errors import SimfuseError, option
from simfuse.io.values import fold, parse_numbers

WEIGHED_COLUMN = "strength"  # a column of this name holds finished strengths, which no weight multiplies


def parse_values(column: pl.Series, schema: Schema, complain: Complain) -> pl.Series:
    """Float32: null for no rating, and NaN for seen but not rated."""
    numeric: list[tuple[pl.Series, float | None]] = []
    worded: list[tuple[pl.Series, float | None]] = []
    for marker, meaning in schema.markers.items():
        number = pl.Series([marker.replace(",", ".")]).cast(pl.Float32, strict=False)
        if number.is_finite().any():
            numeric.append((number, meaning))
        else:
            found = (fold(column).fill_null("") == marker.strip().lower()).fill_null(False)
            worded.append((found, meaning))
            column = column.zip_with(~found, column.clear(len(column)))
    values = parse_numbers(column, schema.decimal, complain)
    for found, meaning in worded + [(values == number, meaning) for number, meaning in numeric]:
        values = pl.select(pl.when(found).then(pl.lit(meaning, pl.Float32)).otherwise(values)).to_series()
    return values


def find_feedback(values: Coded, name: str, options: ReadOptions, where: str) -> tuple[Feedback, list[str]]:
    """Ratings or strengths, and what the user should know about that choice."""
    named = column_names.kind_of_value(name)
    if options.feedback == "implicit" or (not options.feedback and named == "strength"):
        return "implicit", []
    levels, counts = values.histogram()
    stated = options.feedback == "explicit" or bool(options.unrated)
    if not stated and levels.tolist() == [1]:
        return "implicit", ["Every value is 1, so the rows are read as clicks."]
    marker = _find_marker(levels, counts)
    counted = _look_like_counts(levels, counts, named_rating=named == "rating")
    if counted and not stated and (marker is None or not _is_nines(levels[-1])):
        return "implicit", [
            f"The values look like counts; if they are ratings, give {option('feedback', 'explicit')}."
        ]
    if marker is not None:
        shown = int(marker) if marker.is_integer() else float(f"{marker:g}")
        raise SimfuseError(
            f"{where} holds {shown}, far outside the other ratings: give {option('missing', shown)} if it "
            f"means no rating, {option('unrated', shown)} if it means seen but not rated, "
            f"or {option('feedback', 'implicit')} for counts."
        )
    if len(levels) > 3 and levels[0] == 0 and counts[0] > max(counts[1:].max(), 5 * counts[1]):
        return "explicit", [
            f"{counts[0]:,} ratings are 0 and count as the lowest rating; if 0 means something else, "
            f"give {option('unrated', 0)} (seen but not rated) or {option('missing', 0)}."
        ]
    return "explicit", []


def look_like_ratings(values: Coded) -> bool:
    """Whether a column named `rating` with these values is read as ratings, with no option."""
    levels, counts = values.histogram()
    if levels.tolist() == [1] or _find_marker(levels, counts) is not None:
        return False
    return not _look_like_counts(levels, counts, named_rating=True)


def _is_nines(value: float) -> bool:
    return re.fullmatch(r"-?99+", f"{value:.10g}") is not None


def _find_marker(levels: NDArray[np.float32], counts: NDArray[np.int64]) -> float | None:
    """One or two values at an end of the range that lie far from all the others."""
    for outside in (1, 2):
        for spike, rest in (
            (levels[-outside:], levels[:-outside]),
            (levels[:outside][::-1], levels[outside:]),
        ):
            if not len(rest):
                continue
            value, low, high = float(spike[0]), float(rest[0]), float(rest[-1])
            far = max(value - high, low - value) > 2 * max(high - low, 5) and abs(value) > 10
            if far and (_is_nines(value) or (len(rest) > 2 and abs(value) > 4 * max(-low, high))):
                return value
    # A lone -1 under a scale that starts above zero.
    if len(levels) > 4 and levels[0] == -1 and levels[1] > 0 and counts.sum() >= 50:
        return -1.0
    return None


def _look_like_counts(levels: NDArray[np.float32], counts: NDArray[np.int64], named_rating: bool) -> bool:
    """Ratings crowd the middle or the top of a short scale. Counts crowd the bottom, and have a long tail."""
    signed = bool((levels < 0).any())
    levels, counts = levels[levels > 0], counts[levels > 0]
    if len(levels) < 3:
        return False
    median = levels[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    top = levels[-1]
    if top > 100 and levels[-3] > 10:
        return bool(top > 5 * median or not named_rating)
    if named_rating or (levels != levels.round()).any():
        return False
    if top > 10:
        return bool(top > 5 * median and (levels[-2] > 10 or counts[0] > 1.3 * counts[1:].max()))
    falling = counts[0] > 2 * counts[1] and (counts[1:] <= counts[:-1] + 3).all() and not signed
    return bool(levels[0] == 1 and median == 1 and falling and counts.sum() >= 50)


def weighed[Amount: (float, NDArray[Any])](quantity: Amount, weight: Amount) -> Amount:
    """Their product. A return is negative whether its quantity, its weight or both say so."""
    product: Amount = (weight > 0) * weight * quantity + (weight < 0) * weight * abs(quantity)
    return product

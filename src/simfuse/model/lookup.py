"""Turns the ids and titles that people type into positions, and positions back into result columns."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.data.ids import Ids, as_ids, id_text
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, did_you_mean
from simfuse.runtime.jit import Positions


def find_item(ratings: Ratings, name: object, strict: bool = False) -> int:
    """The position of an id or else of a title, or -1."""
    position = ratings.items.find(name)
    catalogue = ratings.catalogue
    if position >= 0:
        return position
    if catalogue is not None and catalogue.has_titles and catalogue.ids.find(name) < 0:
        titled = catalogue.find_title(id_text(name))
        position = -1 if titled is None else ratings.items.find(titled)
    if position < 0 and strict:
        raise unknown_item(ratings, name)
    return position


def locate_items(ratings: Ratings, names: pl.Series, strict: bool = False) -> Positions:
    """`find_item` for a column."""
    positions = ratings.items.locate(names)
    missing = np.flatnonzero(positions < 0)
    if len(missing) and names.dtype == pl.String and has_titles(ratings):
        unknown = names.gather(missing)
        found = {name: find_item(ratings, name) for name in unknown.unique()}
        positions[missing] = unknown.replace_strict(found, return_dtype=pl.Int32).to_numpy()
    if strict and (positions < 0).any():
        raise unknown_item(ratings, names[int(positions.argmin())])
    return positions


def unknown_user(ratings: Ratings, name: object, hidden: Positions) -> SimfuseError:
    """`hidden` holds the rows of forgotten users, who are never suggested."""
    others = ratings.users.take(np.delete(np.arange(len(ratings.users)), hidden)).cast(pl.String)
    return SimfuseError(f"There is no user {id_text(name)!r}.{did_you_mean(id_text(name), others)}")


def unknown_item(ratings: Ratings, name: object) -> SimfuseError:
    text, catalogue = id_text(name), ratings.catalogue
    if catalogue is not None and catalogue.has_titles:
        if catalogue.ids.find(text) >= 0 or catalogue.find_title(text) is not None:
            return SimfuseError(
                f"The item {text!r} is in the catalogue, but nobody in the training data has it."
            )
        closest = catalogue.search(text, 1)
        if len(closest) and not text.isdigit():
            return SimfuseError(
                f"There is no item {text!r}. Did you mean {catalogue.attributes['title'][int(closest[0])]!r}?"
            )
    return SimfuseError(
        f"There is no item {text!r}.{did_you_mean(text, ratings.items.values.cast(pl.String))}"
    )


def has_titles(ratings: Ratings) -> bool:
    return ratings.catalogue is not None and ratings.catalogue.has_titles


def echoed(ids: Ids, names: pl.Series, positions: NDArray[Any]) -> pl.Series:
    """The asked-for names as a result column: as the model spells them where it knows them."""
    known = positions >= 0
    if known.all():
        return ids.take(positions)
    text = (
        names.cast(pl.String)
        .clone()
        .scatter(np.flatnonzero(known), ids.take(positions[known]).cast(pl.String))
    )
    return as_ids(text) if ids.values.dtype == pl.Int64 else text

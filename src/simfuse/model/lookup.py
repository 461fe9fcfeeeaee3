"""Turns the ids and titles that people type into positions, and positions back into result columns."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.data.ids import Ids, as_ids, id_text, without_point
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, did_you_mean
from simfuse.runtime.jit import Positions


def known_id(ratings: Ratings, name: object, by_title: bool = True) -> str | None:
    """The trained or catalogued item with this id or else this title, as the model spells its id."""
    catalogue = ratings.catalogue
    for ids in (ratings.items, catalogue.ids) if catalogue else (ratings.items,):
        if (position := ids.find(name)) >= 0:
            return str(ids[position])
    titled = catalogue.find_title(id_text(name)) if catalogue and by_title else None
    return None if titled is None else known_id(ratings, titled)


def item_id(ratings: Ratings, name: str) -> str:
    """The id of an event's item, as the model spells it or will after a refit."""
    # A number is an id even if it is new: item 1917 is not the film of that name.
    return known_id(ratings, name, by_title=not name.isdigit()) or without_point(name)


def find_item(ratings: Ratings, name: object, strict: bool = False) -> int:
    """The training position of an id or else of a title, or -1."""
    position = ratings.items.find(name)
    if position < 0 and (known := known_id(ratings, name)):
        position = ratings.items.find(known)
    if position < 0 and strict:
        raise unknown_item(ratings, name)
    return position


def locate_items(ratings: Ratings, names: pl.Series, strict: bool = False) -> Positions:
    """`find_item` for a column."""
    positions = ratings.items.locate(names)
    missing = np.flatnonzero(positions < 0)
    if len(missing) and names.dtype == pl.String and ratings.catalogue and ratings.catalogue.has_titles:
        unknown = names.gather(missing)
        found = {name: find_item(ratings, name) for name in unknown.unique()}
        positions[missing] = unknown.replace_strict(found, return_dtype=pl.Int32).to_numpy()
    if strict and (positions < 0).any():
        raise unknown_item(ratings, names[int(positions.argmin())])
    return positions


def unknown_item(ratings: Ratings, name: object) -> SimfuseError:
    text, catalogue = id_text(name), ratings.catalogue
    choices = ratings.items.values.cast(pl.String)
    if catalogue and catalogue.has_titles:
        if known_id(ratings, text):
            problem = "is in the catalogue, but nobody in the training data has it"
            return SimfuseError(f"The item {text!r} {problem}.")
        closest = catalogue.search(text, 1)
        if len(closest) and not text.isdigit():
            choices = catalogue.attributes["title"][closest]
    return SimfuseError(f"There is no item {text!r}.{did_you_mean(text, choices)}")


def echoed(ids: Ids, names: pl.Series, positions: NDArray[Any]) -> pl.Series:
    """The asked-for names as a result column: as the model spells them where it knows them."""
    known = positions >= 0
    if known.all():
        return ids.take(positions)
    text = names.cast(pl.String).clone()
    text.scatter(np.flatnonzero(known), ids.take(positions[known]).cast(pl.String))
    return as_ids(text) if ids.values.dtype == pl.Int64 else text

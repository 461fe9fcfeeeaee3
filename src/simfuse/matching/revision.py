"""A matcher's entries as they stand after new answers and deletions."""

from dataclasses import replace

import polars as pl

from simfuse.data.catalogue import Catalogue
from simfuse.data.ids import Ids
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError
from simfuse.matching.direction import Direction
from simfuse.matching.entries import Entries
from simfuse.matching.groups import ANY
from simfuse.matching.scale import rank_strengths
from simfuse.matching.sides import Sides
from simfuse.model.people import people_in
from simfuse.model.recent import CHANGE_SCHEMA


def revised(sides: Sides) -> Entries:
    """Those forgotten leave both columns, the groups and the titles. New people join the groups."""
    users, items, groups = _forgotten(sides.forward), _forgotten(sides.backward), sides.groups
    if groups is not None:
        first = pl.lit(True) if sides.shared else pl.col("group") == "user"
        gone = pl.when(first).then(pl.col("user").is_in(users)).otherwise(pl.col("user").is_in(items))
        if sides.shared:
            joined = [_newcomers(sides, groups, None)]
        else:
            joined = [_newcomers(sides, groups, "user"), _newcomers(sides.turned(), groups, "item")]
        groups = pl.concat([groups.filter(~gone), *joined])
    reverse = None if sides.shared else _answers(sides.backward, users)
    return Entries(_answers(sides.forward, items), reverse, groups, sides.excluded)


def without(sides: Sides, name: str, account: str | None) -> Sides:
    """After someone of the first side is forgotten, or merged into an account.

    What others have said of them, and their exclusions, end or pass to the account.
    """
    others, named = sides.backward.model, pl.col(["user", "item"] if sides.shared else ["user"])
    if account is None:
        excluded = sides.excluded.filter(pl.all_horizontal(named.ne_missing(name)))
    else:
        excluded = sides.excluded.with_columns(named.replace(name, account))
        events = others.current().to_events().cast({"user": pl.String, "item": pl.String}).filter(item=name)
        events = events.filter(pl.col("user") != account) if sides.shared else events
        changes = events.with_columns(action=pl.lit("event"), item=pl.lit(account))
        others.apply(pl.concat([pl.DataFrame(schema=CHANGE_SCHEMA), changes], how="diagonal"))
    others.recent.drop_item(name)
    return replace(sides, excluded=excluded)


def _forgotten(direction: Direction) -> list[str]:
    model = direction.model
    return model.ratings.users.take(model.recent.hidden).cast(pl.String).to_list()


def _answers(direction: Direction, forgotten: list[str]) -> Ratings:
    model = direction.model
    current = model.current()
    events = current.to_events()
    events = events.filter(~pl.col("item").cast(pl.String).is_in(forgotten))
    if events.is_empty():
        raise SimfuseError("No answers are left to learn from: add some before refitting.")
    if direction.scale.kind == "ranks":
        events = events.with_columns(value=rank_strengths(events["value"].to_numpy()))
    catalogue = model.ratings.catalogue
    if catalogue is not None:
        kept = ~catalogue.ids.values.cast(pl.String).is_in(forgotten)
        catalogue = Catalogue(Ids(catalogue.ids.values.filter(kept)), catalogue.attributes.filter(kept))
    return replace(current.with_events(events), catalogue=catalogue)


def _newcomers(sides: Sides, groups: pl.DataFrame, side: str | None) -> pl.DataFrame:
    """Rows of the groups file for the people who have joined, in the places that their answers suggest."""
    model = sides.forward.model
    names = pl.Series(list(model.recent.events), dtype=pl.String)
    asked = people_in(model.ratings, model.recent, names, strict=False)
    pools, numbers = sides.places_of(asked)
    new = (asked.histories.own < 0) & (pools != ANY)
    labels = {name: groups[name].unique(maintain_order=True) for name in ("group", "pool")}
    rows = {
        "user": names.filter(new),
        "group": labels["group"].gather(numbers[new]) if side is None else [side] * new.sum(),
        "pool": labels["pool"].gather(pools[new]),
        "capacity": [1] * new.sum(),
    }
    return pl.DataFrame(rows, groups.schema)

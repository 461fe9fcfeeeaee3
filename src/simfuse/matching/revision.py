"""A matcher's entries as they stand after new answers and deletions."""

from dataclasses import replace

import polars as pl

from simfuse.data.catalogue import Catalogue
from simfuse.data.ids import Ids
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError
from simfuse.matching.direction import Direction
from simfuse.matching.entries import Entries, with_answers
from simfuse.matching.groups import ANY
from simfuse.matching.scale import rank_strengths
from simfuse.matching.sides import Sides
from simfuse.model.people import people_in


def revised(entries: Entries, sides: Sides) -> Entries:
    """Those forgotten leave both columns, the groups and the titles. New people join the groups."""
    turned = Sides(sides.backward, sides.forward, sides.others, sides.users)
    users, items = _forgotten(sides.forward), _forgotten(sides.backward)
    groups = entries.groups
    if groups is not None:
        first = pl.lit(True) if sides.shared else pl.col("group") == "user"
        gone = pl.when(first).then(pl.col("user").is_in(users)).otherwise(pl.col("user").is_in(items))
        joined = [_newcomers(sides, groups, None)]
        if not sides.shared:
            joined = [_newcomers(sides, groups, "user"), _newcomers(turned, groups, "item")]
        groups = pl.concat([groups.filter(~gone), *joined])
    return Entries(
        _answers(sides.forward, items),
        None if sides.shared else _answers(sides.backward, users),
        groups,
        entries.excluded,
    )


def unmentioned(entries: Entries, sides: Sides, name: str) -> Entries:
    """Takes someone of the first side out of others' recent answers, and out of the exclusions."""
    others = sides.backward.model
    if (row := others.ratings.items.find(name)) >= 0:
        others.available[row] = False
    for events in list(others.recent.events.values()):
        events[:] = [event for event in events if event.item != name]
    named = pl.col("user").eq_missing(name) | (pl.col("item").eq_missing(name) & sides.shared)
    return replace(entries, excluded=entries.excluded.filter(~named))


def _forgotten(direction: Direction) -> list[str]:
    model = direction.model
    return model.ratings.users.take(model.recent.hidden).cast(pl.String).to_list()


def _answers(direction: Direction, forgotten: list[str]) -> Ratings:
    model = direction.model
    events = model.recent.applied_to(model.ratings).to_events()
    events = events.filter(~pl.col("item").cast(pl.String).is_in(forgotten))
    if events.is_empty():
        raise SimfuseError("No answers are left to learn from: add some before refitting.")
    if direction.scale.kind == "ranks":
        events = events.with_columns(value=rank_strengths(events["value"].to_numpy()))
    catalogue = model.ratings.catalogue
    if catalogue is not None:
        kept = ~catalogue.ids.values.cast(pl.String).is_in(forgotten)
        catalogue = Catalogue(Ids(catalogue.ids.values.filter(kept)), catalogue.attributes.filter(kept))
    return replace(with_answers(model.ratings, events), catalogue=catalogue)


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

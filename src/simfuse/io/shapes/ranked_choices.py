"""The answers to a form with columns such as `First choice` and `Second choice`."""

import re

import polars as pl

from simfuse.data import column_names
from simfuse.data.coded import Coded
from simfuse.errors import SimfuseError
from simfuse.io.columns.by_name import likeliest
from simfuse.io.events import EventColumns
from simfuse.io.table import Column, Table

_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"]
_CHOICE = "(?:choice|preference|pick|wish)"
_RANKED = re.compile(rf"\b({'|'.join(_ORDINALS)}|\d+)(?: st| nd| rd| th)? {_CHOICE}\b|\b{_CHOICE} (\d+)\b")


def choice_columns(table: Table) -> list[Column]:
    """The columns with names such as `First choice` or `Choice 2`, in order of rank, if there are several."""
    ranks = {}
    for column in [] if table.options.item_col else table.kept():
        if found := _RANKED.search(" ".join(column_names.words(column.heading))):
            rank = found[1] or found[2]
            ranks[column] = _ORDINALS.index(rank) + 1 if rank in _ORDINALS else int(rank)
    unbroken = len(ranks) > 1 and sorted(ranks.values()) == list(range(1, len(ranks) + 1))
    return sorted(ranks, key=ranks.__getitem__) if unbroken else []


def chooser_column(table: Table, choices: list[Column]) -> Column:
    """Of a name and an address, the one by which people are chosen."""
    if stated := table.stated("user"):
        return stated
    others = [column for column in table.kept() if column not in choices and not column.holds_dates]
    if not others:
        raise SimfuseError(f"{table.name} needs a column that says whose choices each row holds.")
    chosen = {cell for column in choices for cell in column.cells} - {""}
    named = [column for column in others if "name" in column.words]
    in_turn = [named[0] if len(named) == 1 else None, likeliest("user", others), *others]
    return max(filter(None, in_turn), key=lambda column: len(chosen & set(column.cells)))


def choice_events(table: Table, user: Column, choices: list[Column]) -> EventColumns:
    """Likes of strength 1 / rank. Of someone's two answers to a form, the later stands."""
    table.notes.append(
        f"Read column {user} as the user, and {', '.join(map(str, choices))} as ranked choices."
    )
    text = table.frame({str(rank): column for rank, column in enumerate([user, *choices])})
    users, *chosen = map(table.ids, text)
    latest = users.is_last_distinct() | users.is_null()
    pairs = pl.concat(
        pl.DataFrame({"user": users, "item": items})
        .filter(latest)
        .with_columns(value=pl.lit(1 / rank, pl.Float32))
        for rank, items in enumerate(chosen, 1)
    )
    pairs = pairs.drop_nulls("item").unique(["user", "item"], keep="first", maintain_order=True)
    return {column.name: Coded(column) for column in pairs}

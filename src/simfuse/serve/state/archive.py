"""What a generation keeps of the log, so that it can be laid over a new source.

A refit moves the changes that it has met out of the database and into these two tables. The database
therefore stays small, and a start never reads more than the pending changes.
"""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from simfuse.io.write import atomic_path
from simfuse.model.recent import CHANGE_SCHEMA
from simfuse.serve.state.log import Head

# `superseded` marks a rating that a source has caught up with, or has changed since.
EVENT_COLUMNS = {name: kind for name, kind in CHANGE_SCHEMA.items() if name != "action"}
ARCHIVED = pl.Schema(EVENT_COLUMNS | {"superseded": pl.Boolean})
TOMBSTONES = pl.Schema(
    {
        "action": pl.String,  # forget, undo or merge
        "user": pl.String,  # hashed
        "item": pl.String,  # hashed; for a merge, the account
        "until": pl.Float64,  # a source's rows that are dated later are not affected
        "account": pl.String,  # in plain text, until it is itself deleted or merged
        "reused": pl.Float64,  # the earliest time among a merged visitor's later events
    }
)


class Archive(NamedTuple):
    events: pl.DataFrame  # every logged event that still stands, under its present user
    tombstones: pl.DataFrame  # the other changes, in order

    @classmethod
    def empty(cls) -> Archive:
        return cls(ARCHIVED.to_frame(), TOMBSTONES.to_frame())

    @classmethod
    def paths(cls, model_path: Path) -> list[Path]:
        return [model_path.with_suffix(f".{name}.parquet") for name in cls._fields]

    @classmethod
    def read(cls, model_path: Path) -> Archive:
        return cls(*(pl.read_parquet(path, glob=False) for path in cls.paths(model_path)))

    def write(self, model_path: Path) -> None:
        for table, path in zip(self, self.paths(model_path), strict=True):
            with atomic_path(path) as draft:
                table.write_parquet(draft, compression="uncompressed")  # so that grep can confirm an erasure

    def extended(self, changes: pl.DataFrame, before: pl.DataFrame, head: Head, as_items: bool) -> Archive:
        """With these changes added. `before` is the data so far of those whom they forget, undo or merge."""
        changes = changes.with_columns(at=pl.int_range(1, len(changes) + 1), superseded=False)
        added, others = changes.filter(action="event"), changes.filter(pl.col("action") != "event")

        # All of a visitor's events are archived, their source's too, since their id may be used again.
        is_visitors = pl.col("user").is_in(others.filter(action="merge")["user"].implode())
        earlier = [
            self.events.filter(~is_visitors),
            before.filter(is_visitors).with_columns(superseded=False),
        ]
        events = pl.concat([*earlier, added.drop("action")], how="diagonal").with_columns(
            pl.col("at").fill_null(0)
        )
        events = followed(events, others.with_columns(until="at"), as_items).drop_nulls(["user", "item"])
        events = events.sort("at", maintain_order=True)

        tombstones = self.tombstones.with_columns(at=pl.lit(0, pl.Int64))
        tombstones = pl.concat([tombstones, _tombstones(others, [before, added], head)], how="diagonal")
        tombstones = _noting_reuse(_without_gone_accounts(tombstones), changes, head)
        return Archive(events.select(ARCHIVED.names()), tombstones.drop("at"))


def followed(rows: pl.DataFrame, changes: pl.DataFrame, as_items: bool) -> pl.DataFrame:
    """The rows after these forgets, undos and merges. A change reaches those whose `at` is up to its `until`.

    An erased row gets a null id. Rows that a merge has moved come last.
    """
    changes = changes.with_row_index("step", 1).select("step", "action", "until", who="user", other="item")
    for axis in ("user", "item") if as_items else ("user",):
        touched = pl.col(axis).is_in(changes["who"].implode()).fill_null(False)
        settled = [rows.filter(~touched)]
        moving = rows.filter(touched).with_row_index("row").with_columns(done=pl.lit(0, pl.UInt32))
        same_pair = (pl.col("other") == pl.col("item")) & (axis == "user")
        while len(moving):  # once for each link of the longest chain of merges
            reaching = moving.join(changes, left_on=axis, right_on="who").filter(
                pl.col("step") > pl.col("done"),
                pl.col("at") <= pl.col("until"),
                (pl.col("action") != "undo") | same_pair,
            )
            first = reaching.sort("step", "row").unique("row", keep="first", maintain_order=True)
            settled.append(moving.join(first, "row", "anti", maintain_order="left").select(rows.columns))
            account = pl.when(pl.col("action") == "merge").then("other")
            moving = first.with_columns(account.alias(axis), done="step").select(moving.columns)
        rows = pl.concat(settled)
    return rows


def _tombstones(changes: pl.DataFrame, events: list[pl.DataFrame], head: Head) -> pl.DataFrame:
    # A row that was dated ahead at the time must not pass for one that came afterwards.
    latest = pl.concat(part.select("user", latest="time") for part in events).group_by("user").max()
    return changes.join(latest, "user", "left", maintain_order="left").select(
        "action",
        pl.col("user", "item").map_elements(head.hashed, pl.String),
        "at",
        until=pl.max_horizontal("time", "latest"),
        account=pl.when(pl.col("action") == "merge").then("item"),
    )


def _without_gone_accounts(tombstones: pl.DataFrame) -> pl.DataFrame:
    numbered = tombstones.with_row_index()
    gone = numbered.filter(pl.col("action") != "undo").group_by(item="user").agg(gone=pl.max("index"))
    stays = pl.col("gone").is_null() | (pl.col("gone") < pl.col("index"))
    numbered = numbered.join(gone, "item", "left", maintain_order="left")
    return numbered.with_columns(pl.when(stays).then("account")).drop("index", "gone")


def _noting_reuse(tombstones: pl.DataFrame, changes: pl.DataFrame, head: Head) -> pl.DataFrame:
    """A visitor's id is used again by an event of theirs, or by a merge into it, which brings events of any age."""
    events = changes.filter(action="event").select("user", "at", "time")
    accounts = changes.filter(action="merge").select(user="item", at="at", time=-float("inf"))
    uses = pl.concat([events, accounts])
    merges = tombstones.with_row_index().filter(action="merge").select("index", "user", merged="at")
    hashes = {user: head.hashed(user) for user in (uses["user"].unique() if len(merges) else ())}
    theirs = uses.with_columns(pl.col("user").replace(hashes)).join(merges, "user")
    later = theirs.filter(pl.col("at") > pl.col("merged")).group_by("index").agg(pl.min("time"))
    both = tombstones.with_row_index().join(later, "index", "left", maintain_order="left")
    return both.with_columns(reused=pl.min_horizontal("reused", "time")).drop("index", "time")

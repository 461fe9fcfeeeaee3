"""Lays the log over a new source: what was erased stays erased, and no event is lost or counted twice."""

import time
from dataclasses import replace

import polars as pl

from simfuse.data.ratings import Ratings
from simfuse.data.schema import FIRST_DATE
from simfuse.errors import SimfuseError
from simfuse.model.model import Model
from simfuse.model.recent import CHANGE_SCHEMA
from simfuse.serve.state.archive import Archive, followed
from simfuse.serve.state.folder import Snapshot, State
from simfuse.serve.state.log import Head
from simfuse.serve.state.overlap import lacking_clicks, precision, superseded_ratings
from simfuse.serve.state.served import (
    Served,
    current_ratings,
    events_of,
    is_blank,
    items_are_users,
    model_of,
    refitted,
    warm,
)

_PAIR = ["user", "item"]
_MOVED = pl.col("user").ne_missing(pl.col("was_user")) | pl.col("item").ne_missing(pl.col("was_item"))


def take_up(state: State, new: Served, fingerprint: str | None, scale: list[float] | None) -> None:
    """Put a source's model in use. It is fitted here if it is not yet, or if the log changes its data."""
    feedback = new.ratings.options.feedback if is_blank(new.ratings) else new.ratings.feedback
    if scale and feedback == "implicit":
        raise SimfuseError("--scale is for ratings, and this source holds clicks: leave it out.")
    snapshot = state.snapshot() if state.log.head().file else None
    archive = state.archive(snapshot) if snapshot else Archive.empty()
    receipts = set(new.recent.receipts)
    if snapshot:
        if len(archive.events) and feedback != snapshot.head.feedback:
            raise SimfuseError(
                f"The state holds {snapshot.head.feedback} feedback and this source is {feedback}: "
                f"fit it with --feedback {snapshot.head.feedback}, or give another --state."
            )
        new, archive = _under_log(new, archive, snapshot)
    model = model_of(new)
    if model.recent.events or len(model.recent.hidden) or not model.scorer.learned:
        new = refitted(new)
    warm(new)  # a model that cannot answer fails here, and not once it is in use
    new.recent.receipts.clear()  # the log keeps them, so that a start need not read them
    with state.log.writing():
        for receipt in receipts:
            state.log.is_new(receipt)
    if not scale and (own := new.ratings.schema.scale):
        learned = model_of(new).scorer.summary
        scale = [min(own[0], learned.low), max(own[1], learned.high)]
    values = {"source": fingerprint, "source_time": time.time(), "feedback": feedback, "scale": scale}
    state.publish(new, archive, snapshot, **values)


def _under_log(new: Served, archive: Archive, snapshot: Snapshot) -> tuple[Served, Archive]:
    """The source's model with the archive applied, and the archive with what the source has superseded."""
    if isinstance(new, Model):
        # An export holds strengths and not weights, and any source may lack some names.
        own, old_schema = new.ratings.schema, snapshot.served.ratings.schema
        if len(archive.events) and own.event_weights is None:
            own = replace(own, event_weights=old_schema.event_weights)
        new = new.with_schema(own.with_event_names(old_schema.event_names))
    if archive.events.is_empty() and archive.tombstones.is_empty():
        return new, archive
    source = model_of(new).current()
    rows = events_of(source)
    if len(archive.tombstones):
        tombstones = _with_known_ids(archive.tombstones, rows, snapshot.head)
        rows = rows.with_columns(was_user="user", was_item="item", at=pl.col("time").fill_null(-float("inf")))
        rows = followed(_without_unclear(rows, tombstones), tombstones, items_are_users(new))
        if source.explicit and not source.schema.dated:
            rows = _without_outranked(rows, archive.events)
        new.apply(_corrections(rows, tombstones, items_are_users(new)))
        rows = rows.drop_nulls(_PAIR)
    if len(logged := archive.events):
        so_far = current_ratings(snapshot.served)
        old, rows = _dates_only(events_of(so_far, logged["user"]), so_far), _dates_only(rows, source)
        if source.explicit:
            logged = logged.with_columns(superseded=superseded_ratings(logged, old, rows))
            lacking = logged.filter(~pl.col("superseded"))
        else:
            lacking = lacking_clicks(logged, old, rows)
        new.apply(_changes("event", lacking))
        archive = archive._replace(events=logged)
    return new, archive


def _with_known_ids(tombstones: pl.DataFrame, rows: pl.DataFrame, head: Head) -> pl.DataFrame:
    """An id that neither the source nor a merge names stays hashed, and so matches no row."""
    known = pl.concat([rows["user"].unique(), rows["item"].unique(), tombstones["account"].drop_nulls()])
    return tombstones.with_columns(pl.col(*_PAIR).replace({head.hashed(name): name for name in known}))


def _corrections(rows: pl.DataFrame, tombstones: pl.DataFrame, as_items: bool) -> pl.DataFrame:
    """The changes that give a source's model these rows, each of which says whose it was."""
    # A pair that has lost a row is undone, and what is left of it is added again.
    undone, left = rows.filter(_MOVED).select("was_user", "was_item").unique(), rows.drop_nulls(_PAIR)
    again = left.join(undone, ["was_user", "was_item"], "semi", maintain_order="left")

    # Someone of whom nothing is left is forgotten whole, since a matcher also has them in its groups.
    gone = tombstones.filter(pl.col("action") != "undo").select("user").unique()
    gone = gone.filter(pl.col("user").is_in(pl.concat(undone.get_columns()).implode()))
    for axis in _PAIR if as_items else ["user"]:
        gone = gone.join(left, left_on="user", right_on=axis, how="anti")
    pairs = undone.select(user="was_user", item="was_item").join(gone, "user", "anti")
    return pl.concat([_changes("forget", gone), _changes("undo", pairs), _changes("event", again)])


def _without_outranked(rows: pl.DataFrame, logged: pl.DataFrame) -> pl.DataFrame:
    """Without dates, a visitor's rating in a source yields to any that their account has."""
    rated, pair = pl.col("value").is_not_null(), pl.struct(*_PAIR)
    own = pl.concat([rows.filter(rated & ~_MOVED).select(pair), logged.filter(rated).select(pair)])
    outranked = _MOVED & rated & pair.is_in(own.to_series().implode())
    return rows.with_columns(pl.when(~outranked).then("user"))


def _without_unclear(rows: pl.DataFrame, tombstones: pl.DataFrame) -> pl.DataFrame:
    """Erases a visitor's rows that may be from before or after their id was reused. The archive has both."""
    reused = tombstones.drop_nulls("reused").group_by("user").agg(pl.min("reused"), pl.max("until"))
    rows = rows.join(reused, "user", "left", maintain_order="left")
    undated = pl.col("at") < FIRST_DATE
    unclear = (pl.col("at") <= pl.col("until")) & (
        undated | (pl.col("at") + precision(pl.col("at")) > pl.col("reused"))
    )
    return rows.with_columns(pl.when(~unclear.fill_null(False)).then("user")).drop("reused", "until")


def _dates_only(events: pl.DataFrame, ratings: Ratings) -> pl.DataFrame:
    return events if ratings.schema.dated else events.with_columns(time=pl.lit(None, pl.Float64))


def _changes(action: str, rows: pl.DataFrame) -> pl.DataFrame:
    changes = pl.concat([CHANGE_SCHEMA.to_frame(), rows], how="diagonal")
    return changes.with_columns(action=pl.lit(action)).select(CHANGE_SCHEMA.names())

"""Puts a new model under an old log: deleted users stay deleted, and no event is lost or counted twice."""

from dataclasses import replace
from hashlib import file_digest
from pathlib import Path

import numpy as np
import polars as pl
import xxhash

from simfuse.errors import SimfuseError
from simfuse.model.events import user_id
from simfuse.model.model import Model
from simfuse.model.recent import EVENT_SCHEMA
from simfuse.serve.log import events_in
from simfuse.serve.state import Served, State, is_blank, items_are_users, model_of, refitted

_PAIR = ["user", "item"]


def fingerprint(files: list[str | None], settings: object) -> str | None:
    """Tells a restart from a start on something new. A pipe has none, since it can be read only once."""
    digest = xxhash.xxh3_128(repr(settings).encode())
    for path in map(Path, filter(None, files)):
        if not path.is_file():
            return None
        with path.open("rb") as file:
            file_digest(file, lambda: digest)
    return digest.hexdigest()


def adopt(state: State, new: Served, source: str | None) -> None:
    with state.log.reading() as head:
        entries, tombstones = state.log.entries(0), state.log.tombstones()
    logged = _surviving(events_in(entries), items_are_users(new))
    model = model_of(new)
    feedback = new.ratings.options.feedback if is_blank(new.ratings) else new.ratings.feedback
    if len(logged) and feedback != head.feedback:
        raise SimfuseError(
            f"The state holds {head.feedback} feedback and this model is {feedback}: "
            f"fit it with --feedback {head.feedback}, or give another --state."
        )
    if tombstones:
        for user in [*model.recent.events, *model.ratings.users.values.cast(pl.String)]:
            if head.tombstone(user) in tombstones:
                new.forget(user)
    if len(logged) and not new.ratings.explicit:  # a rating that comes twice is still one rating
        old = model_of(state.snapshot().served)
        logged = _not_held(logged, _events_of(model, logged["user"]), _events_of(old, logged["user"]))
        # An export holds strengths, not kinds of event, so a model fitted from one has no weights.
        weights = new.ratings.options.event_weights or old.ratings.options.event_weights
        model.ratings = replace(model.ratings, options=replace(model.ratings.options, event_weights=weights))
    spelling = {user: user_id(new.ratings, user) for user in logged["user"].unique()}
    model.recent.add(logged.with_columns(pl.col("user").replace(spelling)))
    with state.log.writing():
        while model.recent.receipts:
            state.log.is_new(model.recent.receipts.pop())
    summary = model.scorer.summary
    scale = [summary.low, summary.high] if feedback == "explicit" and not is_blank(model.ratings) else None
    new = refitted(new) if len(model.recent.hidden) else new
    last = max(head.contains, entries[-1][0] if entries else 0)
    wanted = head.wanted + bool(model_of(new).recent.events)
    state.publish(new, head, last, source=source, feedback=feedback, scale=scale, wanted=wanted)


def _surviving(entries: pl.DataFrame, as_items: bool) -> pl.DataFrame:
    """The events that no later deletion takes away."""
    entries = entries.with_row_index("at")
    deletions = entries.filter(pl.col("item").is_null()).unique("user", keep="last")
    for column in _PAIR if as_items else ["user"]:
        deleted_at = pl.col(column).replace_strict(deletions["user"], deletions["at"], default=None)
        entries = entries.filter(deleted_at.is_null() | (pl.col("at") > deleted_at))
    return entries.drop("at")


def _events_of(model: Model, users: pl.Series) -> pl.DataFrame:
    """Every event that a model has of these users, learned from or recent."""
    ratings = model.ratings
    rows = np.setdiff1d(ratings.users.locate(users.unique()), [-1, *model.recent.hidden])
    theirs = replace(ratings, interactions=ratings.interactions.take(rows))
    events = theirs.to_events().with_columns(user=ratings.users.take(rows[theirs.interactions.events.rows()]))
    both = pl.concat([model.recent.frame(), events], how="diagonal_relaxed")
    return both.cast(pl.Schema(EVENT_SCHEMA))


def _not_held(logged: pl.DataFrame, new: pl.DataFrame, old: pl.DataFrame) -> pl.DataFrame:
    """The logged clicks that the new model lacks.

    It holds one if it has the same pair in the same second. Without times, it holds as many of a pair's as it
    has beyond those that the old model had from elsewhere.
    """
    second = pl.col("time").floor().alias("second")
    moment = [*_PAIR, "second"]
    lacking = _beyond(logged.with_columns(second), moment, new.with_columns(second).group_by(moment).len())
    tallies = [(new.filter(pl.col("time").is_null()), 1), (old, -1), (logged, 1)]
    surplus = pl.concat(events.select(*_PAIR, len=pl.lit(sign)) for events, sign in tallies if len(events))
    return _beyond(lacking, _PAIR, surplus.group_by(_PAIR).sum()).drop("second")


def _beyond(events: pl.DataFrame, keys: list[str], held: pl.DataFrame) -> pl.DataFrame:
    """Without the first `len` events of each key in `held`."""
    counted = events.join(held, keys, how="left", maintain_order="left")
    return counted.filter(pl.int_range(pl.len()).over(keys) >= pl.col("len").fill_null(0)).drop("len")

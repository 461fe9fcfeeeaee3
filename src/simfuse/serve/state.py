"""The state folder: the log, and the one model file that stands on it. The two together are the current data."""

import os
import secrets
import shutil
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from simfuse.api import load
from simfuse.data.ids import Ids
from simfuse.data.interactions import Feedback, Interactions
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError
from simfuse.matching.matcher import Matcher
from simfuse.methods.base import Method
from simfuse.model.model import Model
from simfuse.model.scorer import Scorer
from simfuse.serve.log import Head, Log, events_in

Served = Model | Matcher

DATABASE = "log.sqlite"
GENERATIONS = "generations"


class Snapshot(NamedTuple):
    head: Head
    served: Served  # with the log replayed onto it
    last: int  # the last entry replayed


class State:
    def __init__(self, folder: Path) -> None:
        self.log = Log(folder / DATABASE)
        self.models = folder / GENERATIONS

    def snapshot(self) -> Snapshot:
        while True:
            with self.log.reading() as head:
                entries = self.log.entries(head.contains)
            try:
                served = load(self.models / str(head.file))
            except (SimfuseError, FileNotFoundError):
                if self.log.head().file == head.file:
                    raise
                continue  # a refit has just replaced it
            if isinstance(served, Model) and is_blank(served.ratings) and head.feedback:
                served = Model(served.scorer, blank(served.ratings, head.feedback), served.recent)
            replay(served, entries)
            return Snapshot(head, served, entries[-1][0] if entries else head.contains)

    def publish(self, served: Served, before: Head, last: int, **changes: Any) -> None:
        """Put in use a model that holds the log up to `last`. One transaction commits it."""
        file = f"{before.generation + 1}-{secrets.token_hex(4)}.simfuse"
        try:
            served.save(self.models / file)
            sync_folder(self.models)
            with self.log.writing() as head:
                if head.file != before.file:
                    raise SimfuseError("Another model was put in use during this refit.")
                self.log.erase(last, as_items=items_are_users(served))
                self.log.set(file=file, contains=last, **changes)
        finally:
            self.tidy()
        if self.log.head().residue:
            self.log.scrub()
        # Last of all, so that whoever sees the new generation knows that the erasing is over.
        with self.log.writing() as head:
            self.log.set(generation=head.generation + 1, served=before.wanted, residue=False, error=None)

    def tidy(self) -> None:
        """Remove old generations, and whatever an interrupted refit left."""
        current = self.log.head().file
        for path in self.models.iterdir():
            if path.name != current:
                (shutil.rmtree if path.is_dir() else os.unlink)(path)


def model_of(served: Served) -> Model:
    return served if isinstance(served, Model) else served.model


def items_are_users(served: Served) -> bool:
    return isinstance(served, Matcher) and served.sides.shared


def replay(served: Served, entries: list[tuple[Any, ...]]) -> None:
    for deleting, run in groupby(entries, lambda entry: entry[2] is None):
        if deleting:
            for _, user, *_ in run:
                served.forget(user)
        else:
            served.recent.add(events_in(list(run)))


def refitted(served: Served) -> Served:
    """`refit`, which here also takes data that has nothing to learn from yet."""
    if not isinstance(served, Model):
        return served.refit()
    ratings = served.recent.applied_to(served.ratings)
    if len(ratings.rated.values):
        return served.method.fit(ratings)
    return unlearned(served.method, ratings if len(ratings.users) else blank(ratings, ratings.feedback))


def unlearned(method: Method, ratings: Ratings) -> Model:
    """Holds the method and the data until there is a rating to learn from."""
    return Model(Scorer.unlearned(method, ratings), ratings)


def blank(like: Ratings | None, feedback: Feedback) -> Ratings:
    """The empty matrix. It has one nameless item, never listed, so that no array has to be of width 0."""
    nothing = np.empty(0, np.int32)
    interactions = Interactions.of(nothing, nothing, nothing, np.empty(0), (0, 1), feedback)
    ratings = Ratings(Ids(pl.Series(dtype=pl.Int64)), Ids(pl.Series([""])), interactions)
    return replace(ratings, catalogue=like.catalogue, options=like.options) if like is not None else ratings


def is_blank(ratings: Ratings) -> bool:
    return len(ratings.users) == 0


def exported(folder: Path) -> pl.DataFrame:
    """The current data, in columns that `simfuse.read` takes back: each pair's rating, or every click."""
    if not (folder / DATABASE).is_file() or (state := State(folder)).log.head().file is None:
        raise SimfuseError(f"{folder} is not a state folder: give the one that `simfuse serve --state` made.")
    served = state.snapshot().served
    ratings = (
        served.recent.applied_to(served.ratings) if isinstance(served, Model) else served.current().answers
    )
    events = ratings.to_events()
    if ratings.explicit:  # the order of `merge`: a rating over none, then the latest, then the last
        order = [pl.col("value").is_not_null(), *([pl.col("time")] if "time" in events else [])]
        events = events.sort("user", "item", *order, maintain_order=True)
        events = events.unique(["user", "item"], keep="last", maintain_order=True)
    return events.rename({"value": "rating" if ratings.explicit else "quantity"})


def sync_folder(folder: Path) -> None:
    """Make the names in a folder durable, where the system lets a folder be opened."""
    with suppress(PermissionError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

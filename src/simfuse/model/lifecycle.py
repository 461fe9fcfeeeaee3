"""A model's data, and all that changes it: events, deletions, refits and saving."""

import gc
import threading
import time
from abc import ABC, abstractmethod
from copy import deepcopy
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from simfuse.data.ids import id_text
from simfuse.data.ratings import Ratings
from simfuse.data.schema import Schema
from simfuse.errors import SimfuseError
from simfuse.methods import registry
from simfuse.methods.base import Method
from simfuse.model import changes, lookup, model_file, model_tree, people
from simfuse.model.changes import Action
from simfuse.model.folding import folded
from simfuse.model.people import People
from simfuse.model.recent import CHANGE_SCHEMA, Recent
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import using
from simfuse.runtime.forks import refuse_if_forked

_WRITING = threading.RLock()  # one for all models, so that a model can still be pickled and copied
LOADED: WeakKeyDictionary[Changing, Path] = WeakKeyDictionary()  # the file that each open model maps


class Changing(ABC):
    """The calls that a model and a matcher share. Each one parses its arguments into changes, and applies them."""

    def update(self, events: Any) -> Self:
        """Take in new events. Their users' answers change at once; what they say of others waits for `refit`.

        `events` is a list of `{user, item, rating?, event?, quantity?, time?, id?}`, a frame or a file.
        One bad event refuses them all, and a repeated `id` counts once.

        >>> model.update([{"user": "dana", "item": "Alien", "rating": 5}])
        >>> model.update([{"user": "dana", "item": "Heat", "event": "hide"}])
        """
        return self.apply(self.parse_events(events))

    def forget(self, user: int | str) -> Self:
        """Hide a user at once, from other people's answers too. `refit` and `save` erase them.

        >>> model.forget("dana").save("films.simfuse")
        """
        return self.apply(self.parse_change("forget", user))

    def undo(self, user: int | str, item: int | str) -> Self:
        """Answer as if this user's events on this item, an id or a title, had never come. `refit` erases them.

        >>> model.undo("dana", "Alien")
        """
        return self.apply(self.parse_change("undo", user, item))

    def merge(self, user: int | str, into: int | str) -> Self:
        """Give all of a user's events to the user `into`, as when a visitor signs in.

        >>> model.merge("visitor-81", into="dana")
        """
        return self.apply(self.parse_change("merge", user, into))

    def save(self, path: model_file.FilePath) -> None:
        """Write one file, atomically. If a user was forgotten, a refitted model is saved, without them.

        >>> model.save("films.simfuse")
        """
        tree = (self.refit() if self.needs_erasing else self).to_tree()
        try:
            model_file.write(path, tree)
            return
        except SimfuseError as error:
            if not isinstance(error.__cause__, PermissionError) or not Path(path).is_file():
                raise
        # Windows does not replace a file that is mapped, so the models that may map it move into memory.
        tree, target = deepcopy(tree), Path(path).resolve()
        for model in {self, *(model for model, source in LOADED.items() if source == target)}:
            model.__dict__ = vars(model.from_tree(deepcopy(model.to_tree())))
        gc.collect()
        model_file.write(path, tree)

    @abstractmethod
    def parse_events(self, events: Any) -> pl.DataFrame:
        """What `update` takes, checked, as rows of `CHANGE_SCHEMA` with a `receipt`. Nothing changes yet."""

    @abstractmethod
    def parse_change(self, action: Action, user: object, other: object = None) -> pl.DataFrame:
        """A row of `CHANGE_SCHEMA`. `other` is the item to undo, or the account to merge into."""

    @abstractmethod
    def apply(self, changes: pl.DataFrame) -> Self:
        """Carry out changes in order. One whose `receipt` has come before is skipped."""

    @abstractmethod
    def refit(self, *, threads: int | None = None, cluster: Any = None) -> Self:
        """A new one with the same settings, from the training data and everything since."""

    @property
    @abstractmethod
    def needs_erasing(self) -> bool:
        """Whether the learned arrays still hold someone who was forgotten."""

    @abstractmethod
    def to_tree(self) -> model_file.Tree: ...

    @classmethod
    @abstractmethod
    def from_tree(cls, tree: model_file.Tree) -> Self: ...


class Lifecycle(Changing):
    """The half of `Model` that holds its data. The other half answers questions."""

    def __init__(self, scorer: Scorer, ratings: Ratings, recent: Recent | None = None) -> None:
        self.scorer = scorer
        self.ratings = ratings
        self.recent = recent or Recent(ratings)

    @property
    def method(self) -> Method:
        return self.scorer.method

    @property
    def name(self) -> str:
        """The model and its settings, as `--model` takes them."""
        return registry.describe(self.method)

    @property
    def needs_erasing(self) -> bool:
        return bool(self.recent.forgotten)

    def parse_events(self, events: Any) -> pl.DataFrame:
        refuse_if_forked()
        return changes.parse_events(events, self.ratings, self.recent)

    def parse_change(self, action: Action, user: object, other: object = None) -> pl.DataFrame:
        refuse_if_forked()
        for name in (user,) if action == "forget" else (user, other):
            if name is None or not people.is_one_id(name) or name == "":
                raise SimfuseError(f"{action} takes one id at a time, not {name!r}.")
        if other is not None:
            other = lookup.item_id(self.ratings, id_text(other)) if action == "undo" else self.user_id(other)
        row = action, self.user_id(user), other, None, time.time(), None
        return pl.DataFrame([row], CHANGE_SCHEMA, orient="row")

    def apply(self, changes: pl.DataFrame) -> Self:
        recent = self.recent
        with _WRITING:
            if "receipt" in changes and changes["receipt"].count():
                new = [receipt is None or recent.is_new(receipt) for receipt in changes["receipt"].to_list()]
                changes = changes.filter(pl.Series(new))
            first = 0
            for action, run in groupby(changes["action"].to_list()):
                part = changes.slice(first, len(list(run)))
                first += len(part)
                if action == "event":
                    recent.add(part)
                    continue
                for user, other in zip(map(self.user_id, part["user"]), part["item"], strict=True):
                    if action == "forget":
                        recent.forget(user)
                    elif action == "undo":
                        recent.undo(user, other)
                    else:
                        recent.merge(user, self.user_id(other))
        return self

    def current(self) -> Ratings:
        """The training data with every change since, as a refit would learn from it."""
        refuse_if_forked()
        with _WRITING:
            return folded(self.ratings, self.recent)

    def refit(self, *, threads: int | None = None, cluster: Any = None) -> Self:
        """A new model with the same settings, from the training data and everything since.

        It uses every core unless `threads` says otherwise, or the Dask `cluster` if one is given.

        >>> model = model.update("todays-orders.csv").refit()
        """
        with using(threads, cluster):
            with _WRITING:
                ratings, receipts = self.current(), set(self.recent.receipts)
            if len(ratings.rated.values) == 0:
                raise SimfuseError("No rating is left to learn from: add some with `update` first.")
            fresh = type(self)(Scorer.fit(self.method, ratings), ratings)
        fresh.recent.receipts = receipts
        return fresh

    def to_tree(self) -> model_file.Tree:
        refuse_if_forked()
        with _WRITING:
            recent = model_tree.recent_tree(self.recent)
        data = {"kind": "model", "ratings": model_tree.ratings_tree(self.ratings), "recent": recent}
        return data | model_tree.scorer_tree(self.scorer)

    @classmethod
    def from_tree(cls, tree: model_file.Tree) -> Self:
        ratings = model_tree.ratings_from(tree["ratings"])
        return cls(model_tree.scorer_from(tree), ratings, model_tree.recent_from(tree["recent"], ratings))

    def with_schema(self, schema: Schema) -> Self:
        """The same model, reading later events by other rules. The names of events keep their codes."""
        names = self.ratings.schema.with_event_names([*schema.event_names, *(schema.event_weights or ())])
        ratings = replace(self.ratings, schema=replace(schema, event_names=names.event_names))
        with _WRITING:
            changed = model_tree.recent_tree(self.recent)
        return type(self)(self.scorer, ratings, model_tree.recent_from(changed, ratings))

    def user_id(self, name: object) -> str:
        """A user's id as the model spells it, or will after a refit."""
        return self.recent.user_id(name)

    def knows(self, user: object) -> bool:
        return self.recent.knows(user)

    def everyone(self) -> People:
        refuse_if_forked()
        return people.everyone(self.ratings, self.recent)

    def people(
        self, user: Any = None, history: Any = None, strict: bool = False, context: Any = None
    ) -> People:
        """The histories of these users, or of one person with a history and a context on top of their own."""
        refuse_if_forked()
        if user is not None and history is None and context is None:
            return people.people(self.ratings, self.recent, user, strict)
        liked = self.scorer.summary.high
        # Looking at an item is no rating, but a classical model can use it only as more history.
        viewed = np.nan if self.method.answers_aims else liked
        return people.person(
            self.ratings, self.recent, user, history, context, liked=liked, viewed=viewed, strict=strict
        )

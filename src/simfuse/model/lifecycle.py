"""A model's data, and all that changes it: events, deletions, refits and saving."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl

from simfuse.data.catalogue import Catalogue
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError
from simfuse.methods import registry
from simfuse.methods.base import Method
from simfuse.model import model_file, model_tree, people
from simfuse.model.people import People
from simfuse.model.recent import Recent
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import using
from simfuse.runtime.jit import Mask


class Lifecycle:
    def __init__(self, scorer: Scorer, ratings: Ratings, recent: Recent | None = None) -> None:
        self.scorer = scorer
        self.ratings = ratings
        self.recent = recent or Recent()
        self.available: Mask = np.ones(len(ratings.items), bool)  # the items that lists may hold

    @property
    def method(self) -> Method:
        return self.scorer.method

    @property
    def name(self) -> str:
        """The model and its settings, as `--model` takes them."""
        return registry.describe(self.method)

    def update(self, events: Any) -> Self:
        """Take in new events. Their users' answers change at once; new items wait for `refit`.

        `events` is a list of `{user, item, rating?, event?, quantity?, time?, id?}`, a frame or a file.
        One bad event refuses them all, and a repeated `id` counts once.
        """
        from simfuse.model.events import checked_events, unrepeated

        checked = checked_events(events, self.ratings, self.scorer.summary._asdict())
        self.recent.add(unrepeated(checked, self.recent.is_new))
        return self

    def forget(self, user: Any) -> Self:
        """Hide a user at once, from other people's neighbours too. `refit` and `save` erase them."""
        from simfuse.model.events import user_id

        self.recent.forget(user_id(self.ratings, user), self.ratings.users.find(user))
        return self

    def refit(self, *, threads: int | None = None, cluster: Any = None) -> Self:
        """A new model with the same settings, from the training data and everything since."""
        ratings = self.recent.applied_to(self.ratings)
        if len(ratings.rated.values) == 0:
            raise SimfuseError("No rating is left to learn from: add some with `update` first.")
        with using(threads, cluster):
            fresh = type(self)(Scorer.fit(self.method, ratings), ratings)
        fresh.recent.receipts |= self.recent.receipts
        return fresh

    def save(self, path: model_file.FilePath) -> None:
        """Write one file, atomically. If a user was forgotten, a refitted model is saved, without them."""
        model_file.write(
            path, {"kind": "model"} | (self.refit() if len(self.recent.hidden) else self).to_tree()
        )

    def to_tree(self) -> model_file.Tree:
        return {
            "ratings": model_tree.ratings_tree(self.ratings),
            "recent": self.recent.frame(),
            "receipts": pl.DataFrame({"receipt": sorted(self.recent.receipts)}, {"receipt": pl.Binary}),
        } | model_tree.scorer_tree(self.scorer)

    @classmethod
    def from_tree(cls, tree: model_file.Tree) -> Self:
        model = cls(model_tree.scorer_from(tree), model_tree.ratings_from(tree["ratings"]))
        model.recent.add(tree["recent"])
        model.recent.receipts.update(tree["receipts"]["receipt"])
        return model

    def with_catalogue(self, catalogue: Catalogue | None) -> Self:
        """The same model with other titles and attributes."""
        return type(self)(self.scorer, replace(self.ratings, catalogue=catalogue), self.recent)

    def people(self, user: Any = None, history: Any = None, strict: bool = False) -> People:
        """The histories of these users, or of someone given by a history."""
        if user is None or history is not None:
            return people.visitor(self.ratings, self.recent, user, history, self.scorer.summary.high, strict)
        return people.people(self.ratings, self.recent, user, strict)

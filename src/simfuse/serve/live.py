"""One worker's view of the state, which it brings up to date before it answers."""

import asyncio
import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from simfuse.data.catalogue import Catalogue
from simfuse.data.interactions import Feedback
from simfuse.errors import SimfuseError
from simfuse.methods.popular import Popular
from simfuse.model.events import ANY_SCALE, checked_events, unrepeated, user_id
from simfuse.model.model import Model
from simfuse.model.scorer import Scorer
from simfuse.serve.log import Head, Log
from simfuse.serve.metrics import Metrics
from simfuse.serve.state import DATABASE, Served, State, blank, is_blank, items_are_users, model_of, replay

AVAILABLE = "available"  # the one attribute that is not the catalogue's
MOST_ATTRIBUTES = 100


class View(NamedTuple):
    head: Head
    served: Served
    model: Model  # `served` or its first side, with the changes to items
    last: int  # the last entry replayed
    name: str
    withheld: set[str]  # the items that are not available
    metrics: Metrics

    @property
    def learned(self) -> bool:
        """False until a refit has had a rating to learn from."""
        return len(self.model.ratings.rated.values) > 0

    @property
    def deleted_items(self) -> list[str]:
        """Among people who are matched, a deleted user is an item too."""
        hidden = self.model.recent.hidden if items_are_users(self.served) else self.model.recent.hidden[:0]
        return self.model.ratings.users.take(hidden).cast(pl.String).to_list()

    @property
    def scale(self) -> dict[str, float]:
        return dict(zip(ANY_SCALE, self.head.scale, strict=True)) if self.head.scale else ANY_SCALE

    @property
    def pending(self) -> int:
        """Log entries since the model's fit."""
        return self.last - self.head.contains


class Live:
    def __init__(self, folder: Path, metrics: Metrics) -> None:
        self.metrics = metrics
        self._state = State(folder)
        self._writer = Log(folder / DATABASE)
        self._probe = Log(folder / DATABASE)  # the event loop's own, so that it never waits for a lock
        self._probed = -1
        self._catching_up = threading.Lock()
        self._view = self._opened()
        warm(self._view.served)

    async def view(self) -> View:
        """Holds every write that any worker has acknowledged. Call it on the event loop."""
        version = self._probe.version()
        if version != self._probed:
            await asyncio.to_thread(self.catch_up)
            self._probed = version
        return self._view

    def catch_up(self) -> View:
        with self._catching_up:
            old, log = self._view, self._state.log
            with log.reading() as head:
                entries = log.entries(old.last)
                items = log.items(old.head.edition) if head.edition > old.head.edition else []
            if (head.file, head.feedback) != (old.head.file, old.head.feedback):
                view = self._opened()
                if not old.learned:  # the method has not run here yet
                    warm(view.served)
            else:
                replay(old.served, entries)
                view = self._view = old._replace(last=entries[-1][0] if entries else old.last)
                view = (
                    self._with_items(view, items)._replace(head=head) if items else view._replace(head=head)
                )
            self._view = view
            return view

    def add_events(self, events: list[dict[str, Any]]) -> int:
        """Durable on return. Gives the number that were new."""
        view = self.catch_up()
        ratings, feedback = view.model.ratings, view.head.feedback
        if feedback is None:
            rated = any(event.get("rating") is not None for event in events)
            ratings = blank(ratings, "explicit" if rated else "implicit")
        checked = checked_events(events, ratings, view.scale)
        with self._writer.writing() as head:
            fresh = unrepeated(checked, self._writer.is_new)
            if len(fresh) and head.feedback != ratings.feedback:
                self._settle(head, ratings.feedback)
            self._writer.add_events(fresh)
        return len(fresh)

    def delete_user(self, user: str) -> None:
        user = user_id(self.catch_up().model.ratings, user)
        with self._writer.writing() as head:
            self._writer.add_deletion(user, head)

    def set_items(self, values: list[tuple[str, str, str]]) -> None:
        catalogue = self.catch_up().model.ratings.catalogue
        known = {AVAILABLE, *(catalogue.attributes.columns if catalogue else ())}
        if (added := {name for _, name, _ in values} - known) and len(known | added) > MOST_ATTRIBUTES:
            raise SimfuseError(f"Items can have {MOST_ATTRIBUTES} attributes between them: use fewer names.")
        with self._writer.writing() as head:
            self._writer.set_items(values, head)

    def request_refit(self) -> None:
        with self._writer.writing() as head:
            self._writer.set(wanted=head.wanted + 1)

    def _settle(self, head: Head, feedback: Feedback) -> None:
        if head.feedback is not None:
            raise SimfuseError(f"Other events have just made the feedback {head.feedback}: send these again.")
        self._writer.set(feedback=feedback)

    def _opened(self) -> View:
        head, served, last = self._state.snapshot()
        name = served.name
        if isinstance(served, Model) and len(served.ratings.rated.values) == 0:
            served.scorer = Scorer(Popular(), {}, served.scorer.summary._replace(**_middle(head.scale)))
        with self._state.log.reading():
            items = self._state.log.items(0)
        return self._with_items(View(head, served, model_of(served), last, name, set(), self.metrics), items)

    def _with_items(self, view: View, values: list[tuple[str, str, str]]) -> View:
        """Changes to items stay in the log and lie over each model, so a new model keeps them."""
        rows: dict[str, dict[str, str]] = {}
        for item, name, value in values:
            if name == AVAILABLE:
                (view.withheld.discard if value == "true" else view.withheld.add)(item)
            else:
                rows.setdefault(item, {"item": item})[name] = value
        model = view.model
        available = np.full(len(model.ratings.items), not is_blank(model.ratings))
        if withheld := [*view.withheld, *view.deleted_items]:
            positions = model.ratings.items.locate(pl.Series(withheld, dtype=pl.String))
            available[positions[positions >= 0]] = False
        if rows:
            frame, catalogue = (
                pl.DataFrame([*rows.values()], infer_schema_length=None),
                model.ratings.catalogue,
            )
            model = model.with_catalogue(catalogue.updated(frame) if catalogue else Catalogue.of(frame))
        model.available = model_of(view.served).available = available
        return view._replace(model=model)


def _middle(scale: list[float] | None) -> dict[str, Any]:
    """With no rating to go by, the middle of the scale is the best guess."""
    return {"low": scale[0], "mean": sum(scale) / 2, "high": scale[1]} if scale else {}


def warm(served: Served) -> None:
    """Ask each kind of question once, so that no request waits for a kernel to compile or load."""
    model = model_of(served)
    if len(model.ratings.rated.values) == 0:
        return
    user, item = model.ratings.users[0], model.ratings.items[0]
    model.recommend(user, why=True)
    model.recommend(history=[item], why=True)
    model.predict([(user, item)])
    model.explain(user, item)
    model.similar_items(item)
    model.similar_users(user)
    if not isinstance(served, Model):
        served.match(user)

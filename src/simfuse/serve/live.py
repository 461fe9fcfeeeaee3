"""One worker's view of the state, which it brings up to date before it answers."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from simfuse.data.catalogue import AVAILABLE, Catalogue
from simfuse.errors import SimfuseError
from simfuse.methods.popular import Popular
from simfuse.model.changes import Action
from simfuse.model.model import Model
from simfuse.model.scorer import Scorer
from simfuse.serve.prometheus import Metrics
from simfuse.serve.state.folder import State
from simfuse.serve.state.log import Head, ItemValue, Log
from simfuse.serve.state.served import Served, blank, is_blank, items_are_users, model_of, warm

MOST_ATTRIBUTES = 100
_QUERY_THREADS = 8


class View(NamedTuple):
    head: Head
    served: Served
    model: Model  # `served`, or a matcher's first side
    last: int  # the last change applied
    name: str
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
    def pending(self) -> int:
        """Changes since the model's fit."""
        return self.last - self.head.contains


class Live:
    def __init__(self, folder: Path, metrics: Metrics) -> None:
        self.metrics = metrics
        self._state = State(folder)
        self._writer = Log(folder)
        self._probe = Log(folder)  # the event loop's own, so that it never waits for a lock
        self._probed = -1
        self._catching_up = threading.Lock()
        self._query_threads = ThreadPoolExecutor(_QUERY_THREADS, "query")
        self._write_thread = ThreadPoolExecutor(1, "write")
        self._view = self._opened()
        warm(self._view.served)

    async def view(self) -> View:
        """Holds every write that any worker has acknowledged. Call it on the event loop."""
        version = self._probe.data_version()
        if version != self._probed:
            await asyncio.to_thread(self.catch_up)
            self._probed = version
        return self._view

    async def ask[Result](self, answer: Callable[..., Result], *arguments: Any) -> Result:
        """`answer(view, *arguments)` in a thread, so that a slow question does not stall the quick ones."""
        view = await self.view()
        return await asyncio.wrap_future(self._query_threads.submit(answer, view, *arguments))

    async def write[Result](self, change: Callable[..., Result], *arguments: Any) -> Result:
        """Run one of the changes below. SQLite has one writer, and those who wait for it hold no thread."""
        return await asyncio.wrap_future(self._write_thread.submit(change, *arguments))

    def catch_up(self) -> View:
        with self._catching_up:
            old, log = self._view, self._state.log
            with log.reading() as head:
                changes, last = log.changes(old.last)
                items = log.items(old.head.edition) if head.edition > old.head.edition else []
            if (head.file, head.feedback) != (old.head.file, old.head.feedback):
                view = self._opened()
                if not old.learned:  # the method has not run here yet
                    warm(view.served)
            else:
                if len(changes):
                    old.served.apply(changes)
                view = _with_items(old._replace(head=head, last=last), items)
            self._view = view
            return view

    def add_events(self, events: list[dict[str, Any]]) -> int:
        """Durable on return. Gives the number that were new."""
        view = self.catch_up()
        parser = view.served
        if view.head.feedback is None:
            rated = any(event.get("rating") is not None for event in events)
            parser = Model(view.model.scorer, blank(view.model.ratings, "explicit" if rated else "implicit"))
        changes, feedback = parser.parse_events(events), parser.ratings.feedback
        with self._writer.writing() as head:
            if changes["receipt"].count():
                new = [receipt is None or self._writer.is_new(receipt) for receipt in changes["receipt"]]
                changes = changes.filter(pl.Series(new))
            if len(changes) and head.feedback != feedback:
                if head.feedback is not None:
                    raise SimfuseError(f"The feedback has just become {head.feedback}: send these again.")
                self._writer.set(feedback=feedback)
            self._writer.add(changes)
        return len(changes)

    def change(self, action: Action, user: str, other: str | None = None) -> None:
        """Forget a user, undo their pair with an item, or merge them into an account. Durable on return."""
        changes = self.catch_up().served.parse_change(action, user, other)
        with self._writer.writing() as head:
            self._writer.add(changes)
            if action == "forget":
                self._writer.set(deletions=head.deletions + 1, wanted=head.wanted + 1)
            elif action == "undo":
                self._writer.set(undos=head.undos + 1)

    def set_items(self, values: list[ItemValue]) -> None:
        catalogue = self.catch_up().model.ratings.catalogue
        known = {AVAILABLE, *(catalogue.attributes.columns if catalogue else ())}
        if (added := {name for _, name, _ in values} - known) and len(known | added) > MOST_ATTRIBUTES:
            raise SimfuseError(f"Items can have {MOST_ATTRIBUTES} attributes between them: use fewer names.")
        with self._writer.writing() as head:
            self._writer.set_items(values, head)

    def request_refit(self) -> None:
        with self._writer.writing() as head:
            self._writer.set(wanted=head.wanted + 1)

    def request_reload(self) -> int:
        """Gives the request's number, which `Head.reloaded` reaches when it has ended."""
        with self._writer.writing() as head:
            self._writer.set(reloads=head.reloads + 1)
        return head.reloads + 1

    def _opened(self) -> View:
        head, served, _, last, items = self._state.snapshot()
        name = served.name
        if isinstance(served, Model):
            if len(served.ratings.rated.values) == 0:
                served.scorer = Scorer(Popular(), {}, served.scorer.summary._replace(**_middle(head.scale)))
            if is_blank(served.ratings):
                served.available = np.zeros_like(served.available)
        return _with_items(View(head, served, model_of(served), last, name, self.metrics), items)


def _with_items(view: View, values: list[ItemValue]) -> View:
    """Changes to items stay in the log and lie over each model, so a new model keeps them."""
    if not values:
        return view
    rows: dict[str, dict[str, str]] = {}
    for item, name, value in values:
        rows.setdefault(item, {"item": item})[name] = value
    frame, catalogue = pl.DataFrame([*rows.values()], infer_schema_length=None), view.model.ratings.catalogue
    model = view.model.with_catalogue(catalogue.updated(frame) if catalogue else Catalogue.of(frame))
    model.available &= not is_blank(model.ratings)
    deleted = model.ratings.items.locate(pl.Series(view.deleted_items, dtype=pl.String))
    model.available[deleted[deleted >= 0]] = False
    model_of(view.served).available = model.available
    return view._replace(model=model, served=model if isinstance(view.served, Model) else view.served)


def _middle(scale: list[float] | None) -> dict[str, Any]:
    """With no rating to go by, the middle of the scale is the best guess."""
    return {"low": scale[0], "mean": sum(scale) / 2, "high": scale[1]} if scale else {}

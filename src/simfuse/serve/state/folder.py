"""The state folder. Its generation and the log's pending changes are together the current data."""

import gc
import os
import secrets
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import polars as pl

from simfuse.api import open_saved
from simfuse.errors import SimfuseError
from simfuse.model.model import Model
from simfuse.model.recent import CHANGE_SCHEMA
from simfuse.serve.state.archive import Archive
from simfuse.serve.state.log import DATABASE, Head, ItemValue, Log
from simfuse.serve.state.served import Served, blank, events_of, is_blank, items_are_users, model_of
from simfuse.serve.state.upgrade import upgrade

GENERATIONS = "generations"


class Snapshot(NamedTuple):
    head: Head
    served: Served  # with the pending changes applied
    changes: pl.DataFrame
    last: int  # the number of the last of them
    items: list[ItemValue]


class State:
    def __init__(self, folder: Path) -> None:
        self.log = Log(folder)
        self.models = folder / GENERATIONS

    def snapshot(self) -> Snapshot:
        return self.retrying(self._snapshot)

    def retrying[Result](self, read: Callable[[], Result]) -> Result:
        """Reads a generation's files, and starts again if a refit has just replaced them."""
        while True:
            file = self.log.head().file
            try:
                return read()
            except SimfuseError, FileNotFoundError:
                if self.log.head().file == file:
                    raise

    def _snapshot(self) -> Snapshot:
        with self.log.reading() as head:
            (changes, last), items = self.log.changes(head.contains), self.log.items(0)
        served = self.fitted(head)
        served.apply(changes)
        return Snapshot(head, served, changes, last, items)

    def fitted(self, head: Head) -> Served:
        """The generation's model, without the pending changes."""
        served = open_saved(self.models / str(head.file))
        if isinstance(served, Model) and is_blank(served.ratings) and head.feedback:
            pending = served.recent.frame()
            served = Model(served.scorer, blank(served.ratings, head.feedback))
            served.apply(pending)
        model, scale = model_of(served), (head.scale[0], head.scale[1]) if head.scale else None
        model.ratings = replace(model.ratings, schema=replace(model.ratings.schema, scale=scale))
        return served

    def archive(self, snapshot: Snapshot) -> Archive:
        """The generation's archive, with the pending changes added."""
        head, changes = snapshot.head, snapshot.changes
        users = changes.filter(pl.col("action") != "event")["user"]
        before = events_of(model_of(self.fitted(head)).current(), users)
        earlier = Archive.read(self.models / str(head.file))
        return earlier.extended(changes, before, head, items_are_users(snapshot.served))

    def publish(self, served: Served, archive: Archive, snapshot: Snapshot | None, **values: Any) -> None:
        """Put in use a model that holds this snapshot. One transaction commits it, with these values of the head."""
        before, last = (snapshot.head, snapshot.last) if snapshot else (self.log.head(), 0)
        path = self.models / f"{before.files + 1}-{secrets.token_hex(4)}.simfuse"
        served.save(path)
        archive.write(path)
        sync_folder(self.models)
        people: frozenset[str] = frozenset()  # who are items too, and are gone
        if snapshot and items_are_users(served):
            people = frozenset(snapshot.changes.filter(pl.col("action").is_in(["forget", "merge"]))["user"])
        with self.log.writing() as head:
            if head.file != before.file:
                raise SimfuseError("Another model was put in use during this refit.")
            if values.get("feedback", head.feedback) != head.feedback and len(self.log.changes(last)[0]):
                raise SimfuseError("The feedback would change while events are arriving: try again.")
            self.log.erase(last, people)
            self.log.set(file=path.name, file_time=time.time(), files=head.files + 1, contains=last)
            self.log.set(dropped=before.deletions, undos=head.undos - before.undos, served=before.wanted)
            self.log.set(error=None, **values)

    def replace_model(self, change: Callable[[Path], Served], **values: Any) -> None:
        """Put in use what `change` makes of the generation's model file. The pending changes stay pending."""
        head = self.log.head()
        path = self.models / str(head.file)
        served = change(path)
        nothing_met = head._replace(deletions=head.dropped, undos=0, wanted=head.served)
        snapshot = Snapshot(nothing_met, served, CHANGE_SCHEMA.to_frame(), head.contains, [])
        self.publish(served, Archive.read(path), snapshot, **values)

    def sweep(self) -> None:
        """Remove all but the generation in use, and then record the erasures. No refit may be running.

        It does less while another process reads the log or, on Windows, maps an old model: call it again later.
        """
        head = self.log.head()
        path = self.models / str(head.file)
        try:
            for stale in set(self.models.iterdir()) - {path, *Archive.paths(path)}:
                (shutil.rmtree if stale.is_dir() else os.unlink)(stale)
        except PermissionError:
            gc.collect()  # in case it is this process that has not let go
            return
        if head.swept == head.files:
            return
        sync_folder(self.models)
        if self.log.cut_wal():
            with self.log.writing() as head:
                self.log.set(swept=head.files, erased=head.dropped)
                # Whoever sees the generation rise knows that every user deleted before then is erased.
                if head.dropped == head.deletions:
                    self.log.set(generation=head.files)


@contextmanager
def owning(folder: Path) -> Iterator[State]:
    """The state, for this server alone. The system drops the lock however the process ends."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    try:
        with filelock.FileLock(folder / "server.lock", blocking=False):
            if not (folder / DATABASE).exists() and any((folder / GENERATIONS).glob("*")):
                raise SimfuseError(f"{folder} has lost its {DATABASE}: restore it, or give another --state.")
            state = State(folder)
            state.models.mkdir(0o700, exist_ok=True)
            if not state.log.format_version():
                state.log.create()
            upgrade(state.log, state.models)
            sync_folder(folder.resolve().parent)
            sync_folder(folder)
            state.sweep()
            yield state
    except filelock.Timeout:
        raise SimfuseError(f"Another server is using {folder}: stop it, or give another --state.") from None
    except sqlite3.Error as error:
        raise SimfuseError(f"Cannot use the state in {folder}: {error}.") from error


def sync_folder(folder: Path) -> None:
    """Make the names in a folder durable, where the system lets a folder be opened."""
    with suppress(PermissionError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

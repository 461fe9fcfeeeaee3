"""The state's database: the changes that no model holds yet, and which generation they apply to."""

import hashlib
import json
import secrets
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from filelock import FileLock

from simfuse.data.interactions import Feedback
from simfuse.errors import SimfuseError
from simfuse.model.recent import CHANGE_SCHEMA

FORMAT_VERSION = 2
DATABASE = "log.sqlite"

ItemValue = tuple[str, str, str]  # an item, the name of an attribute, and its text

_PATIENCE = 60.0  # seconds that a write waits for another
_POLL = 0.002  # seconds between tries for the write lock
_READERS_PATIENCE = 0.1  # seconds that cutting the WAL waits for readers, while it holds up every write

# AUTOINCREMENT never reuses the number of a change that has been erased.
CHANGES_TABLE = """CREATE TABLE changes (
    number INTEGER PRIMARY KEY AUTOINCREMENT, action TEXT, user TEXT, item TEXT, value REAL, time REAL, event TEXT
)"""
_TABLES = [
    CHANGES_TABLE,
    "CREATE TABLE head (name TEXT PRIMARY KEY, value TEXT)",
    "CREATE TABLE receipts (receipt BLOB PRIMARY KEY) WITHOUT ROWID",
    "CREATE TABLE items (item TEXT, name TEXT, value TEXT, edition INTEGER, PRIMARY KEY (item, name))",
    "CREATE INDEX items_by_edition ON items (edition)",
]


class Head(NamedTuple):
    """Where the state stands."""

    salt: str = ""
    source: str | None = None  # a fingerprint of the source that was last taken up
    source_time: float = 0.0
    feedback: Feedback | None = None  # unknown until the first event, after an empty start
    scale: list[float] | None = None
    edition: int = 0  # counts the changes to items

    file: str | None = None  # the model in use
    file_time: float = 0.0
    contains: int = 0  # the last change that this file holds
    files: int = 0  # counts the models that have been put in use
    swept: int = 0  # the last of those whose forerunners have left the disk
    generation: int = 0  # the last of those that was swept with no deletion pending

    deletions: int = 0  # counts the requests to delete a user
    dropped: int = 0  # the last of those that the model in use has met
    erased: int = 0  # the last of those that has left the disk
    undos: int = 0  # counts the pending changes that are undos

    wanted: int = 0  # counts the requests for a refit
    served: int = 0  # the last of those that a refit met
    failed: int = 0  # and the last that one failed to meet
    error: str | None = None

    reloads: int = 0  # counts the requests for a reload
    reloaded: int = 0  # the last of those that has ended
    reload_error: str | None = None

    @property
    def refitting(self) -> bool:
        asked = self.wanted > max(self.served, self.failed) or self.reloads > self.reloaded
        return asked or self.files > self.swept

    def hashed(self, name: str) -> str:
        """All that is kept of an id that has been erased."""
        return hashlib.blake2b(name.encode(), digest_size=16, key=self.salt.encode()).hexdigest()


class Log:
    """One connection. Threads may share it by working inside `reading` or `writing`."""

    def __init__(self, folder: Path) -> None:
        self.db = sqlite3.connect(
            folder / DATABASE, timeout=_PATIENCE, isolation_level=None, check_same_thread=False
        )
        self._lock = threading.Lock()
        # SQLite's own lock ends before the checkpoint that may follow a commit. Before 3.51.3, a write by
        # another connection during that checkpoint can corrupt the database. This lock covers both.
        self._write_lock = FileLock(folder / "write.lock", _PATIENCE, poll_interval=_POLL)
        try:
            version = self.format_version()
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError as error:
            raise SimfuseError(f"{folder / DATABASE} is damaged: restore the state from a backup.") from error
        if version > FORMAT_VERSION:
            raise SimfuseError(
                f"{folder} was written by a newer simfuse (format {version}): upgrade simfuse."
            )
        # Freed pages are zeroed, and nothing is ever written outside the folder.
        self.db.executescript("PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY")
        self.db.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")

    def create(self) -> None:
        self.db.execute("PRAGMA journal_mode = WAL")
        with self._write_lock, self.db:
            self.db.execute("BEGIN IMMEDIATE")
            for table in _TABLES:
                self.db.execute(table)
            self.set(salt=secrets.token_hex(16))
            self.db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def format_version(self) -> int:
        """0 until `create`."""
        return self._one("PRAGMA user_version")

    def data_version(self) -> int:
        """Changes whenever another connection commits."""
        return self._one("PRAGMA data_version")

    @contextmanager
    def reading(self, begin: str = "BEGIN") -> Iterator[Head]:
        """One snapshot."""
        with self._lock, self.db:
            self.db.execute(begin)
            rows = self.db.execute("SELECT * FROM head")
            yield Head(**{name: json.loads(value) for name, value in rows if name in Head._fields})

    @contextmanager
    def writing(self) -> Iterator[Head]:
        """All or nothing, and on the disk when the block ends."""
        with self._write_lock, self.reading("BEGIN IMMEDIATE") as head:
            yield head

    def head(self) -> Head:
        with self.reading() as head:
            return head

    def set(self, **values: Any) -> None:
        rows = [(name, json.dumps(value)) for name, value in values.items()]
        self.db.executemany("REPLACE INTO head VALUES (?, ?)", rows)

    def is_new(self, receipt: bytes) -> bool:
        return self.db.execute("INSERT OR IGNORE INTO receipts VALUES (?)", [receipt]).rowcount == 1

    def add(self, changes: pl.DataFrame) -> None:
        rows = changes.select(*CHANGE_SCHEMA).iter_rows()
        self.db.executemany("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)

    def changes(self, after: int) -> tuple[pl.DataFrame, int]:
        """The changes with a higher number, in order, and the number of the last."""
        query = f"SELECT {', '.join(CHANGE_SCHEMA)} FROM changes WHERE number > ? ORDER BY number"
        changes = pl.DataFrame(self.db.execute(query, [after]).fetchall(), CHANGE_SCHEMA, orient="row")
        return changes, self._one("SELECT max(number) FROM changes") if len(changes) else after

    def set_items(self, values: Iterable[ItemValue], head: Head) -> None:
        rows = ((*value, head.edition + 1) for value in values)
        self.db.executemany("REPLACE INTO items VALUES (?, ?, ?, ?)", rows)
        self.set(edition=head.edition + 1)

    def items(self, after: int) -> list[ItemValue]:
        return self.db.execute("SELECT item, name, value FROM items WHERE edition > ?", [after]).fetchall()

    def erase(self, through: int, items: frozenset[str]) -> None:
        """Remove the changes up to this number, and all that was said of these items."""
        self._keep_only(
            "changes", self.db.execute("SELECT * FROM changes WHERE number > ?", [through]).fetchall()
        )
        if items:
            self._keep_only(
                "items", [row for row in self.db.execute("SELECT * FROM items") if row[0] not in items]
            )

    def cut_wal(self) -> bool:
        """Erased rows stay in the WAL until it is cut. False if a reader, such as a backup, still needs it."""
        with self._write_lock, self._lock:
            self.db.execute(f"PRAGMA busy_timeout = {1000 * _READERS_PATIENCE:.0f}")
            try:
                return not self._one("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self.db.execute(f"PRAGMA busy_timeout = {1000 * _PATIENCE:.0f}")

    def _keep_only(self, table: str, rows: list[tuple[Any, ...]]) -> None:
        """A page that stays in use can hold stale copies of rows, so every page is freed, which zeroes it."""
        self.db.execute(f"DELETE FROM {table}")
        if rows:
            self.db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)

    def _one(self, query: str) -> int:
        return int(self.db.execute(query).fetchall()[0][0])

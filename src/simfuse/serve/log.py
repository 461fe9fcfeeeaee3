"""The state's database: a numbered log of events and deletions, and which model file stands on it."""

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

from simfuse.data.interactions import Feedback
from simfuse.errors import SimfuseError
from simfuse.model.recent import EVENT_SCHEMA

FORMAT_VERSION = 1

_PATIENCE = 60.0  # seconds that a write waits for another
_TABLES = """
CREATE TABLE head (name TEXT PRIMARY KEY, value TEXT);
-- An entry without an item deletes its user. AUTOINCREMENT never reuses an erased entry's number.
CREATE TABLE entries (number INTEGER PRIMARY KEY AUTOINCREMENT, user TEXT, item TEXT, value REAL, time REAL);
CREATE TABLE receipts (receipt BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE tombstones (tombstone BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE items (item TEXT, name TEXT, value TEXT, edition INTEGER, PRIMARY KEY (item, name));
CREATE INDEX items_by_edition ON items (edition);
"""


class Head(NamedTuple):
    """Where the state stands."""

    salt: str = ""
    source: str | None = None  # a fingerprint of what the server was last started on
    feedback: Feedback | None = None  # unknown until the first event, after an empty start
    scale: list[float] | None = None
    file: str | None = None  # the model in use
    contains: int = 0  # the last entry that this file holds
    generation: int = 0
    edition: int = 0  # counts the changes to items
    wanted: int = 0  # counts the requests for a refit
    served: int = 0  # the last of those that a refit met
    failed: int = 0  # and the last that one failed to meet
    error: str | None = None
    residue: bool = False  # whether erased rows may linger in the database's free space

    @property
    def refitting(self) -> bool:
        return self.wanted > max(self.served, self.failed)

    def tombstone(self, user: str) -> bytes:
        """All that is kept of a deleted user."""
        return hashlib.blake2b(user.encode(), digest_size=16, key=self.salt.encode()).digest()


class Log:
    """One connection. Threads may share it by working inside `reading` or `writing`."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, _PATIENCE, isolation_level=None, check_same_thread=False)
        self._lock = threading.Lock()
        try:
            version = self._one("PRAGMA user_version")
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError as error:
            raise SimfuseError(f"{path} is damaged: restore the state folder from a backup.") from error
        if version > FORMAT_VERSION:
            raise SimfuseError(
                f"{path.parent} was written by a newer simfuse (format {version}): upgrade simfuse."
            )
        self._db.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        if version == 0:
            with self._db:
                self._db.executescript(f"PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {_TABLES}")
                self.set(salt=secrets.token_hex(16))
                self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def version(self) -> int:
        """Changes whenever another connection commits."""
        return self._one("PRAGMA data_version")

    @contextmanager
    def reading(self, begin: str = "BEGIN") -> Iterator[Head]:
        """One snapshot."""
        with self._lock, self._db:
            self._db.execute(begin)
            yield Head(**{name: json.loads(value) for name, value in self._db.execute("SELECT * FROM head")})

    @contextmanager
    def writing(self) -> Iterator[Head]:
        """All or nothing, and on the disk when the block ends."""
        with self.reading("BEGIN IMMEDIATE") as head:
            yield head

    def head(self) -> Head:
        with self.reading() as head:
            return head

    def set(self, **values: Any) -> None:
        rows = [(name, json.dumps(value)) for name, value in values.items()]
        self._db.executemany("REPLACE INTO head VALUES (?, ?)", rows)

    def is_new(self, receipt: bytes) -> bool:
        return self._db.execute("INSERT OR IGNORE INTO receipts VALUES (?)", [receipt]).rowcount == 1

    def add_events(self, events: pl.DataFrame) -> None:
        self._db.executemany("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?)", events.iter_rows())

    def add_deletion(self, user: str, head: Head) -> None:
        self._db.execute("INSERT INTO entries (user) VALUES (?)", [user])
        self._db.execute("INSERT OR IGNORE INTO tombstones VALUES (?)", [head.tombstone(user)])
        self.set(wanted=head.wanted + 1)

    def entries(self, after: int) -> list[tuple[Any, ...]]:
        """Each is its number, followed by the columns of `EVENT_SCHEMA`."""
        return self._db.execute("SELECT * FROM entries WHERE number > ? ORDER BY number", [after]).fetchall()

    def tombstones(self) -> frozenset[bytes]:
        return frozenset(row[0] for row in self._db.execute("SELECT * FROM tombstones"))

    def set_items(self, values: Iterable[tuple[str, str, str]], head: Head) -> None:
        """Each value is an item, the name of an attribute, and its text."""
        rows = ((*value, head.edition + 1) for value in values)
        self._db.executemany("REPLACE INTO items VALUES (?, ?, ?, ?)", rows)
        self.set(edition=head.edition + 1)

    def items(self, after: int) -> list[tuple[str, str, str]]:
        return self._db.execute("SELECT item, name, value FROM items WHERE edition > ?", [after]).fetchall()

    def erase(self, through: int, as_items: bool) -> None:
        """Remove the deletions up to this entry, and all that their users did before them."""
        gone = (
            "SELECT user, max(number) AS last FROM entries WHERE item IS NULL AND number <= ? GROUP BY user"
        )
        erased = 0
        if as_items:
            erased += self._db.execute(
                f"DELETE FROM items WHERE item IN (SELECT user FROM ({gone}))", [through]
            ).rowcount
        for column in ("item", "user") if as_items else ("user",):
            theirs = (
                f"SELECT number FROM entries e JOIN ({gone}) g ON e.{column} = g.user WHERE number <= last"
            )
            erased += self._db.execute(f"DELETE FROM entries WHERE number IN ({theirs})", [through]).rowcount
        if erased:
            self.set(residue=True)

    def scrub(self) -> None:
        """Erased rows outlive their DELETE: in free space until a VACUUM, and in the WAL until it is cut."""
        with self._lock:
            self._db.execute("VACUUM")
            if self._one("PRAGMA wal_checkpoint(TRUNCATE)"):
                raise SimfuseError("Another program keeps the state's database busy: close it.")

    def close(self) -> None:
        self._db.close()

    def _one(self, query: str) -> int:
        return int(self._db.execute(query).fetchall()[0][0])


def events_in(entries: list[tuple[Any, ...]]) -> pl.DataFrame:
    return pl.DataFrame([entry[1:] for entry in entries], EVENT_SCHEMA, orient="row")

"""The one place where a state folder of an earlier format is upgraded.

One transaction commits it, and what comes before may be repeated, so a kill at any point does no harm.
An old model file stays as it is here: the server stores it anew when it starts.
"""

import time
from pathlib import Path

import polars as pl

from simfuse.serve.state.archive import ARCHIVED, TOMBSTONES, Archive
from simfuse.serve.state.log import CHANGES_TABLE, Log


def upgrade(log: Log, generations: Path) -> None:
    """Format 1 kept every event in the table `entries`, where one without an item deleted its user."""
    if log.format_version() != 1:
        return
    db, now = log.db, time.time()
    db.execute("VACUUM")  # it did not zero the pages that it freed
    with log.writing() as head:
        if head.file:
            fitted = (
                "SELECT user, item, value, time, NULL, false FROM entries WHERE number <= ? ORDER BY number"
            )
            events = pl.DataFrame(db.execute(fitted, [head.contains]).fetchall(), ARCHIVED, orient="row")
            # It did not date its deletions, and now is the latest that they can have been.
            hashes = [row[0].hex() for row in db.execute("SELECT * FROM tombstones")]
            gone = [{"action": "forget", "user": user, "until": now} for user in hashes]
            Archive(events, pl.DataFrame(gone, TOMBSTONES)).write(generations / head.file)
        db.execute(CHANGES_TABLE)
        db.execute("INSERT INTO sqlite_sequence VALUES ('changes', ?)", [head.contains])
        db.execute(
            "INSERT INTO changes SELECT number, iif(item IS NULL, 'forget', 'event'), user, item, value,"
            " iif(item IS NULL, ?, time), NULL FROM entries WHERE number > ?",
            [now, head.contains],
        )
        (deletions,) = db.execute("SELECT count(*) FROM changes WHERE action = 'forget'").fetchone()
        db.execute("DROP TABLE entries")
        db.execute("DROP TABLE tombstones")
        # Its generation counts as not yet swept, in case an erasure was cut short.
        files = {"files": head.generation, "swept": head.generation - 1} if head.file else {}
        log.set(deletions=deletions, source_time=now, file_time=now, **files)
        db.execute("PRAGMA user_version = 2")

"""The rows that a query selects from PostgreSQL or SQLite, over a connection that only reads."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, unquote

import polars as pl

from simfuse.errors import SimfuseError, option, require_extra
from simfuse.io import limits
from simfuse.io.formats.frames import from_rows
from simfuse.io.paths import split_address, without_password
from simfuse.io.values import distinct_names

_BATCH_ROWS = 100_000
# A read-only connection would still let ATTACH and VACUUM INTO make files.
_SQLITE_READS = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}


def query_postgresql(address: str, query: str | None) -> pl.DataFrame:
    """The password may also come from PGPASSWORD or ~/.pgpass, which the driver reads."""
    name = without_password(address)
    if not re.match(r"postgres(ql)?(\+\w+)?://", address, re.IGNORECASE):
        raise SimfuseError(f"Cannot read {name}: give a file, a SQLite file or a postgresql:// address.")
    if query is None:
        raise SimfuseError(f"{name} is a database: say which rows to read with {option('query')}.")
    require_extra("database", "adbc_driver_postgresql")
    from adbc_driver_postgresql import dbapi  # type: ignore[import-untyped]

    uri, passwords = _escaped(address)
    try:
        with dbapi.connect(uri, autocommit=True) as connection, connection.cursor() as cursor:
            # Once a transaction has run a query, no later statement can make it writable.
            cursor.executescript("BEGIN READ ONLY; SELECT 1")
            cursor.execute(query.rstrip("; \t\r\n") + "\n")
            return pl.DataFrame(cursor.fetch_arrow())
    except (dbapi.Error, pl.exceptions.PolarsError, OSError) as error:
        problem = " ".join(str(error).split())
    for password in passwords:
        problem = problem.replace(password, "***")
    # Raised out here, so that the driver's own error, which may quote the address, is not attached to it.
    raise SimfuseError(f"Cannot read {name}: {problem}")


def _escaped(address: str) -> tuple[str, list[str]]:
    """The address as the driver wants it, and each spelling of its password, the longest first.

    The driver would cut a password at a bare `@` or `/`, and quote the rest of it as the host.
    """
    _, user, password, place, parameters = split_address(address)
    written = [password, *re.findall(r"password=([^&]*)", parameters)]
    escaped = [quote(unquote(one), safe="") for one in written]
    login = f"{user}:{escaped[0]}@" if password else f"{user}@" if user else ""
    spellings = {*written, *escaped, *map(unquote, written)} - {""}
    return f"postgresql://{login}{place}{parameters}", sorted(spellings, key=len, reverse=True)


def query_sqlite(path: Path, query: str | None) -> pl.DataFrame:
    """Every value comes as text, since a column of SQLite may mix types. A lone table needs no query."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            connection.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_OK if action in _SQLITE_READS else sqlite3.SQLITE_DENY
            )
            cursor = connection.execute(query or _select_only_table(connection, path.name))
            names = distinct_names(column[0] for column in cursor.description or ())
            parts = [pl.DataFrame(schema=dict.fromkeys(names, pl.String))]
            while rows := cursor.fetchmany(_BATCH_ROWS):
                limits.check_memory(path.name, len(parts) * _BATCH_ROWS)
                parts.append(from_rows(rows).rename(lambda number: names[int(number)]))
            return pl.concat(parts)
    except sqlite3.Error as error:
        problem = "the query may only read" if "authoriz" in str(error) else error
        raise SimfuseError(f"Cannot read {path.name}: {problem}.") from None


def _select_only_table(connection: sqlite3.Connection, name: str) -> str:
    listing = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite_%'"
    tables = [row[0] for row in connection.execute(listing)]
    if len(tables) != 1:
        raise SimfuseError(
            f"{name} is a database with the tables {', '.join(tables) or '(none)'}: "
            f"say which rows to read with {option('query')}."
        )
    return 'SELECT * FROM "{}"'.format(tables[0].replace('"', '""'))

"""SQLite files, and a real PostgreSQL on loopback."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import traceback
from contextlib import closing
from pathlib import Path

import pytest

from simfuse import SimfuseError, read
from simfuse.io.paths import without_password

PASSWORD = "s3cret@p/w?d"
ROWS = [(1, "a", 4.5), (2, "a", 3.0), (2, "b", 5.0)]
SELECT = "select customer, sku, stars from reviews"
FILL = "insert into reviews (customer, sku, stars) values (1, 'a', 4.5), (2, 'a', 3), (2, 'b', 5)"


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "shop #1.db")) as connection:
        connection.executescript(f"create table reviews (customer, sku, stars); {FILL}")
    return path


@pytest.fixture(scope="module")
def port():
    """Starts a server with the table `reviews`, for the user `shop`."""
    pytest.importorskip("adbc_driver_postgresql")
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None or os.name != "posix":
        pytest.skip("PostgreSQL is not installed")
    owner = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def call(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), *arguments]
            environment = os.environ | {"PGPASSWORD": PASSWORD}
            subprocess.run(
                command, check=True, user=owner, cwd=folder, env=environment, stdout=subprocess.DEVNULL
            )

        Path(folder, "password").write_text(PASSWORD)
        if owner:
            shutil.chown(folder, owner)
        call("initdb", "-D", "data", "-U", "shop", "-A", "scram-sha-256", "--pwfile", "password", "--no-sync")
        call("pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            table = (
                "create type verb as enum ('view'); create table reviews (customer bigint, sku text, "
                "stars numeric, visitor uuid default '00000000-0000-0000-0000-0000000000ff', "
                "at timestamptz default '2024-03-15 23:30+05:30', kind verb default 'view', extra jsonb)"
            )
            call(
                "psql", "-h", "127.0.0.1", "-p", str(port), "-U", "shop", "postgres", "-c", f"{table}; {FILL}"
            )
            yield port
        finally:
            call("pg_ctl", "stop", "-D", "data", "-m", "immediate")


@pytest.fixture
def address(port):
    return f"postgresql://shop:{PASSWORD}@127.0.0.1:{port}/postgres"


def rows(source, query=SELECT):
    return read(source, query=query).to_events().rows()


def test_sqlite(sqlite):
    assert rows(sqlite) == rows(sqlite, None) == rows(f"sqlite:///{sqlite}") == ROWS
    with closing(sqlite3.connect(sqlite)) as connection:
        connection.execute("create table items (sku)")
    with pytest.raises(SimfuseError, match=r"tables reviews, items.*--query"):
        read(sqlite)


@pytest.mark.parametrize(
    "query", ["delete from reviews returning *", "vacuum into '{}'", "attach '{}' as other"]
)
def test_sqlite_is_only_read(query, sqlite):
    with pytest.raises(SimfuseError, match="may only read"):
        rows(sqlite, query.format(sqlite.with_name("copy.db")))
    assert (rows(sqlite), list(sqlite.parent.iterdir())) == (ROWS, [sqlite])


def test_a_query_needs_a_database_and_a_database_a_query(file):
    with pytest.raises(SimfuseError, match="--query is for a database"):
        rows(file("user,item\n1,2\n"))
    with pytest.raises(SimfuseError, match="--query"):
        read("postgresql://127.0.0.1/shop")


def test_postgresql_and_its_types(address):
    assert rows(address) == rows(address, SELECT + ";") == rows(address, SELECT + " -- all") == ROWS
    found = read(address, query="select * from reviews", user_col="visitor").to_events()
    assert found.row(0) == ("00000000-0000-0000-0000-0000000000ff", "a", 4.5, 1710525600, "view")
    listed = "select customer, array_agg(sku) as skus from reviews group by 1"
    assert rows(address, listed) == [(user, item, 1) for user, item, _ in ROWS]


def test_the_password_may_come_from_the_environment(port, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert rows(f"postgres://shop@127.0.0.1:{port}/postgres?sslmode=disable") == ROWS


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("postgresql://shop:a?b=c@db/shop", "postgresql://shop@db/shop"),
        ("postgresql://ana@corp:a:b@db:5432/shop?sslmode=require", "postgresql://ana@corp@db:5432/shop"),
        ("postgresql://db:5432/shop?user=ana@corp&password=a@b", "postgresql://db:5432/shop"),
        ("postgresql://ana@db:5432/shop?password=a@b", "postgresql://ana@db:5432/shop"),
        ("orders@2024.csv", "orders@2024.csv"),
    ],
)
def test_an_address_without_its_password(written, shown):
    assert without_password(written) == shown


@pytest.mark.parametrize(
    "query",
    [
        "delete from reviews returning *",
        "with gone as (delete from reviews returning *) select * from gone",
        "commit; delete from reviews",
        "drop table reviews",
    ],
)
def test_postgresql_is_only_read(query, address):
    with pytest.raises(SimfuseError, match="Cannot read"):
        rows(address, query)
    assert rows(address) == ROWS


@pytest.mark.parametrize(
    "wrong",
    [
        "postgresql://shop:s3cret@127.0.0.1:{}/postgres",
        "postgresql://shop:s3cret%zz@127.0.0.1:{}/postgres?nonsense",
        "postgresql://127.0.0.1:{}/postgres?user=shop&password=s3cret%",
        "postgresql:/shop:s3cret@127.0.0.1:{}/postgres",
        "mysql://shop:s3cret@127.0.0.1:{}/postgres",
        "host=127.0.0.1 port={} password=s3cret",
    ],
)
def test_no_error_shows_the_password(wrong, port):
    with pytest.raises(SimfuseError) as caught:
        rows(wrong.format(port))
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))


def test_no_file_or_message_holds_the_password(address, run, tmp_path):
    model = tmp_path / "shop.simfuse"
    fitted = run("fit", address, "--query", SELECT, "--model", "popular", "-o", model)
    inspected = run("inspect", address, "--query", SELECT, "--format", "json")
    assert (fitted.code, inspected.code) == (0, 0)
    assert "s3cret" not in str([fitted, inspected, model.read_bytes()])
    assert without_password(address) == address.replace(f":{PASSWORD}", "")

"""Erasure, reloads, backups, metrics, a proxy's prefix and other platforms."""

import os
import re
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, urljoin

import polars as pl
import pytest
from fastapi.testclient import TestClient
from filelock import FileLock, Timeout
from prometheus_client.parser import text_string_to_metric_families
from starlette.responses import Response

import simfuse as sf
from simfuse.serve.state.copies import exported
from simfuse.serve.state.folder import State
from simfuse.serve.state.refits import Job, Refitter
from simfuse.serve.state.served import refitted
from tests import samples
from tests.io.test_database import PASSWORD, ROWS, SELECT, address, port  # noqa: F401
from tests.serve.harness import Server, holders_of, until


@pytest.fixture
def clicks(tmp_path):
    samples.films(clicks=True).write_csv(tmp_path / "clicks.csv")
    return tmp_path / "clicks.csv"


def click(http, user, item=1):
    http.post("/events", json=[{"user": user, "item": item}]).raise_for_status()


def figures(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    return {one.name.removeprefix("simfuse_"): one.value for family in families for one in family.samples}


def test_any_accepted_id_can_be_undone_merged_and_erased(start, state, clicks):
    http = start(clicks, "popular")
    for user in (
        "a\nb",
        "a\n",
        "a/b",
        "/",
        "a//",
        "a/undo",
        ".",
        "..",
        "a/../b",
        "a?b#c%2F",
        " a ",
        "a\0",
        "é" * 1000,
    ):
        path = "/users/" + quote(user, safe="").replace(".", "%2E")
        if "%" in user:  # the test client, unlike a server, unquotes twice
            path = path.replace("%25", "%2525")
        for leave in (
            lambda: http.delete(path),  # noqa: B023
            lambda: http.delete("/users", params={"id": user}),  # noqa: B023
            lambda: http.post(f"{path}/undo", json={"item": 1}),  # noqa: B023
            lambda: http.post(f"{path}/merge", json={"into": 1}),  # noqa: B023
        ):
            click(http, user)
            assert user in exported(state)["user"]
            assert leave().is_success
            assert user not in exported(state)["user"].cast(pl.String)


def test_generation_waits_for_a_deletion_that_comes_during_a_refit(start, state, clicks):
    http, refitting = start(clicks, "popular"), State(state)
    click(http, "secret")
    snapshot = refitting.snapshot()
    before = http.delete("/users/secret").json()
    refitting.publish(refitted(snapshot.served), refitting.archive(snapshot), snapshot)
    refitting.sweep()
    health = http.get("/health").json()
    assert holders_of("secret", state)
    assert (health["generation"], health["pending_erasures"]) == (before["generation"], 1)
    http.refit()
    health = http.get("/health").json()
    assert (health["generation"] > before["generation"], health["pending_erasures"]) == (True, 0)
    assert holders_of("secret", state) == []


def test_erasure_is_pending_while_a_reader_holds_the_log_and_events_go_on(start, state, clicks):
    http = start(clicks, "popular")
    click(http, "secret")
    http.delete("/users/secret")
    with closing(sqlite3.connect(state / "log.sqlite")) as reader:
        reader.executescript("BEGIN; SELECT * FROM changes")
        http.refit()
        click(http, "ann")
        assert figures(http)["pending_erasures"] == 1
    State(state).sweep()
    assert (figures(http)["pending_erasures"], holders_of("secret", state)) == (0, [])


def test_no_byte_stays_of_a_user_whose_rows_lay_among_later_ones(start, state, clicks):
    http, refitting = start(clicks, "popular"), State(state)
    for number in range(20):
        http.post(
            "/events", json=[{"user": "secret" + "!" * 900, "item": item} for item in range(number + 1)]
        )
    http.delete("/users/secret" + "!" * 900)
    snapshot = refitting.snapshot()
    http.post("/events", json=[{"user": "later", "item": item} for item in range(500)])
    refitting.publish(refitted(snapshot.served), refitting.archive(snapshot), snapshot)
    refitting.sweep()
    assert holders_of("secret", state) == []
    assert len(exported(state).filter(user="later")) == 500


def test_commits_and_checkpoints_are_all_under_one_lock(state, start, clicks):
    """Before 3.51.3, SQLite can lose a write that meets another connection's checkpoint."""
    start(clicks, "popular")
    log, unlocked = State(state).log, []

    def try_the_lock(statement):
        try:
            with FileLock(state / "write.lock", blocking=False):
                unlocked.append(statement)
        except Timeout:
            pass

    log.db.set_trace_callback(try_the_lock)
    with log.writing():
        log.set(wanted=1)
    assert log.cut_wal()
    assert unlocked == []
    log.head()
    assert "COMMIT" in unlocked  # of a reader, which needs no lock


def test_an_undo_alone_never_makes_a_refit_due(start, state, clicks):
    http = start(clicks, "popular")
    refitter = Refitter(Job(state, None, None, threads=1, refit_after=1), http.live)
    http.post("/users/1/undo", json={"item": 1})
    refitter.step()
    assert not http.get("/health").json()["refitting"]
    click(http, "ann")
    refitter.step()
    assert http.get("/health").json()["refitting"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_files_that_are_mapped_are_never_removed_or_replaced(start, state, films, monkeypatch):
    """As on Windows."""

    def refusing(call):
        def guarded(*paths, **options):
            mapped = Path("/proc/self/maps").read_text()
            if any(f"{Path(path).absolute()}\n" in mapped for path in paths):
                raise PermissionError(13, "The file is in use by another process")
            return call(*paths, **options)

        return guarded

    for name in ("unlink", "remove", "replace", "rename"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    http = start(films)
    assert not http.get("/health").json()["refitting"]
    for path in ("/recommend?user=1&why=true", "/similar?item=1", "/items?search=alien"):
        assert http.get(path).status_code == 200
    http.post("/events", json=[{"user": "secret", "item": 1, "rating": 5}])
    http.refit()
    held = sf.load(next(state.glob("generations/*.simfuse")))  # as by a worker that is slow to let go
    http.delete("/users/secret")
    http.refit()
    assert http.get("/health").json()["pending_erasures"] == 1
    del held
    State(state).sweep()
    assert (http.get("/health").json()["pending_erasures"], holders_of("secret", state)) == (0, [])


def test_backups_during_events_and_refits_hold_all_that_was_acknowledged(start, state, clicks, tmp_path, run):
    http, acknowledged, done = start(clicks, "popular"), [], threading.Event()

    def repeat(step):
        for number in range(2000):
            if done.is_set():
                return
            step(number)

    def write(number):
        click(http, f"new-{number}")
        acknowledged.append(f"new-{number}")

    with ThreadPoolExecutor(2) as pool:
        loads = [pool.submit(repeat, write), pool.submit(repeat, lambda _: http.refit())]
        try:
            for number in range(6):
                until(lambda: len(acknowledged) > 3 * number)  # noqa: B023
                before, copy = set(acknowledged), tmp_path / "backups" / str(number)
                assert run("backup", state, "-o", copy).code == 0
                new = exported(copy).filter(pl.col("user").str.starts_with("new-"))["user"]
                assert before <= set(new)
                assert new.is_unique().all()
        finally:
            done.set()
    assert [load.result() for load in loads] == [None, None]
    assert copy.stat().st_mode & 0o077 == 0
    assert "there already" in run("backup", state, "-o", copy).err
    assert "inside the state" in run("backup", state, "-o", state / "generations" / "copy").err
    assert "not a state folder" in run("backup", tmp_path, "-o", tmp_path / "other").err
    state.rename(tmp_path / "lost")
    copy.rename(state)
    assert start().get(f"/users/{min(before)}").status_code == 200


def test_a_reload_fails_no_request_and_a_bad_source_says_why(state, tmp_path):
    (folder := tmp_path / "days").mkdir()
    samples.films(clicks=True).write_csv(folder / "1.csv")
    with (
        Server(state, folder, "--model", "item-knn", "--refit-after", 0) as server,
        ThreadPoolExecutor(1) as pool,
    ):
        http, before = server.http, server.health()
        click(http, 9001, 7)
        (folder / "2.csv").write_text("user,item\n9001,7\n9002,7\n")
        reloading = pool.submit(http.post, "/reload")
        until(lambda: http.get("/recommend?user=1").raise_for_status() and reloading.done())
        after = reloading.result().json()
        assert (after["generation"], after["users"], after["refitting"]) == (2, before["users"] + 2, False)
        assert exported(state).filter(user=9001)["quantity"].to_list() == [1]

        (folder / "3.csv").write_text("colour,size,weight\nred,3,4\n")
        refused = http.post("/reload")
        assert (refused.status_code, "3.csv" in refused.json()["detail"]) == (422, True)
        assert "3.csv" in server.health()["reload_error"]
        assert (server.health()["generation"], figures(http)["reload_failed"]) == (2, 1)
        assert http.get("/recommend?user=1").json()["items"]


def test_a_reload_takes_a_model_file_or_a_database_but_needs_a_source(start, state, tmp_path):
    data, path = samples.films(clicks=True), tmp_path / "model.simfuse"
    sf.fit(data, "popular").save(path)
    http = start(path)
    http.reload()
    assert http.get("/health").json()["generation"] == 1  # it has not changed
    sf.fit(data, "item-knn").save(path)
    http.reload()
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(sf.SimfuseError, match=re.escape(f"{path} is truncated")):
        http.reload()
    assert http.get("/health").json()["model"] == "item-knn"
    assert len(list(state.glob("generations/*.simfuse"))) == 1
    with pytest.raises(sf.SimfuseError, match="read again"):
        start().reload()

    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as shop:
        shop.executescript("PRAGMA journal_mode = WAL; CREATE TABLE buys (user, item)")
        shop.execute("INSERT INTO buys VALUES (1, 2)")
        http = start(tmp_path / "shop.db", "popular")
        shop.execute("INSERT INTO buys VALUES (3, 4)")
        http.reload()
    assert exported(state).select("user", "item").rows() == [(1, 2), (3, 4)]


def test_a_databases_password_is_never_stored_or_shown(address, tmp_path):  # noqa: F811
    with Server(tmp_path / "state", address, "--query", SELECT, "--model", "popular") as server:
        answer = server.http.post("/reload")
        assert (answer.json()["generation"], answer.json()["ratings"]) == (2, len(ROWS))
    assert PASSWORD not in server.said + answer.text
    assert holders_of(PASSWORD, tmp_path) == []


def test_metrics_show_when_lists_go_bad(start, clicks):
    http = start(clicks, "item-knn")
    click(http, "ann")
    for query in ("user=1&n=2", "user=nobody&n=2", "user=1&n=2&only=60&include_seen=true", "user=2&n=5"):
        http.get(f"/recommend?{query}")
    now = figures(http)
    assert [now[f"{name}_total"] for name in ("lists", "list_rows", "unknown_user_lists", "short_lists")] == [
        4,
        10,
        1,
        1,
    ]
    shares = [now[f"{name}_share"] for name in ("unknown_user", "short_list", "fallback")]
    assert shares == pytest.approx([0.25, 0.25, now["fallback_rows_total"] / 10], rel=0.01)
    assert (now["fallback_rows_total"] >= 2, now["pending_events"], now["model_age_seconds"] > 0) == (
        True,
        1,
        True,
    )
    assert http.head("/health").status_code == 200


def test_a_put_item_can_be_listed_at_once_and_withheld(start, films):
    http = start(films)

    def neighbours():
        return [row["item"] for row in http.get("/similar?item=1&n=100").json()["items"]]

    http.put("/items", json=[{"item": "new", "title": "Alien Returns", "genres": "Sci-Fi"}])
    for item, available in [("new", True), ("new", False), ("3", False), ("new", True), ("3", True)]:
        http.put("/items", json=[{"item": item, "available": available}])
        assert (item in neighbours()) == available
        assert http.get("/items", params={"item": item}).json()["items"][0]["available"] == available
    assert http.get("/recommend?user=1&only=new").json()["items"][0]["title"] == "Alien Returns"


def test_the_docs_work_behind_a_prefix_and_their_writes_run(start, films):
    app = start(films).app

    async def proxy(scope, receive, send):
        inside = scope["path"].startswith("/shop/")
        await (app if inside else Response(status_code=404))(
            scope | {"path": scope["path"][5:]}, receive, send
        )

    http, page = TestClient(proxy, "http://localhost"), "http://localhost/shop/docs"
    links = re.findall(r"""(?:href=|src=|url: )["']([^"']+)""", http.get(page).text)
    assert [http.get(urljoin(page, link)).status_code for link in links] == [200] * 4
    document = http.get(urljoin(page, "openapi.json")).json()
    root = urljoin(page, document["servers"][0]["url"])
    examples = {name: schema.get("examples") for name, schema in document["components"]["schemas"].items()}
    for method, path, body in [
        ("POST", "events", examples["Event"]),
        ("PUT", "items", examples["ItemChange"]),
        ("POST", "users/visitor-1/undo", examples["Undo"][0]),
        ("POST", "users/visitor-1/merge", examples["Merge"][0]),
    ]:
        assert http.request(method, root + path, json=body).status_code == 200

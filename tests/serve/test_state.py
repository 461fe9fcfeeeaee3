"""Restarts, new models on an old state, and export."""

import sqlite3
from contextlib import closing

import polars as pl
import pytest

import simfuse as sf
from simfuse.serve.state.copies import exported
from tests.serve.harness import holders_of

BASE = pl.DataFrame({"user": ["ann", "ann", "bob", "bob", "secret"], "item": list("xyxzx"), "time": 1.6e9})


def saved(data, path, model="item-knn", **options):
    sf.fit(data, model, **options).save(path)
    return path


def totals(state):
    return {
        (user, item): total
        for user, item, total in exported(state).group_by("user", "item").agg(pl.nth(2).sum()).rows()
    }


def click(http, *pairs):
    assert (
        http.post("/events", json=[{"user": user, "item": item} for user, item in pairs]).status_code == 200
    )


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("refits", [True, False])
def test_no_click_is_lost_or_counted_twice_whatever_model_comes(start, state, tmp_path, run, timed, refits):
    base = BASE if timed else BASE.drop("time")
    original = saved(base, tmp_path / "original")
    http = start(original)
    click(http, ("ann", "x"), ("ann", "x"), ("cy", "w"))
    if refits:
        http.refit()
    assert run("export", state, "-o", tmp_path / "export.csv").code == 0
    click(http, ("ann", "x"), ("cy", "w"), ("bob", "y"))
    expected = totals(state)
    assert (expected["ann", "x"], expected["cy", "w"], expected["bob", "y"]) == (4, 2, 1)
    sources = [
        original,
        saved(tmp_path / "export.csv", tmp_path / "from-export"),
        saved(base, tmp_path / "other", "user-knn"),
        tmp_path / "export.csv",
        original,
        None,
    ]
    for source in sources:
        http = start(source)
        assert totals(state) == expected
        assert http.get("/users/ann").json()["items"][0] == {"item": "x", "quantity": 4}
        if refits:
            http.refit()
            assert totals(state) == expected


def test_the_same_file_carries_on_from_the_refitted_model(start, tmp_path):
    original = saved(BASE, tmp_path / "original")
    before = original.read_bytes()
    http = start(original)
    click(http, ("ann", "new"))
    http.refit()
    health = http.get("/health").json()
    assert start(original).get("/health").json() == health | {"items": 4, "generation": 2}
    assert original.read_bytes() == before


def test_export_gives_each_pairs_current_rating(start, state, tmp_path, run):
    http = start(saved(BASE.with_columns(rating=pl.Series([1, 2, 3, 4, 5])), tmp_path / "model"))
    events = [("x", 2, None), ("x", 4.1, None), ("y", 5, 1.5e9), ("x", None, None)]
    http.post("/events", json=[{"user": "ann", "item": i, "rating": r, "time": t} for i, r, t in events])
    http.delete("/users/secret")
    expected = [("ann", "x", 4.1), ("ann", "y", 2), ("bob", "x", 3), ("bob", "z", 4)]
    assert run("export", state).frame.drop("time").rows() == expected
    start(saved(exported(state), tmp_path / "again"), scale=[1, 5]).refit()
    assert run("export", state).frame.drop("time").rows() == expected


@pytest.mark.parametrize("refits", [True, False])
def test_a_deleted_user_stays_deleted_in_a_new_model_but_may_come_back(start, state, tmp_path, refits):
    http = start(saved(BASE, tmp_path / "first"))
    click(http, ("secret", "y"), ("bob", "y"))
    http.delete("/users/secret")
    http.delete("/users/bob")
    click(http, ("bob", "x"))
    http.put("/items", json=[{"item": "y", "title": "Why"}])
    if refits:
        http.refit()
    http = start(saved(BASE, tmp_path / "second", "user-knn"))
    assert totals(state) == {("ann", "x"): 1, ("ann", "y"): 1, ("bob", "x"): 1}
    assert holders_of("secret", state) == []
    assert http.get("/items?search=why").json()["items"][0]["item"] == "y"


def test_event_weights_outlive_an_export(start, state, tmp_path):
    http = start(event_weights="view=1,buy=5")
    purchase = [{"user": "ann", "item": "x", "event": "buy"}]
    http.post("/events", json=purchase)
    start(saved(exported(state), tmp_path / "model")).post("/events", json=purchase)
    assert totals(state) == {("ann", "x"): 10}


def test_ratings_are_not_laid_over_clicks(start, state, films, tmp_path):
    click(start(saved(BASE, tmp_path / "clicks")), ("ann", "z"))
    with pytest.raises(sf.SimfuseError, match="--feedback implicit"):
        start(films)
    assert start().get("/health").json()["pending"] == 1


def test_a_newer_a_damaged_and_a_missing_state_are_refused(start, state, run):
    assert "not a state folder" in run("export", state).err
    assert not state.exists()
    start()
    with closing(sqlite3.connect(state / "log.sqlite")) as database:
        database.execute("PRAGMA user_version = 3")
    for finished in (run("export", state), run("serve", "--state", state, "--port", 0)):
        assert (finished.code, "newer simfuse" in finished.err) == (2, True)
    (state.parent / "log.sqlite").write_text("not a database, though long enough to be taken for one")
    assert "damaged" in run("export", state.parent).err

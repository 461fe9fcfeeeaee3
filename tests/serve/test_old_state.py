"""State folders of every released format open whole."""

import json
import shutil
import sqlite3
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

from simfuse.model import model_file
from simfuse.serve.state import log, upgrade
from simfuse.serve.state.copies import exported
from tests.fixtures.make_state import ARGUMENTS, REQUESTS, live_events, source
from tests.serve.harness import holders_of

FIXTURES = Path(__file__).parent.parent / "fixtures"
READING = {"clicks": {"event_weights": ARGUMENTS["clicks"][1]}, "ratings": {"unrated": 0}}


def rows_of(frame):
    """Each event's user, item, value and time, however a release named and wrote them."""
    if "time" in frame and frame["time"].dtype == pl.String:
        frame = frame.with_columns(pl.col("time").str.to_datetime(time_zone="UTC").dt.epoch("ms") / 1000)
    return sorted(frame.drop("event", strict=False).rows(), key=repr)


def test_the_current_format_has_fixtures():
    assert all((FIXTURES / f"format-{log.FORMAT_VERSION}" / f"state-{kind}").is_dir() for kind in ARGUMENTS)


@pytest.mark.parametrize(
    "folder", sorted(FIXTURES.glob("format-*/state-*/")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_a_state_opens_whole_and_carries_over_to_its_source(folder, state, start, tmp_path):
    kind, said = folder.name.removeprefix("state-"), json.loads(folder.with_suffix(".json").read_text())
    expected = rows_of(pl.DataFrame(said["export"], infer_schema_length=None))
    shutil.copytree(folder, state)
    assert rows_of(exported(state)) == expected
    assert (state / log.DATABASE).read_bytes() == (folder / log.DATABASE).read_bytes()

    http = start()
    assert rows_of(exported(state)) == expected
    assert [http.get(request).json() for request in REQUESTS] == [said[request] for request in REQUESTS]
    health = http.get("/health").json()
    assert (health["model"], health["pending"], health["pending_erasures"]) == ("learned-fusion", 13, 1)
    assert http.post("/events", json=live_events(kind, "dana")).json() == {"accepted": 0, "ignored": 4}
    assert len(http.get("/recommend?user=dana&n=3").json()["items"]) == 3

    # The model was learned again once, and stored.
    (stored,) = state.glob("generations/*.simfuse")
    assert not model_file.is_old(stored)
    start()
    assert list(state.glob("generations/*.simfuse")) == [stored]

    source(kind).write_csv(tmp_path / "data.csv")
    start(tmp_path / "data.csv", "item-knn", **READING[kind])
    # Today's reader takes a dislike as a hide, whose strength is 0 and no longer -1.
    now, before = (
        Counter((user, item, 0 if value == -1 else value, *time) for user, item, value, *time in rows)
        for rows in (rows_of(exported(state)), expected)
    )
    assert now == before
    assert holders_of("user-02", state) == holders_of("user-05", state) == []


def test_a_classical_model_answers_as_it_did(state, start):
    folder = FIXTURES / "format-1"
    said = json.loads((folder / "state.json").read_text())
    shutil.copytree(folder / "state", state)
    http = start()
    assert list(map(list, exported(state).drop("time").rows())) == said.pop("export")
    for request, answer in said.items():
        got = http.get(request).json()["items"]
        assert len(got) == len(answer["items"])
        for row, expected in zip(got, answer["items"], strict=True):
            expected.pop("why", None)  # a reason now credits an item only where it lifts the result
            for name, value in expected.items():
                assert row[name] == (pytest.approx(value, 1e-4, 1e-5) if isinstance(value, float) else value)
    assert start(folder / "item-knn.simfuse").get("/users/2").status_code == 404


@pytest.mark.parametrize("last_step", ["VACUUM", "CREATE TABLE changes", "DROP TABLE tombstones"])
def test_an_upgrade_that_is_cut_short_is_done_again(last_step, state, start):
    shutil.copytree(FIXTURES / "format-1" / "state-clicks", state)
    expected, steps = exported(state), []
    old = log.Log(state)
    old.db.set_trace_callback(steps.append)
    old.db.set_authorizer(
        lambda *_: any(step.startswith(last_step) for step in steps) and sqlite3.SQLITE_DENY
    )
    with pytest.raises(sqlite3.DatabaseError, match=r"not authorized|authorization denied"):
        upgrade.upgrade(old, state / "generations")
    old.db.close()
    assert log.Log(state).format_version() == 1
    start()
    assert exported(state).equals(expected)

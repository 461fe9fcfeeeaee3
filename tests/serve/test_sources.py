"""Logged events and changes on a new source: each counts once, and none is lost."""

import time

import polars as pl
import pytest

import simfuse as sf
from simfuse.serve.state.copies import exported
from tests.samples import frame, random_users
from tests.serve.harness import holders_of

DAY = 86_400
NOON = 1_750_000_000 // DAY * DAY + DAY // 2 + 754  # on no whole minute
OTHERS = [("bob", "x", 1, NOON - 90 * DAY), ("bob", "y", 4, NOON - 80 * DAY), ("cy", "y", 2, NOON - 70 * DAY)]


class Site:
    """A server on a data file, which `reload` rewrites with these rows beside some others."""

    def __init__(self, start, state, value, timed, rows):
        self.state, self.path, self.value, self.timed = state, state.with_name("data.csv"), value, timed
        self.write(rows, OTHERS)
        self.http = start(self.path, "item-knn")

    def write(self, rows, others):
        table = pl.DataFrame([*others, *rows], ["user", "item", self.value, "time"], orient="row")
        (table if self.timed else table.drop("time")).write_csv(self.path)

    def reload(self, *rows, others=OTHERS):
        self.write(rows, others)
        self.http.reload()
        return self.of("ann")

    def send(self, value, when=None, user="ann", item="x", **fields):
        event = {"user": user, "item": item, self.value: value, "time": when} | fields
        self.http.post("/events", json=[event]).raise_for_status()

    def of(self, user):
        rows = exported(self.state).filter(user=user)
        return dict(rows.group_by("item").agg(pl.sum(self.value)).rows())


@pytest.fixture
def site(start, state):
    return lambda value, timed, *rows: Site(start, state, value, timed, rows)


@pytest.mark.parametrize("timed", [False, True])
def test_totals_absorb_as_much_as_they_have_grown_over_many_sources(site, timed):
    plays = site("quantity", timed, ("ann", "x", 10, NOON - DAY))
    plays.send(3, NOON)
    assert plays.reload(("ann", "x", 11, NOON)) == {"x": 13}
    assert plays.reload(("ann", "x", 13, NOON)) == {"x": 13}
    assert plays.reload(("ann", "x", 15, NOON + 9)) == {"x": 15}  # two that were never sent
    plays.send(2, NOON + 70)
    assert plays.reload(("ann", "x", 15, NOON + 9), ("di", "x", 1, NOON)) == {"x": 17}
    assert plays.reload(("ann", "x", 17, NOON + 70)) == {"x": 17}
    plays.send(1, NOON + 80, event="return")
    assert plays.reload(("ann", "x", 16, NOON + 80)) == {"x": 16}


@pytest.mark.parametrize("unit", [1, 60, DAY])
def test_an_order_counts_once_however_exactly_it_is_dated(site, unit):
    def order(quantity, when):
        return "ann", "x", quantity, when // unit * unit

    earlier = order(2, NOON - 3000)
    shop = site("quantity", True, earlier)
    shop.send(2, NOON)
    assert shop.reload(earlier, ("di", "x", 1, NOON)) == {"x": 4}  # the source never got it
    assert shop.reload(earlier, order(2, NOON)) == {"x": 4}
    shop.send(5, NOON + 2 * DAY)
    shop.send(1, NOON + 3 * DAY)
    assert shop.reload(earlier, order(2, NOON), order(1, NOON + 3 * DAY)) == {"x": 10}
    assert sorted(exported(shop.state).filter(user="ann")["quantity"]) == [1, 2, 2, 5]


def test_a_source_of_the_last_days_may_drop_an_order_as_it_gains_one(site):
    shop = site("quantity", True, ("ann", "x", 1, NOON - 85 * DAY))
    shop.send(1, NOON)
    assert shop.reload(("ann", "x", 1, NOON // DAY * DAY), others=OTHERS[1:]) == {"x": 1}


def test_an_untimed_rating_gives_way_only_when_the_source_changes_it(site):
    films = site("rating", False, ("ann", "x", 3, 0))
    films.send(4)
    films.send(1)
    assert films.reload(("ann", "x", 3, 0), ("di", "x", 1, 0)) == {"x": 1}  # it has had neither
    assert films.reload(("ann", "x", 4, 0)) == {"x": 1}  # it is one behind
    assert films.reload(("ann", "x", 2, 0)) == {"x": 2}
    assert films.reload(("ann", "x", 2, 0), ("di", "x", 1, 0)) == {"x": 2}
    assert films.reload(("ann", "x", 3, 0)) == {"x": 3}
    assert films.reload() == {"x": 1}


def test_a_rating_dated_by_its_day_replaces_one_logged_that_day(site):
    films = site("rating", True, ("ann", "x", 3, NOON - 9 * DAY))
    films.send(4, NOON)
    assert films.reload(("ann", "x", 1, NOON - 5 * DAY)) == {"x": 4}
    assert films.reload(("ann", "x", 2, NOON // DAY * DAY)) == {"x": 2}


def test_rows_dated_after_a_deletion_or_an_undo_stay(site):
    before = [("ann", "x", 1, NOON), ("di", "x", 1, NOON), ("di", "y", 1, NOON), ("eve", "x", 1, 3e9)]
    shop = site("quantity", True, *before)
    shop.http.delete("/users/ann")
    shop.http.delete("/users/eve")  # whose row was dated far ahead all along
    shop.http.post("/users/di/undo", json={"item": "x"})
    later = int(time.time()) + 60
    assert shop.reload(*before, ("ann", "y", 2, later), ("di", "x", 3, later)) == {"y": 2}
    assert (shop.of("di"), shop.of("eve")) == ({"x": 3, "y": 1}, {})


@pytest.mark.parametrize("timed", [False, True])
def test_a_visitors_rows_follow_them_also_if_they_come_later(site, state, timed):
    shop = site("quantity", timed, ("visitor", "x", 1, NOON))
    shop.http.post("/users/visitor/merge", json={"into": "signed-in"})
    shop.http.post("/users/signed-in/merge", json={"into": "ann"})
    rows = [("visitor", "x", 1, NOON), ("visitor", "y", 2, NOON)]
    assert shop.reload(*rows) == {"x": 1, "y": 2}
    assert shop.reload(("ann", "x", 1, NOON), ("ann", "y", 2, NOON)) == {"x": 1, "y": 2}
    assert holders_of("visitor", state) == holders_of("signed-in", state) == []
    shop.http.post("/users/ann/merge", json={"into": "secret"})
    shop.http.delete("/users/secret")
    shop.reload(*rows)
    assert sorted(set(exported(state)["user"])) == ["bob", "cy"]
    assert holders_of("secret", state) == []


def test_an_undone_pair_is_erased_by_the_next_refit_and_starts_none(site, state):
    shop = site("quantity", True, ("ann", "x", 1, NOON))
    shop.send(1, item="secret")
    assert not shop.http.post("/users/ann/undo", json={"item": "secret"}).json()["refitting"]
    assert shop.of("ann") == {"x": 1}
    shop.http.refit()
    assert holders_of("secret", state) == []


@pytest.mark.parametrize("value", ["quantity", "rating"])
def test_a_hide_lasts_until_the_unhide(site, value):
    shop = site(value, False, ("ann", "x", 3, 0))

    def listed():
        return [row["item"] for row in shop.http.get("/recommend?user=ann").json()["items"]]

    assert listed() == ["y"]
    for event, expected in (("hide", []), ("unhide", ["y"]), ("hide", [])):
        shop.send(None, item="y", event=event)
        assert listed() == expected
        shop.reload(("ann", "x", 3, 0), (event, "x", 1, 0))
        assert listed() == expected


def test_other_settings_for_the_same_data_keep_what_is_pending(site, start):
    films = site("rating", False, ("ann", "x", 3, 0))
    films.send(4)
    assert start(None, "popular").get("/health").json()["model"] == "popular"
    assert films.of("ann") == {"x": 4}


def test_an_export_is_served_again_as_the_same_data(start, state, tmp_path, run):
    rows = {
        "user": ["1.23E+15", "ann", "ann", "bob"],
        "item": list("xxyy"),
        "rating": [0, 4, 0, 2],
        "time": NOON,
    }
    sf.fit(pl.DataFrame(rows), "item-knn", unrated=0).save(tmp_path / "model")
    start(tmp_path / "model").post("/events", json=[{"user": "bob", "item": "x", "event": "hide"}])
    expected = exported(state)
    assert run("export", state, "-o", tmp_path / "export.csv").code == 0
    assert sf.read(tmp_path / "export.csv").to_events().equals(sf.read(expected).to_events())
    start(tmp_path / "export.csv", "item-knn")
    assert len(expected) == 5
    assert exported(state).equals(expected)


def test_stars_never_count_as_quantities_after_an_empty_start(start):
    http = start()
    http.post("/events", json=[{"user": "ann", "item": "x"}])
    for _ in range(2):
        refused = http.post("/events", json=[{"user": "ann", "item": "y", "rating": 1}])
        assert (refused.status_code, refused.json()["field"]) == (422, "events[0].rating")
        http.refit()


def test_a_matcher_keeps_its_changes_on_a_new_source(start, state, tmp_path):
    likes = frame(random_users(0, 12, 12, values=(0, 1))).filter(pl.col("user") != pl.col("item"))
    likes = likes.with_columns(pl.format("person-{}!", axis).alias(axis) for axis in ("user", "item"))
    sf.Matcher("item-knn").fit(likes).save(tmp_path / "matcher")
    http, (user, item, _) = start(tmp_path / "matcher"), likes.row(0)
    http.post("/events", json=[{"user": "visitor", "item": "person-5!", "rating": 1}])
    http.put("/items", json=[{"item": "person-11!", "title": "A secret name"}])
    http.post(f"/users/{user}/undo", json={"item": item})
    http.post("/users/person-10!/merge", json={"into": "visitor"})
    http.delete("/users/person-11!")
    expected = exported(state).sort("user", "item")
    assert len(expected.filter(user="visitor")) > 1
    for model in ("user-knn", "item-knn:k=5"):
        sf.Matcher(model).fit(likes).save(tmp_path / "matcher")
        http.reload()
        assert exported(state).sort("user", "item").equals(expected)
        assert holders_of("person-11!", state) == holders_of("secret", state) == []


def test_the_state_is_never_read_as_part_of_its_source(start, state):
    with pytest.raises(sf.SimfuseError, match="--state outside"):
        start(state.parent)

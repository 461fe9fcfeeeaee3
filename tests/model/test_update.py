import datetime as dt

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import simfuse as sf
from tests.samples import EXAMPLES, frame

RATINGS = {"a": {"x": 5, "y": 4}, "b": {"x": 4, "y": 5, "z": 1}, "c": {"y": 2, "z": 5, "w": 3}}


def rated(**options):
    return sf.fit(frame(RATINGS), "item-knn", **options)


def clicked(**options):
    events = {"user": list("aabbc"), "item": list("xyxzy"), "event": ["view"] * 5}
    return sf.fit(pl.DataFrame(events), "item-knn", **options)


def history(model, user):
    cells = model.people(user).histories.cells
    return dict(zip(model.ratings.items.take(cells.columns), cells.values.tolist(), strict=True))


@pytest.mark.parametrize("name", ["learned-fusion", "sf2", "user-knn"])
def test_a_new_user_is_answered_as_their_history_would_be(name):
    model = sf.fit(EXAMPLES / "films.csv", name)
    model.update([{"user": "new", "item": 1, "rating": 5}, {"user": "new", "item": "12", "rating": 2}])
    assert_frame_equal(
        model.recommend("new").drop("user"), model.recommend(history={1: 5, 12: 2}).drop("user")
    )


def test_a_new_rating_replaces_the_old_unless_it_is_dated_earlier():
    model = sf.fit(frame(RATINGS).with_columns(time=pl.lit(5e9)), "item-knn")  # timed far in the future
    model.update([{"user": "a", "item": "x", "rating": 1}])
    model.update(
        [
            {"user": "a", "item": "y", "rating": 1, "time": "2020-01-31T10:00:00Z"},
            {"user": "a", "item": "y", "rating": 2, "time": dt.datetime(2021, 1, 1)},
            {"user": "a", "item": "y", "rating": 3, "time": 1.6e9},
        ]
    )
    assert history(model, "a") == history(model.refit(), "a") == {"x": 1, "y": 4}


@pytest.mark.parametrize(
    ("wrong", "field"),
    [
        ({"rating": 6}, "rating"),
        ({"rating": "great"}, "rating"),
        ({"rating": float("inf")}, "rating"),
        ({"time": "soon"}, "time"),
        ({"user": None}, "user"),
        ({"item": ""}, "item"),
        ({"stars": 3}, "stars"),
    ],
)
def test_one_bad_event_names_its_field_and_refuses_the_batch(wrong, field):
    model, good = rated(), {"user": "d", "item": "x", "rating": 3, "id": "first"}
    with pytest.raises(sf.SimfuseError, match=rf"events\[1\]\.{field}"):
        model.update([good, good | {"id": "second"} | wrong])
    assert history(model, "d") == {}
    assert history(model.update([good]), "d") == {"x": 3}


def test_a_repeated_id_counts_once_even_after_a_refit_and_a_save(tmp_path):
    event = {"user": "a", "item": "z", "id": 7}
    model = clicked().update([event, event]).update([event | {"id": "7"}])
    model.refit().update([event]).save(tmp_path / "model")
    model = sf.load(tmp_path / "model").update([event])
    assert history(model, "a")["z"] == 1
    assert history(model.update([{"user": "a", "item": "z"}] * 2), "a")["z"] == 3


def test_event_weights_quantities_and_returns_count_as_in_training():
    model = clicked(event_weights="view=1,buy=5,refund=-5,scroll=0")
    model.update(
        [
            {"user": "d", "item": "x", "event": "Buy", "quantity": 3},
            {"user": "d", "item": "x", "event": "refund", "quantity": -1},
            {"user": "d", "item": "y", "event": "scroll"},
            {"user": "d", "item": "z"},
        ]
    )
    assert history(model, "d") == {"x": 10, "z": 1}
    with pytest.raises(sf.SimfuseError, match=r"events\[0\]\.event"):
        model.update([{"user": "d", "item": "x", "event": "wish"}])


def test_unrated_and_missing_markers_mean_what_they_did_in_training():
    model = rated(unrated=0, missing=99)
    model.update([{"user": "d", "item": item, "rating": value} for item, value in [("x", 0), ("y", 99)]])
    model.update([{"user": "d", "item": "z"}])
    assert set(model.recommend("d")["item"]) == {"y", "w"}
    assert len(model.people("d").histories.rated.values) == 0


def test_a_file_or_frame_may_name_its_columns_as_the_training_data_did(tmp_path):
    model = sf.fit(EXAMPLES / "films.csv", "item-knn", items=EXAMPLES / "film-titles.csv")
    (tmp_path / "new.csv").write_text("film,user,stars,id\n1,new,5,a\nThe Matrix,new,4,b\n3,new,1,a\n")
    model.update(tmp_path / "new.csv").update(pl.DataFrame({"user": [1e6], "item": [3], "rating": [2]}))
    assert history(model, "new") == {1: 5, 2: 4}
    assert history(model.update([]), 1_000_000) == {3: 2}


def test_a_new_item_waits_for_the_refit():
    model = rated().update([{"user": "a", "item": "fresh", "rating": 5}])
    assert "fresh" not in model.recommend("b")["item"]
    assert "fresh" in model.refit().recommend("b")["item"]


def test_a_forgotten_user_is_hidden_at_once_and_absent_from_the_file(tmp_path):
    model = sf.fit(frame(RATINGS | {"secret-name": {"x": 5, "y": 4, "w": 5}}), "user-knn")
    assert "secret-name" in model.explain("a", "w")["user"]
    model.update([{"user": "secret-name", "item": "z", "rating": 1, "id": "secret-name-1"}])
    model.forget("secret-name").save(tmp_path / "model")
    assert "secret-name" not in [*model.explain("a", "w")["user"], *model.similar_users("a")["neighbour"]]
    assert history(model, "secret-name") == {}
    assert b"secret-name" not in (tmp_path / "model").read_bytes()

"""What events mean: the same in a file, an update and a history."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import simfuse as sf
from simfuse.io.export import exported
from simfuse.io.write import write_table
from tests.dictionary import frame_of, stored_data
from tests.samples import EXAMPLES, frame

CLICKS = {"a": list("xy"), "b": list("xyz"), "c": list("yzw"), "d": list("xzw")}
RATINGS = {"a": {"x": 5, "y": 4}, "b": {"x": 4, "y": 5, "z": 1}, "c": {"y": 2, "z": 5, "w": 3}}
DAY = 86_400


def likes(model, *who, **given):
    cells = model.people(*who, **given).histories.cells
    return dict(zip(model.ratings.items.take(cells.columns), cells.values.tolist(), strict=True))


def times(model, *who, **given):
    interactions = model.people(*who, **given).histories.interactions
    return dict(zip(model.ratings.items.take(interactions.events.columns), interactions.times, strict=True))


def listed(model, *who, **options):
    return set(model.recommend(*who, **options)["item"])


def timed(users, start):
    return frame(users).with_columns(time=start + pl.int_range(pl.len()))


def baskets(ratings):
    rows = ratings.baskets.dense(0)
    return sorted("".join(ratings.items.take(np.flatnonzero(row))) for row in rows)


def read_back(ratings, tmp_path):
    write_table(exported(ratings), tmp_path / "export.csv")
    return sf.read(tmp_path / "export.csv")


@pytest.mark.parametrize("weights", [None, "view=1,buy=5"])
@pytest.mark.parametrize("way", ["file", "update", "history"])
@pytest.mark.parametrize(
    "name",
    ["hide", "dislike", "Not interested", "thumbs-down", "return", "refund", "remove_from_cart", "seen"],
)
def test_a_negative_event_is_seen_and_is_no_like(name, way, weights):
    data, event = frame(CLICKS).with_columns(event=pl.lit("view")), {"user": "a", "item": "z", "event": name}
    model = sf.fit(
        pl.concat([data, frame_of([event])]) if way == "file" else data, "item-knn", event_weights=weights
    )
    model.update([event] * (way == "update"))
    history = {"history": [event]} if way == "history" else {}
    assert likes(model, "a", **history) == {"x": 1, "y": 1}
    assert listed(model, "a", **history) == {"w"}


def test_a_hide_lasts_until_its_unhide_and_keeps_an_item_out_of_every_list():
    model = sf.fit(frame(CLICKS), "item-knn").update([{"user": "a", "item": "x", "event": "hide"}])
    model = model.update([{"user": "a", "item": "x"}]).refit()
    assert (likes(model, "a"), listed(model, "a", include_seen=True)) == ({"y": 1}, set("yzw"))
    model.update([{"user": "a", "item": "x", "event": "unhide"}])
    assert likes(model, "a") == {"x": 2, "y": 1}


def test_negative_and_returned_pairs_stay_seen_but_a_zero_does_not():
    rows = [("a", "z", 2), ("a", "z", -2), ("a", "w", -1), ("a", "v", 0), ("b", "v", 1)]
    data = pl.concat(
        [
            frame(CLICKS).with_columns(quantity=pl.lit(1, pl.Int64)),
            pl.DataFrame(rows, ["user", "item", "quantity"], orient="row"),
        ]
    )
    model = sf.fit(data, "item-knn")
    assert (likes(model, "a"), listed(model, "a")) == ({"x": 1, "y": 1}, {"v"})


def test_a_return_without_a_weight_cancels_what_it_undoes():
    data = frame(CLICKS).with_columns(event=pl.lit("view"))
    model = sf.fit(data, "popular", event_weights="view=1,cart=3,buy=5,seen=2")
    events = [("x", "buy"), ("x", "refund"), ("y", "cart"), ("y", "remove_from_cart"), ("z", "seen")]
    model.update([{"user": "e", "item": item, "event": name} for item, name in events])
    assert likes(model, "e") == {"z": 2}


def test_an_update_takes_only_names_that_are_usual_or_were_met():
    model = sf.fit(frame(CLICKS).with_columns(event=pl.lit("Try on")), "popular").refit()
    model.update([{"user": "e", "item": "x", "event": "try_on"}, {"user": "e", "item": "y", "event": "buy"}])
    kinds = model.people("e").histories.interactions.kinds
    assert [model.ratings.schema.event_names[kind] for kind in kinds] == ["try_on", "buy"]
    with pytest.raises(sf.SimfuseError, match=r"events\[0\]\.event: .*Did you mean 'dislike'"):
        model.update([{"user": "e", "item": "z", "event": "dislik"}])


def test_beside_an_event_a_blank_quantity_is_one_and_a_blank_rating_is_seen():
    rows = {"user": list("aabb"), "item": list("xyxy"), "event": ["view", "buy", "view", "buy"]}
    assert sf.read(pl.DataFrame(rows | {"quantity": [None, 3, None, 2]})).cells.values.tolist() == [
        1,
        3,
        1,
        2,
    ]
    rated = sf.read(pl.DataFrame(rows | {"rating": [None, 3, 99, 2]}), missing=99)
    assert stored_data(rated)["cells"] == {("a", "x"): None, ("a", "y"): 3, ("b", "y"): 2}


def test_a_full_table_of_zeros_and_ones_says_why_nothing_is_new():
    data = frame({user: {item: (user + item) % 2 for item in range(4)} for user in range(4)})
    assert "missing=0" in " ".join(sf.read(data).reading["notes"])
    assert (
        listed(sf.fit(data, "popular", missing=0), 0)
        == listed(sf.fit(data, "popular", feedback="implicit"), 0)
        == {0, 2}
    )


@pytest.mark.parametrize(
    "data", [frame(RATINGS), timed(RATINGS, 1.7e9), timed(RATINGS, 0)], ids=["untimed", "dates", "order"]
)
def test_a_history_adds_to_the_users_own_by_the_rules_of_an_update(data):
    model = sf.fit(data, "item-knn", unrated=0, missing=99)
    found = likes(model, "a", {"x": 1, "z": 0, "w": 99})
    assert np.isnan(found.pop("z"))
    assert found == {"x": 1, "y": 4}
    assert likes(model, "a") == {"x": 5, "y": 4}
    for history in (
        {"x": 500},
        [("x", 500)],
        [{"item": "x", "rating": 500}],
        pl.DataFrame({"item": ["x"], "rating": [500]}),
    ):
        with pytest.raises(sf.SimfuseError, match=r"history\[0\]\.rating: 500 is off the scale"):
            model.recommend(history=history)


def test_a_context_is_a_later_step_for_each_item_and_sets_the_aim():
    model = sf.fit(timed(CLICKS, 1.7e9), "popular")
    when = times(model, "a", [{"item": "x", "time": "2024-01-01"}], context=["w", "nothing", "z"])
    assert when["y"] < when["x"] == 1_704_067_200 < when["w"] < when["z"]
    people = [model.people("a"), model.people(history=["x"]), model.people(context=["x", "nothing"])]
    assert [one.histories.aim for one in people] == ["soon", "any", "next"]
    assert people[2].untrained == {0: {"nothing"}}


def test_one_users_times_never_affect_anothers():
    future = {"user": "a", "item": "w", "rating": 3.0, "time": 3.2e9}
    model = sf.fit(pl.concat([timed(RATINGS, 1.7e9), frame_of([future])]), "item-knn")
    model = model.update([{"user": user, "item": "w", "rating": 1} for user in "ab"]).refit()
    assert times(model, "b")["w"] == pytest.approx(time.time(), abs=600)
    model.update([{"user": "b", "item": "w", "rating": 2, "time": time.time() + 1}])
    assert (likes(model, "a")["w"], likes(model, "b")["w"]) == (1, 2)
    assert times(model, "c", context=["x"])["x"] < time.time() + DAY
    with pytest.raises(sf.SimfuseError, match=r"events\[0\]\.time: .* more than a day ahead"):
        model.update([future | {"time": time.time() + 2 * DAY}])


def test_where_times_are_an_order_a_live_event_takes_the_next_place(tmp_path):
    model = sf.fit(timed(CLICKS, 0), "popular")
    model.update([{"user": "a", "item": "w"}]).save(tmp_path / "model")
    model = sf.load(tmp_path / "model").update([{"user": "a", "item": "z", "time": "2024-01-01"}]).refit()
    assert times(model, "a") == {"x": 0, "y": 1, "w": 11, "z": 12}
    assert not model.ratings.schema.dated


def test_a_refit_keeps_the_columns_and_the_scale():
    model = sf.fit(frame(RATINGS).rename({"rating": "my_rating"}), "item-knn").forget("b").refit()
    model.update(pl.DataFrame({"user": ["e"], "item": ["x"], "my_rating": [1]}))
    assert likes(model.update([{"user": "e", "item": "y", "my_rating": 2}]), "e") == {"x": 1, "y": 2}


def test_stars_never_count_as_clicks():
    with pytest.raises(sf.SimfuseError, match=r"events\[0\]\.rating: this model holds clicks"):
        sf.fit(frame(CLICKS), "popular").update([{"user": "a", "item": "z", "rating": 2}])


@pytest.mark.parametrize("ids", [["1.5", "2.0", "2.5"], [1.5, 2.0, 2.5]])
def test_decimal_ids_keep_their_spelling(ids):
    model = sf.fit(frame({"a": ids}), "popular").update(
        [{"user": "b", "item": item} for item in ("2.0", 2.0)]
    )
    assert model.refit().ratings.items.values.to_list() == ["1.5", "2.0", "2.5"]
    assert model.recommend("c", only=["2.0"])["item"].to_list() == ["2.0"]


def test_every_call_finds_a_decimal_id_that_is_whole():
    titles = pl.DataFrame({"item": [2], "title": ["Two"]})
    model = sf.fit(frame({"a": [1.5, 2.0], "b": [2.0, 2.5]}), "item-knn", items=titles)
    for name in (2.0, "2", "Two"):
        assert model.recommend("c", only=[name])["item"].to_list() == ["2.0"]
        assert model.similar_items(name, strict=True)["neighbour"].to_list() == ["1.5", "2.5"]
        assert model.update([{"user": "d", "item": name}]).recent.frame()["item"][-1] == "2.0"


def test_an_id_that_a_float_has_rounded_is_refused():
    with pytest.raises(sf.SimfuseError, match="lost digits"):
        sf.fit(frame(CLICKS), "popular").update([{"user": 1234567890123456789.0, "item": "x"}])


def test_a_forgotten_id_is_never_suggested():
    model = sf.fit(frame(CLICKS | {"secret-name": ["x"]}), "popular").forget("secret-name")
    for asked in ("secret-nam", ["secret-nam"]):
        with pytest.raises(sf.SimfuseError, match="no user") as raised:
            model.recommend(asked, strict=True)
        assert "secret-name" not in str(raised.value)


def test_an_item_that_is_not_available_is_not_listed():
    items = pl.DataFrame({"item": list("xyzw"), "Available": ["yes", "FALSE", None, "0"]})
    assert listed(sf.fit(frame(CLICKS), "popular", items=items).refit()) == {"x", "z"}


def test_ignored_items_stay_out_of_updates(tmp_path):
    sf.fit(frame(CLICKS), "popular", ignore_items=["w"]).refit().save(tmp_path / "model")
    model = sf.load(tmp_path / "model").update([{"user": "e", "item": "w"}]).refit()
    assert (model.ratings.items.values.to_list(), model.knows("e")) == (list("xyz"), False)


def test_an_undone_pair_is_erased_by_the_refit(tmp_path):
    model = sf.fit(frame(CLICKS | {"e": ["x", "secret-item"]}), "popular").undo("e", "secret-item")
    assert (likes(model, "e"), model.needs_erasing) == ({"x": 1}, False)
    model.refit().save(tmp_path / "model")
    assert b"secret-item" not in (tmp_path / "model").read_bytes()


@pytest.mark.parametrize("forgotten", ["new", "secret-name"])
def test_forgetting_either_id_of_a_merge_erases_the_visitors(forgotten, tmp_path):
    model = sf.fit(frame(CLICKS | {"secret-name": ["x"]}), "popular").merge("secret-name", into="new")
    model.forget(forgotten).save(tmp_path / "model")
    assert b"secret-name" not in (tmp_path / "model").read_bytes()


def test_baskets_hold_guests_orders_and_follow_their_users(tmp_path):
    lines = [(1, "a", "xy"), (2, "a", "yz"), (3, "b", "xw"), (4, None, "zw"), (5, "c", "xyzw")]
    rows = [(order, user, item, 1) for order, user, items in lines for item in items] + [(6, "a", "x", -1)]
    model = sf.fit(pl.DataFrame(rows, ["order", "user", "item", "quantity"], orient="row"), "popular")
    assert (
        baskets(model.ratings)
        == baskets(read_back(model.ratings, tmp_path))
        == ["wx", "wxyz", "wz", "xy", "yz"]
    )
    model.undo("a", "y").merge("b", into="e").save(tmp_path / "model")
    model = sf.load(tmp_path / "model").refit()
    assert baskets(model.ratings) == ["wx", "wxyz", "wz", "x", "z"]
    assert baskets(model.forget("e").refit().ratings) == ["wxyz", "wz", "x", "z"]


@pytest.mark.parametrize(
    "values", [[1, 1, 1, 1], [1, 2, 3, 99], [0, 0, 4, 0.1]], ids=["ones", "outlier", "unrated"]
)
def test_an_export_of_any_ratings_reads_back(values, tmp_path):
    model = sf.fit(timed(RATINGS, 1.7e9 + 0.25), "popular", unrated=0)
    events = pl.DataFrame(
        {"user": ["1.23E+15", "7", "8", "9"], "item": "x", "value": values, "time": 1.7e9 + 0.25},
        strict=False,
    )
    ratings = model.ratings.with_events(events.with_columns(pl.col("value").replace(0, None)))
    again = read_back(ratings, tmp_path)
    assert (stored_data(again), again.feedback) == (stored_data(ratings), "explicit")
    assert exported(ratings)["time"][0] == "2023-11-14T22:13:20.250Z"
    assert again.interactions.times.tolist() == ratings.interactions.times.tolist()


def test_a_query_sees_a_whole_batch_or_none_of_it_while_another_thread_updates():
    model, totals = sf.fit(EXAMPLES / "events.csv", "popular"), set()
    done = threading.Event()

    def ask():
        while not done.is_set():
            for people in (model.people("new"), model.people(["new"]), model.everyone()):
                row = people.histories.cells.take(np.flatnonzero(people.ids.cast(pl.String) == "new"))
                totals.add(float(row.values.sum()) % 3)

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(ask) for _ in range(2)]
        for number in range(100):
            model.update(
                [{"user": user, "item": item} for item in ("P1", "P3", "P4") for user in ("new", number)]
            )
        done.set()
    assert [reader.result() for reader in readers] == [None, None]
    assert (totals, sum(likes(model, "new").values())) == ({0}, 300)


def test_a_column_named_strength_is_already_weighed():
    data = pl.DataFrame({"user": "a", "item": list("xy"), "event": ["buy", "return"], "strength": [10, 3]})
    model = sf.fit(data, "popular", event_weights="buy=5").update(data.with_columns(user=pl.lit("b")))
    assert model.current().to_events()["value"].to_list() == [10, -3, 10, -3]


def test_a_context_is_later_than_a_users_own_events_without_times_too():
    when = times(sf.fit(frame(CLICKS), "popular").update([{"user": "a", "item": "z"}]), "a", context=["w"])
    assert np.isnan(when["x"])
    assert when["z"] < when["w"]


def test_two_users_never_share_an_order():
    lines = pl.DataFrame({"order": [1, 1, 1, 1, 2], "user": list("aabbb"), "item": list("xyzwx")})
    assert baskets(sf.read(lines, order_col="order")) == ["wz", "x", "xy"]


def test_a_history_may_be_a_file_or_rows_with_other_names(tmp_path, caplog):
    model = sf.fit(frame(RATINGS), "item-knn")
    (tmp_path / "mine.csv").write_text("product,stars,event\nx,4,\ny,,dislike\nnothing,3,\n")
    assert (likes(model, history=tmp_path / "mine.csv"), listed(model, history=tmp_path / "mine.csv")) == (
        {"x": 4},
        set("zw"),
    )
    assert "Matched 2 of the 3 items" in caplog.text
    assert likes(model, history=[{"sku": "x", "stars": 2}]) == likes(model, history=[("x", "2")]) == {"x": 2}

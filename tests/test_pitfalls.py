"""Faults that users have reported against other recommenders. Those about lists run in test_contract.py."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import simfuse as sf
from tests.samples import frame

NEIGHBOUR_MODELS = ["user-knn", "item-knn", "sf2", "learned-fusion"]


def prediction(model, user, item):
    return model.predict([(user, item)])["prediction"][0]


@pytest.mark.parametrize("overlap", ["shared", "all"])
@pytest.mark.parametrize("constant", [4, 0.1])
def test_a_constant_rater_is_like_nobody(constant, overlap):
    users = {
        "a": dict.fromkeys("xyz", constant),
        "b": {"x": 5, "y": 3, "z": 1},
        "c": {"x": 1, "y": 3, "z": 5},
    }
    assert sf.fit(frame(users), "user-knn", overlap=overlap).similar_users("a").is_empty()


def test_rounding_residue_is_no_similarity():
    users = {"a": {"x": 0.1, "y": 0.2, "z": 0.3}, "b": {"y": 0.9, "w": 0.1}, "c": {"y": 0.1, "w": 0.9}}
    assert sf.fit(frame(users), "user-knn").similar_users("a").is_empty()


@pytest.mark.parametrize("model", ["user-knn", "user-knn:similarity=cosine,overlap=shared", "learned-fusion"])
def test_one_shared_item_is_weak_evidence(model):
    found = sf.fit(frame({"a": {"x": 1, "y": 5}, "b": {"x": 5, "z": 2}}), model).similar_users("a")
    assert (found["similarity"] < 0.2).all()


def test_negative_neighbours_do_not_vote():
    users = {"a": {"x": 5, "y": 1}, "like": {"x": 5, "y": 1, "t": 5}, "unlike": {"x": 1, "y": 5, "t": 1}}
    assert prediction(sf.fit(frame(users), "user-knn", center="none"), "a", "t") == pytest.approx(5)


@pytest.mark.parametrize(
    "model", [*NEIGHBOUR_MODELS, "sf1", "ubvs", "ibvs", "bias", "item-mean", "user-knn:center=none"]
)
def test_one_distant_five_does_not_beat_thirty_close_ratings(model):
    taste = {"p": 5, "q": 4, "r": 1, "s": 2}
    users = {f"close{n}": taste | {"y": 5 if n % 5 < 3 else 4} for n in range(30)}
    users |= {"a": taste, "distant": {"p": 4, "u": 2, "v": 3, "x": 5}}
    order = sf.fit(frame(users), model).recommend("a")["item"].to_list()
    assert order.index("y") < order.index("x")


@pytest.mark.parametrize("model", [*NEIGHBOUR_MODELS, "popular"])
def test_two_clicks_beat_one_and_all_ones_are_clicks(model):
    users = {"a": {"x": 1}, "b": {"x": 1, "y": 1}, "c": {"x": 1, "y": 1}, "d": {"x": 1, "z": 1}}
    listed = sf.fit(frame(users), model).recommend("a")
    assert "prediction" not in listed.columns
    assert listed["item"].to_list() == ["y", "z"]
    assert listed["score"][0] > listed["score"][1]


def test_only_neighbours_who_rated_it_are_averaged():
    users = {"a": {"p": 5, "q": 1}, "b": {"p": 5, "q": 1, "x": 4}, "c": {"p": 5, "q": 1, "y": 4}}
    assert prediction(sf.fit(frame(users), "user-knn", center="none"), "a", "x") == pytest.approx(4)


def test_a_twin_is_the_nearest_and_a_pairs_own_rating_does_not_vote():
    twin = {"x": 5, "y": 1, "z": 3}
    model = sf.fit(
        frame({"a": twin | {"own": 4}, "b": twin | {"own": 2}, "c": {"x": 4, "y": 3}}),
        "user-knn",
        center="none",
    )
    assert "a" not in model.similar_users("a")["neighbour"]
    assert model.similar_users("a")["neighbour"][0] == "b"
    assert prediction(model, "a", "own") == pytest.approx(2)


def test_item_centring_uses_both_items_means():
    users = {"b": {"t": 5, "n": 2}, "c": {"t": 3, "n": 1}, "a": {"n": 3}}
    assert prediction(sf.fit(frame(users), "item-knn"), "a", "t") == pytest.approx(5)


def test_a_zero_is_a_rating_also_after_loading(tmp_path):
    sf.fit(frame({"a": {"x": 0, "y": 4}, "b": {"z": 3}}), "user-mean").save(tmp_path / "model")
    model = sf.load(tmp_path / "model")
    assert prediction(model, "a", "z") == 2
    assert model.recommend("a")["item"].to_list() == ["z"]


def test_a_rating_equal_to_its_mean_counts_as_overlap():
    row = {"x": 1, "y": 3, "z": 5}
    assert sf.fit(frame({"a": row, "b": row}), "user-knn").similar_users("a")["overlap"].to_list() == [3]


@pytest.mark.parametrize("model", NEIGHBOUR_MODELS)
def test_a_scale_around_zero_from_a_file_and_a_frame(model, tmp_path):
    data = frame({"a": {"x": -10, "y": 0, "z": 10}, "b": {"x": -10, "y": 0}, "c": {"y": 0, "z": 10}})
    data.write_csv(tmp_path / "ratings.csv")
    pairs = [("b", "z"), ("c", "x")]
    predicted = sf.fit(data, model).predict(pairs)
    assert predicted.equals(sf.fit(tmp_path / "ratings.csv", model).predict(pairs))
    assert predicted["prediction"].is_between(-10, 10).all()


def test_the_latest_rating_stands_and_events_add_up():
    twice = pl.DataFrame({"user": ["a", "a"], "item": ["x", "x"], "rating": [5, 2]})
    assert sf.read(
        twice.with_columns(time=pl.Series([1_700_086_400, 1_700_000_000]))
    ).cells.values.tolist() == [5]
    assert sf.read(twice).cells.values.tolist() == [2]
    assert sf.read(twice, feedback="implicit").cells.values.tolist() == [7]


@pytest.mark.parametrize("dtype", [np.int8, np.int64, bool])
def test_narrow_types_give_the_same_similarities(dtype):
    data = pd.DataFrame(
        {"user": np.repeat(np.arange(300), 2), "item": np.tile([0, 1], 300), "rating": np.arange(600) % 7 > 0}
    )
    found, expected = (
        sf.fit(data.astype({"rating": kind}), "item-knn:similarity=cosine").similar_items(0)
        for kind in (dtype, float)
    )
    assert found.equals(expected)
    assert found["overlap"].to_list() == [300]


@pytest.mark.parametrize("model", NEIGHBOUR_MODELS)
def test_the_last_cell_of_a_matrix_past_32_bits(model):
    ids = np.arange(50_000)
    data = pl.DataFrame({"user": [*ids, 49_999], "item": [*ids, 49_998], "rating": [*(ids % 5 + 1), 2]})
    fitted = sf.fit(data, model)
    assert 1 <= prediction(fitted, 49_998, 49_999) <= 5
    assert not {49_998, 49_999} & set(fitted.recommend(49_999)["item"])


def test_ids_are_their_text():
    ids = ["42", "007", "7", "NA", str(2**53 + 1), str(2**53)]
    model = sf.fit(frame({name: {name: 1 + place % 5} for place, name in enumerate(ids)}), "user-mean")
    assert model.recommend_all(n=1)["user"].to_list() == sorted(ids)
    assert [prediction(model, user, "7") for user in [42, "42", "007", 7, "NA", 2**53 + 1]] == [
        1,
        1,
        2,
        3,
        4,
        5,
    ]


@pytest.mark.parametrize("model", NEIGHBOUR_MODELS)
def test_one_user_with_twenty_thousand_items(model):
    items = np.arange(20_000)
    heavy = pl.DataFrame({"user": 0, "item": items, "rating": items % 5 + 1}).cast(pl.Int64)
    light = pl.DataFrame(
        {"user": items[:900] // 3 + 1, "item": items[:900] % 50, "rating": items[:900] % 4 + 1}
    )
    fitted = sf.fit(pl.concat([heavy, light]), model)
    assert fitted.recommend(0).is_empty()
    assert fitted.recommend(1)["score"].is_finite().sum() == 10
    assert np.isfinite(prediction(fitted, 0, 7))


def test_the_callers_frame_is_unchanged():
    data = pd.DataFrame(
        {"user": [2, 1, 1], "item": ["y", "y", "x"], "rating": np.array([1, 5, 3], np.float32)}
    )
    before = data.copy(deep=True)
    sf.fit(data).predict(data)
    pd.testing.assert_frame_equal(data, before)


@pytest.mark.parametrize(
    ("ids", "expected"), [([10, 9, 100], [9, 10, 100]), (["10", "9", "b", "B"], ["10", "9", "B", "b"])]
)
@pytest.mark.parametrize("model", ["user-knn", "item-knn", "sf2", "popular"])
def test_ties_go_to_the_lower_id(model, ids, expected):
    shared = 0 if ids[0] == 10 else "0"
    users = {"a": [shared]} | {f"fan of {item}": [shared, item] for item in ids}
    assert sf.fit(frame(users), model).recommend("a")["item"].to_list() == expected


def test_the_tie_rule_picks_the_kth_neighbour():
    users = {1: {"p": 5}, 10: {"p": 5, "x": 1}, 9: {"p": 5, "x": 3}, 11: {"p": 5, "x": 2}}
    assert prediction(
        sf.fit(frame(users), "user-knn:similarity=jaccard,k=1,center=none"), 1, "x"
    ) == pytest.approx(3)

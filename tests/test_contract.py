"""What every model promises. A method joins by its name in the registry."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import simfuse as sf
from simfuse.methods.registry import MODELS, resolve
from tests.samples import films, frame


class ItemMeans(sf.Method):
    """A researcher's own method: NumPy alone, and two functions."""

    def learn(self, ratings):
        means = np.nansum(ratings.rated.dense(), axis=0) / (ratings.rated.column_counts() + 1)
        # Names that the framework also uses, an integer key and a list of arrays are all the method's own.
        return {"mean": means, "popularity": "unused", 7: [means[:2], means[2:]]}

    def rate(self, learned, histories, rows, items):
        means = (learned["mean"] + np.concatenate(learned[7])) / 2
        return np.where(histories.rated.lengths()[rows] > 0, means[items], np.nan)


METHODS = {name: resolve(name) for name in [*MODELS, "item-knn:keep=0,center=bias"]} | {"own": ItemMeans()}
USERS = [1, 2, 42]


@cache
def fitted(name, clicks):
    return METHODS[name].fit(films(clicks))


@pytest.fixture(params=METHODS)
def name(request):
    return request.param


@pytest.fixture(params=["ratings", "clicks"])
def clicks(request):
    return request.param == "clicks"


@pytest.fixture
def model(name, clicks):
    return fitted(name, clicks)


def same(left, right):
    assert_frame_equal(left, right, rel_tol=1e-5, abs_tol=1e-6)


def seen_by(user):
    return films().filter(user=user)["item"].to_list()


def test_lists_have_their_columns_and_hide_what_was_seen(model, clicks):
    listed = model.recommend(42, n=10)
    assert listed.columns == ["user", "rank", "item", "score", "source", *([] if clicks else ["prediction"])]
    assert listed["rank"].to_list() == list(range(1, 11))
    assert listed["item"].dtype == listed["user"].dtype == pl.Int64
    assert not set(listed["item"]) & set(seen_by(42))
    assert set(seen_by(42)) <= set(model.recommend(42, n=99, include_seen=True)["item"])


def test_a_list_descends_and_a_shorter_one_is_its_prefix(model):
    for user in USERS:
        whole = model.recommend(user, n=99)
        assert len(whole) == 60 - len(seen_by(user))
        assert whole["score"].is_sorted(descending=True)
        same(whole[:3], model.recommend(user, n=3))


def test_one_user_a_batch_and_everyone_agree(model):
    alone = pl.concat(model.recommend(user) for user in USERS)
    same(alone, model.recommend(USERS))
    same(alone, model.recommend_all().filter(pl.col("user").is_in(USERS)))
    same(model.recommend("42"), model.recommend(42))


def test_a_history_is_answered_like_its_user(model, clicks):
    rows = films().filter(user=42)
    history = rows["item"].to_list() if clicks else dict(rows["item", "rating"].rows())
    same(model.recommend(42, history=history), model.recommend(42))
    stranger = model.recommend(history=history)
    assert len(stranger) == 10
    assert not set(stranger["item"]) & set(rows["item"])


def test_filters_come_before_the_cut(model):
    order = model.recommend(42, n=99)["item"].to_list()
    assert model.recommend(42, n=2, exclude=order[:1])["item"].to_list() == order[1:3]
    assert model.recommend(42, n=5, only=[order[-1], order[20], seen_by(42)[0]])["item"].to_list() == [
        order[20],
        order[-1],
    ]
    assert model.recommend(42, only=[]).is_empty()
    pairs = pl.DataFrame({"user": [42, 1], "item": order[:2]})
    assert model.recommend([42, 1], n=2, exclude=pairs).filter(user=42)["item"].to_list() == order[1:3]


def test_one_user_who_has_seen_everything(name):
    model = METHODS[name].fit(frame({"a": {"x": 1, "y": 4}, "b": {"x": 5}}))
    assert model.recommend(["a", "b"])["user", "item"].rows() == [("b", "y")]


def test_predictions_keep_their_order_and_match_the_lists(model, clicks):
    listed = model.recommend(USERS).filter(source="model").sample(fraction=1, shuffle=True, seed=1)
    predicted = model.predict(listed["user", "item"])
    assert predicted.columns[:4] == ["user", "item", "prediction", "source"]
    same(predicted["user", "item"], listed["user", "item"])
    np.testing.assert_allclose(
        predicted["prediction"], listed["score" if clicks else "prediction"], rtol=1e-4, atol=1e-6
    )


def test_unknown_ids_get_a_named_finite_fallback(model, clicks):
    predicted = model.predict([("nobody", 1), (42, "nothing"), ("nobody", "nothing")])
    assert predicted["prediction"].is_finite().all()
    assert predicted["source"][2] != "model"
    assert clicks or predicted["prediction"].is_between(1, 5).all()
    assert model.recommend("nobody")["source"].to_list() == ["popular"] * 10
    same(model.recommend("nobody").drop("user"), model.recommend().drop("user"))
    with pytest.raises(sf.SimfuseError, match="no user"):
        model.recommend("nobody", strict=True)
    with pytest.raises(sf.SimfuseError, match="no item"):
        model.predict([(42, "nothing")], strict=True)


def test_contributions_sum_to_the_answer(model):
    for user in (42, "nobody"):
        for item, score in model.recommend(user, n=99)["item", "score"].gather_every(11).rows():
            assert model.explain(user, item, of="score")["contribution"].sum() == pytest.approx(
                score, rel=1e-4, abs=1e-5
            )
            prediction = model.predict([(user, item)])["prediction"][0]
            explained = model.explain(user, item)
            assert explained.columns == ["kind", "user", "item", "rating", "weight", "contribution"]
            assert explained["contribution"].sum() == pytest.approx(prediction, rel=1e-4, abs=1e-5)


def test_explanations_cite_real_ratings_and_never_the_pairs_own(name):
    real = set(films().rows())
    item = seen_by(42)[0]
    cited = fitted(name, False).explain(42, item).drop_nulls(["user", "item", "rating"])
    assert set(cited["user", "item", "rating"].rows()) <= real
    assert cited.filter(user=42, item=item).is_empty()
    assert cited.filter(pl.col("kind").is_in(["similar-user", "similar-both"]), user=42).is_empty()


def test_every_row_has_a_reason(model):
    assert (model.recommend([42, "nobody"], why=True)["why"].str.len_chars() > 5).all()


def test_rank_by_rating_is_the_order_of_predictions(name):
    listed = fitted(name, False).recommend(42, n=99, rank_by="rating").filter(source="model")
    np.testing.assert_allclose(listed["score"].clip(1, 5), listed["prediction"], atol=1e-5)
    assert listed["score"].is_sorted(descending=True)


def test_audience_and_neighbours(model):
    audience = model.audience(3, n=5)
    assert audience.columns == ["item", "rank", "user", "score"]
    assert len(audience) == 5
    assert audience["score"].is_sorted(descending=True)
    assert not set(audience["user"]) & set(films().filter(item=3)["user"])
    assert model.similar_items(3).columns == ["item", "rank", "neighbour", "similarity", "overlap"]
    assert 3 not in model.similar_items(3, n=99)["neighbour"]
    assert 42 not in model.similar_users(42, n=999)["neighbour"]
    same(model.similar_items(3), model.similar_items().filter(item=3))


def test_row_order_and_threads_change_nothing(model, name, clicks):
    shuffled = METHODS[name].fit(films(clicks).sample(fraction=1, shuffle=True, seed=2), threads=1)
    same(shuffled.recommend_all(threads=1), model.recommend_all(threads=2))


def test_a_saved_model_answers_and_refits_the_same(model, tmp_path):
    model.save(tmp_path / "films.simfuse")
    loaded = sf.load(tmp_path / "films.simfuse")
    assert loaded.method == model.method
    assert loaded.recommend(USERS).equals(model.recommend(USERS))
    same(loaded.refit().recommend(USERS), model.recommend(USERS))


def test_a_forgotten_user_is_nobodys_neighbour(name, clicks):
    model = METHODS[name].fit(films(clicks))
    item = model.recommend(42, n=1)["item"][0]
    others = set(model.explain(42, item)["user"].drop_nulls()[:5]) - {42} | {
        model.similar_users(42)["neighbour"][0]
    }
    for other in others:
        model.forget(other)
    assert not others & set(model.explain(42, item)["user"])
    assert not others & set(model.explain(42, item, of="score")["user"])
    assert not others & set(model.similar_users(42, n=999)["neighbour"])
    assert not others & set(model.audience(item, n=999)["user"])


@pytest.mark.parametrize(
    "users",
    [
        {"a": {"x": 4}},
        {"a": {"x": 0}, "b": {"x": 2, "y": 1}},
        {"a": {"x": 3, "y": 3}, "b": {"x": 3, "z": 3}, "c": {"y": 3, "z": 3}},
        {"a": ["x"]},
    ],
    ids=["one rating", "a zero", "all the same", "one click"],
)
def test_degenerate_data_gives_finite_answers(name, users):
    model = METHODS[name].fit(frame(users))
    predicted = model.predict([(user, item) for user in "abq" for item in "xyq"])
    assert predicted["prediction"].is_finite().all()
    assert model.recommend(["a", "q"], include_seen=True)["score"].is_finite().all()
    assert model.similar_items("x")["similarity"].is_finite().all()
    assert np.isfinite(model.explain("a", "x")["contribution"].sum())

"""The default model's similar items, and the index of users behind overlaps and variety."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import simfuse as sf
from simfuse.methods.learned_ratings import head_table
from simfuse.methods.similar_items import learned_similarity, user_index
from tests.samples import frame


@cache
def genres(clicks):
    """Simulated: 600 items in six genres, where each even item has the next as its sequel."""
    random = np.random.default_rng(0)
    chances = np.where(np.arange(600) // 100 == random.integers(6, size=(900, 1)), 0.3, 0.02)
    has = random.random(chances.shape) < chances * random.uniform(0.3, 1, 600)
    has[:, 1::2] |= has[:, ::2] & (random.random((900, 300)) < 0.5)
    opinions = random.normal(3, 1, (900, 300)).repeat(2, axis=1) + random.normal(0, 0.5, has.shape)
    users, items = np.nonzero(has)
    events = pl.DataFrame({"user": users, "item": items, "rating": opinions[has].round().clip(1, 5)})
    return sf.read(events.drop("rating") if clicks else events), has


@pytest.fixture(params=["ratings", "ratings outside the table", "clicks"])
def model(request, monkeypatch):
    if "outside" in request.param:
        monkeypatch.setattr(head_table, "LARGEST_HEAD", 50)
    return sf.fit(genres(request.param == "clicks")[0])


def test_a_sequel_comes_first_then_the_genre_and_overlap_counts_shared_users(model):
    has = genres(False)[1].astype(int)
    listed = model.similar_items(n=5)
    items, neighbours = listed["item"].to_numpy(), listed["neighbour"].to_numpy()
    assert np.mean((neighbours == items ^ 1)[listed["rank"] == 1]) > 0.9
    assert np.mean(neighbours // 100 == items // 100) > 0.9
    np.testing.assert_array_equal(listed["overlap"], (has.T @ has)[items, neighbours])
    assert listed["similarity"].is_between(0, 1, "right").all()


def test_filters_come_before_the_cut_and_a_shorter_list_is_a_prefix(model):
    whole = model.similar_items(10, n=600)
    assert whole["similarity"].is_sorted(descending=True)
    assert whole["neighbour"].is_unique().all()
    assert whole[:7].equals(model.similar_items(10, n=7))
    wanted = whole["neighbour"].gather([3, 40, 60]).to_list()
    assert model.similar_items(10, only=wanted)["neighbour"].to_list() == wanted


def test_outside_the_table_the_similarity_is_the_same_k(monkeypatch):
    ratings = genres(False)[0]
    monkeypatch.setattr(learned_similarity, "_LEAST_HEAD_SHARE", 2)
    monkeypatch.setattr(learned_similarity, "_DAMPING", 1)
    model = sf.fit(ratings)
    tables, listed = model.scorer.learned["rating"], model.similar_items(10)
    k = tables["table"][tables["slots"][10], tables["slots"][listed["neighbour"]]] * head_table.TABLE_STEP
    np.testing.assert_allclose(listed["similarity"] * head_table.LARGEST_K, k, atol=2e-3)


def test_what_shares_orders_comes_before_what_shares_customers():
    rows = [(f"a{user}", user, item) for user in range(4) for item in ("pasta", "sauce")]
    rows += [(f"{item}{user}", user, item) for user in range(20) for item in ("pasta", "soap")]
    rows += [(f"guest{order}", None, item) for order in range(9) for item in ("pasta", "cheese")]
    orders = pl.DataFrame([*rows, ("c", 30, "cheese")], ["order", "user", "item"], orient="row")
    listed = sf.fit(orders).similar_items("pasta")
    assert listed["neighbour", "overlap"].rows() == [("cheese", 9), ("sauce", 4), ("soap", 0)]
    assert sf.fit(orders, "item-knn").similar_items("pasta")["neighbour"].to_list() == ["soap", "sauce"]


@pytest.mark.parametrize("name", ["learned-fusion", "item-knn"])
def test_a_pools_cosines_are_those_of_its_items_users(name):
    ratings, has = genres(True)
    pools = np.array([[0, 1, 2, 300, -1], [5, 4, -1, 599, 1]], np.int32)
    columns = np.column_stack([has / np.sqrt(has.sum(axis=0)), np.zeros(len(has))])
    expected = [columns[:, pool].T @ columns[:, pool] for pool in pools]
    index = sf.fit(ratings, name).scorer.item_space(ratings).index
    np.testing.assert_allclose([index.cosines(pool) for pool in pools], expected, atol=1e-6)


def test_a_sampled_index_estimates_overlaps_and_cosines(monkeypatch):
    monkeypatch.setattr(user_index, "_LARGEST_WHOLE_INDEX", 0)
    ratings = sf.read(
        frame({user: [0] + [1] * (user < 3000) + [2] * (user % 10 == 0) for user in range(6000)})
    )
    index = user_index.UserIndex.of(ratings.cells, user_index.shuffled(ratings.users.hashes))
    assert len(index.places) == 2 * user_index.SAMPLED_USERS + 600
    first, second = np.array([[0, 0, 1], [1, 2, 2]], np.int32)
    np.testing.assert_allclose(index.overlaps(first, second), [3000, 600, 300], rtol=0.2)
    cosines = index.cosines(np.array([0, 1, 2], np.int32))[first, second]
    np.testing.assert_allclose(cosines, np.sqrt([0.5, 0.1, 0.05]), atol=0.1)

"""Holds the classical methods to tests/reference.py."""

import tracemalloc
from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simfuse as sf
from simfuse.arrays import product as sparse_product
from simfuse.methods.neighbours import neighbour_search, similarity_fusion
from tests import reference
from tests.samples import frame, random_users

seeds = st.integers(0, 10_000)
# Whole stars make exact ties, zeros and constant rows; quarter steps around zero make negative similarities.
scales = st.sampled_from([(1, 2, 3, 4, 5), (0, 1, 2), tuple(np.arange(-10, 10.1, 0.25))])
similarities = st.fixed_dictionaries(
    {
        "name": st.sampled_from(["cosine", "pearson", "adjusted-cosine", "jaccard"]),
        "overlap": st.sampled_from(["shared", "all"]),
        "shrinkage": st.sampled_from([0, 3]),
        "min_overlap": st.sampled_from([1, 1, 3]),
        "min_similarity": st.sampled_from([0, 0, 0.23]),
    }
)


@pytest.fixture(params=["scattered", "panel"])
def products(request, monkeypatch):
    """Data this small never gains from the panel kernel, so it is made to look free."""
    if request.param == "scattered":
        yield
        return
    panels, sum_panel = [], sparse_product.sum_panel
    monkeypatch.setattr(sparse_product, "_panel_cost", lambda _: 0)
    monkeypatch.setattr(sparse_product, "sum_panel", lambda *given: panels.append(sum_panel(*given)))
    yield
    assert panels


def all_pairs(users):
    return list(product(users, sorted(reference.transposed(users))))


def fit_knn(data, axis, measure, keep=0, **settings):
    settings |= {"similarity" if key == "name" else key: value for key, value in measure.items()}
    method = sf.UserKNN(**settings) if axis == "users" else sf.ItemKNN(keep=keep, **settings)
    return method.fit(data)


def assert_predicts(model, users, formula):
    pairs = all_pairs(users)
    estimates = [formula(user, item) for user, item in pairs]
    fallbacks = reference.means(users)
    expected = [
        fallbacks[u] if e is None else reference.clipped(users, e)
        for (u, _), e in zip(pairs, estimates, strict=True)
    ]
    predicted = model.predict(pairs)
    assert predicted["prediction"].to_list() == pytest.approx(expected, abs=1e-4)
    assert predicted["source"].to_list() == ["user-mean" if e is None else "model" for e in estimates]


@given(seeds, scales, st.sampled_from([0, 5]), st.sampled_from([1, 10]))
def test_bias(seed, values, damping, passes):
    users = random_users(seed, values=values)
    mean, user_bias, item_bias = reference.biases(users, damping, passes)
    model = sf.Baseline(damping=damping, passes=passes).fit(frame(users), feedback="explicit")
    assert_predicts(model, users, lambda user, item: mean + user_bias[user] + item_bias[item])


def test_means():
    users = random_users(0)
    user_mean, item_mean = reference.means(users), reference.means(reference.transposed(users))
    assert_predicts(sf.fit(frame(users), "user-mean"), users, lambda user, _: user_mean[user])
    assert_predicts(sf.fit(frame(users), "item-mean"), users, lambda _, item: item_mean[item])
    assert_predicts(sf.fit(frame(users), "global-mean"), users, lambda *_: reference.global_mean(users))


@pytest.mark.parametrize(("axis", "keep"), [("users", 0), ("items", 0), ("items", 3)])
@given(
    seed=seeds,
    values=scales,
    measure=similarities,
    k=st.sampled_from([1, 2, 40]),
    center=st.sampled_from(["none", "mean", "bias"]),
)
def test_knn_predictions(products, axis, keep, seed, values, measure, k, center):
    users = random_users(seed, values=values)
    model = fit_knn(sf.read(frame(users), feedback="explicit"), axis, measure, keep, k=k, center=center)
    assert_predicts(
        model,
        users,
        lambda user, item: reference.knn(users, user, item, axis, k, center, keep=keep, **measure),
    )


@pytest.mark.parametrize(("axis", "keep"), [("users", 0), ("items", 0), ("items", 4)])
@given(seed=seeds, measure=similarities, k=st.sampled_from([1, 2, 40]), clicks=st.booleans())
def test_knn_lists(products, axis, keep, seed, measure, k, clicks):
    users = random_users(seed, values=(1,) if clicks else (1, 2, 3, 4, 5))
    model = fit_knn(frame(users), axis, measure, keep, k=k)
    if clicks and measure["name"] != "jaccard":
        measure = measure | {"name": "cosine", "overlap": "all"}
    low = reference.clipped(users, -np.inf)
    expected = {}
    for user, item in all_pairs(users):
        support = sum(reference.knn_neighbours(users, user, item, axis, k, keep, **measure).values())
        if support and item not in users[user]:
            estimate = reference.knn(users, user, item, axis, k, "mean", keep=keep, **measure)
            expected[user, item] = support if clicks else low + (estimate - low) * support / (support + 1)
    listed = model.recommend_all(n=99).filter(source="model")
    assert {
        (user, item): score for user, item, score in listed["user", "item", "score"].rows()
    } == pytest.approx(expected, abs=1e-4)


@given(seeds, scales, similarities, st.sampled_from(["users", "items"]))
def test_similar(seed, values, measure, axis):
    users = random_users(seed, values=values)
    rows = users if axis == "users" else reference.transposed(users)
    model = fit_knn(sf.read(frame(users), feedback="explicit"), axis, measure)
    target = min(rows)
    expected = reference.nearest(rows, target, rows, 4, **measure)
    found = getattr(model, f"similar_{axis}")(target, n=4)
    assert dict(found["neighbour", "similarity"].rows()) == pytest.approx(expected, abs=1e-5)
    assert found["similarity"].is_sorted(descending=True)
    assert found["overlap"].to_list() == [
        len(rows[target].keys() & rows[other].keys()) for other in found["neighbour"]
    ]


@pytest.mark.parametrize("head_cells", [0, 24, 10_000])
@given(
    seed=seeds,
    values=scales,
    weights=st.tuples(*[st.sampled_from([0, 0.3, 0.7, 1])] * 2),
    k=st.sampled_from([2, 50]),
)
def test_fusion_is_exact_whatever_is_stored(monkeypatch, head_cells, seed, values, weights, k):
    monkeypatch.setattr(similarity_fusion, "_HEAD_CELLS", head_cells)
    users, settings = (
        random_users(seed, values=values),
        {"user_weight": weights[0], "smoothing": weights[1], "k": k},
    )
    model = sf.SimilarityFusion(**settings).fit(frame(users), feedback="explicit")
    assert_predicts(model, users, lambda user, item: reference.fusion(users, user, item, **settings))


@pytest.mark.parametrize(
    ("name", "user_weight", "smoothing", "centred"),
    [("sf2", 0.7, 0.7, True), ("sf1", 0.7, 0, True), ("ubvs", 1, 0, True), ("ibvs", 0, 0, False)],
)
def test_the_papers_models(name, user_weight, smoothing, centred):
    users = random_users(1, users=70, items=4, density=0.9)  # more raters than the 50 that may vote
    settings = {"user_weight": user_weight, "smoothing": smoothing, "k": 50, "centred": centred}
    assert_predicts(
        sf.fit(frame(users), name), users, lambda user, item: reference.fusion(users, user, item, **settings)
    )


@given(seeds)
def test_distribution(seed):
    users = random_users(seed) | {99: {0: 1.0, 1: 5.0}}
    pairs = all_pairs(users)
    table = sf.fit(frame(users), "sf2").predict(pairs, distribution=True)
    for (user, item), row in zip(
        pairs, table.select(f"p_{level}" for level in range(1, 6)).rows(), strict=True
    ):
        votes = reference.fusion_votes(users, user, item, 0.7, 0.7, 50) or [(1, reference.means(users)[user])]
        assert row == pytest.approx(reference.distribution(votes, range(1, 6)), abs=1e-4)


def test_variants_share_neighbours_and_change_nothing():
    ratings = sf.read(frame(random_users(3, users=30, items=20)))
    variants = [
        sf.SimilarityFusion(user_weight=w, smoothing=d, k=k) for w in (0, 1) for d in (0, 0.5) for k in (2, 9)
    ]
    rows, items = np.array(list(product(range(30), range(20))), np.int32).T.copy()
    asked = ratings.histories(slice(0, 30)), rows, items
    together = variants[-1].rate_variants(variants, variants[-1].fit(ratings).scorer.learned, *asked)
    alone = [variant.rate(variant.fit(ratings).scorer.learned, *asked) for variant in variants]
    np.testing.assert_allclose(together, alone, atol=1e-6)


def test_fusion_lists_past_one_pool_keep_their_prefix():
    model = sf.fit(frame(random_users(5, users=40, items=300, density=0.2)), "sf2")
    long = model.recommend(0, n=230)
    assert len(long) == long["item"].n_unique() == 230
    assert long["score"].is_sorted(descending=True)
    assert long[:120].equals(model.recommend(0, n=120))
    assert long[:5].equals(model.recommend(0, n=5))


def test_a_baseline_lists_an_item_by_its_mean_and_its_count():
    ratings = frame({user: {"many": 4} for user in range(15)} | {15: {"once": 5}, 16: {"low": 1}})
    listed = sf.fit(ratings, "item-mean").recommend(16)
    assert dict(listed.select("item", "score").rows()) == pytest.approx(
        {"many": 1 + 3 * 15 / 20, "once": 1 + 4 / 6}
    )


@pytest.mark.parametrize("name", ["user-knn:k=3", "sf2:k=3"])
def test_trying_the_nearest_users_first_changes_no_answer(name, monkeypatch):
    users = random_users(2, users=200, items=12, density=0.6) | {200: {0: 5, 1: 1, 12: 4}, 201: {0: 4, 12: 2}}
    model, pairs = sf.fit(frame(users), name), [*all_pairs(users), (0, 1)]
    assert neighbour_search.shortlist_length(model.ratings.rated, 3) < len(users)
    quick = model.predict(pairs), model.recommend_all(include_seen=True)
    monkeypatch.setattr(neighbour_search, "shortlist_length", lambda by_user, _: by_user.height)
    assert model.predict(pairs).equals(quick[0])
    assert model.recommend_all(include_seen=True).equals(quick[1])


@pytest.mark.parametrize("name", ["item-knn:keep=9", "user-knn", "sf2", "bias"])
def test_the_memory_estimate_covers_many_items_with_one_rating_each(name):
    """A larger `keep` reserves room that is never touched, which tracemalloc would count."""
    items = np.arange(30_000)
    ratings = sf.read(pl.DataFrame({"user": items // 10, "item": items, "rating": 1 + items % 7 % 5}))
    sf.fit(ratings, name)  # compiling takes memory too
    tracemalloc.start()
    method = sf.fit(ratings, name).method
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < method.memory(ratings)

"""The default model's predicted ratings, against slow and obvious versions of their formulas."""

import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simfuse.data.ratings import Ratings
from simfuse.io.read import read
from simfuse.measures.splits import Holdout, at_random, given_n, some_users
from simfuse.methods.baseline import bias_estimates, learn_biases
from simfuse.methods.learned_fusion import LearnedFusion
from simfuse.methods.learned_ratings import head_table, neighbour_votes, rating, rating_tables, rating_weights
from simfuse.methods.learned_ratings import joint as joint_signal
from simfuse.methods.learned_ratings.evidence import (
    DAMPINGS,
    JOINT,
    USER_VOTES,
    evidence_of,
    without_users_on_head,
)
from simfuse.methods.learned_ratings.head_table import TABLE_STEP
from simfuse.methods.learned_ratings.neighbour_votes import LEAST_SIMILARITY, USERS_FOR_BOTH, USERS_FOR_ITEMS
from simfuse.methods.learned_ratings.pair_batch import PairBatch, pair_starts
from simfuse.methods.learned_ratings.rating_weights import signal_weights
from simfuse.methods.learned_ratings.residuals import from_latest, residuals_of
from simfuse.methods.learned_ratings.time_effects import nearby_residuals
from simfuse.methods.results import Kind, Source
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import using

DAY = 86_400.0


def ratings_of(table, times=None):
    users, items = np.nonzero(~np.isnan(table))
    columns = {"user": users, "item": items, "value": table[users, items]}
    timed = {} if times is None else {"time": times[users, items]}
    return Ratings.from_events(pl.DataFrame(columns | timed), "explicit")


def tastes(users, items, density, seed=0):
    """Simulated ratings of about 1 to 5, with biases, two tastes, noise and a tail of rare items."""
    random = np.random.default_rng(seed)
    taste = random.normal(size=(users, 2)) @ random.normal(0, 0.4, (2, items))
    table = 3 + random.normal(0, 0.4, (users, 1)) + random.normal(0, 0.6, items) + taste
    table += random.normal(0, 0.5, table.shape)
    return np.where(random.random(table.shape) < density * np.linspace(1.9, 0.1, items), table, np.nan)


@cache
def fitted():
    whole = ratings_of(tastes(600, 120, 0.35))
    split = Holdout.of(whole, at_random(whole, 0.2, seed=0))
    return split, rating.learn(split.train, None)


def predict(learned, split):
    assert (split.items >= 0).all()
    return rating.rate(learned, split.histories, split.rows, split.items)


def bias(split):
    biases = learn_biases(split.train.rated)
    return bias_estimates(biases, split.histories, split.rows, split.items)


def rmse(estimates, split):
    return np.sqrt(np.mean((estimates.value - split.values) ** 2))


def every_pair(ratings):
    rows, items = np.indices((len(ratings.users), len(ratings.items)), np.int32)
    return ratings.histories(slice(0, len(ratings.users))), rows.ravel(), items.ravel()


def best(similarities, count):
    passing = [other for other, similarity in similarities.items() if similarity > LEAST_SIMILARITY]
    return {
        other: similarities[other] ** 4 for other in sorted(passing, key=lambda o: -similarities[o])[:count]
    }


def reference_signals(tables, y, fading, user, item, hidden):
    """The four signals for a training user, from dense residuals `y` that are NaN where unrated."""
    has, slots, table = ~np.isnan(y), tables["slots"], tables["table"] * float(TABLE_STEP)
    mine = [j for j in np.flatnonzero(has[user]) if j != item]
    indexed = ~np.isnan(tables["by_item"].dense().T[tables["user_places"]])
    own_fading = fading[user] / np.nanmax(fading[user])
    users = {
        v: sum(own_fading[j] * (y[user, j] * y[v, j] + 0.6) for j in mine if indexed[v, j])
        * tables["trust"][v] ** 0.25
        / np.sqrt((has[v].sum() + 5) * np.nansum(own_fading))
        for v in np.flatnonzero(indexed[:, item])
        if v not in (user, hidden)
    }
    users = {v: weight * fading[v, item] for v, weight in best(users, neighbour_votes.SIMILAR_USERS).items()}
    nearest = list(users)[:USERS_FOR_BOTH]
    if slots[item] >= 0:
        items = {j: table[slots[item], slots[j]] for j in mine if slots[j] >= 0}
    else:
        norms = np.sqrt(indexed.sum(axis=0) + 5)
        items = {
            j: sum(y[v, item] * y[v, j] + 0.6 for v in list(users)[:USERS_FOR_ITEMS] if has[v, j])
            / (norms[item] * norms[j])
            for j in mine
        }
    items = {j: weight * own_fading[j] for j, weight in best(items, neighbour_votes.SIMILAR_ITEMS).items()}
    votes = (
        [(users[v], y[v, item]) for v in users],
        [(items[j], y[user, j]) for j in items],
        [(users[v] * items[j], y[v, j]) for v in nearest for j in items if has[v, j]],
    )
    means = [
        sum(weight * vote for weight, vote in source) / (sum(weight for weight, _ in source) + damping)
        for source, damping in zip(votes, DAMPINGS, strict=True)
    ]
    head = [j for j in np.flatnonzero(has[user]) if slots[j] >= 0 and slots[item] >= 0]
    head.sort(key=slots.__getitem__)
    chunks, joint = -(-len(head) // joint_signal.LARGEST_CHUNK), 0.0
    for first in range(chunks):
        chunk = [j for j in head[first::chunks] if j != item]
        among = table[np.ix_(slots[chunk], slots[chunk])] + 0.5 + np.diag(1.2 / own_fading[chunk])
        joint += (table[slots[item], slots[chunk]] + 0.5) @ np.linalg.solve(among, y[user, chunk]) / chunks
    return [*means, joint]


@given(
    seed=st.integers(0, 1000),
    shape=st.sampled_from([(3, 3), (25, 9), (6, 40), (300, 40)]),
    head=st.sampled_from([0, 5, 100]),
    raters=st.sampled_from([3, 100]),
    chunk=st.sampled_from([1, 4, 400]),
    voters=st.sampled_from([2, 20]),
    fades=st.booleans(),
)
def test_the_kernels_follow_the_formulas(seed, shape, head, raters, chunk, voters, fades):
    table = tastes(*shape, density=0.04 if shape[0] > 100 else 0.7, seed=seed)
    table[:2, :2] = [[1, 2], [4, 4.5]]
    ratings, random = ratings_of(table), np.random.default_rng(seed)
    rated = ratings.rated
    fading = random.uniform(0.1 if fades else 1, 1, len(rated.values)).astype(np.float32)
    _, rows, items = every_pair(ratings)
    chosen = np.sort(random.permutation(len(rows))[:25])
    own, hidden = np.arange(rated.height, dtype=np.int32), np.array([1], np.int32)
    batch = PairBatch(
        rated, from_latest(rated, fading), own, hidden, pair_starts(rows[chosen], len(own)), items[chosen]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(head_table, "LARGEST_HEAD", head)
        patch.setattr(rating_tables, "MOST_RATERS", raters)
        patch.setattr(joint_signal, "LARGEST_CHUNK", chunk)
        patch.setattr(neighbour_votes, "SIMILAR_USERS", voters)
        patch.setattr(neighbour_votes, "SIMILAR_ITEMS", voters)
        tables = rating_tables.learn_tables(rated, fading, fades, rating_tables.Shuffles.of(ratings))
        evidence = evidence_of(tables, batch)
        found, fewer = (
            evidence.signals[:, USER_VOTES:],
            evidence_of(tables | {"users_vote_on_head": False}, batch),
        )
        y = residuals_of(rated, batch.fading, tables["biases"], tables["unit"]).z.dense()
        dense_fading = rated.with_values(fading).dense()
        pairs = zip(batch.rows, batch.items, strict=True)
        expected = np.array([reference_signals(tables, y, dense_fading, *pair, hidden=1) for pair in pairs])
    spreads = residuals_of(rated, batch.fading, tables["biases"], tables["unit"])[2]
    assert tables["by_item"].lengths().tolist() == np.minimum(rated.column_counts(), raters).tolist()
    np.testing.assert_allclose(found, expected * spreads[batch.rows, None], atol=1e-4)
    for column, foreseen in zip(fewer, without_users_on_head(evidence), strict=True):
        np.testing.assert_allclose(column, foreseen, atol=1e-12)


@pytest.mark.parametrize("have_tastes", [True, False])
def test_similar_users_are_dropped_only_where_they_add_nothing(have_tastes, monkeypatch):
    monkeypatch.setattr(rating_weights, "_COSTLY_SEARCH", 100)
    table = tastes(600, 30, density=0.8, seed=0)
    if not have_tastes:
        table = np.random.default_rng(0).permuted(table, axis=0)
    assert rating.learn(ratings_of(table), None)["users_vote_on_head"] == have_tastes


def test_the_residuals_and_the_item_table_follow_their_formulas():
    split, learned = fitted()
    biases = learn_biases(split.train.rated)
    z = (split.train.rated.dense() - biases["mean"] - biases["user"][:, None] - biases["item"]) / learned[
        "unit"
    ]
    has = ~np.isnan(z)
    assert np.nanmean(z**2) == pytest.approx(1, abs=1e-4)
    y = z / np.sqrt((np.nansum(z**2, axis=1) + 5) / (has.sum(axis=1) + 5))[:, None]
    np.testing.assert_allclose(learned["by_item"].dense().T[learned["user_places"]], y, atol=1e-5)
    assert learned["by_user"] is split.train.rated

    def cosines(table, shrinkage):
        products = (table.T * learned["trust"]) @ table
        norms = np.sqrt(np.diag(products) + shrinkage)
        return products / np.outer(norms, norms)

    agreement, overlap = cosines(np.nan_to_num(y), 40), cosines(has, 1)
    expected = 0.5 * agreement + 1.5 * overlap + 5 * agreement * overlap
    np.testing.assert_allclose(
        learned["table"] * TABLE_STEP, expected[np.ix_(learned["head"], learned["head"])], atol=TABLE_STEP
    )


def test_it_beats_bias_and_the_interval_covers_four_fifths():
    split, learned = fitted()
    found = predict(learned, split)
    assert rmse(found, split) < 0.8 * rmse(bias(split), split)
    assert 0.77 < np.mean((found.low <= split.values) & (split.values <= found.high)) < 0.83
    assert (found.source == Source.MODEL).all()


def test_short_histories_are_no_worse_than_bias_and_get_wider_intervals():
    whole = ratings_of(tastes(1500, 60, 0.5))
    splits = [given_n(whole, some_users(whole, 700, seed=0), n, seed=0) for n in (0, 1, 3, 10)]
    learned, widths = rating.learn(splits[0].train, None), []
    for split in splits:
        found = predict(learned, split)
        assert rmse(found, split) <= rmse(bias(split), split) + 1e-9
        assert 0.77 < np.mean((found.low <= split.values) & (split.values <= found.high)) < 0.83
        widths.append(np.mean(found.high - found.low))
    assert widths == sorted(widths, reverse=True)


@pytest.mark.parametrize("seed", range(5))
def test_with_nothing_to_learn_it_is_bias(seed):
    ratings = ratings_of(np.random.default_rng(seed).choice([np.nan, 1, 2, 3, 4, 5], (8, 10)))
    learned, query = rating.learn(ratings, None), every_pair(ratings)
    expected = bias_estimates(learn_biases(ratings.rated), *query)
    np.testing.assert_allclose(rating.rate(learned, *query).value, expected.value)


def test_the_fallback_is_bias_with_a_wider_interval():
    split, learned = fitted()
    rows, items = np.array([0, 0], np.int32), np.array([-1, 3], np.int32)
    found = rating.fall_back(learned, split.histories, rows[:1], items[:1])
    expected = bias_estimates(learned["biases"], split.histories, rows[:1], items[:1])
    known = rating.rate(learned, split.histories, rows[1:], items[1:])
    assert found.value == pytest.approx(expected.value)
    assert found.source == Source.BIAS
    assert found.high - found.low > known.high - known.low


@pytest.mark.parametrize("head", [120, 30])
def test_a_trace_cites_real_ratings_and_each_signal_sums_to_its_share(head, monkeypatch):
    monkeypatch.setattr(head_table, "LARGEST_HEAD", head)
    monkeypatch.setattr(joint_signal, "LARGEST_CHUNK", 16)
    ratings = fitted()[0].train
    learned, table = rating.learn(ratings, None), ratings.rated.dense()
    histories, rows, items = every_pair(ratings)
    rows, items = rows[:600:7].copy(), items[:600:7].copy()
    trace = rating.trace(learned, histories, rows, items)
    values = rating.rate(learned, histories, rows, items).value
    np.testing.assert_allclose(np.bincount(trace.pair, trace.contribution), values, atol=1e-4)

    evidence = evidence_of(learned, rating._batch(learned, histories, rows, items))
    shares = learned["unit"] * signal_weights(learned["weights"], evidence) * evidence.signals
    kinds = Kind.SIMILAR_USER, Kind.SIMILAR_ITEM, Kind.SIMILAR_BOTH, Kind.JOINT
    for source, kind in zip(range(USER_VOTES, JOINT + 1), kinds, strict=True):
        votes = trace.where(trace.kind == kind)
        assert len(votes.pair) > 0
        totals = np.bincount(votes.pair, votes.contribution, len(rows))
        np.testing.assert_allclose(totals, shares[:, source], atol=1e-4)
        assert (votes.user != rows[votes.pair]).all()
        assert ((votes.item == items[votes.pair]) == (kind == Kind.SIMILAR_USER)).all()
        raters = np.where(votes.user < 0, rows[votes.pair], votes.user)
        np.testing.assert_array_equal(votes.rating, table[raters, votes.item])


def test_the_baseline_of_a_trace_is_not_what_the_other_rows_leave(monkeypatch):
    split, learned = fitted()
    query = split.histories, split.rows[:20], split.items[:20]
    monkeypatch.setattr(joint_signal, "joint_weights", lambda *_: [])
    trace = rating.trace(learned, *query)
    assert (
        np.abs(np.bincount(trace.pair, trace.contribution) - rating.rate(learned, *query).value).max() > 0.05
    )


@pytest.mark.parametrize("axis", ["user", "item"])
def test_ids_in_another_order_draw_the_same_samples(axis, monkeypatch):
    monkeypatch.setattr(rating_tables, "MOST_RATERS", 50)
    monkeypatch.setattr(joint_signal, "LARGEST_CHUNK", 16)
    split = fitted()[0]
    events = split.train.to_events()
    # One text id, which rates nothing, makes all the ids sort as text.
    unrated = events[:1].with_columns(pl.lit("text").alias(axis), value=None)
    joined = split.train.with_events(pl.concat([events, unrated], how="vertical_relaxed"))
    pairs = split.test.to_events()["user", "item"][:1000]
    before, after = (LearnedFusion().fit(ratings).predict(pairs) for ratings in (split.train, joined))
    assert (before["prediction"] - after["prediction"]).abs().quantile(0.98) < 1e-4


@cache
def with_moods():
    """Each user rates in three sittings, and is generous or harsh in each."""
    random, table = np.random.default_rng(0), tastes(400, 100, 0.5)
    sittings = random.integers(3, size=table.shape)
    moods = np.take_along_axis(random.normal(0, 0.6, (len(table), 3)), sittings, axis=1)
    whole = ratings_of(table + moods, sittings * 30 * DAY + random.integers(300, size=table.shape))
    split = Holdout.of(whole, at_random(whole, 0.2, seed=0))
    return split, Scorer.fit(LearnedFusion(), split.train), split.test.interactions.times


def test_a_pairs_time_improves_its_prediction_and_keeps_its_interval():
    split, scorer, times = with_moods()
    query = split.histories, split.rows, split.items
    plain, timed = scorer.estimate(*query), scorer.estimate(*query, times)
    assert rmse(timed, split) < 0.9 * rmse(plain, split)
    assert 0.77 < np.mean((timed.low <= split.values) & (split.values <= timed.high)) < 0.83
    mixed = scorer.estimate(*query, np.where(split.rows % 2, times, np.nan))
    np.testing.assert_array_equal(mixed, np.where(split.rows % 2, timed, plain))


def test_a_rating_has_no_effect_on_its_own_time():
    split, scorer, _ = with_moods()
    history = split.train.histories(slice(0, 1))
    times, rated = history.interactions.times, history.rated
    batch = PairBatch(
        rated,
        np.ones_like(rated.values),
        history.own,
        history.hidden,
        np.array([0, 1]),
        rated.columns[:1].astype(np.int32),
    )
    alone = np.where(np.arange(len(times)) == 0, times, np.nan)
    assert not nearby_residuals(scorer.learned["rating"], batch, alone, times[:1]).any()
    assert nearby_residuals(scorer.learned["rating"], batch, times, times[:1]).all()


def test_times_that_say_nothing_have_no_effect():
    table = tastes(300, 60, 0.5)
    ratings = ratings_of(table, np.random.default_rng(0).uniform(0, 100 * DAY, table.shape))
    assert not rating.learn(ratings, None)["weights"]["times"].any()


def test_hidden_users_never_vote():
    split, learned = fitted()
    query = split.rows[:20], split.items[:20]
    voters = np.unique(rating.trace(learned, split.histories, *query).user)[1::2]
    after = rating.trace(learned, replace(split.histories, hidden=voters.copy()), *query)
    assert (after.user >= 0).any()
    assert not np.isin(after.user, voters).any()


def test_threads_and_batches_change_nothing():
    split, learned = fitted()
    together = predict(learned, split)
    with using(threads=1):
        np.testing.assert_allclose(predict(rating.learn(split.train, None), split), together, atol=1e-9)
    for pair in range(0, len(split.rows), 500):
        history = split.histories.take(split.rows[pair : pair + 1])
        alone = rating.rate(learned, history, np.zeros(1, np.int32), split.items[pair : pair + 1])
        np.testing.assert_allclose(np.ravel(alone), np.array(together)[:, pair], atol=1e-12)


@pytest.mark.parametrize(("scale", "shift"), [(1e-4, 0), (1e6, 0), (5, -15)])
def test_any_rating_scale_gives_the_same_model(scale, shift):
    split, learned = fitted()
    moved = [
        side.with_events(side.to_events().with_columns(pl.col("value") * scale + shift))
        for side in (split.train, split.test)
    ]
    found = predict(rating.learn(moved[0], None), Holdout(*moved))
    assert np.mean(np.abs((found.value - shift) / scale - predict(learned, split).value)) < 1e-3


def test_random_raters_carry_little_weight():
    table = tastes(500, 200, 0.5)
    table[400:] = np.where(
        np.isnan(table[400:]), np.nan, np.random.default_rng(0).uniform(0.5, 5.5, (100, 200))
    )
    ratings = ratings_of(table)
    learned = rating.learn(ratings, None)
    assert np.median(learned["trust"][400:]) < 0.05
    assert learned["trust"][:400].mean() > 0.95
    histories, rows, items = every_pair(ratings)
    trace = rating.trace(learned, histories, rows[:4000:40].copy(), items[:4000:40].copy())
    votes = trace.where(trace.kind == Kind.SIMILAR_USER)
    assert np.abs(votes.weight[votes.user >= 400]).sum() < 0.02 * np.abs(votes.weight).sum()


def test_a_half_life_follows_a_change_of_mind():
    now, before = tastes(400, 80, 0.6, seed=1), tastes(400, 80, 0.6, seed=2)
    old = np.random.default_rng(0).random(now.shape) < 0.5
    whole = ratings_of(np.where(old, before, now), np.where(old, 0, 1000 * DAY))
    split = Holdout.of(whole, at_random(whole, 0.2, seed=0) & (whole.interactions.times > 0))
    faded, plain = (rmse(predict(rating.learn(split.train, life), split), split) for life in (90 * DAY, None))
    assert faded < 0.8 * plain


@pytest.mark.parametrize(
    "events",
    [
        [(0, 0, 4.0)],
        [(0, 0, None)],
        [(0, 0, 3.0), (1, 1, None), (0, 2, 5.0)],
        [(user, item, 0.1) for user in range(30) for item in range(20)],
        [(user, item, float((user + item) % 2)) for user in range(30) for item in range(20)],
        [(0, item, float(item % 5)) for item in range(20_000)] + [(user, 0, 2.0) for user in range(1, 3000)],
    ],
    ids=["one", "unrated", "empty row", "all equal", "no noise", "heavy user and item"],
)
def test_odd_data_gives_finite_ordered_answers(events):
    schema = {"user": pl.Int64, "item": pl.Int64, "value": pl.Float64}
    ratings = Ratings.from_events(pl.DataFrame(events, schema, orient="row"), "explicit")
    learned = rating.learn(ratings, None)
    rows, items = np.indices((min(len(ratings.users), 3), min(len(ratings.items), 30)), np.int32)
    query = ratings.histories(np.unique(rows)), rows.ravel(), items.ravel()
    found, trace = rating.rate(learned, *query), rating.trace(learned, *query)
    assert np.isfinite(found).all()
    assert (found.low <= found.value).all() and (found.value <= found.high).all()
    np.testing.assert_allclose(np.bincount(trace.pair, trace.contribution), found.value, atol=1e-4)
    assert len(rating.rate(learned, query[0], query[1][:0], query[2][:0]).value) == 0


@pytest.mark.parametrize(
    ("train", "test", "target"),
    [("ml-100k/u1.base", "ml-100k/u1.test", 0.900), ("ml-1m/train.csv.gz", "ml-1m/test.csv.gz", 0.823)],
)
def test_movielens(public_data, train, test, target):
    split = Holdout(read(public_data / train), read(public_data / test))
    learned, known = rating.learn(split.train, None), split.items >= 0
    found = np.array(rating.fall_back(learned, split.histories, split.rows, split.items))
    found[:, known] = rating.rate(learned, split.histories, split.rows[known], split.items[known])
    value, _, low, high = found
    assert np.sqrt(np.mean((np.clip(value, 1, 5) - split.values) ** 2)) <= target
    assert 0.77 <= np.mean((low <= split.values) & (split.values <= high)) <= 0.83


def test_movielens_given_times(public_data):
    split = Holdout(read(public_data / "ml-100k/u1.base"), read(public_data / "ml-100k/u1.test"))
    scorer = Scorer.fit(LearnedFusion(), split.train)
    found = scorer.estimate(split.histories, split.rows, split.items, split.test.interactions.times)
    assert rmse(found, split) <= 0.883


def test_the_memory_estimate_covers_many_items_with_one_rating_each():
    items = np.arange(200_000)
    ratings = read(pl.DataFrame({"user": items // 10, "item": items, "rating": 1 + items % 7 % 5}))
    fitted()  # compiling takes memory too
    tracemalloc.start()
    rating.learn(ratings, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rating.memory(ratings) < 2 * peak

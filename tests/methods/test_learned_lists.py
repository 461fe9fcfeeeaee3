"""The default model's lists: what they promise, on simulated data."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simfuse as sf
from simfuse.arrays.top_lists import Eligible
from simfuse.data.ratings import Ratings
from simfuse.methods.learned_lists import ranking
from simfuse.methods.learned_lists.tables import EVERY_AIM
from simfuse.methods.results import Kind
from tests.samples import frame

DAY, START = 86_400.0, 1.6e9
VALUES = [1], [1, 2, 30, 80_000], [1, 2, 3, 4, 5], [0, 1], [-10, 0, 2.5, 10, None], [3]


@st.composite
def any_ratings(draw):
    """Repeats, unrated cells, empty rows and columns, on any scale."""
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    size, kind = draw(st.integers(1, 90)), draw(st.integers(0, len(VALUES) - 1))
    table = {
        "user": random.integers(10, size=size),
        "item": random.integers(14, size=size),
        "value": pl.Series(random.choice(VALUES[kind], size).tolist(), dtype=pl.Float64, strict=False),
        "time": random.uniform(0, 9 * DAY, size),
    }
    ratings = Ratings.from_events(pl.DataFrame(table), "implicit" if kind < 2 else "explicit")
    return replace(ratings, interactions=ratings.interactions.where(np.arange(size) % 9 != 1))


def everyone(ratings):
    histories = ratings.histories(slice(0, len(ratings.users)))
    rows, items = np.indices((len(ratings.users), len(ratings.items)), np.int32).reshape(2, -1)
    return histories, rows, items


@given(any_ratings(), st.integers(1, 15), st.sampled_from([None, 2 * DAY]), st.sampled_from(EVERY_AIM))
def test_lists_traces_and_reasons_agree_with_scores(ratings, n, half_life, aim):
    learned = ranking.learn(ratings, half_life)
    histories, rows, items = everyone(ratings)
    histories.aim = aim
    scores = ranking.score(learned, histories, rows, items)
    trace = ranking.trace(learned, histories, rows, items)
    assert np.bincount(trace.pair, trace.contribution, len(rows)) == pytest.approx(
        np.nan_to_num(scores), abs=1e-4
    )
    assert set(trace.pair) == set(np.flatnonzero(~np.isnan(scores)))
    assert (trace.user == -1).all()
    reasons = ranking.strongest(learned, histories, rows, items)
    assert reasons.pair.tolist() == list(range(len(rows)))
    parts = set(zip(trace.pair, trace.kind, trace.item, trace.contribution, strict=True))
    reasons = reasons.where(reasons.contribution > 0)
    reasons = reasons.where(~np.isnan(scores[reasons.pair]))
    assert set(zip(reasons.pair, reasons.kind, reasons.item, reasons.contribution, strict=True)) <= parts

    allowed = np.arange(len(ratings.items)) % 4 != 1
    lists = ranking.rank(learned, histories, Eligible(allowed, histories.cells), n)
    seen = histories.cells.dense(np.inf) != np.inf
    for row, table in enumerate(scores.reshape(seen.shape)):
        eligible = np.flatnonzero(allowed & ~seen[row] & ~np.isnan(table))
        best = sorted(eligible, key=lambda item, table=table: (-table[item], item))[:n]
        assert lists.items[row, : lists.lengths[row]].tolist() == best
        assert lists.scores[row, : len(best)].tolist() == table[best].tolist()


def genres(seed=0, users=300, items=120, each=12):
    """Simulated clicks: everyone keeps mostly to one of six genres."""
    random = np.random.default_rng(seed)
    chances = 1 / (np.arange(items) // 6 + 3) * np.where(np.arange(items) % 6 == np.arange(6)[:, None], 30, 1)
    chances /= chances.sum(1, keepdims=True)
    return {user: random.choice(items, each, False, chances[user % 6]).tolist() for user in range(users)}


def items_for(model, n=10, **query):
    return model.recommend(n=n, **query)["item"].to_list()


def test_lists_keep_to_a_genre_even_beside_bots():
    bots = {user: list(range(120)) for user in range(300, 340)}
    model = sf.fit(frame(genres() | bots))
    assert all(item % 6 == 2 for item in items_for(model, history=[2, 8]))


def test_an_item_without_evidence_comes_from_popular():
    listed = sf.fit(frame({"a": ["x"], "b": ["x", "y"], "c": ["z"], "d": ["z"], "e": ["z"]})).recommend("a")
    assert listed.select("item", "source").rows() == [("y", "model"), ("z", "popular")]


@pytest.fixture(scope="module")
def cinema():
    """Simulated ratings, where half of the people saw a trilogy, whatever their genre."""
    random = np.random.default_rng(1)
    users = {user: {str(item): random.integers(2, 6) for item in row} for user, row in genres().items()}
    for user in random.permutation(300)[:150]:
        users[user] |= {film: random.integers(4, 6) for film in ("I", "II", "III")}
    users[0] |= {"0": 1}
    return sf.fit(frame(users | {300: dict.fromkeys(["2", "8", "rare", "obscure"], 5)}))


@pytest.mark.parametrize("liked", [[], ["2"], ["2", "8", "14", "20"]])
@pytest.mark.parametrize("stars", [1, 2])
def test_a_low_rating_keeps_the_sequels_out(cinema, liked, stars):
    history = dict.fromkeys(liked, 5)
    assert {"II", "III"} <= set(items_for(cinema, history=history | {"I": 5}))
    assert not {"II", "III"} & set(items_for(cinema, history=history | {"I": stars}))
    worst = (
        cinema.explain(None, "II", history=history | {"I": stars}, of="score")
        .sort("contribution")
        .row(0, named=True)
    )
    assert (worst["kind"], worst["item"], worst["rating"]) == ("similar-item", "I", stars)


@pytest.mark.parametrize("liked", [["rare"], ["2", "8", "rare"]])
def test_one_perfect_rating_never_leads(cinema, liked):
    assert "obscure" not in items_for(cinema, n=3, history=dict.fromkeys(liked, 5))


def test_a_low_rating_never_adds_to_another_item(cinema):
    history = {"I": 2, "0": 1, "2": 5, "8": 4}
    for item in "II", "6", "14", "20":
        rows = cinema.explain(None, item, history=history, of="score").filter(pl.col("rating") <= 2)
        assert (rows["contribution"] <= 0).all()
    assert not cinema.recommend(history=history, n=50, why=True)["why"].str.contains(" a [12]$").any()


def test_a_context_leads_on_data_without_times():
    model = sf.fit(frame(genres()))
    assert {item % 6 for item in items_for(model, 5, user=0)} == {0}
    assert [item % 6 for item in items_for(model, 5, user=0, context=[3, 9])].count(3) >= 3


def test_an_item_that_everyone_has_is_credited_to_popularity():
    model = sf.fit(frame({user: [*items, 999] for user, items in genres().items()}))
    first = model.recommend(history=[2], n=1, why=True).row(0, named=True)
    assert (first["item"], first["why"]) == (999, "many people chose it")


def test_what_people_liked_beats_what_they_only_chose():
    users = {user: {"x": 5, "dull": 2} | ({"good": 5} if user < 8 else {}) for user in range(10)}
    assert items_for(sf.fit(frame(users)), history={"x": 5}) == ["good", "dull"]


def test_four_is_no_dislike_in_a_file_of_fours_and_fives():
    users = {"a": {"x": 4}, "b": {"x": 5, "y": 4}, "c": {"z": 5}, "d": {"z": 5}}
    assert items_for(sf.fit(frame(users)), user="a") == ["y", "z"]


def shop(rows, **settings):
    """Twenty people buy each of two pairs of goods. `rows` adds (item, quantity, day) events for "me"."""
    others = [
        (f"{pair}{user}", f"{pair}{good}", 1, 100) for pair in "ab" for user in range(20) for good in "12"
    ]
    table = pl.DataFrame(
        [*others, *(("me", *row) for row in rows)], ["user", "item", "value", "time"], orient="row"
    )
    ratings = Ratings.from_events(table.with_columns(pl.col("time") * DAY + START), "implicit")
    return sf.LearnedFusion(**settings).fit(ratings)


@pytest.mark.parametrize(("viewed", "bought"), ["ab", "ba"])
def test_a_purchase_outweighs_a_view(viewed, bought):
    model = shop([(f"{viewed}1", 1, 100), (f"{bought}1", 5, 100)])
    assert items_for(model, user="me") == [f"{bought}2", f"{viewed}2"]


def test_a_habit_outweighs_one_huge_order():
    model = shop([("a1", 80_000, 100), *(("b1", 1, day) for day in range(5))])
    assert items_for(model, user="me", aim="any") == ["b2", "a2"]
    assert items_for(model, user="me", aim="any", include_seen=True)[0] == "b1"
    reasons = model.explain("me", "b1", of="score", aim="any")
    assert reasons["kind"][0] == Kind.labels()[Kind.REPEAT]


def test_old_events_fade():
    rows = [("a1", 1, 0), ("a1", 1, 1), ("b1", 1, 100)]
    assert items_for(shop(rows), user="me", aim="any") == ["a2", "b2"]
    assert items_for(shop(rows, half_life="20d"), user="me", aim="any") == ["b2", "a2"]


def test_a_live_event_fades_the_older_ones_at_once():
    model = shop([("a1", 1, 99), ("a1", 1, 100)], half_life="20d")
    model.update(pl.DataFrame({"user": "me", "item": "b1", "time": [START + 300 * DAY]}))
    assert items_for(model, user="me", aim="any") == ["b2", "a2"]


def test_someone_long_away_keeps_their_taste():
    assert items_for(shop([("b1", 1, 0)], half_life="1d"), user="me")[0] == "b2"


def test_movielens_lists_beat_popular_and_keep_sequels_out(public_data):
    train, test = (public_data / "ml-100k" / f"u1.{side}" for side in ("base", "test"))
    ours, popular = sf.evaluate(train, ["learned-fusion", "popular"], test=test, n=20)["ndcg"]
    assert ours > 1.5 * popular
    star_wars, sequels, raiders, terminator = 50, {172, 181}, 174, 195
    model = sf.fit(train)
    assert sequels <= set(items_for(model, history={star_wars: 5, raiders: 5, terminator: 5}))
    assert not sequels & set(items_for(model, history={star_wars: 1, raiders: 5, terminator: 5}))
    for stars in 1, 2:
        assert not sequels & set(items_for(model, history={star_wars: stars}))

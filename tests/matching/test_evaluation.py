import polars as pl
import pytest

import simfuse as sf
from simfuse.evaluation.matches import split_pairs
from simfuse.matching.entries import Entries
from simfuse.measures.metrics import auc
from tests.matching.markets import answers, simulated


def by_ranking(result):
    return {row["ranking"]: row for row in result.iter_rows(named=True)}


@pytest.mark.parametrize("two_files", [False, True])
def test_both_sides_beat_one_and_balance_spreads_exposure(two_files):
    reverse = simulated(80, 0.8, "yes/no", 1) if two_files else None
    rows = by_ranking(sf.evaluate(simulated(80, 0.8, "yes/no"), "bias", task="match", reverse=reverse, n=2))
    assert 0.95 > rows["reciprocal"]["auc"] > rows["one-sided"]["auc"] + 0.03
    assert rows["balanced"]["gini"] < rows["reciprocal"]["gini"]


@pytest.mark.parametrize("two_files", [False, True])
def test_both_directions_of_a_match_fall_on_one_side(two_files):
    def pairs(ratings):
        return set(ratings.to_events().select("user", "item").iter_rows())

    likes = simulated(25, 0.8, "likes").filter(pl.col("user") > 2)  # so that a person's two positions differ
    entries = Entries.read(likes, reverse=simulated(25, 0.8, "likes", 1) if two_files else None).aligned()
    training, tested = split_pairs(entries, 0.3, 0)
    replies = {(item, user) for user, item in pairs(tested)}
    assert replies & pairs(entries.reverse or entries.answers)
    assert not replies & pairs(training.reverse or training.answers)


def test_matches_are_counted_once_for_a_pair():
    train, test = answers("a b 1, b a 0, c d 1, d c 0, a d 0"), answers("a c 1, c a 1, b d 1, d b 0")
    row = by_ranking(sf.evaluate(train, "bias", task="match", test=test))["reciprocal"]
    assert (row["matches"], row["recall"]) == (1, 1)
    with pytest.raises(sf.SimfuseError, match="No test pair is a mutual yes"):
        sf.evaluate(train, task="match", test=test.tail(2))


@pytest.mark.parametrize("groups", [None, "groups.csv"])
def test_speed_dating(public_data, groups):
    folder = public_data / "speed-dating"
    scored = (
        sf.Matcher().fit(folder / "train.csv", groups=groups and folder / groups).score(folder / "test.csv")
    )
    mutual = pl.read_csv(folder / "test.csv")["match"].to_numpy() == 1
    assert auc(scored["score"].to_numpy(), mutual) >= 0.74


def test_bitcoin_otc(public_data):
    path = public_data / "bitcoin-otc/soc-sign-bitcoinotc.csv"
    matcher = sf.Matcher().fit(path)
    rated = pl.read_csv(path, has_header=False, new_columns=["user", "item", "rating", "time"])
    lists = matcher.match(rated["item"].unique().sort().head(300))
    assert len(lists) == 3000 and lists.join(rated, on=["user", "item"]).is_empty()
    turned = rated.select(user="item", item="user", reply="rating")
    assert lists.join(turned, on=["user", "item"])["reply"].min() > 0
    both = rated.join(turned, on=["user", "item"]).filter(pl.col("rating") > 0, pl.col("reply") > 0)
    assert 2 * len(matcher.mutual()) == len(both)


def test_the_verdict_names_the_best_ranking_and_is_on_the_page(tmp_path):
    result = sf.evaluate(simulated(80, 0.8, "yes/no"), "bias", task="match", n=5)
    best = result.sort("recall", descending=True, maintain_order=True).row(0, named=True)
    opening = f"Matches: {best['ranking']} ranking has the highest recall@5, {best['recall']:.4f}."
    assert result.verdict[0].startswith(opening) and "95% interval" in result.verdict[0]
    result.save(tmp_path / "matches.html")
    assert opening in (tmp_path / "matches.html").read_text(encoding="utf-8")

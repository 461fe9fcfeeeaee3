from itertools import combinations
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simfuse as sf
from simfuse.matching import assignment, sides
from tests.matching.markets import answers, options_for, pairs_of, refusals, scores_of, simulated


@given(
    kind=st.sampled_from(["likes", "yes/no", "ratings", "ranks"]),
    people=st.integers(4, 24),
    group_count=st.sampled_from([2, 3, 24]),
    pool_count=st.integers(1, 2),
    seed=st.integers(0, 10_000),
)
def test_no_pair_blocks_an_assignment(kind, people, group_count, pool_count, seed):
    random, everyone = np.random.default_rng(seed), np.arange(people)
    group, pool = everyone % group_count, random.integers(pool_count, size=people)
    capacity, forbidden = (
        random.integers(0, 4, people),
        [tuple(pair) for pair in random.integers(people, size=(3, 2))],
    )
    frame = simulated(people, 0.4, kind, seed)
    groups = pl.DataFrame({"user": everyone, "group": group, "pool": pool, "capacity": capacity})
    matcher = sf.Matcher("item-knn", candidates=1).fit(frame, groups=groups, **options_for(kind))
    # As in a large market, where lists weigh only candidates and pairs are scored in batches.
    with patch.object(sides, "SMALL_MARKET", 0), patch.object(assignment, "_PAIRS_AT_ONCE", 50):
        assigned = matcher.assign(exclude=pl.DataFrame(forbidden, ["user", "item"], orient="row"))
    barred = {frozenset(pair) for pair in [*forbidden, *refusals(frame, kind)]}
    allowed = [
        (a, b)
        for a, b in combinations(range(people), 2)
        if group[a] != group[b] and pool[a] == pool[b] and {a, b} not in barred
    ]
    scores, taken = scores_of(matcher, allowed), {tuple(sorted(pair)) for pair in pairs_of(assigned)}
    assert taken <= set(allowed) and len(taken) == assigned["score"].count()
    held = [[scores[pair] for pair in taken if person in pair] for person in everyone]
    assert all(len(held[person]) <= capacity[person] for person in everyone)
    for pair in set(allowed) - taken:
        content = [
            len(held[one]) == capacity[one] and min(held[one], default=1) >= scores[pair] for one in pair
        ]
        assert any(content), pair
    left_over = assigned.filter(pl.col("item").is_null())["user"].to_list()
    assert left_over == [person for person in everyone if not held[person]]
    if kind != "ratings":
        mutual = {tuple(sorted(pair)) for pair in pairs_of(matcher.mutual())}
        one_way = max((scores[pair] for pair in allowed if pair not in mutual), default=0)
        assert all(scores[pair] > one_way for pair in mutual & set(allowed))


def test_a_low_mutual_choice_beats_a_first_choice_that_is_not_returned():
    choices = answers("a x 1, a y 30, y a 30, y b 1, x c 1, c x 1", "rank")
    groups = pl.DataFrame({"user": [*"abcxy"], "group": [*"sssmm"]})
    assigned = sf.Matcher().fit(choices, groups=groups, rank_col="rank").assign()
    assert assigned.select("user", "item").rows() == [("a", "y"), ("c", "x"), ("b", None)]


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(assignment, "MOST_PAIRS", 10)
    with pytest.raises(sf.SimfuseError, match="at most 10 pairs"):
        sf.Matcher("popular").fit(simulated(10, 0.5, "likes")).assign()


def test_everyone_left_over_is_told_why():
    answers = [("ann", "xia", 1), ("xia", "ann", 1), ("bob", "xia", 1), ("xia", "bob", 1)]
    answers += [("cat", "xia", 0), ("dan", "xia", 1), ("eve", "xia", 1), ("fay", "xia", 1)]
    groups = [("ann", "a", "p", 1), ("bob", "a", "p", 1), ("cat", "a", "p", 1), ("dan", "a", "p", 0)]
    groups += [("eve", "a", "q", 1), ("xia", "b", "p", 1)]
    matcher = sf.Matcher().fit(
        pl.DataFrame(answers, ["user", "item", "rating"], orient="row"),
        groups=pl.DataFrame(groups, ["user", "group", "pool", "capacity"], orient="row"),
    )
    why = dict(matcher.assign().select("user", "why").iter_rows())
    assert why.pop("ann") is None
    words = {
        "bob": "is full",
        "cat": "said no",
        "dan": "capacity is 0",
        "eve": "nobody",
        "fay": "does not list",
    }
    assert why.keys() == words.keys()
    assert [person for person in words if words[person] not in why[person]] == []

import polars as pl
import pytest

import simfuse as sf
from simfuse.matching import sides
from tests.matching.markets import answers, pairs_of, simulated

LIKES = answers("a x, b x, b y, x b, y a, c z, gone x")
GROUPS = pl.DataFrame({"user": [*"abcqxyz"], "group": [*"ssssttt"], "pool": [*"1121112"]})
APPLIED, SHORTLISTED = answers("1 1, 1 2, 2 1, 3 2"), answers("1 2, 1 3, 2 3")


def test_people_match_across_groups_and_within_a_pool():
    matcher = sf.Matcher().fit(LIKES, groups=GROUPS)
    offered = pairs_of(matcher.match_all(include_seen=True))
    across = {(one, other) for one in "abq" for other in "xy"} | {("c", "z")}
    assert offered == across | {pair[::-1] for pair in across}
    assert "such as 'gone'" in matcher.notes[-1]


def test_groups_hold_in_a_large_market(monkeypatch):
    monkeypatch.setattr(sides, "SMALL_MARKET", 0)
    groups = pl.DataFrame({"user": range(60)}).with_columns(
        group=pl.col("user") % 2, pool=pl.col("user") // 30
    )
    lists = sf.Matcher(candidates=3).fit(simulated(60, 0.2, "likes"), groups=groups).match_all(3)
    assert len(lists) == 180
    assert ((lists["user"] + lists["item"]) % 2 == 1).all() and (
        lists["user"] // 30 == lists["item"] // 30
    ).all()


def test_a_newcomer_is_placed_by_their_answers_and_stays_there():
    matcher = sf.Matcher().fit(LIKES, groups=GROUPS)
    assert matcher.match(history=["x"])["item"].to_list() == ["y"]
    refitted = matcher.update([{"user": "new", "item": "x"}]).refit()
    assert refitted.match("new")["item"].to_list() == ["y"] and "new" in refitted.match("y")["item"]


def test_an_exclusion_holds_both_ways():
    stored = sf.Matcher().fit(LIKES, exclude=[("a", "y")])
    for lists in (stored.match_all(), sf.Matcher().fit(LIKES).match_all(exclude=[("y", "a")])):
        assert len(lists) and not pairs_of(lists) & {("a", "y"), ("y", "a")}
    for frame in (
        stored.match_all(exclude=["b"]),
        stored.mutual(exclude=["b"]),
        stored.assign(exclude=["b"]),
    ):
        assert "b" not in frame["user"] and "b" not in frame["item"]


def test_two_files_keep_their_own_ids(tmp_path):
    sf.Matcher().fit(APPLIED, reverse=SHORTLISTED).save(tmp_path / "matcher")
    matcher = sf.load(tmp_path / "matcher")
    assert pairs_of(matcher.mutual()) == {(2, 1), (3, 2)}
    assert pairs_of(matcher.match_all()) == {(2, 2), (3, 1)}
    assert pairs_of(matcher.other_side().match_all()) == {(1, 1), (2, 1), (2, 2)}
    assert matcher.score([(3, 1)])["score"][0] == matcher.other_side().score([(1, 3)])["score"][0]
    refitted = matcher.forget(2).refit()
    assert refitted.ratings.users.values.to_list() == [1, 3] and refitted.ratings.items.values.to_list() == [
        1,
        2,
    ]


def test_two_files_can_hold_different_kinds_of_answer_in_either_order():
    verdicts = answers("ana job 0, bo job 1")
    matcher = sf.Matcher().fit(answers("ana job, bo job, bo gig"), reverse=verdicts)
    assert matcher.score([("ana", "job"), ("bo", "job")])["score"].to_list() == [0, 1]


def test_with_two_files_a_group_is_a_side():
    openings = pl.DataFrame({"user": [1, 2], "group": "item", "capacity": [2, 0]})
    assigned = sf.Matcher().fit(APPLIED, reverse=SHORTLISTED, groups=openings).assign()
    assert assigned["item"].to_list() == [1, 1, None, 2]
    with pytest.raises(sf.SimfuseError, match="whose id each is"):
        sf.Matcher().fit(APPLIED, reverse=SHORTLISTED, groups=openings.with_columns(group=pl.lit("job")))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("user,group\na,s\na,t\n", "'a' twice"),
        ("user,group\na,s\nx,\n", "'x' has no group"),
        ("user,group,capacity\na,s,1\nx,t,1.5\n", "'x' needs a capacity"),
        ("user,group\na,s\nx,s\n", "only one"),
        ("user,group\n", "needs a user"),
        ("user,group\nm,s\nn,t\n", "names nobody"),
    ],
)
def test_a_faulty_groups_file_is_refused(text, complaint, tmp_path):
    (tmp_path / "groups.csv").write_text(text)
    with pytest.raises(sf.SimfuseError, match=complaint):
        sf.Matcher().fit(LIKES, groups=tmp_path / "groups.csv")

from itertools import permutations

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import simfuse as sf
from simfuse.matching import sides
from tests.matching.markets import answers, options_for, pairs_of, refusals, scores_of, simulated

KINDS = ["likes", "yes/no", "ratings", "ranks"]
COLUMNS = ["user", "rank", "item", "score", "forward", "backward"]


@pytest.fixture(scope="module", params=KINDS)
def market(request):
    frame = simulated(40, 0.3, request.param)
    return request.param, frame, sf.Matcher().fit(frame, **options_for(request.param))


def test_a_list_is_the_best_of_those_who_may_be_offered(market):
    kind, frame, matcher = market
    scores, answered, refused = (
        scores_of(matcher, permutations(range(40), 2)),
        pairs_of(frame),
        refusals(frame, kind),
    )
    lists = matcher.match_all(5)
    assert lists.columns == COLUMNS
    for user in range(40):
        open_ = [other for other in range(40) if other != user]
        open_ = [other for other in open_ if (user, other) not in answered and (other, user) not in refused]
        best = sorted(open_, key=lambda other: -scores[user, other])[:5]
        assert lists.filter(user=user).select("rank", "item").rows() == list(enumerate(best, 1))


def test_the_score_is_a_symmetric_harmonic_mean(market):
    *_, matcher = market
    pairs = pl.DataFrame(list(permutations(range(40), 2)), ["user", "item"], orient="row")
    there, back = matcher.score(pairs), matcher.score(pairs.select(user="item", item="user"))
    assert there["score"].equals(back["score"]) and (there["forward"] == back["backward"]).all()
    forward, backward = there["forward"].to_numpy(), there["backward"].to_numpy()
    assert forward.min() >= 0 and forward.max() <= 1
    assert there["score"].to_numpy() == pytest.approx(
        2 * forward * backward / (forward + backward + 1e-30), 1e-5
    )


@pytest.mark.parametrize("balance", [False, True])
def test_one_list_is_a_prefix_of_its_rows_of_all_in_a_large_market(market, balance, monkeypatch):
    kind, frame, whole = market
    monkeypatch.setattr(sides, "SMALL_MARKET", 0)
    matcher = whole.with_rules(candidates=5)
    lists = matcher.match_all(5, balance=balance)
    assert lists["user"].n_unique() == 40
    assert not pairs_of(lists) & (pairs_of(frame) | {pair[::-1] for pair in refusals(frame, kind)})
    for user in (0, 7, 39):
        assert_frame_equal(matcher.match(user, 3, balance=balance), lists.filter(user=user).head(3))


def test_admirers_are_candidates_in_a_large_market(monkeypatch):
    monkeypatch.setattr(sides, "SMALL_MARKET", 0)
    likes = pl.concat([simulated(40, 0.3, "likes"), pl.DataFrame({"user": [99], "item": [3]})])
    matcher = sf.Matcher(candidates=2).fit(likes)
    asked = matcher.model.people(3)
    rules = matcher.sides.rules(asked, include_seen=False)
    offered = set(matcher.ratings.items.take(matcher.sides.candidates(asked, rules, 2)[1]))
    admirers = set(likes.filter(item=3)["user"]) - set(likes.filter(user=3)["item"])
    assert 99 in admirers and admirers < offered and len(offered) == len(admirers) + 2


def test_a_saved_matcher_answers_alike(market, tmp_path):
    *_, matcher = market
    matcher.settle().save(tmp_path / "matcher")
    assert sf.load(tmp_path / "matcher").match_all(3, balance=True).equals(matcher.match_all(3, balance=True))


def test_row_order_and_threads_change_nothing(market):
    kind, frame, matcher = market
    shuffled = sf.Matcher().fit(
        frame.sample(fraction=1, shuffle=True, seed=1), threads=1, **options_for(kind)
    )
    assert_frame_equal(shuffled.match_all(threads=1), matcher.match_all(), abs_tol=1e-5)


def test_each_direction_of_an_explanation_adds_up(market):
    *_, matcher = market
    for user, item in [(0, 1), *matcher.match(5, 2).select("user", "item").rows()]:
        rows, scored = matcher.explain(user, item), matcher.score([(user, item)])
        for direction in ("forward", "backward"):
            assert rows.filter(direction=direction)["contribution"].sum() == pytest.approx(
                scored[direction][0]
            )
    assert matcher.explain(0, 1).filter(direction="forward")["kind"].to_list() == ["stated"]


def test_unknown_people_get_a_fallback_unless_strict(market):
    *_, matcher = market
    assert len(matcher.match("nobody", 3)) == len(matcher.match(n=3)) == 3
    assert matcher.score([("nobody", 1), (1, "nobody"), ("x", "y")])["score"].is_between(0, 1).all()
    assert matcher.match([]).columns == COLUMNS and matcher.score([]).is_empty()
    with pytest.raises(sf.SimfuseError, match="no user 'nobody'"):
        matcher.match("nobody", strict=True)


@pytest.mark.parametrize("model", ["item-knn", "user-knn", "sf2", "bias", "popular"])
@pytest.mark.parametrize("kind", ["likes", "yes/no", "ratings"])
def test_any_model_serves_a_dozen_people(model, kind):
    lists = sf.Matcher(model=model).fit(simulated(12, 0.3, kind)).match_all(2)
    assert len(lists) >= 20 and lists["score"].is_between(0, 1, "none").all()


def test_one_like_is_enough():
    assert sf.Matcher().fit(answers("ana bo")).match_all().select("user", "item", "backward").rows() == [
        ("bo", "ana", 1.0)
    ]


def test_stated_answers_replace_predictions():
    matcher = sf.Matcher().fit(answers("a b 1, b a 1, a c 1, c a 0, d a 1, b c 0, a a 1"))
    assert matcher.score([("a", "b"), ("a", "c")]).rows() == [("a", "b", 1, 1, 1), ("a", "c", 0, 1, 0)]
    assert matcher.match("a").select("item", "backward").rows() == [("d", 1)]
    assert matcher.match("a", include_seen=True)["item"].to_list() == ["b", "d"]
    assert matcher.mutual().rows() == [("a", "b", 1, 1, 1)]
    assert matcher.mutual("b")["item"].to_list() == ["a"]


def test_yes_no_chances_are_calibrated():
    frame = simulated(200, 0.3, "yes/no").sample(fraction=1, shuffle=True, seed=0)
    train, test = frame.head(6000), frame.slice(6000)
    scored = sf.Matcher().fit(train).score(test).with_columns(test["rating"])
    bins = scored.group_by((pl.col("forward") * 5).floor().alias("bin")).agg(pl.mean("forward", "rating"))
    assert len(bins) == 5 and (bins["forward"] - bins["rating"]).abs().max() < 0.05


def test_likes_alone_tell_circles_apart():
    random = np.random.default_rng(0)
    users = np.repeat(np.arange(120), 8)
    matcher = sf.Matcher().fit(
        pl.DataFrame({"user": users, "item": users // 20 * 20 + random.integers(0, 20, 960)})
    )
    lists = matcher.match_all(5)
    assert (lists["user"] // 20 == lists["item"] // 20).all() and lists["score"].median() > 0.4
    assert matcher.score([(user, (user + 60) % 120) for user in range(120)])["score"].median() < 0.1
    newcomer = matcher.match(history=[41, 45, 52], n=5)
    assert (newcomer["item"] // 20 == 2).all() and not newcomer["item"].is_in([41, 45, 52]).any()


def test_generous_and_harsh_raters_compare():
    matcher = sf.Matcher().fit(
        answers("kind x 5, kind y 4, kind z 3, harsh x 3, harsh y 2, harsh z 1, x kind 4")
    )
    kind, harsh = (
        matcher.score([(who, item) for item in "xyz"])["forward"].to_list() for who in ("kind", "harsh")
    )
    assert kind == harsh and kind[0] > kind[1] == 0.5 > kind[2]
    assert [len(matcher.match(who).filter(item="harsh")) for who in "xyz"] == [1, 0, 0]
    assert matcher.mutual().select("user", "item").rows() == [("kind", "x")]


def test_on_a_signed_scale_the_sign_decides():
    matcher = sf.Matcher().fit(answers("a b -1, a c -10, d b 1, d c 10, b d 2"))
    assert "a" not in matcher.match("b")["item"] and pairs_of(matcher.mutual()) == {("b", "d")}


def test_ranks_count_from_the_best():
    matcher = sf.Matcher().fit(answers("a x 1, a y 2, a z 9, b w 1", "place"), rank_col="place")
    first, second, ninth, unranked = matcher.score([("a", item) for item in "xyzw"])["forward"]
    assert 1 == first > second > ninth > 2 / 3 and unranked < 0.5
    assert "x" not in matcher.match(history={"x": 1, "y": 2})["item"]
    with pytest.raises(sf.SimfuseError, match="Ranks count from 1"):
        sf.Matcher().fit(answers("a x 0, a y 1", "place"), rank_col="place")


def test_new_answers_count_at_once_in_both_directions():
    matcher = sf.Matcher().fit(simulated(20, 0.2, "yes/no"))
    first, second = matcher.match(3, 2)["item"]
    said = [(first, 3, 0), (3, second, 1), ("new", 4, 1), (5, "new", 0), (6, "new", 1)]
    matcher.update([{"user": user, "item": item, "rating": rating} for user, item, rating in said])
    assert not {first, second} & set(matcher.match(3, 20)["item"])
    listed = matcher.match("new", 20)
    assert not {4, 5} & set(listed["item"]) and listed.filter(item=6)["backward"][0] == 1
    assert matcher.refit().match(4, 20).filter(item="new")["backward"][0] == 1
    assert "new" in matcher.assign().select(pl.concat_list("user", "item").explode()).to_series()


def test_a_like_that_is_taken_back_is_a_no():
    matcher = sf.Matcher().fit(answers("a b, c b, b d"))
    assert "a" in matcher.match("b")["item"]
    matcher.update([{"user": "a", "item": "b", "rating": 0}])
    assert "a" not in matcher.match("b")["item"] and "a" not in matcher.refit().match("b")["item"]


def test_a_forgotten_person_is_hidden_at_once_and_then_erased(tmp_path):
    people = ["zebedee", "a", "b", "c"]
    matcher = sf.Matcher().fit(
        answers("zebedee a, a zebedee, b zebedee, b c, c b, zebedee c"),
        groups=pl.DataFrame({"user": people, "group": list("xyxy")}),
        exclude=[("c", "zebedee")],
        items=pl.DataFrame({"item": people, "title": [name.upper() for name in people]}),
    )
    matcher.update([{"user": "c", "item": "zebedee"}]).forget("zebedee")
    for frame in (matcher.match_all(include_seen=True), matcher.mutual(), matcher.assign()):
        assert len(frame) and "zebedee" not in frame.write_csv()
    matcher.save(tmp_path / "matcher")
    assert b"zebedee" not in (tmp_path / "matcher").read_bytes().lower()


def test_mistakes_are_named():
    with pytest.raises(sf.SimfuseError, match="not fitted"):
        sf.Matcher().match("a")
    with pytest.raises(sf.SimfuseError, match="Did you mean 'balance'"):
        sf.Matcher().fit(answers("a b")).match("a", balanse=True)
    with pytest.raises(sf.SimfuseError, match="as reverse"):
        sf.Matcher().fit(answers("1 1, 2 2"))


def test_hiding_someone_says_no_until_it_is_taken_back():
    matcher = sf.Matcher().fit(answers("a b, b a, c a, c b, d c"))
    offered = {person: matcher.match(person)["item"].to_list() for person in "ad"}
    assert "d" in offered["a"]
    matcher.update([{"user": "a", "item": "d", "event": "hide"}])
    for current in matcher, matcher.refit():
        assert "d" not in current.match("a", include_seen=True)["item"]
        assert "a" not in current.match("d")["item"]
    matcher.update([{"user": "a", "item": "d", "event": "unhide"}])
    assert {person: matcher.match(person)["item"].to_list() for person in "ad"} == offered


def test_a_merged_visitor_brings_their_answers_their_admirers_and_their_exclusions():
    matcher = sf.Matcher().fit(answers("visitor b, b visitor, a c, c d, d b"), exclude=[("visitor", "d")])
    matcher.merge("visitor", into="a")
    for current in matcher, matcher.refit():
        assert current.mutual("a")["item"].to_list() == ["b"]
        assert "d" not in current.match("a")["item"]
        assert "visitor" not in current.match_all(include_seen=True)["item"]


def test_an_undone_answer_is_gone():
    matcher = sf.Matcher().fit(answers("a b, b a, c a, c b")).undo("a", "b")
    for current in matcher, matcher.refit():
        assert current.mutual().is_empty()
        assert "b" in current.match("a")["item"]

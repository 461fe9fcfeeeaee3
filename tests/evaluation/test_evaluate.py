from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
import pytrec_eval

import simfuse as sf
from simfuse.measures.metrics import LIST_METRICS
from tests.samples import films, frame

ACCURACY = ["mae", "rmse", *LIST_METRICS]


@dataclass(frozen=True)
class Zero(sf.Method):
    def rate(self, learned, histories, rows, items):
        return np.zeros(len(rows))


@pytest.fixture(scope="module")
def halves():
    shuffled = films().sample(fraction=1, shuffle=True, seed=0)
    return shuffled[800:], shuffled[:800]


def test_the_result_is_a_frame_with_a_verdict():
    result = sf.evaluate(films())
    assert isinstance(result, pl.DataFrame)
    assert result.columns[:5] == ["model", "mae", "rmse", "recall", "ndcg"]
    assert {"learned-fusion", "item-knn", "user-knn", "sf2", "bias", "popular"} <= set(result["model"])
    assert result.null_count().sum_horizontal().item() == 0
    assert result.verdict[0].startswith(f"Ratings: {result.sort('rmse')['model'][0]} has the lowest RMSE")
    assert "best baseline, bias" in result.verdict[0]
    assert result.verdict[1] in str(result)
    assert "highest nDCG@10" in result._repr_html_()
    assert "Ratings:" not in str(result.filter(model="bias"))


def test_rows_are_named_as_typed():
    models = ["Item_KNN:k=5", sf.UserKNN(k=7), sf.Popular, sf.fit(films(), "bias")]
    assert sf.evaluate(films(), models)["model"].to_list() == [
        "Item_KNN:k=5",
        "user-knn:k=7",
        "popular",
        "bias",
    ]
    assert sf.evaluate(films(), {"mine": "bias"})["model"].to_list() == ["mine"]


@pytest.mark.parametrize("name", ["learned-fusion", "item-knn", "sf2", "popular"])
def test_the_figures_are_those_of_the_answers_that_users_get(halves, name):
    train, test = halves
    model = sf.fit(train, name)
    predictions, lists = model.predict(test), model.recommend(test["user"].unique(), n=5)
    result = sf.evaluate(train, name, test=test, n=5, relevant=4, predictions=predictions, lists=lists)
    ours, from_predictions, from_lists = result.to_dicts()

    errors = predictions["prediction"] - test["rating"]
    expected = {"mae": errors.abs().mean(), "rmse": (errors**2).mean() ** 0.5}
    truth, run = {}, {}
    for user, item, _ in test.filter(pl.col("rating") >= 4).iter_rows():
        truth.setdefault(str(user), {})[str(item)] = 1
    for user, rank, item in lists.select("user", "rank", "item").iter_rows():
        run.setdefault(str(user), {})[str(item)] = -rank
    names = ["recall_5", "ndcg_cut_5", "P_5", "map_cut_5", "recip_rank", "success_5"]
    theirs = pl.DataFrame(list(pytrec_eval.RelevanceEvaluator(truth, set(names)).evaluate(run).values()))
    expected |= dict(zip(LIST_METRICS, theirs.select(names).mean().row(0), strict=True))
    for metric, value in expected.items():
        from_file = (from_lists if metric in LIST_METRICS else from_predictions)[metric]
        assert (ours[metric], from_file) == pytest.approx((value, value)), metric
    assert ours["fallback"] == (predictions["source"] != "model").mean()
    assert (ours["coverage"], ours["novelty"]) == (from_lists["coverage"], from_lists["novelty"])


@pytest.mark.parametrize("model", [Zero(), "popular"])
@pytest.mark.parametrize("wanted", [0, 199])
def test_equal_scores_are_at_chance_level_whatever_the_ids(model, wanted):
    train = frame({user: [1000 + user % 2] for user in range(400)} | {400: range(200)})
    result = sf.evaluate(train, model, test=frame({user: [wanted] for user in range(400)}), n=20)
    assert result["recall"].item() == pytest.approx(0.1, abs=0.05)


def test_equal_scores_in_a_file_are_at_chance_level():
    train, test = (frame({user: [item] for user in range(300)}) for item in (99, 0))
    lists = frame({user: range(50) for user in range(300)}).with_columns(score=0.0)
    assert sf.evaluate(train, test=test, lists=lists, n=5)["recall"].item() == pytest.approx(0.1, abs=0.05)


def test_no_list_scores_zero_and_no_test_item_is_left_out_and_counted():
    train = frame({"A": {"x": 5}, "B": {"x": 1}, "C": {"y": 3}})
    test = frame({"A": {"y": 5}, "B": {"y": 5}, "C": {"x": 1}})
    result = sf.evaluate(train, test=test, lists=frame({"A": ["y"], "C": ["x"]}))
    assert result.select("recall", "ndcg").row(0) == (0.5, 0.5)
    assert "all 2 users with a relevant test item; 1 without one" in result.notes[-1]


def test_a_list_file_loses_seen_and_doubled_items_but_not_unknown_ones():
    lists = frame({"A": ["x", "junk", "junk", "new", "y"]})
    result = sf.evaluate(frame({"A": ["x"], "B": ["y"]}), test=frame({"A": ["new", "y"]}), lists=lists, n=2)
    assert result.select("recall", "mrr").row(0) == (0.5, 0.5)


def test_a_missing_prediction_gets_the_training_mean():
    train, test = frame({"A": {"x": 2, "y": 4}}), frame({"B": {"x": 5, "y": 1}})
    predictions = pl.DataFrame({"uid": ["B", "B"], "iid": ["x", "y"], "r_ui": [5, 1], "est": [4.0, np.nan]})
    assert sf.evaluate(train, test=test, predictions=predictions).select("mae", "fallback").row(0) == (
        1.5,
        0.5,
    )


def test_cold_pairs_are_scored_with_statistics_of_the_training_data_alone():
    train = frame({"A": {"x": 1, "y": 2}, "B": {"x": 3}})
    test = frame({"B": {"y": 5, "new": 5}, "C": {"x": 5, "y": 2}})
    result = sf.evaluate(train, "global-mean", test=test, n=1)
    assert result.select("mae", "cold", "recall").row(0) == (2.25, 0.75, 0.5)
    assert "ratings of 2 or more" in " ".join(result.notes)
    assert result.by_history.select("history", "pairs", "mae").rows() == [("0", 2, 1.5), ("1 to 4", 2, 3)]
    assert result.by_popularity.select("popularity", "relevant", "recall").rows() == [
        ("0", 1, 0),
        ("1 to 4", 3, pytest.approx(2 / 3)),
    ]


@pytest.mark.parametrize("split", ["random", "k-fold", "time", "leave-last-out", "given"])
def test_no_split_lets_a_model_predict_noise(split):
    random = np.random.default_rng(0)
    columns = {"user": random.integers(0, 200, 9000), "item": random.integers(0, 50, 9000)}
    noise = pl.DataFrame(columns | {"rating": random.integers(1, 6, 9000), "time": np.arange(9000)})
    noise = noise.unique(["user", "item"], keep="first") if split == "time" else noise
    first, again = (
        sf.evaluate(rows, ["item-knn", "user-knn"], split=split) for rows in (noise, noise.reverse())
    )
    assert first["rmse"].min() > 1.33  # the spread of the ratings is 1.41
    assert first.select(ACCURACY).equals(again.select(ACCURACY))


def test_an_event_log_is_cut_in_time_and_reports_repeats_apart():
    rows = [("A", "x", 1), ("B", "x", 2), ("B", "y", 3), ("C", "x", 4), ("C", "z", 5), ("D", "y", 6)]
    events = pl.DataFrame([*rows, ("A", "y", 7), ("B", "y", 8)], ["user", "item", "time"], orient="row")
    result = sf.evaluate(events, "popular", test_share=0.25, n=1)
    assert result.select("mae", "recall", "repeat_recall").row(0) == (None, 1, 0)
    assert sf.evaluate(events, "popular", cutoff=7, n=2)["repeat_recall"].item() == 1


def test_a_test_file_is_read_like_the_training_file():
    train = pl.DataFrame({"a": ["007", "7", "x"], "b": [1, 1, 2], "c": [3, 5, 99]})
    test = pl.DataFrame({"c": [1, 99], "b": [2, 2], "a": [7, 7]})
    result = sf.evaluate(
        train, "user-mean", test=test, user_col="a", item_col="b", rating_col="c", missing=99
    )
    assert result["mae"].item() == 4


def test_test_pairs_that_were_trained_on_are_pointed_out():
    result = sf.evaluate(films(), "bias", test=films())
    assert "are in the training data too" in " ".join(result.notes)
    assert result["recall"].item() is None


def test_every_model_lists_for_the_same_sample():
    result = sf.evaluate(films(), ["popular", "popular"], list_users=30)
    assert "a sample of 30" in result.notes[-1]
    assert result.by_history["users"].sum() == 60
    assert result["ndcg"][0] == result["ndcg"][1]
    assert "It ties with" in result.verdict[1]


def test_the_verdict_tells_a_real_lead_from_chance():
    def verdict(*models, **options):
        return sf.evaluate(films(), list(models), **options).verdict

    assert "is beyond chance" in verdict("bias", "global-mean")[0]
    assert "No model beats this baseline" in verdict("bias", Zero())[0]
    assert "fewer than 20 users" in verdict("bias", "item-knn", list_users=10)[1]


def test_equally_good_predictions_seldom_differ_beyond_chance(halves, tmp_path):
    train, test = halves
    random, paths, alarms = np.random.default_rng(0), [tmp_path / "a.csv", tmp_path / "b.csv"], 0
    for _ in range(20):
        for path in paths:
            test.with_columns(prediction=pl.col("rating") + random.normal(size=len(test))).write_csv(path)
        alarms += "could be chance" not in sf.evaluate(train, test=test, predictions=paths).verdict[0]
    assert alarms <= 3


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"test_shar": 0.1}, "Did you mean 'test_share'"),
        ({"split": "kfold"}, "Did you mean 'k-fold'"),
        ({"n": 0}, "whole number from 1"),
        ({"test": films(clicks=True)}, "In the test data"),
        ({"predictions": frame({"nobody": {"x": 3}})}, "none of the test pairs"),
        ({"lists": frame({"nobody": ["x"]})}, "none of the test users"),
    ],
)
def test_mistakes(keywords, message):
    with pytest.raises(sf.SimfuseError, match=message):
        sf.evaluate(films(), "bias", **keywords)


def test_variety_shows_in_the_diversity_and_personal_lists_in_the_personalisation():
    plain, varied = (sf.evaluate(films(), ["item-knn", "popular"], variety=variety) for variety in (0, 0.8))
    assert (varied["diversity"] > plain["diversity"] + 0.02).all()
    assert plain["personalisation"][0] > plain["personalisation"][1] + 0.1

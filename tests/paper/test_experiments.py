from statistics import fmean, stdev

import numpy as np
import polars as pl
import pytest

from simfuse.measures.splits import given_n, some_users
from simfuse.methods.registry import resolve
from simfuse.model.scorer import Scorer
from simfuse.paper.experiments import run_experiments
from simfuse.runtime.executor import using


def mae(predicted, actual):
    return abs(predicted - actual).mean()


def direct(model, holdout):
    scorer = Scorer.fit(resolve(model), holdout.train)
    return scorer.estimate(holdout.histories, holdout.rows, holdout.items).value


def holdout_of(results, train_users, given, seed):
    ratings = results.protocol.ratings
    return given_n(ratings, ~some_users(ratings, train_users, seed), given, seed)


@pytest.mark.parametrize("model", ["sf2", "sf1", "ubvs", "ibvs", "learned-fusion"])
def test_a_cell_of_table_3_is_the_mean_and_spread_of_plain_runs(results, model):
    errors = []
    for seed in results.seeds:
        holdout = holdout_of(results, 12, 10, seed)
        rare = holdout.item_counts < 5
        assert 0 < rare.sum() < len(rare)
        errors.append(mae(direct(model, holdout)[rare], holdout.values[rare]))
    measured = results.by("given", "table3", model, train_users=12, item_limit=5)[10]
    assert measured[:2] == pytest.approx((fmean(errors), stdev(errors)), abs=1e-6)


def test_table_4_trains_on_the_first_users_and_tests_the_last(results):
    protocol = results.protocol
    holdout = given_n(protocol.subset, np.arange(60) >= 36, 5, seed=1)
    first_users = holdout.train.with_events(holdout.train.to_events().filter(pl.col("user") < 12))
    holdout = type(holdout)(first_users, holdout.test, holdout.given)
    measured = results.of_seed(1).by("given", "table4", "sf2", train_users=12)[5]
    assert measured.mae == pytest.approx(mae(direct("sf2", holdout), holdout.values))


def test_the_figures_vary_the_setting_that_they_name(results):
    holdout, first = holdout_of(results, 36, 20, seed=0), results.of_seed(0)
    points = {
        "sf1:user_weight=0.3": first.weight_curves("sf1")[20, None][0.3],
        "sf2:smoothing=0.2": first.weight_curves("sf2")[20, None][0.2],
        "sf2:k=5": first.by("setting", "figure3", "sf2")[5],
        "sf1": first.by("kept", "figure4c", "sf1")[1.0],
    }
    for model, point in points.items():
        assert point.mae == pytest.approx(mae(direct(model, holdout), holdout.values)), model
    average = (direct("ubvs", holdout) + direct("ibvs", holdout)) / 2
    assert first.curve("figure4a", "average")[20].mae == pytest.approx(mae(average, holdout.values))
    assert first.by("kept", "figure4c", "sf1")[0.1].mae > points["sf1"].mae


def test_one_thread_measures_the_same(results):
    with using(threads=1):
        again = run_experiments(results.protocol, {}, seeds=1)
    before = results.runs.filter(pl.col("method") != "learned-fusion", seed=0)
    assert again.drop("mae", "noise").equals(before.drop("mae", "noise"))
    assert again["mae"].to_numpy() == pytest.approx(before["mae"].to_numpy(), nan_ok=True)

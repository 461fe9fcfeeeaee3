from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

import simfuse as sf
from simfuse.methods.neighbours import neighbour_search
from tests.samples import films

TENTHS = np.linspace(0, 1, 11)


@dataclass(frozen=True)
class Constant(sf.Method):
    tens: int = 0
    units: int = 0

    def rate(self, learned, histories, rows, items):
        return np.full(len(rows), self.tens + self.units / 10)


@pytest.mark.parametrize(
    ("clicks", "metric"), [(False, "rmse"), (False, "mae"), (False, "map"), (True, "ndcg")]
)
def test_each_trial_scores_what_evaluate_does(clicks, metric):
    data = films(clicks)[::4]  # thin, so that there are fallbacks
    grid = {"user_weight": [0, 0.5, 1], "smoothing": [0, 0.6], "k": [3, 20]}
    result = sf.tune("sf2", data, grid=grid, metric=metric)
    expected = sf.evaluate(data, result.trials["model"].to_list(), folds=3)[metric]
    assert result.trials[metric].to_list() == pytest.approx(expected.to_list())
    assert result.trials[metric].is_sorted(descending=metric in ("map", "ndcg"))
    assert isinstance(result, pl.DataFrame)
    assert result.rows() == result.trials.rows()[:1]
    assert (result.model.name, len(result.model.ratings)) == (result["model"].item(), len(data))


@pytest.mark.parametrize("clicks", [False, True])
def test_a_grid_of_lambda_and_delta_finds_neighbours_once(monkeypatch, clicks):
    searches, search = [], neighbour_search.similar_users
    monkeypatch.setattr(
        neighbour_search, "similar_users", lambda *asked: searches.append(1) or search(*asked)
    )
    sf.evaluate(films(clicks), "sf2", folds=3)
    for_one = len(searches)
    result = sf.tune("sf2", films(clicks), grid={"user_weight": TENTHS, "smoothing": TENTHS})
    assert len(result.trials) == 121
    assert 0 < len(searches) - for_one <= for_one


def test_a_grid_for_your_own_method_is_tried_in_full():
    result = sf.tune(Constant(), films(), grid={"tens": range(6), "units": range(10)})
    assert len(result.trials) == 60
    assert result.method.tens + result.method.units / 10 == pytest.approx(films()["rating"].mean(), abs=0.05)
    assert "untuned" in result.verdict[0]


@pytest.mark.parametrize("clicks", [False, True])
def test_the_usual_search_starts_from_the_model_as_it_is(clicks):
    result = sf.tune(sf.ItemKNN(), films(clicks))
    assert "item-knn" in result.trials["model"]
    assert result.trials["similarity"].n_unique() > 1
    assert len(result.trials) <= 200


def test_a_subclass_is_judged_by_its_own_formula():
    @dataclass(frozen=True)
    class AlwaysK(sf.ItemKNN):
        def rate(self, learned, histories, rows, items):
            return np.full(len(rows), self.k)

    assert sf.tune(AlwaysK(), films(), grid={"k": [1, 3, 5]}).method.k == 3


def test_settings_that_are_given_stay_fixed():
    assert sf.tune("sf1:k=50", films()).columns == ["model", "user_weight", "rmse"]


def test_trials_and_time_bound_the_search():
    assert len(sf.tune("sf2", films(), trials=7).trials) == 7
    assert sf.tune("user-knn", films(), trials=1)["model"].item() == "user-knn"
    assert len(sf.tune("bias", films(), time=0).trials) == 1


def test_a_model_with_nothing_to_search_says_so():
    assert "no setting to search" in sf.tune("popular", films(clicks=True)).verdict[0]


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (Constant(), {}, "with grid"),
        ("sf2", {"grid": {"smothing": [0]}}, "Did you mean 'smoothing'"),
        ("sf2", {"grid": {"smoothing": [0, 2]}}, "from 0 to 1"),
        ("sf2", {"grid": {"k": []}}, "has 0 settings"),
        ("sf2", {"grid": {"k": range(1, 1001), "smoothing": TENTHS}}, "11,000 settings"),
        ("sf2", {"metric": "rmse"}, "one of recall"),
        ("sf2", {"test": "test.csv"}, "would spoil it"),
    ],
)
def test_mistakes(model, keywords, message):
    with pytest.raises(sf.SimfuseError, match=message):
        sf.tune(model, films(clicks=True), **keywords)

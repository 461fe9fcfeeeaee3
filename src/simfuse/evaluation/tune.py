"""`tune`: a model's best settings, by cross-validation."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from datetime import date
from functools import cached_property
from itertools import product
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from simfuse.data.interactions import Aim
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, option
from simfuse.evaluation.evaluate import ModelChoice, as_method, read_training
from simfuse.evaluation.fold import LIST_USERS, Fold, ListTest, describe
from simfuse.evaluation.fold_lists import ranked_targets
from simfuse.evaluation.result_table import ResultTable
from simfuse.evaluation.split_plan import SplitName, SplitPlan, has_times, split_options
from simfuse.measures.metrics import ERROR_METRICS, LIST_METRICS
from simfuse.methods import registry
from simfuse.methods.base import Method
from simfuse.methods.baseline import Baseline
from simfuse.methods.neighbours.knn import ItemKNN, UserKNN
from simfuse.methods.neighbours.neighbour_method import NeighbourMethod
from simfuse.methods.neighbours.similarity_fusion import SimilarityFusion
from simfuse.methods.settings import Amount, Count, check_names, checked
from simfuse.model.model import Model
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import blocks_of, using
from simfuse.runtime.jit import Floats

Grid = dict[str, list[Any]]
Point = dict[str, Any]  # a value for each setting of a grid

MOST_SETTINGS = 10_000
_PREDICTIONS_AT_ONCE = 16_000_000
_FOLDS = 3
_TENTHS = [step / 10 for step in range(11)]


class Tuning(ResultTable):
    """One row: the best settings and their validation score."""

    trials: pl.DataFrame  # all that were tried, best first
    method: Method  # the best
    _ratings: Ratings

    @cached_property
    def model(self) -> Model:
        """The best method, fitted on all the data."""
        return self.method.fit(self._ratings)


def tune(
    model: ModelChoice | None,
    data: Any,
    *,
    grid: Mapping[str, Any] | None = None,
    metric: str | None = None,
    trials: int | None = None,
    time: float | None = None,
    split: SplitName | None = None,
    test_share: float | None = None,
    folds: int | None = None,
    cutoff: str | date | float | None = None,
    windows: int | None = None,
    horizon: str | int | None = None,
    given: int | None = None,
    seed: int | None = None,
    n: int = 10,
    relevant: float | None = None,
    list_users: int = LIST_USERS,
    aim: Aim | None = None,
    threads: int | None = None,
    cluster: Any = None,
    **reading: Any,
) -> Tuning:
    """Find a model's best settings on held-out data. The result has them as `method`, and refitted as `model`.

    >>> best = sf.tune("item-knn", "ratings.csv", grid={"k": [20, 40, 80]})
    >>> best.model.recommend(42)

    model: a name or a method. A setting that it gives stays fixed.
    grid: the values to try for each setting. Without one, it climbs through the model's usual range.
    metric: a measure of accuracy; by default "rmse", or "ndcg" on clicks.
    trials, time: try at most this many settings, or for about this many seconds.

    The other parameters are those of `evaluate`. Where that would split at random, this uses three folds.
    """
    chosen = split_options(**locals())
    deadline = monotonic() + (math.inf if time is None else checked(option("time"), time, Amount))
    most = MOST_SETTINGS if trials is None else checked(option("trials"), trials, Count)
    method = as_method(model)
    if reading.pop("test", None) is not None:
        raise SimfuseError("Tuning on test data would spoil it: tune on the training data, then evaluate.")
    if not grid and not _is_built_in(method):
        raise SimfuseError(f"Say which values to try for your own method, with {option('grid')}.")
    space = _checked_grid(method, grid) if grid else None
    with using(threads, cluster):
        ratings = read_training(data, reading, tune)
        plan = SplitPlan.of(ratings, chosen, split="k-fold", folds=_FOLDS)
        list_test = ListTest.of(plan, n=n, relevant=relevant, list_users=list_users, aim=aim)
        metric = _checked_metric(metric, ratings)
        space = space or _usual_space(method, ratings, model if isinstance(model, str) else "")
        search = _GridSearch(method, space, [Fold(one, list_test) for one in plan.holdouts()], metric)
        search.run(most, deadline, climb=not grid)
    table = pl.DataFrame([trial.row(space, metric) for trial in search.tried], infer_schema_length=None)
    notes = describe(plan, list_test, [fold.facts() for fold in search.folds], metric in LIST_METRICS)
    result = Tuning(table.head(1), notes, [search.verdict()])
    result.trials, result.method, result._ratings = table, search.tried[0].method, ratings
    return result


class _Trial(NamedTuple):
    point: Point
    method: Method
    score: float

    def row(self, space: Grid, metric: str) -> dict[str, Any]:
        row: dict[str, Any] = {"model": registry.describe(self.method)}
        for name in space:
            value = self.point[name]
            row[name] = value if isinstance(value, int | float | str | None) else str(value)
        return row | {metric: self.score}


class _GridSearch:
    """Points that differ only in a method's `query_settings` share a fit, and are tried together."""

    def __init__(self, method: Method, space: Grid, folds: list[Fold], metric: str) -> None:
        self.method, self.space, self.folds, self.metric = method, space, folds, metric
        self.random = np.random.default_rng(folds[0].test.seed)
        self.tried: list[_Trial] = []  # best first
        own = registry.settings_of(method)
        self.start = {name: own[name] if own[name] in values else values[0] for name, values in space.items()}
        # A user's subclass may change the formula, so it shares work only where it says so itself.
        sharing = _is_built_in(method) or "query_settings" in vars(type(method))
        shared_fit = method.query_settings if sharing and isinstance(method, NeighbourMethod) else ()
        self.query_names = [name for name in space if name in shared_fit]
        self.fit_names = [name for name in space if name not in shared_fit]

    def run(self, most: int, deadline: float, climb: bool) -> None:
        """Next comes what differs least from the best so far. A climb ends once no single change is left."""
        waiting, longest = self._points(self.fit_names), 0.0
        while waiting and len(self.tried) < most:
            best = self.tried[0].point if self.tried else self.start
            changes = [sum(point[name] != best[name] for name in point) for point in waiting]
            out_of_time = self.tried and monotonic() + longest > deadline
            if out_of_time or (climb and min(changes) > 1):
                break
            shared, started = waiting.pop(changes.index(min(changes))), monotonic()
            points = [shared | point for point in self._points(self.query_names)[: most - len(self.tried)]]
            variants = [registry.resolve(self.method, **point) for point in points]
            scores = _scores(variants, self.folds, self.metric).tolist()
            self.tried += map(_Trial, points, variants, scores, strict=True)
            self.tried.sort(key=lambda trial: trial.score, reverse=self.metric in LIST_METRICS)
            longest = max(longest, monotonic() - started)

    def verdict(self) -> str:
        best, name = self.tried[0], registry.describe(self.tried[0].method)
        if not self.space:
            return f"{name} has no setting to search on this data; its validation {self.metric} is {best.score:.4f}."
        untuned = [trial.score for trial in self.tried[1:] if trial.method == self.method]
        against = f", against {untuned[0]:.4f} untuned" if untuned else ""
        total = math.prod(map(len, self.space.values()))
        return (
            f"Best of {len(self.tried):,} settings tried, out of {total:,}: {name}, "
            f"with a validation {self.metric} of {best.score:.4f}{against}."
        )

    def _points(self, names: list[str]) -> list[Point]:
        """In random order, but with the method's own settings first, so that they win a tie."""
        grid = list(product(*(self.space[name] for name in names)))
        points = [dict(zip(names, grid[at], strict=True)) for at in self.random.permutation(len(grid))]
        return sorted(points, key=lambda point: any(point[name] != self.start[name] for name in names))


def _scores(variants: Sequence[Method], folds: list[Fold], metric: str) -> Floats:
    """The metric over all folds, for methods that differ only in `query_settings`. Each fold is learned once."""
    totals, count = np.zeros(len(variants)), 0
    for fold in folds:
        scorer = Scorer.fit(variants[0], fold.holdout.train)
        if metric in ERROR_METRICS:
            totals += _error_totals(scorer, variants, fold, power=2 if metric == "rmse" else 1)
            count += len(fold.holdout.rows)
        elif len(fold.new.users):
            ranked = ranked_targets(scorer, variants, fold, fold.new)
            totals += [fold.list_scores(fold.new.pairs, one.ranks)[metric].to_numpy().sum() for one in ranked]
            count += len(fold.new.users)
    if count == 0:
        raise SimfuseError("No user has a relevant new item to find: use more data or another split.")
    return np.sqrt(totals / count) if metric == "rmse" else totals / count


def _error_totals(scorer: Scorer, variants: Sequence[Method], fold: Fold, power: int) -> Floats:
    holdout, totals = fold.holdout, np.zeros(len(variants))
    if len(variants) == 1:
        predicted = scorer.estimate(holdout.histories, holdout.rows, holdout.items, times=holdout.times).value
        return np.array([(abs(predicted - holdout.values) ** power).sum()])
    for block in blocks_of(len(holdout.rows), max(1, _PREDICTIONS_AT_ONCE // len(variants))):
        rows, items = holdout.rows[block], holdout.items[block]
        rated = scorer.estimate_variants(variants, holdout.histories, rows, items)
        totals += [(abs(predicted - holdout.values[block]) ** power).sum() for predicted in rated]
    return totals


def _is_built_in(method: Method) -> bool:
    return type(method) in map(type, registry.MODELS.values())


def _usual_space(method: Method, ratings: Ratings, typed: str) -> Grid:
    """What is worth searching, less the settings that the user or a name such as sf1 has fixed."""
    space: Grid = {}
    if isinstance(method, SimilarityFusion):
        space = {"user_weight": _TENTHS, "smoothing": _TENTHS, "k": [20, 50, 100]}
    elif isinstance(method, UserKNN | ItemKNN):
        space = {"k": [10, 20, 40, 80, 160], "shrinkage": [0.0, 10.0, 50.0, 200.0]}
        space["similarity"] = ["pearson", "jaccard"]
        if ratings.explicit:
            space["similarity"] += ["cosine", "adjusted-cosine"]
            space |= {"center": ["mean", "bias"], "overlap": ["all", "shared"]}
    elif isinstance(method, Baseline) and method.kind == "bias" and ratings.explicit:
        space = {"damping": [0.0, 1.0, 2.0, 5.0, 10.0, 25.0, 50.0]}
    elif "half_life" in registry.settings_of(method) and has_times(ratings):
        space = {"half_life": [None, "7d", "30d", "90d", "1y", "4y"]}
    own, written = registry.settings_of(method), re.findall(r"(\w+)\s*=", typed.replace("-", "_"))
    free = [one.name for one in fields(method) if own[one.name] == one.default and one.name not in written]
    return {name: list(dict.fromkeys([own[name], *values])) for name, values in space.items() if name in free}


def _checked_grid(method: Method, grid: Mapping[str, Any]) -> Grid:
    """Each setting's values as the method reads them, without repeats."""
    if not isinstance(grid, Mapping):
        raise SimfuseError("A grid is a dict of settings and their values, such as {'k': [20, 40]}.")
    check_names(type(method), grid)
    lists = {
        name: list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
        for name, values in grid.items()
    }
    size = math.prod(map(len, lists.values()))
    if not 0 < size <= MOST_SETTINGS:
        raise SimfuseError(f"This grid has {size:,} settings: give from 1 to {MOST_SETTINGS:,}.")
    space: Grid = {}
    for name, values in lists.items():
        read = [getattr(replace(method, **{name: value}), name) for value in values]
        space[name] = [value for place, value in enumerate(read) if value not in read[:place]]
    return space


def _checked_metric(metric: str | None, ratings: Ratings) -> str:
    choices = (*ERROR_METRICS, *LIST_METRICS) if ratings.explicit else LIST_METRICS
    if metric is not None and metric not in choices:
        raise SimfuseError(f"On this data {option('metric')} is one of {', '.join(choices)}, not {metric!r}.")
    return metric or ("rmse" if ratings.explicit else "ndcg")

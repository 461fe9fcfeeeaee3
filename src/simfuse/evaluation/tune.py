"""`tune`: a model's best settings, by cross-validation."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from itertools import product
from time import monotonic
from typing import Any

import numpy as np
import polars as pl

from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError
from simfuse.evaluation import exam as exams
from simfuse.evaluation.evaluate import as_method, read_training
from simfuse.evaluation.exam import LIST_USERS, Exam, Rules
from simfuse.evaluation.result import Result
from simfuse.evaluation.splitting import Splitting
from simfuse.measures.metrics import ERROR_METRICS, LIST_METRICS
from simfuse.methods import registry
from simfuse.methods.base import Method
from simfuse.methods.baseline import Baseline
from simfuse.methods.neighbours.knn import ItemKNN, UserKNN
from simfuse.methods.neighbours.similarity_fusion import SimilarityFusion
from simfuse.methods.settings import Amount, Count, check_names, checked
from simfuse.model.model import Model
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import blocks_of, using
from simfuse.runtime.jit import Floats

Grid = dict[str, list[Any]]

MOST_SETTINGS = 10_000
_CELLS_AT_ONCE = 16_000_000
_FOLDS = 3
_TENTHS = [step / 10 for step in range(11)]


class Tuning(Result):
    """One row: the best settings and their validation score."""

    trials: pl.DataFrame  # all that were tried, best first
    method: Method  # the best
    _ratings: Ratings

    @cached_property
    def model(self) -> Model:
        """The best method, fitted on all the data."""
        return self.method.fit(self._ratings)


def tune(
    model: Any,
    data: Any,
    *,
    grid: Mapping[str, Any] | None = None,
    metric: str | None = None,
    trials: int | None = None,
    time: float | None = None,
    n: int = 10,
    relevant: float | None = None,
    list_users: int = LIST_USERS,
    threads: int | None = None,
    cluster: Any = None,
    **keywords: Any,
) -> Tuning:
    """Try every setting in `grid`, or else climb through the model's usual range, within `trials` or `time` seconds.

    The other keywords choose the split, as in `evaluate`, and say how to read the data.
    """
    deadline = monotonic() + (math.inf if time is None else checked("--time", time, Amount))
    most = MOST_SETTINGS if trials is None else checked("--trials", trials, Count)
    method, chosen = as_method(model), Splitting.take_from(keywords)
    if "test" in chosen:
        raise SimfuseError("Tuning on test data would spoil it: tune on the training data, then evaluate.")
    if not grid and not _is_built_in(method):
        raise SimfuseError("Say which values to try for your own method, as in --grid k=20,40,80.")
    given = _checked_grid(method, grid) if grid else None
    with using(threads, cluster):
        ratings = read_training(data, keywords)
        splitting = Splitting.of(ratings, chosen, split="k-fold", folds=_FOLDS)
        rules = Rules.of(ratings, n, relevant, list_users, splitting.seed)
        metric = _checked_metric(metric, ratings)
        space = given or _usual_space(method, ratings, model if isinstance(model, str) else "")
        folds = [Exam(holdout, rules) for holdout in splitting.holdouts(ratings)]
        search = _Search(method, space, folds, metric)
        search.run(most, deadline, climb=given is None)
    rows = search.ranked()
    table = pl.DataFrame(
        [{"model": registry.describe(one)} | _columns(one, space) | {metric: score} for one, score in rows],
        infer_schema_length=None,
    )
    notes = [splitting.describe(ratings)]
    notes += exams.describe([exam.facts() for exam in folds], rules, ratings.explicit, metric in LIST_METRICS)
    result = Tuning(table.head(1), notes, search.verdict())
    result.trials, result.method, result._ratings = table, rows[0][0], ratings
    return result


class _Search:
    """A point is a place in each setting's list. Points that share what is learned are tried together."""

    def __init__(self, method: Method, space: Grid, folds: list[Exam], metric: str) -> None:
        self.method, self.space, self.folds, self.metric = method, space, folds, metric
        self.random = np.random.default_rng(folds[0].rules.seed)
        self.tried: list[tuple[dict[str, int], Method, float]] = []
        own = registry.settings_of(method)
        self.start = {
            name: values.index(own[name]) if own[name] in values else 0 for name, values in space.items()
        }
        # A user's subclass may change the formula, so it shares work only where it says so itself.
        sharing = _is_built_in(method) or "query_settings" in vars(type(method))
        self.cheap = [name for name in space if sharing and name in method.query_settings]
        self.dear = [name for name in space if name not in self.cheap]

    def run(self, most: int, deadline: float, climb: bool) -> None:
        """Next comes what differs least from the best so far. A climb ends once no single change is left."""
        waiting, longest = self._points(self.dear), 0.0
        while waiting and len(self.tried) < most and not (self.tried and monotonic() + longest > deadline):
            best = min(self.tried, key=self._loss)[0] if self.tried else self.start
            changes = [sum(point[name] != best[name] for name in point) for point in waiting]
            if climb and min(changes) > 1:
                break
            shared, started = waiting.pop(changes.index(min(changes))), monotonic()
            points = [shared | point for point in self._points(self.cheap)[: most - len(self.tried)]]
            variants = [self._method_at(point) for point in points]
            self.tried += zip(
                points, variants, _scores(variants, self.folds, self.metric).tolist(), strict=True
            )
            longest = max(longest, monotonic() - started)

    def ranked(self) -> list[tuple[Method, float]]:
        return [(method, score) for _, method, score in sorted(self.tried, key=self._loss)]

    def verdict(self) -> list[str]:
        best, score = self.ranked()[0]
        name = registry.describe(best)
        if not self.space:
            return [
                f"{name} has no setting to search on this data; its validation {self.metric} is {score:.4f}."
            ]
        before = [score for _, method, score in self.tried if method == self.method and method != best]
        against = f", against {before[0]:.4f} untuned" if before else ""
        total = math.prod(map(len, self.space.values()))
        return [
            f"Best of {len(self.tried):,} settings tried, out of {total:,}: {name}, "
            f"with a validation {self.metric} of {score:.4f}{against}."
        ]

    def _points(self, names: list[str]) -> list[dict[str, int]]:
        """In random order, but with the method's own settings first, so that they win a tie."""
        places = list(product(*(range(len(self.space[name])) for name in names)))
        points = [dict(zip(names, places[at], strict=True)) for at in self.random.permutation(len(places))]
        return sorted(points, key=lambda point: not point.items() <= self.start.items())

    def _method_at(self, point: dict[str, int]) -> Method:
        return registry.resolve(
            self.method, **{name: self.space[name][place] for name, place in point.items()}
        )

    def _loss(self, trial: tuple[Any, Any, float]) -> float:
        return trial[2] if self.metric in ERROR_METRICS else -trial[2]


def _scores(variants: Sequence[Method], folds: list[Exam], metric: str) -> Floats:
    """The metric over all folds, for methods that differ only in `query_settings`. Each fold is learned once."""
    totals, count = np.zeros(len(variants)), 0
    for exam in folds:
        if metric in ERROR_METRICS:
            totals += _error_totals(Scorer.fit(variants[0], exam.holdout.train), variants, exam, metric)
            count += len(exam.holdout.rows)
        elif len(exam.new.askers):
            listings = exam.lists(Scorer.fit(variants[0], exam.holdout.train), variants, exam.new)
            totals += [
                exam.marks(exam.ranks(listing, exam.new), exam.new)[metric].sum() for listing in listings
            ]
            count += len(exam.new.askers)
    if count == 0:
        raise SimfuseError("No user has a relevant new item to find: use more data or another split.")
    return np.sqrt(totals / count) if metric == "rmse" else totals / count


def _error_totals(scorer: Scorer, variants: Sequence[Method], exam: Exam, metric: str) -> Floats:
    holdout, power = exam.holdout, 2 if metric == "rmse" else 1
    totals, histories = np.zeros(len(variants)), holdout.histories
    for block in blocks_of(len(holdout.rows), max(1, _CELLS_AT_ONCE // len(variants))):
        rows, items = holdout.rows[block], holdout.items[block]
        for place, predicted in enumerate(scorer.estimate_variants(variants, histories, rows, items)):
            totals[place] += (abs(predicted - holdout.values[block]) ** power).sum()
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
        space["similarity"] = [
            "pearson",
            "jaccard",
            *(["cosine", "adjusted-cosine"] if ratings.explicit else []),
        ]
        space |= {"center": ["mean", "bias"], "overlap": ["all", "shared"]} if ratings.explicit else {}
    elif isinstance(method, Baseline) and method.kind == "bias" and ratings.explicit:
        space = {"damping": [0.0, 1.0, 2.0, 5.0, 10.0, 25.0, 50.0]}
    elif "half_life" in registry.settings_of(method) and ratings.interactions.times is not None:
        space = {"half_life": [None, "7d", "30d", "90d", "1y", "4y"]}
    own, written = registry.settings_of(method), re.findall(r"(\w+)\s*=", typed.replace("-", "_"))
    free = [one.name for one in fields(method) if own[one.name] == one.default and one.name not in written]
    return {name: list(dict.fromkeys([own[name], *values])) for name, values in space.items() if name in free}


def _checked_grid(method: Method, grid: Mapping[str, Any]) -> Grid:
    """Each setting's values as the method reads them, without repeats."""
    if not isinstance(grid, Mapping):
        raise SimfuseError("A grid is a dict of settings and their values, such as {'k': [20, 40]}.")
    check_names(type(method), grid)
    several = {
        name: isinstance(values, Iterable) and not isinstance(values, str) for name, values in grid.items()
    }
    lists = {name: list(values) if several[name] else [values] for name, values in grid.items()}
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
        raise SimfuseError(f"On this data --metric is one of {', '.join(choices)}, not {metric!r}.")
    return metric or ("rmse" if ratings.explicit else "ndcg")


def _columns(method: Method, space: Grid) -> dict[str, Any]:
    settings = {name: getattr(method, name) for name in space}
    return {
        name: one if isinstance(one, int | float | str | None) else str(one) for name, one in settings.items()
    }

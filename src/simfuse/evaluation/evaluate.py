"""`evaluate`: which model should I use on my data, and is it better than the obvious?"""

import os
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import partial
from typing import Any, Literal

import polars as pl

from simfuse.data.options import ReadOptions, flag
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, did_you_mean
from simfuse.evaluation import exam as exams
from simfuse.evaluation import report, tables, verdict
from simfuse.evaluation.entrants import Answers, ListFile, PredictionFile, answer
from simfuse.evaluation.exam import LIST_USERS, Exam, Rules
from simfuse.evaluation.result import Result
from simfuse.evaluation.splitting import Splitting
from simfuse.io.read import read
from simfuse.io.table import distinct_names
from simfuse.methods import registry
from simfuse.methods.base import Method
from simfuse.methods.baseline import Baseline
from simfuse.methods.popular import Popular
from simfuse.methods.settings import checked
from simfuse.model.model import Model
from simfuse.runtime.executor import using

_FOR_CLICKS = (registry.DEFAULT, "item-knn", "user-knn", "sf2", "popular")
_FOR_RATINGS = (registry.DEFAULT, "item-knn", "user-knn", "sf2", "bias", "popular", "global-mean")


class Evaluation(Result):
    """A row for each model, with its `verdict` and `notes`, and three frames that look closer."""

    by_history: pl.DataFrame  # by how many items the user had
    by_popularity: pl.DataFrame  # by how many training users had the item
    gaps: pl.DataFrame  # how far each model is behind the best, with a 95% interval

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a page with plots (.html), or the table (.md, .tex, .csv, .xlsx and the like)."""
        report.save(self, path)


def evaluate(
    data: Any,
    model: Any = None,
    *,
    n: int = 10,
    relevant: float | None = None,
    list_users: int | None = None,
    predictions: Any = None,
    lists: Any = None,
    half_life: str | None = None,
    task: Literal["recommend", "match"] = "recommend",
    threads: int | None = None,
    cluster: Any = None,
    **keywords: Any,
) -> Evaluation:
    """Compare models on held-out data: by default, the default model, the neighbour models and the baselines.

    `model` is a list of names or methods, or a dict from labels to them. `predictions` and `lists` are another
    library's output. The other keywords choose the split (`test`, `split`, `test_share`, `folds`, `cutoff`,
    `given`, `seed`) and say how to read the data.
    """
    named = _named(keywords.pop("models", model))
    with using(threads, cluster):
        if checked("task", task, Literal["recommend", "match"]) == "match":
            _refuse_for_matches(
                relevant=relevant, list_users=list_users, predictions=predictions, lists=lists
            )
            return _compare_matches(data, _methods(named, half_life), n, keywords)
        chosen = Splitting.take_from(keywords)
        ratings = read_training(data, keywords)
        splitting = Splitting.of(ratings, chosen)
        files = _files(ratings, splitting, predictions, lists)
        if not named and not files:
            named = _named(_FOR_RATINGS if ratings.explicit else _FOR_CLICKS)
        if list_users is None:
            list_users = LIST_USERS if splitting.test is None and lists is None else 0
        rules = Rules.of(ratings, n, relevant, list_users, splitting.seed)
        return _compare(ratings, splitting, rules, _methods(named, half_life), files)


def read_training(data: Any, reading: dict[str, Any]) -> Ratings:
    """The data, or a model's data. Keywords that nothing else took are reading options."""
    known = [option.name for option in (*fields(ReadOptions), *fields(Splitting), *fields(Rules))]
    for name in reading.keys() - known:
        raise SimfuseError(f"There is no option {name!r}.{did_you_mean(name, known)}")
    return read(data.recent.applied_to(data.ratings) if isinstance(data, Model) else data, **reading)


def _compare(
    ratings: Ratings,
    splitting: Splitting,
    rules: Rules,
    methods: dict[str, Method],
    files: list[PredictionFile | ListFile],
) -> Evaluation:
    sitters: list[Callable[[Exam], Answers]] = [partial(answer, method) for method in methods.values()]
    names = distinct_names([*methods, *(file.name for file in files)])
    entrants = dict(zip(names, sitters + [file.answer for file in files], strict=True))
    marks, folds = {name: tables.Marks() for name in names}, []
    for holdout in splitting.holdouts(ratings):
        exam = Exam(holdout, rules)
        folds.append(exam.facts())
        for name, sit in reversed(entrants.items()):  # files first, as they fail fast
            marks[name].add(exam, sit(exam))
    gaps = verdict.gaps(marks, rules.seed)
    baselines = [name for name, method in methods.items() if type(method) in (Baseline, Popular)]
    with_lists = bool(methods) or any(isinstance(file, ListFile) for file in files)
    notes = [splitting.describe(ratings), *exams.describe(folds, rules, ratings.explicit, with_lists)]
    result = Evaluation(tables.overall(marks), notes, verdict.sentences(gaps, baselines, rules.n))
    result.by_history, result.by_popularity = tables.by_history(marks), tables.by_popularity(marks)
    result.gaps = gaps
    return result


def _refuse_for_matches(**options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise SimfuseError(f"{flag(name)} plays no part with --task match: leave it out.")


def _compare_matches(data: Any, methods: dict[str, Method], n: int, keywords: dict[str, Any]) -> Evaluation:
    from simfuse.evaluation.matches import evaluate_matches

    result = evaluate_matches(data, methods, n=n, **keywords)
    return Evaluation(result, result.notes, result.verdict)


def _named(models: Any) -> dict[str, Any]:
    """Each model under its label, or as it was typed."""
    if isinstance(models, Mapping):
        return {str(label): model for label, model in models.items()}
    models = [] if models is None else list(models) if isinstance(models, list | tuple) else [models]
    names = (model if isinstance(model, str) else registry.describe(as_method(model)) for model in models)
    return dict(zip(distinct_names(names), models, strict=True))


def as_method(model: Any) -> Method:
    """A fitted model stands for its settings: it has seen the test data, so it is fitted afresh."""
    return model.method if isinstance(model, Model) else registry.resolve(model)


def _methods(named: dict[str, Any], half_life: str | None) -> dict[str, Method]:
    methods = {name: as_method(model) for name, model in named.items()}
    if half_life is None:
        return methods
    fading = {
        name: one for name, one in methods.items() if registry.settings_of(one).get("half_life", "") is None
    }
    if not fading:
        raise SimfuseError(
            "None of these models takes --half-life: add --model learned-fusion, or leave it out."
        )
    return methods | {name: registry.resolve(method, half_life=half_life) for name, method in fading.items()}


def _files(
    ratings: Ratings, splitting: Splitting, predictions: Any, lists: Any
) -> list[PredictionFile | ListFile]:
    if predictions is not None and not ratings.explicit:
        raise SimfuseError("Clicks have no ratings to predict: give ranked items with --lists instead.")
    if splitting.split == "k-fold" and (predictions is not None or lists is not None):
        raise SimfuseError("A file of answers belongs to one fold: give that fold's test file with --test.")
    return [
        *(PredictionFile.read(*file, ratings.options) for file in _sources(predictions, "predictions")),
        *(ListFile.read(*file, ratings.options, splitting.seed) for file in _sources(lists, "lists")),
    ]


def _sources(given: Any, label: str) -> list[tuple[str, Any]]:
    """A frame, a path or a list of paths, each with its name."""
    if isinstance(given, str | os.PathLike):
        given = [given]
    if isinstance(given, list | tuple) and all(isinstance(one, str | os.PathLike) for one in given):
        return [(str(path), path) for path in given]
    return [] if given is None else [(label, given)]

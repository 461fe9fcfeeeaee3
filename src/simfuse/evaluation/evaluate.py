"""`evaluate`: which model should I use on my data, and is it better than the obvious?"""

import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from datetime import date
from functools import partial
from typing import Any, Literal

import numpy as np

from simfuse.data.interactions import Aim
from simfuse.data.options import ReadOptions
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, did_you_mean, option
from simfuse.evaluation import scorecard, verdict
from simfuse.evaluation.answer_files import Answerer, answer_files
from simfuse.evaluation.fold import LIST_USERS, Fold, ListTest, describe
from simfuse.evaluation.fold_lists import ranked_targets
from simfuse.evaluation.report import Evaluation
from simfuse.evaluation.scorecard import FoldAnswers, Scorecard
from simfuse.evaluation.split_plan import SplitName, SplitPlan, has_times, split_options
from simfuse.io.read import read
from simfuse.io.values import distinct_names
from simfuse.methods import registry
from simfuse.methods.base import Method
from simfuse.methods.baseline import Baseline
from simfuse.methods.frequency import OwnMostFrequent, RecentBestsellers
from simfuse.methods.popular import Popular
from simfuse.methods.results import Source
from simfuse.methods.settings import checked
from simfuse.model.model import Model
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import using

Task = Literal["recommend", "match"]
ModelChoice = str | Method | type[Method] | Model

_BASELINES = (Baseline, Popular, RecentBestsellers, OwnMostFrequent)


def evaluate(
    data: Any,
    model: ModelChoice | Sequence[ModelChoice] | Mapping[str, ModelChoice] | None = None,
    *,
    test: Any = None,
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
    list_users: int | None = None,
    aim: Aim | None = None,
    variety: float | None = None,
    predictions: Any = None,
    lists: Any = None,
    half_life: str | None = None,
    task: Task = "recommend",
    threads: int | None = None,
    cluster: Any = None,
    **reading: Any,
) -> Evaluation:
    """Compare models on held-out data. The result is a Polars frame with a row for each, and a `verdict`.

    >>> result = sf.evaluate("orders.csv", windows=4, horizon="14d")
    >>> print(result.select("model", "ndcg"), result.verdict)

    data: anything that `simfuse.read` takes, or a model, for its data.
    model: names or methods, or a dict from labels to them. Default: the main models and the baselines.
    test: your own test data, in place of a split.
    split: by default "time" for timed clicks, and otherwise "random".
    test_share: how much to hold out; 0.2 by default.
    folds: hold out each of this many random folds in turn.
    cutoff: hold out all events from this moment on.
    windows, horizon: a backtest over this many periods, each as long as the horizon, such as "14d".
    given: test on unseen users, who each reveal this many items.
    seed: fixes every random draw; 0 by default.
    n: the length of each list.
    relevant: the lowest rating that a list should find; by default, the training mean.
    list_users: score the lists of a sample of this many users, or 0 for all. Default: 2,000, or all with `test`.
    aim: the question that lists answer; by default, the one that the split tests.
    variety: from 0 to 1, as in `recommend`.
    predictions, lists: another library's answers, as a frame or as files.
    half_life: for the models that can fade old events, such as "90d".
    task: "match" judges two-sided lists, and then `reading` also takes the options of `Matcher.fit`.
    threads, cluster: as in `fit`.
    reading: the options of `simfuse.read`.
    """
    chosen = split_options(**locals())
    methods = _labelled(reading.pop("models", model))
    with using(threads, cluster):
        if checked(option("task"), task, Task) == "match":
            from simfuse.evaluation.matches import evaluate_matches

            chosen |= {"relevant": relevant, "list_users": list_users, "aim": aim, "variety": variety}
            chosen |= {"predictions": predictions, "lists": lists}
            methods = _faded(methods or _labelled(registry.DEFAULT), half_life)
            return evaluate_matches(data, methods, n, chosen, reading)
        plan = SplitPlan.of(read_training(data, reading, evaluate), chosen)
        files = answer_files(predictions, lists)
        if files and plan.fold_count > 1:
            raise SimfuseError(
                f"A file of answers belongs to one fold: give its test file with {option('test')}."
            )
        if not methods and not files:
            methods = _labelled(_usual_models(plan))
        if list_users is None:
            list_users = LIST_USERS if test is None and lists is None else 0
        list_test = ListTest.of(
            plan, n=n, relevant=relevant, list_users=list_users, aim=aim, variety=variety or 0
        )
        with_lists = bool(methods) or lists is not None
        return _compare(plan, list_test, _faded(methods, half_life), files, with_lists)


def read_training(data: Any, reading: dict[str, Any], caller: Callable[..., Any]) -> Ratings:
    """The data, or a model's data. A keyword that is no reading option may be a misspelt one of the caller's."""
    known = [*(field.name for field in fields(ReadOptions)), *inspect.signature(caller).parameters]
    if unknown := [name for name in reading if name not in known]:
        raise SimfuseError(f"There is no option {unknown[0]!r}.{did_you_mean(unknown[0], known)}")
    return read(data.current() if isinstance(data, Model) else data, **reading)


def as_method(model: ModelChoice | None) -> Method:
    """A fitted model stands for its settings: it has seen the test data, so it is fitted afresh."""
    return model.method if isinstance(model, Model) else registry.resolve(model)


def _usual_models(plan: SplitPlan) -> list[str]:
    ratings = plan.ratings
    names = [registry.DEFAULT, "item-knn", "user-knn", "sf2"]
    names += ["bias", "popular", "global-mean"] if ratings.explicit else ["popular"]
    if has_times(ratings):
        names.append("recent-bestsellers")
    has_repeats = len(ratings.interactions.events.values) > len(ratings)
    if not ratings.explicit and (has_times(ratings) or (has_repeats and plan.test is not None)):
        names.append("own-most-frequent")
    return names


def _compare(
    plan: SplitPlan,
    test: ListTest,
    methods: dict[str, Method],
    files: list[tuple[str, Answerer]],
    with_lists: bool,
) -> Evaluation:
    compared: list[tuple[str, Answerer]] = [(name, partial(_answer, one)) for name, one in methods.items()]
    compared += files
    cards = {name: Scorecard() for name in distinct_names(name for name, _ in compared)}
    facts = []
    for holdout in plan.holdouts():
        fold = Fold(holdout, test)
        facts.append(fold.facts())
        # Files come first, as they fail fast.
        for card, (_, answer) in zip(reversed(cards.values()), reversed(compared), strict=True):
            card.add(fold, answer(fold))
    result = Evaluation(scorecard.overall(cards), describe(plan, test, facts, with_lists))
    result.by_history = scorecard.breakdown(cards, "history")
    result.by_popularity = scorecard.breakdown(cards, "popularity")
    result.by_window = scorecard.breakdown(cards if plan.split == "time" else {}, "window")
    result.gaps = verdict.all_gaps(cards, plan.seed)
    baselines = [name for name, method in methods.items() if type(method) in _BASELINES]
    result.verdict = verdict.sentences(result.gaps, result.by_window, baselines, test.n)
    return result


def _answer(method: Method, fold: Fold) -> FoldAnswers:
    holdout, started = fold.holdout, time.perf_counter()
    scorer = Scorer.fit(method, holdout.train)
    fitted = time.perf_counter()
    predictions = fallback = None
    if holdout.train.explicit:
        estimates = scorer.estimate(holdout.histories, holdout.rows, holdout.items, times=holdout.times)
        predictions, fallback = estimates.value, np.asarray(estimates.source) != Source.MODEL
    lists = [ranked_targets(scorer, [method], fold, targets)[0] for targets in fold.targets]
    return FoldAnswers(predictions, fallback, lists, fitted - started, time.perf_counter() - fitted)


def _labelled(models: Any) -> dict[str, Method]:
    """Each method under its label, or as it was typed."""
    if isinstance(models, Mapping):
        return {str(label): as_method(model) for label, model in models.items()}
    if not isinstance(models, list | tuple):
        models = [] if models is None else [models]
    names = (model if isinstance(model, str) else registry.describe(as_method(model)) for model in models)
    return dict(zip(distinct_names(names), map(as_method, models), strict=True))


def _faded(methods: dict[str, Method], half_life: str | None) -> dict[str, Method]:
    """The half-life goes to the methods that have the setting and leave it open."""
    if half_life is None:
        return methods
    settings = {name: registry.settings_of(method) for name, method in methods.items()}
    fading = [name for name in methods if ("half_life", None) in settings[name].items()]
    if not fading:
        raise SimfuseError(
            f"None of these models takes {option('half_life')}: "
            f"add {option('model', registry.DEFAULT)}, or leave it out."
        )
    return methods | {name: registry.resolve(methods[name], half_life=half_life) for name in fading}

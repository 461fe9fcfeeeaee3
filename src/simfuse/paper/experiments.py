"""The runs behind Tables 3 and 4 and Figures 2 to 4. Each gives MAEs, by how many ratings the item has."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from simfuse.data.ratings import Ratings
from simfuse.measures.metrics import mae
from simfuse.measures.splits import at_random, given_n, some_users
from simfuse.methods.base import Method
from simfuse.methods.registry import MODELS, resolve, settings_of
from simfuse.model.scorer import Scorer
from simfuse.paper.comparators import COMPARATORS
from simfuse.paper.protocol import Protocol
from simfuse.paper.published import ITEM_LIMITS
from simfuse.paper.unrestricted import UnrestrictedFusion
from simfuse.runtime.executor import map_blocks
from simfuse.runtime.jit import Floats, Mask

RESTRICTED, UNRESTRICTED = READINGS = "restricted", "unrestricted"

_WEIGHTS = [step / 10 for step in range(11)]
_NEIGHBOURHOODS = (5, 10, 20, 50, 100, 200, 500)
_GIVEN_STEPS = (2, 3, 5, 10, 15, 20)
_ITEM_LIMIT_STEPS = (*range(2, 21, 2), None)
_KEPT_SHARES = (0.1, 0.2, 0.4, 0.6, 0.8, 1.0)
CURVE_TEST_USERS = 150  # Figures 3 and 4c count the third source afresh at every point

_COLUMNS: dict[str, Any] = {
    "experiment": pl.String,
    "seed": pl.Int64,
    "train_users": pl.Int64,
    "kept": pl.Float64,
    "given": pl.Int64,
    "method": pl.String,
    "neighbours": pl.String,
    "setting": pl.Float64,
    "item_limit": pl.Int64,
    "pairs": pl.Int64,
    "mae": pl.Float64,
}


class _Label(NamedTuple):
    method: str
    neighbours: str | None = None  # one of READINGS, for the paper's own models
    setting: float | None = None  # the λ, δ or k that a figure varies


# Methods that differ only in their query settings. The first is fitted, and all share its neighbours.
_Family = dict[_Label, Method]


class _Trial(NamedTuple):
    """One training set, and all that is asked of it."""

    experiment: str
    seed: int
    ratings: Ratings
    train_users: Mask
    test_users: Mask
    given: Sequence[int]
    families: list[_Family]
    item_limits: Sequence[int | None] = (None,)
    kept: float = 1.0  # the share of the training ratings


def run_experiments(protocol: Protocol, others: Mapping[str, Method], seeds: int) -> pl.DataFrame:
    """A row for every MAE measured. `others` are extra rows of Tables 3 and 4."""
    trials = [trial for seed in range(seeds) for trial in _trials(protocol, others, seed)]
    measured = map_blocks(_measure, None, trials, "Running the experiments")
    return pl.DataFrame([row for rows in measured for row in rows], _COLUMNS, orient="row")


def _trials(protocol: Protocol, others: Mapping[str, Method], seed: int) -> Iterator[_Trial]:
    ratings, subset, given = protocol.ratings, protocol.subset, protocol.given
    for size in protocol.train_users:
        train = some_users(ratings, size, seed)
        families = _including(_named("sf2", "sf1", "ubvs") + _named("ibvs"), others)
        yield _Trial("table3", seed, ratings, train, ~train, given, families, ITEM_LIMITS)
        first = np.arange(len(subset.users)) < size
        families = _including(_named("sf2", "sf1"), {**COMPARATORS, **others})
        yield _Trial("table4", seed, subset, first, protocol.subset_test_users, given, families)

    train = some_users(ratings, size, seed)
    some_others = some_users(ratings, size + CURVE_TEST_USERS, seed) & ~train
    weights = {("sf1", weight): resolve("sf1", user_weight=weight) for weight in _WEIGHTS}
    weights |= {("sf2", weight): resolve("sf2", smoothing=weight) for weight in _WEIGHTS}
    ends = sorted({given[0], given[-1]})
    yield _Trial("figure2", seed, ratings, train, ~train, ends, _readings(weights), (ITEM_LIMITS[0], None))
    sizes = _readings({("sf2", k): resolve("sf2", k=k) for k in _NEIGHBOURHOODS})
    yield _Trial("figure3", seed, ratings, train, some_others, given[-1:], sizes)
    steps, sides = [n for n in _GIVEN_STEPS if n <= given[-1]], _named("sf1", "ubvs") + _named("ibvs")
    yield _Trial("figure4ab", seed, ratings, train, ~train, steps, sides, _ITEM_LIMIT_STEPS)
    fusions = _named("sf2", "sf1")
    for kept in _KEPT_SHARES:
        yield _Trial("figure4c", seed, ratings, train, some_others, given[-1:], fusions, kept=kept)


def _named(*names: str) -> list[_Family]:
    return _readings({(name, None): MODELS[name] for name in names})


def _readings(variants: Mapping[tuple[str, Any], Method]) -> list[_Family]:
    restricted = {_Label(name, RESTRICTED, setting): method for (name, setting), method in variants.items()}
    unrestricted: _Family = {
        label._replace(neighbours=UNRESTRICTED): UnrestrictedFusion(**settings_of(method))
        for label, method in restricted.items()
    }
    return [restricted, unrestricted]


def _including(families: list[_Family], others: Mapping[str, Method]) -> list[_Family]:
    named = {label.method for family in families for label in family}
    return families + [{_Label(name): method} for name, method in others.items() if name not in named]


def _measure(_: None, trial: _Trial) -> list[tuple[Any, ...]]:
    ratings = trial.ratings
    train = ratings.subset(trial.train_users[ratings.interactions.events.rows()])
    if trial.kept < 1:
        train = train.subset(at_random(train, trial.kept, trial.seed))
    scorers = [Scorer.fit(next(iter(family.values())), train) for family in trial.families]
    setup = trial.experiment, trial.seed, int(trial.train_users.sum()), trial.kept
    rows = []
    for given in trial.given:
        holdout = replace(given_n(ratings, trial.test_users, given, trial.seed), train=train)
        predictions: dict[_Label, Floats] = {}
        for scorer, family in zip(scorers, trial.families, strict=True):
            rated = scorer.estimate_variants(
                [*family.values()], holdout.histories, holdout.rows, holdout.items
            )
            predictions |= zip(family, rated, strict=True)
        if trial.experiment == "figure4ab":
            for reading in READINGS:
                sides = predictions[_Label("ubvs", reading)] + predictions[_Label("ibvs", reading)]
                predictions[_Label("average", reading)] = sides / 2
        for limit in trial.item_limits:
            scored = np.flatnonzero(holdout.item_counts < (limit or np.inf))
            for label, predicted in predictions.items():
                error = mae(predicted[scored], holdout.values[scored]) if len(scored) else None
                rows.append((*setup, given, *label, limit, len(scored), error))
    return rows

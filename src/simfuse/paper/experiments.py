"""The runs behind Tables 3 and 4 and Figures 2 to 4. Each gives MAEs, by how many ratings the item has."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from simfuse.data.ratings import Ratings
from simfuse.measures.splits import Holdout, at_random, given_n, some_users
from simfuse.methods.base import Method
from simfuse.methods.registry import MODELS, resolve, settings_of
from simfuse.model.scorer import Scorer
from simfuse.paper.comparators import COMPARATORS
from simfuse.paper.protocol import Protocol
from simfuse.paper.published import ITEM_LIMITS
from simfuse.paper.unrestricted import UnrestrictedFusion
from simfuse.runtime.executor import map_blocks
from simfuse.runtime.jit import Floats, Mask, Offsets

RESTRICTED, UNRESTRICTED = READINGS = "restricted", "unrestricted"

RESAMPLES = 100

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
    "noise": pl.Array(pl.Float64, RESAMPLES),  # the MAE's change in each bootstrap sample of the test users
}


class _Label(NamedTuple):
    method: str
    neighbours: str | None = None  # one of READINGS, for the paper's own models
    setting: float | None = None  # the λ, δ or k that a figure varies


# Methods that differ only in their query settings. The first is fitted, and all share its neighbours.
_Family = dict[_Label, Method]


class _Run(NamedTuple):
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
    runs = [run for seed in range(seeds) for run in _runs(protocol, others, seed)]
    measured = map_blocks(_measure, None, runs, "Running the experiments")
    return pl.DataFrame([row for rows in measured for row in rows], _COLUMNS, orient="row")


def _runs(protocol: Protocol, others: Mapping[str, Method], seed: int) -> Iterator[_Run]:
    ratings, subset, given = protocol.ratings, protocol.subset, protocol.given
    for size in protocol.train_users:
        train = some_users(ratings, size, seed)
        families = _including(_named("sf2", "sf1", "ubvs") + _named("ibvs"), others)
        yield _Run("table3", seed, ratings, train, ~train, given, families, item_limits=ITEM_LIMITS)
        first = np.arange(len(subset.users)) < size
        families = _including(_named("sf2", "sf1"), {**COMPARATORS, **others})
        yield _Run("table4", seed, subset, first, protocol.subset_test_users, given, families)

    train = some_users(ratings, protocol.train_users[-1], seed)
    figure = partial(_Run, seed=seed, ratings=ratings, train_users=train, test_users=~train, given=given[-1:])
    few_users = some_users(ratings, protocol.train_users[-1] + CURVE_TEST_USERS, seed) & ~train
    weights = {("sf1", weight): resolve("sf1", user_weight=weight) for weight in _WEIGHTS}
    weights |= {("sf2", weight): resolve("sf2", smoothing=weight) for weight in _WEIGHTS}
    ends = sorted({given[0], given[-1]})
    yield figure("figure2", given=ends, families=_readings(weights), item_limits=(ITEM_LIMITS[0], None))
    sizes = {("sf2", k): resolve("sf2", k=k) for k in _NEIGHBOURHOODS}
    yield figure("figure3", test_users=few_users, families=_readings(sizes))
    steps, sides = [n for n in _GIVEN_STEPS if n <= given[-1]], _named("sf1", "ubvs") + _named("ibvs")
    yield figure("figure4ab", given=steps, families=sides, item_limits=_ITEM_LIMIT_STEPS)
    for kept in _KEPT_SHARES:
        yield figure("figure4c", test_users=few_users, families=_named("sf2", "sf1"), kept=kept)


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


def _measure(_: None, run: _Run) -> list[tuple[Any, ...]]:
    ratings = run.ratings
    train = ratings.subset(run.train_users[ratings.interactions.events.rows()])
    if run.kept < 1:
        train = train.subset(at_random(train, run.kept, run.seed))
    scorers = [Scorer.fit(next(iter(family.values())), train) for family in run.families]
    setup = run.experiment, run.seed, int(run.train_users.sum()), run.kept
    # A Poisson bootstrap. Every run draws each user equally often, so that any two MAEs are paired.
    draws = np.random.default_rng(0).poisson(1.0, (len(ratings.users), RESAMPLES)).astype(np.float64)
    rows = []
    for given in run.given:
        holdout = replace(given_n(ratings, run.test_users, given, run.seed), train=train)
        times_drawn = draws[ratings.users.locate(holdout.test.users.values)]
        asked = holdout.histories, holdout.rows, holdout.items
        predictions: dict[_Label, Floats] = {}
        for scorer, family in zip(scorers, run.families, strict=True):
            predictions |= zip(family, scorer.estimate_variants([*family.values()], *asked), strict=True)
        if run.experiment == "figure4ab":
            for reading in READINGS:
                sides = predictions[_Label("ubvs", reading)] + predictions[_Label("ibvs", reading)]
                predictions[_Label("average", reading)] = sides / 2
        for limit in run.item_limits:
            scored = np.flatnonzero(holdout.item_counts < (limit or np.inf))
            for label, predicted in predictions.items():
                error = _mae(predicted, holdout, scored, times_drawn) if len(scored) else (None, None)
                rows.append((*setup, given, *label, limit, len(scored), *error))
    return rows


def _mae(
    predicted: Floats, holdout: Holdout, scored: Offsets, times_drawn: Floats
) -> tuple[float, list[float]]:
    """The MAE of the scored pairs, and its `noise`."""
    errors, users = np.abs(predicted[scored] - holdout.values[scored]), holdout.rows[scored]
    excess = np.bincount(users, errors - errors.mean(), len(times_drawn))
    return float(errors.mean()), (excess @ times_drawn / len(errors)).tolist()

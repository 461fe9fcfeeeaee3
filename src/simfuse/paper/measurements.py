"""All that one run measured, with the look-ups that the claims, figures and tables share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from simfuse.data.ratings import Ratings
from simfuse.methods.base import Method
from simfuse.methods.registry import DEFAULT, MODELS
from simfuse.paper.experiments import RESTRICTED, run_experiments
from simfuse.paper.predictors import single_predictors
from simfuse.paper.protocol import Protocol
from simfuse.paper.published import TABLES, Cell
from simfuse.runtime.jit import Floats

SEEDS = 3
CELL = ("train_users", "given", "item_limit")


class Measured(NamedTuple):
    mae: float  # the mean over seeds
    spread: float | None  # the standard deviation over seeds, if there are several
    samples: Floats  # the MAE, and then its value in each bootstrap sample of the test users


Curve = dict[Any, Measured]


@dataclass(frozen=True, eq=False)
class Measurements:
    protocol: Protocol
    predictors: pl.DataFrame  # from `single_predictors`
    runs: pl.DataFrame  # from `run_experiments`
    reading: str = RESTRICTED  # which runs of the paper's own models the look-ups return

    @classmethod
    def measure(
        cls, ratings: Ratings, others: Mapping[str, Method] | None = None, seeds: int = SEEDS
    ) -> Measurements:
        """Run everything. `others` are more rows for Tables 3 and 4, after the default model's."""
        protocol = Protocol.of(ratings)
        runs = run_experiments(protocol, {DEFAULT: MODELS[DEFAULT], **(others or {})}, seeds)
        return cls(protocol, single_predictors(protocol.ratings.rated), runs)

    @property
    def seeds(self) -> list[int]:
        return self.runs["seed"].unique().sort().to_list()

    def read_as(self, reading: str) -> Measurements:
        return replace(self, reading=reading)

    def of_seed(self, seed: int) -> Measurements:
        return replace(self, runs=self.runs.filter(seed=seed))

    def methods(self, experiment: str) -> list[str]:
        return self._runs(experiment=experiment)["method"].unique(maintain_order=True).to_list()

    def by(self, keys: str | tuple[str, ...], experiment: str, method: str, **where: Any) -> Curve:
        """One method's MAE for each value of these columns. Those without a test rating are left out."""
        runs = self._runs(experiment=experiment, method=method, **where).drop_nulls("mae")
        means = runs.group_by(keys).agg(pl.mean("mae"), pl.std("mae").alias("spread"), "noise")
        curve = {}
        for *point, mae, spread, noise in means.sort(keys, nulls_last=True).rows():
            samples = mae + np.append(0.0, np.mean(noise, axis=0))
            curve[point[0] if isinstance(keys, str) else tuple(point)] = Measured(mae, spread, samples)
        return curve

    def weight_curves(self, method: str) -> dict[tuple[int, int | None], Curve]:
        """Figure 2, by (given, item_limit): `sf1` against λ, or `sf2` against δ."""
        return {
            (given, limit): self.by("setting", "figure2", method, given=given, item_limit=limit)
            for limit, given in self.by(("item_limit", "given"), "figure2", method)
        }

    def curve(self, name: str, method: str) -> Curve:
        """One method's cells of `table3` or `table4`, or its line in `figure3`, `figure4a`, `b` or `c`."""
        if name == "figure4a":
            return self.by("given", "figure4ab", method, item_limit=None)
        if name == "figure4b":
            curve = self.by("item_limit", "figure4ab", method, given=self.protocol.given[-1])
            return {limit: measured for limit, measured in curve.items() if limit}
        return self.by({"figure3": "setting", "figure4c": "kept"}.get(name, CELL), name, method)

    def published(self, table: str) -> dict[Cell, float]:
        """Nothing, unless the data is the paper's."""
        return TABLES[table] if self.protocol.is_published else {}

    def best_published(self) -> dict[Cell, float]:
        """The lowest figure in each column of Table 4."""
        descending = sorted(self.published("table4").items(), key=lambda entry: -entry[1])
        return dict(sorted({cell[1:]: mae for cell, mae in descending}.items()))

    def tables(self) -> dict[str, pl.DataFrame]:
        """Tables 1 to 4, a row for each cell."""
        ranks = "user_rank", "item_rank"
        tables = {
            name: self._beside_published(name, self.predictors.select("item_norms", *ranks, value), ranks)
            for name, value in (("table1", "available"), ("table2", "mae"))
        }
        keys = "method", *CELL
        for name in ("table3", "table4"):
            means = self._runs(experiment=name).group_by(keys).agg(pl.mean("mae"))
            order = pl.col("method").cast(pl.Enum(self.methods(name)))
            tables[name] = self._beside_published(name, means.sort(order, *CELL, nulls_last=True), keys)
        return tables

    def _beside_published(self, name: str, table: pl.DataFrame, keys: tuple[str, ...]) -> pl.DataFrame:
        figures = [self.published(name).get(cell) for cell in table.select(keys).rows()]
        return table.with_columns(published=pl.Series(figures, dtype=pl.Float64))

    def _runs(self, **where: Any) -> pl.DataFrame:
        conditions = [pl.col(name).eq_missing(value) for name, value in where.items()]
        return self.runs.filter(pl.col("neighbours").fill_null(self.reading) == self.reading, *conditions)

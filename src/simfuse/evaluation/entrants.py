"""Whatever sits an exam: a method that is fitted on each fold, or a file of another library's output."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from simfuse.data.column_names import key
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError
from simfuse.evaluation.exam import Exam, Wanted, pair_keys
from simfuse.evaluation.listing import Listing
from simfuse.io.query_files import read_pairs
from simfuse.io.table import read_table
from simfuse.io.values import parse_numbers
from simfuse.methods.base import Method
from simfuse.methods.results import Source
from simfuse.model.scorer import Scorer
from simfuse.runtime.jit import Floats, Mask, Offsets

_PREDICTION_NAMES = (
    "prediction",
    "predicted",
    "predictedrating",
    "pred",
    "est",
    "estimate",
    "score",
    "rating",
)


class Ranked(NamedTuple):
    """Lists, and where they put each wanted pair."""

    listing: Listing
    ranks: Offsets


class Answers(NamedTuple):
    predictions: Floats | None = None
    fallback: Mask | None = None  # for each prediction
    new: Ranked | None = None
    repeats: Ranked | None = None
    fit_seconds: float | None = None
    query_seconds: float | None = None


def answer(method: Method, exam: Exam) -> Answers:
    holdout = exam.holdout
    histories, rows, items = holdout.histories, holdout.rows, holdout.items
    started = time.perf_counter()
    scorer = Scorer.fit(method, holdout.train)
    fitted = time.perf_counter()
    predictions = fallback = None
    if holdout.train.explicit:
        estimates = scorer.estimate(histories, rows, items)
        predictions, fallback = estimates.value, np.asarray(estimates.source) != Source.MODEL

    def rank(wanted: Wanted) -> Ranked:
        (listing,) = exam.lists(scorer, [method], wanted)
        return Ranked(listing, exam.ranks(listing, wanted))

    return Answers(predictions, fallback, *_both(exam, rank), fitted - started, time.perf_counter() - fitted)


@dataclass(frozen=True, eq=False)
class PredictionFile:
    """Scored as it stands. A pair that it lacks gets the training mean, so skipping hard pairs does not pay."""

    name: str
    table: pl.DataFrame

    @classmethod
    def read(cls, name: str, source: Any, options: ReadOptions) -> "PredictionFile":
        text = read_table(source, ("user", "item", "prediction"))
        values = _numbers(name, text, _PREDICTION_NAMES)
        if values is None:
            raise SimfuseError(f"{name} needs the columns user, item and prediction.")
        return cls(name, read_pairs(text, options).with_columns(value=values).drop_nulls())

    def answer(self, exam: Exam) -> Answers:
        test = exam.holdout.test
        rows, columns = test.users.locate(self.table["user"]), test.items.locate(self.table["item"])
        offered = pl.DataFrame(
            {"key": pair_keys(rows, columns, len(test.items)), "value": self.table["value"]}
        )
        asked = pl.DataFrame({"key": pair_keys(test.rated.rows(), test.rated.columns, len(test.items))})
        values = asked.join(offered.unique("key", keep="last"), "key", "left", maintain_order="left")["value"]
        if values.null_count() == len(values):
            raise SimfuseError(
                f"{self.name} predicts none of the test pairs: give its test data with --test."
            )
        mean = exam.holdout.train.rated.values.mean(dtype=np.float64)
        return Answers(values.cast(pl.Float64).fill_null(float(mean)).to_numpy(), values.is_null().to_numpy())


@dataclass(frozen=True, eq=False)
class ListFile:
    """Ordered by `rank`, or else by `score`, or else as written, with ties drawn by lot. No list scores 0."""

    name: str
    table: pl.DataFrame

    @classmethod
    def read(cls, name: str, source: Any, options: ReadOptions, seed: int) -> "ListFile":
        text = read_table(source, ("user", "item"))
        if "3" in text.columns:
            raise SimfuseError(f"Give {name} a header, to say whether its third column is a rank or a score.")
        order = _numbers(name, text, ("rank", "position"))
        if order is None:
            scores = _numbers(name, text, ("score", *_PREDICTION_NAMES))
            order = pl.int_range(len(text), eager=True) if scores is None else -scores
        table = read_pairs(text, options).with_columns(order=order).sort("user", "item", "order")
        table = table.with_columns(lot=np.random.default_rng(seed).random(len(table)))
        ordered = table.sort("order", "lot", nulls_last=True)
        return cls(name, ordered.unique(["user", "item"], keep="first", maintain_order=True))

    def answer(self, exam: Exam) -> Answers:
        if (exam.holdout.test.users.locate(self.table["user"]) < 0).all():
            raise SimfuseError(f"{self.name} has a list for none of the test users: check its user column.")
        return Answers(None, None, *_both(exam, lambda wanted: self._rank(exam, wanted)))

    def _rank(self, exam: Exam, wanted: Wanted) -> Ranked:
        """Items that the training data lacks keep their places, and can be hits."""
        test, cells = exam.holdout.test, exam.holdout.histories.cells
        rows, items = (
            test.users.locate(self.table["user"]),
            exam.holdout.train.items.locate(self.table["item"]),
        )
        kept = np.isin(rows, wanted.askers)
        if not wanted.repeats:
            seen = pair_keys(cells.rows(), cells.columns, cells.width)
            kept &= ~np.isin(pair_keys(rows, items, cells.width), seen)
        keys = pair_keys(rows, test.items.locate(self.table["item"]), len(test.items))
        listed = pl.DataFrame({"row": np.searchsorted(wanted.askers, rows), "item": items, "key": keys})
        listed = listed.filter(kept).with_columns(place=pl.int_range(pl.len()).over("row"))
        listed = listed.filter(pl.col("place") < exam.rules.n)
        places = listed["place"].to_numpy()
        table = np.full((len(wanted.askers), places.max(initial=0) + 1), -1, np.int32)
        table[listed["row"].to_numpy(), places] = listed["item"].to_numpy()
        asked = pl.Series(pair_keys(test.rated.rows(), test.rated.columns, len(test.items))[wanted.pairs])
        found = asked.to_frame("key").join(listed, "key", "left", maintain_order="left")
        ranks = (found["place"] + 1).fill_null(0).to_numpy()
        return Ranked(Listing(table, np.zeros(table.shape, bool)), ranks)


def _both(exam: Exam, rank: Callable[[Wanted], Ranked]) -> tuple[Ranked | None, Ranked | None]:
    new, repeats = (rank(wanted) if len(wanted.askers) else None for wanted in (exam.new, exam.repeats))
    return new, repeats


def _numbers(file: str, text: pl.DataFrame, names: tuple[str, ...]) -> pl.Series | None:
    """The column with the first of these names that is there."""
    columns = {key(column): column for column in text.columns}
    column = next((columns[name] for name in names if name in columns), None)
    if column is None:
        return None
    values = text[column]
    rough = parse_numbers(
        values,
        None,
        lambda row, _: SimfuseError(f"{file}, column {column!r}: {values[row]!r} is not a number."),
    )
    return values.cast(pl.Float64, strict=False).fill_nan(None).fill_null(rough)  # 32 bits would make ties

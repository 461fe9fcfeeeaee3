"""Another library's predictions or lists, read from files and scored like a model's."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from simfuse.data.column_names import key
from simfuse.errors import SimfuseError, option
from simfuse.evaluation.fold import Fold, Targets
from simfuse.evaluation.scorecard import FoldAnswers, RankedTargets
from simfuse.evaluation.split_plan import SplitPlan
from simfuse.io.query_files import read_pairs
from simfuse.io.table import read_table
from simfuse.io.values import parse_numbers
from simfuse.measures.splits import entry_keys, pair_keys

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


@dataclass(frozen=True, eq=False)
class PredictionFile:
    """Scored as it stands. A pair that it lacks gets the training mean, so skipping hard pairs does not pay."""

    name: str
    table: pl.DataFrame

    @classmethod
    def read(cls, name: str, source: Any, plan: SplitPlan) -> "PredictionFile":
        if not plan.ratings.explicit:
            raise SimfuseError(
                f"Clicks have no ratings to predict: give ranked items with {option('lists')}."
            )
        text = read_table(source, ("user", "item", "prediction"))
        values = _numbers(name, text, _PREDICTION_NAMES)
        if values is None:
            raise SimfuseError(f"{name} needs the columns user, item and prediction.")
        pairs = read_pairs(text, plan.ratings.schema)
        return cls(name, pairs.select("user", "item", value=values).drop_nulls())

    def answer(self, fold: Fold) -> FoldAnswers:
        test = fold.holdout.test
        rows, items = test.users.locate(self.table["user"]), test.items.locate(self.table["item"])
        offered = self.table.select("value", key=pair_keys(rows, items, len(test.items)))
        asked = pl.DataFrame({"key": entry_keys(test.rated)})
        values = asked.join(offered.unique("key", keep="last"), "key", "left", maintain_order="left")["value"]
        if values.null_count() == len(values):
            raise SimfuseError(
                f"{self.name} predicts none of the test pairs: give them with {option('test')}."
            )
        mean = float(fold.holdout.train.rated.values.mean(dtype=np.float64))
        return FoldAnswers(values.cast(pl.Float64).fill_null(mean).to_numpy(), values.is_null().to_numpy())


@dataclass(frozen=True, eq=False)
class ListFile:
    """Ordered by `rank`, or else by `score`, or else as written, with ties at random. No list scores 0."""

    name: str
    table: pl.DataFrame

    @classmethod
    def read(cls, name: str, source: Any, plan: SplitPlan) -> "ListFile":
        text = read_table(source, ("user", "item"))
        if "3" in text.columns:
            raise SimfuseError(f"Give {name} a header, to say whether its third column is a rank or a score.")
        order = _numbers(name, text, ("rank", "position"))
        if order is None:
            scores = _numbers(name, text, ("score", *_PREDICTION_NAMES))
            order = pl.int_range(len(text), eager=True) if scores is None else -scores
        table = read_pairs(text, plan.ratings.schema).with_columns(order=order).sort("user", "item", "order")
        table = table.with_columns(tie_break=np.random.default_rng(plan.seed).random(len(table)))
        ordered = table.sort("order", "tie_break", nulls_last=True)
        return cls(name, ordered.unique(["user", "item"], keep="first", maintain_order=True))

    def answer(self, fold: Fold) -> FoldAnswers:
        if (fold.holdout.test.users.locate(self.table["user"]) < 0).all():
            raise SimfuseError(f"{self.name} has a list for none of the test users: check its user column.")
        return FoldAnswers(new=self._ranked(fold, fold.new), everything=self._ranked(fold, fold.everything))

    def _ranked(self, fold: Fold, targets: Targets) -> RankedTargets | None:
        """Items that the training data lacks keep their places, and can be hits."""
        if len(targets.users) == 0:
            return None
        test, seen = fold.holdout.test, fold.holdout.histories.seen
        rows = test.users.locate(self.table["user"])
        items = fold.holdout.train.items.locate(self.table["item"])
        kept = np.isin(rows, targets.users)
        if not targets.include_seen:
            kept &= ~np.isin(pair_keys(rows, items, seen.width), entry_keys(seen))
        keys = pair_keys(rows, test.items.locate(self.table["item"]), len(test.items))
        listed = pl.DataFrame({"row": np.searchsorted(targets.users, rows), "item": items, "key": keys})
        listed = listed.filter(kept).with_columns(place=pl.int_range(pl.len()).over("row"))
        listed = listed.filter(pl.col("place") < fold.test.n)
        places = listed["place"].to_numpy()
        lists = np.full((len(targets.users), places.max(initial=0) + 1), -1, np.int32)
        lists[listed["row"].to_numpy(), places] = listed["item"].to_numpy()
        asked = pl.DataFrame({"key": entry_keys(test.rated)[targets.pairs]})
        found = asked.join(listed, "key", "left", maintain_order="left")
        return RankedTargets(lists, (found["place"] + 1).fill_null(0).to_numpy(), fallbacks=0)


def read_answer_files(plan: SplitPlan, predictions: Any, lists: Any) -> list[PredictionFile | ListFile]:
    if plan.fold_count > 1 and (predictions is not None or lists is not None):
        raise SimfuseError(
            f"A file of answers belongs to one fold: give its test file with {option('test')}."
        )
    return [
        *(PredictionFile.read(name, source, plan) for name, source in _named(predictions, "predictions")),
        *(ListFile.read(name, source, plan) for name, source in _named(lists, "lists")),
    ]


def _named(given: Any, label: str) -> list[tuple[str, Any]]:
    """A frame, a path or a list of paths, each with its name."""
    if isinstance(given, str | os.PathLike):
        given = [given]
    if isinstance(given, list | tuple) and all(isinstance(one, str | os.PathLike) for one in given):
        return [(str(path), path) for path in given]
    return [] if given is None else [(label, given)]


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

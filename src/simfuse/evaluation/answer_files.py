"""Another library's predictions or lists, read from files and scored like a model's."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from simfuse.data.column_names import key
from simfuse.errors import SimfuseError, option
from simfuse.evaluation.fold import Fold, RankedTargets, Targets
from simfuse.evaluation.scorecard import FoldAnswers
from simfuse.io.query_files import read_pairs
from simfuse.io.table import read_table
from simfuse.io.values import parse_numbers
from simfuse.measures.splits import has_pairs

Answerer = Callable[[Fold], FoldAnswers]

_PREDICTION = ("prediction", "predicted", "predictedrating", "pred", "est", "estimate", "score", "rating")


def answer_files(predictions: Any, lists: Any) -> list[tuple[str, Answerer]]:
    """Each of the two is a frame, a path or a list of paths. A frame is named after its keyword."""
    files: list[tuple[str, Answerer]] = []
    for keyword, given, answer in ("predictions", predictions, _predictions), ("lists", lists, _lists):
        paths = given if isinstance(given, list | tuple) else [given]
        if all(isinstance(path, str | os.PathLike) for path in paths):
            files += [(str(path), partial(answer, str(path), path)) for path in paths]
        elif given is not None:
            files.append((keyword, partial(answer, keyword, given)))
    return files


def _predictions(name: str, source: Any, fold: Fold) -> FoldAnswers:
    """Scored as they stand. A pair without one gets the training mean, so skipping hard pairs does not pay."""
    holdout, train, test = fold.holdout, fold.holdout.train, fold.holdout.test
    if not train.explicit:
        raise SimfuseError(f"Clicks have no ratings to predict: give ranked items with {option('lists')}.")
    text = read_table(source, ("user", "item", "prediction"))
    values = _numbers(name, text, _PREDICTION)
    if values is None:
        raise SimfuseError(f"{name} needs the columns user, item and prediction.")
    pairs = read_pairs(text, train.schema).select("user", "item", value=values).drop_nulls()
    offered = pairs.select(
        "value", row=test.users.locate(pairs["user"]), item=test.items.locate(pairs["item"])
    )
    offered = offered.unique(["row", "item"], keep="last")
    asked = pl.DataFrame({"row": holdout.rows, "item": test.rated.columns.astype(np.int32)})
    values = asked.join(offered, ["row", "item"], "left", maintain_order="left")["value"]
    if values.count() == 0:
        raise SimfuseError(f"{name} predicts none of the test pairs: give them with {option('test')}.")
    mean = float(train.rated.values.mean(dtype=np.float64))
    return FoldAnswers(values.cast(pl.Float64).fill_null(mean).to_numpy(), values.is_null().to_numpy())


def _lists(name: str, source: Any, fold: Fold) -> FoldAnswers:
    """Ordered by `rank`, or else by `score`, or else as written, with ties at random. No list scores 0."""
    text = read_table(source, ("user", "item"))
    if "3" in text.columns:
        raise SimfuseError(f"Give {name} a header, to say whether its third column is a rank or a score.")
    order = _numbers(name, text, ("rank", "position"))
    if order is None:
        scores = _numbers(name, text, ("score", *_PREDICTION))
        order = pl.int_range(len(text), eager=True) if scores is None else -scores
    table = (
        read_pairs(text, fold.holdout.train.schema).with_columns(order=order).sort("user", "item", "order")
    )
    table = table.with_columns(tie_break=np.random.default_rng(fold.test.seed).random(len(table)))
    table = table.sort("order", "tie_break", nulls_last=True)
    table = table.unique(["user", "item"], keep="first", maintain_order=True)
    if (fold.holdout.test.users.locate(table["user"]) < 0).all():
        raise SimfuseError(f"{name} has a list for none of the test users: check its user column.")
    return FoldAnswers(lists=[_ranked(table, fold, targets) for targets in fold.targets])


def _ranked(table: pl.DataFrame, fold: Fold, targets: Targets) -> RankedTargets:
    """Items that the training data lacks keep their places, and can be hits."""
    holdout = fold.holdout
    users, items = holdout.test.users.locate(table["user"]), holdout.train.items.locate(table["item"])
    kept = np.isin(users, targets.users)
    if not targets.include_seen:
        kept &= ~has_pairs(holdout.histories.seen, users, items)
    rows, tested = np.searchsorted(targets.users, users), holdout.test.items.locate(table["item"])
    listed = pl.DataFrame({"row": rows, "item": items, "tested": tested}).filter(kept)
    listed = listed.with_columns(place=pl.int_range(pl.len()).over("row")).filter(
        pl.col("place") < fold.test.n
    )
    return fold.ranked(targets, *listed["row", "place", "item", "tested"].to_numpy().T)


def _numbers(file: str, text: pl.DataFrame, names: tuple[str, ...]) -> pl.Series | None:
    """The column with the first of these names that is there."""
    columns = {key(column): column for column in text.columns}
    column = next((columns[name] for name in names if name in columns), None)
    if column is None:
        return None
    values, where = text[column], f"{file}, column {column!r}"
    rough = parse_numbers(
        values, None, lambda row, _: SimfuseError(f"{where}: {values[row]!r} is not a number.")
    )
    return values.cast(pl.Float64, strict=False).fill_nan(None).fill_null(rough)  # 32 bits would make ties

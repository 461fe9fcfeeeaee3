"""From answers to marks, and from every fold's marks to the tables of an evaluation."""

from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from simfuse.evaluation.entrants import Answers
from simfuse.evaluation.exam import Exam
from simfuse.evaluation.listing import Listing
from simfuse.measures.metrics import ERROR_METRICS, LIST_METRICS

ACCURACY = (*ERROR_METRICS, *LIST_METRICS)
REPEATS = ("repeat_recall", "repeat_ndcg")
BEHAVIOUR = ("coverage", "novelty", "fallback", "list_fallback", "cold", "fit_seconds", "query_seconds")

_EDGES = {"history": (0, 1, 5, 10, 20, 50, 100), "popularity": (0, 1, 5, 10, 20, 50, 100, 200, 500)}
BANDS = {
    counted: ["0", *(f"{low} to {high - 1}" for low, high in pairwise(edges[1:])), f"{edges[-1]}+"]
    for counted, edges in _EDGES.items()
}

_ERROR = pl.col("error")
_SUMMARIES = {
    "errors": {"mae": _ERROR.abs().mean(), "rmse": _ERROR.pow(2).mean().sqrt(), "pairs": pl.len()},
    "lists": {name: pl.col(name).mean() for name in LIST_METRICS} | {"users": pl.len()},
    "found": {"recall": pl.col("found").mean(), "relevant": pl.len()},
    "repeats": {name: pl.col(name.removeprefix("repeat_")).mean() for name in REPEATS},
    "folds": {name: pl.col(name).mean() for name in BEHAVIOUR},
}


class Marks:
    """One model's marks: a row for each test pair, list, relevant pair or fold, by the keys of `_SUMMARIES`."""

    def __init__(self) -> None:
        self.parts: dict[str, list[pl.DataFrame]] = defaultdict(list)

    def add(self, exam: Exam, answers: Answers) -> None:
        holdout = exam.holdout
        fold: dict[str, Any] = dict.fromkeys(BEHAVIOUR) | {
            "cold": exam.cold.mean(),
            "fit_seconds": answers.fit_seconds,
            "query_seconds": answers.query_seconds,
        }
        if answers.new is not None:
            listing, ranks = answers.new
            marks = exam.marks(ranks, exam.new)
            self.parts["lists"].append(exam.about_users(exam.new.askers).with_columns(**marks))
            popularity = holdout.item_counts[exam.new.pairs]
            self.parts["found"].append(pl.DataFrame({"popularity": popularity, "found": ranks > 0}))
            fold |= _behaviour(exam, listing)
        if answers.repeats is not None:
            self.parts["repeats"].append(pl.DataFrame(exam.marks(answers.repeats.ranks, exam.repeats)))
        if answers.predictions is not None:
            columns = {"popularity": holdout.item_counts, "error": answers.predictions - holdout.values}
            self.parts["errors"].append(exam.about_users(holdout.rows).with_columns(**columns))
            fold["fallback"] = np.mean(answers.fallback, dtype=np.float64)  # type: ignore[arg-type]
        elif not holdout.train.explicit:
            fold["fallback"] = fold["list_fallback"]
        self.parts["folds"].append(pl.DataFrame([fold], dict.fromkeys(BEHAVIOUR, pl.Float64)))

    def frame(self, part: str) -> pl.DataFrame | None:
        return pl.concat(self.parts[part]) if self.parts[part] else None

    def summary(self) -> dict[str, Any]:
        row: dict[str, Any] = {}
        for part in ("errors", "lists", "repeats", "folds"):
            if (frame := self.frame(part)) is not None:
                row |= frame.select(**_SUMMARIES[part]).row(0, named=True)
        return row

    def bands(self, counted: str, parts: tuple[str, ...]) -> list[dict[str, Any]]:
        """A summary for each band of a column of counts."""
        rows: dict[int, dict[str, Any]] = defaultdict(dict)
        for part in parts:
            if (frame := self.frame(part)) is not None:
                bands = np.searchsorted(_EDGES[counted], frame[counted].to_numpy(), "right") - 1
                for row in frame.with_columns(band=bands).group_by("band").agg(**_SUMMARIES[part]).to_dicts():
                    rows[row["band"]] |= row
        return [row | {counted: BANDS[counted][band]} for band, row in sorted(rows.items())]


def overall(marks: dict[str, Marks]) -> pl.DataFrame:
    rows = [{"model": name} | one.summary() for name, one in marks.items()]
    repeats = REPEATS if any(REPEATS[0] in row for row in rows) else ()
    return pl.DataFrame(
        rows, {"model": pl.String} | dict.fromkeys((*ACCURACY, *repeats, *BEHAVIOUR), pl.Float64)
    )


def by_history(marks: dict[str, Marks]) -> pl.DataFrame:
    return _banded(
        marks, "history", ("errors", "lists"), ("pairs", "users"), ("mae", "rmse", "recall", "ndcg")
    )


def by_popularity(marks: dict[str, Marks]) -> pl.DataFrame:
    return _banded(marks, "popularity", ("errors", "found"), ("pairs", "relevant"), ("mae", "rmse", "recall"))


def _banded(
    marks: dict[str, Marks],
    counted: str,
    parts: tuple[str, ...],
    sizes: tuple[str, ...],
    means: tuple[str, ...],
) -> pl.DataFrame:
    rows = [{"model": name} | row for name, one in marks.items() for row in one.bands(counted, parts)]
    groups = (("model", counted), pl.String), (sizes, pl.Int64), (means, pl.Float64)
    return pl.DataFrame(rows, {name: dtype for names, dtype in groups for name in names})


def _behaviour(exam: Exam, listing: Listing) -> dict[str, float]:
    """Novelty is the mean of −log₂ of the share of training users who have a listed item."""
    train, items = exam.holdout.train, listing.items[listing.items >= 0]
    if len(items) == 0:
        return {"coverage": 0.0}
    shares = np.maximum(train.cells.column_counts()[items], 1) / len(train.users)
    return {
        "coverage": np.count_nonzero(np.bincount(items)) / len(train.items),
        "novelty": -np.log2(shares).mean(),
        "list_fallback": listing.fallback.sum() / len(items),
    }

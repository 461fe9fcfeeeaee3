"""A model's scores on every fold, and the tables that sum them up."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from simfuse.evaluation.fold import Fold, RankedTargets
from simfuse.measures.metrics import ERROR_METRICS, LIST_METRICS, diversity, personalisation
from simfuse.runtime.jit import Floats, Mask

ACCURACY = (*ERROR_METRICS, *LIST_METRICS)
REPEATS = ("repeat_recall", "repeat_ndcg", "all_ndcg")
VARIETY = ("coverage", "novelty", "diversity", "personalisation")
COSTS = ("fallback", "list_fallback", "cold", "fit_seconds", "query_seconds")
BEHAVIOUR = (*VARIETY, *COSTS)

_EDGES = {"history": (0, 1, 5, 10, 20, 50, 100), "popularity": (0, 1, 5, 10, 20, 50, 100, 200, 500)}
BANDS = {
    counted: ["0", *(f"{low} to {high - 1}" for low, high in pairwise(edges[1:])), f"{edges[-1]}+"]
    for counted, edges in _EDGES.items()
}

# The parts of a scorecard, and the columns that each is summed up in.
_ERROR = pl.col("error")
_SUMMARIES = {
    "errors": {"mae": _ERROR.abs().mean(), "rmse": _ERROR.pow(2).mean().sqrt(), "pairs": pl.len()},
    "new": {name: pl.mean(name) for name in LIST_METRICS} | {"users": pl.len()},
    "found": {"recall": pl.mean("found"), "relevant": pl.len()},
    "repeats": {"repeat_recall": pl.mean("recall"), "repeat_ndcg": pl.mean("ndcg")},
    "everything": {"all_ndcg": pl.mean("ndcg")},
    "folds": {name: pl.mean(name) for name in BEHAVIOUR},
}
_OVERALL_PARTS = ("errors", "new", "repeats", "everything", "folds")
# For each way to break the scores down: the parts that it draws on, its counts and its measures.
_BREAKDOWNS = {
    "history": (("errors", "new"), ("pairs", "users"), ("mae", "rmse", "recall", "ndcg")),
    "popularity": (("errors", "found"), ("pairs", "relevant"), ("mae", "rmse", "recall")),
    "window": (_OVERALL_PARTS, ("pairs", "users"), ("mae", "rmse", "recall", "ndcg", *REPEATS[1:])),
}


class FoldAnswers(NamedTuple):
    """What a model, or a file from another library, says on one fold."""

    predictions: Floats | None = None
    fallback: Mask | None = None  # for each prediction
    lists: Sequence[RankedTargets] = ()  # for each of the fold's `targets`
    fit_seconds: float | None = None
    query_seconds: float | None = None


class Scorecard:
    """Each part has a row for each test pair, list, relevant pair or fold. `window` numbers the fold."""

    def __init__(self) -> None:
        self._parts: dict[str, list[pl.DataFrame]] = defaultdict(list)

    def add(self, fold: Fold, answers: FoldAnswers) -> None:
        holdout, parts = fold.holdout, {}
        behaviour: dict[str, Any] = dict.fromkeys(BEHAVIOUR) | {
            "cold": fold.cold / len(holdout.rows),
            "fit_seconds": answers.fit_seconds,
            "query_seconds": answers.query_seconds,
        }
        for ranked in answers.lists:
            pairs, ranks = ranked.targets.pairs, ranked.ranks
            if ranked.targets.include_seen:
                parts["everything"] = fold.list_scores(pairs, ranks)
                if (repeated := fold.seen[pairs]).any():
                    parts["repeats"] = fold.list_scores(pairs[repeated], ranks[repeated])
            else:
                parts["new"] = fold.list_scores(pairs, ranks)
                parts["found"] = pl.DataFrame({"popularity": holdout.item_counts[pairs], "found": ranks > 0})
                behaviour |= _list_behaviour(fold, ranked)
        if answers.predictions is not None and answers.fallback is not None:
            parts["errors"] = fold.pairs.with_columns(error=answers.predictions - holdout.values)
            behaviour["fallback"] = answers.fallback.mean()
        elif not holdout.train.explicit:
            behaviour["fallback"] = behaviour["list_fallback"]
        parts["folds"] = pl.DataFrame([behaviour], dict.fromkeys(BEHAVIOUR, pl.Float64))
        window = len(self._parts["folds"])
        for name, frame in parts.items():
            self._parts[name].append(frame.with_columns(window=window))

    def part(self, name: str) -> pl.DataFrame | None:
        return pl.concat(self._parts[name]) if self._parts[name] else None

    def summaries(self, parts: tuple[str, ...], group: pl.Expr) -> dict[int, dict[str, Any]]:
        """The measures of these parts, for each group of their rows."""
        rows: dict[int, dict[str, Any]] = defaultdict(dict)
        for name in parts:
            if (frame := self.part(name)) is not None:
                for (number,), grouped in frame.group_by(group=group):
                    rows[number] |= grouped.select(**_SUMMARIES[name]).row(0, named=True)
        return dict(sorted(rows.items()))


def overall(cards: dict[str, Scorecard]) -> pl.DataFrame:
    rows = [{"model": name} | card.summaries(_OVERALL_PARTS, pl.lit(0))[0] for name, card in cards.items()]
    repeats = REPEATS if any("all_ndcg" in row for row in rows) else ()
    measures = dict.fromkeys((*ACCURACY, *repeats, *BEHAVIOUR), pl.Float64)
    return pl.DataFrame(rows, {"model": pl.String} | measures)


def breakdown(cards: dict[str, Scorecard], by: str) -> pl.DataFrame:
    """A row for each model and window, or for each model and band of `history` or `popularity`."""
    parts, counts, measures = _BREAKDOWNS[by]
    group = pl.col(by) if by == "window" else pl.sum_horizontal(pl.col(by) >= edge for edge in _EDGES[by][1:])
    rows = [
        {"model": name, by: number + 1 if by == "window" else BANDS[by][number]} | row
        for name, card in cards.items()
        for number, row in card.summaries(parts, group).items()
    ]
    labels = {"model": pl.String, by: pl.Int64 if by == "window" else pl.String}
    return pl.DataFrame(rows, labels | dict.fromkeys(counts, pl.Int64) | dict.fromkeys(measures, pl.Float64))


def _list_behaviour(fold: Fold, ranked: RankedTargets) -> dict[str, float | None]:
    """Novelty is the mean of −log₂ of the share of training users who have a listed item."""
    train, items = fold.holdout.train, ranked.lists[ranked.lists >= 0]
    if len(items) == 0:
        return {"coverage": 0.0}
    shares = np.maximum(train.cells.column_counts()[items], 1) / len(train.users)
    return {
        "coverage": np.count_nonzero(np.bincount(items)) / len(train.items),
        "novelty": -np.log2(shares).mean(),
        "diversity": diversity(ranked.lists, train.cells),
        "personalisation": personalisation(ranked.lists),
        "list_fallback": ranked.fallbacks / len(items),
    }

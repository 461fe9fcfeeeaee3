"""Which model wins, and whether its lead is beyond chance: a paired bootstrap over users."""

from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl

from simfuse.evaluation.scorecard import Scorecard
from simfuse.measures.metrics import resampled_means

_GAP_COLUMNS: dict[str, Any] = {"metric": pl.String, "model": pl.String}
_GAP_COLUMNS |= dict.fromkeys(("value", "behind", "low", "high"), pl.Float64)
_FEWEST_USERS = 20  # below this, a bootstrap's interval is too narrow
# For each metric that gets a verdict: the part of a scorecard that it is drawn from, and what that is about.
_CRITERIA = {
    "rmse": ("errors", "Ratings"),
    "ndcg": ("new", "Lists"),
    "repeat_ndcg": ("repeats", "Repeats"),
    "all_ndcg": ("everything", "New items and repeats together"),
}


def all_gaps(cards: dict[str, Scorecard], seed: int) -> pl.DataFrame:
    """`gaps` for RMSE and for each kind of nDCG."""
    tables = [pl.DataFrame(schema=_GAP_COLUMNS)]
    for metric, (part, _) in _CRITERIA.items():
        score = pl.col("error") ** 2 if metric == "rmse" else pl.col("ndcg")
        parts = {name: card.part(part) for name, card in cards.items()}
        scores = {name: rows.select("user", score=score) for name, rows in parts.items() if rows is not None}
        if scores:
            tables.append(gaps(metric, scores, seed))
    return pl.concat(tables)


def gaps(metric: str, scores: dict[str, pl.DataFrame], seed: int) -> pl.DataFrame:
    """How far each model is behind the best, best first, with a 95% interval.

    Each model has a frame of `user` and `score`, with the same users in the same order.
    """
    names, frames = list(scores), list(scores.values())
    users = frames[0]["user"].rank("dense").to_numpy()
    values = np.array([frame["score"].to_numpy() for frame in frames], np.float64)
    means, resampled = values.mean(axis=1), resampled_means(users, values, seed)
    if metric == "rmse":
        means = losses = np.sqrt(means)
        resampled_losses = np.sqrt(resampled)
    else:
        losses, resampled_losses = -means, -resampled
    order = np.argsort(losses, kind="stable")
    best, rows = order[0], []
    for model in order:
        interval = np.quantile(resampled_losses[model] - resampled_losses[best], [0.025, 0.975]).tolist()
        low, high = interval if users.max() >= _FEWEST_USERS else (None, None)
        rows.append((metric, names[model], means[model], losses[model] - losses[best], low, high))
    return pl.DataFrame(rows, _GAP_COLUMNS, orient="row")


def sentences(table: pl.DataFrame, by_window: pl.DataFrame, baselines: Collection[str], n: int) -> list[str]:
    """A paragraph for each metric on which `all_gaps` compares several models."""
    verdict = []
    for metric, (_, subject) in _CRITERIA.items():
        ranking = table.filter(metric=metric)
        if len(ranking) < 2:
            continue
        best_at = "lowest RMSE" if metric == "rmse" else f"highest nDCG@{n}"
        paragraph = f"{subject}: {winner(ranking, best_at, baselines)}"
        if (windows := by_window["window"].n_unique()) > 1:
            loss = pl.col(metric) if metric == "rmse" else -pl.col(metric)
            won = by_window.filter(loss == loss.min().over("window"), model=ranking["model"][0])
            paragraph += f" It is best in {len(won)} of the {windows} windows."
        verdict.append(paragraph)
    return verdict


def winner(ranking: pl.DataFrame, best_at: str, baselines: Collection[str]) -> str:
    """The best of one metric's `gaps` against the runner-up, and the best model against the best baseline."""
    best, second, *_ = rows = ranking.to_dicts()
    baseline = next((row for row in rows if row["model"] in baselines), None)
    model = next((row for row in rows if row["model"] not in baselines), None)
    words = [f"{best['model']} has the {best_at}, {best['value']:.4f}."]
    if baseline is best and model is not None:
        words += ["No model beats this baseline.", _lead(f"the best model, {model['model']},", model)]
    elif baseline is None or baseline is best:
        words.append(_lead(second["model"], second))
    else:
        words += [] if baseline is second else [_lead(second["model"], second)]
        words.append(_lead(f"the best baseline, {baseline['model']},", baseline))
    return " ".join(words)


def _lead(rival: str, gap: dict[str, Any]) -> str:
    if gap["behind"] == 0:
        return f"It ties with {rival.rstrip(',')}."
    lead = f"It leads {rival} by {gap['behind']:.4f}"
    if gap["low"] is None:
        return f"{lead}, but fewer than {_FEWEST_USERS} users cannot tell that from chance."
    meaning = "is beyond chance" if gap["low"] > 0 else "could be chance"
    return f"{lead} (95% interval {gap['low']:.4f} to {gap['high']:.4f}), which {meaning}."

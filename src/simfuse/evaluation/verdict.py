"""Which model wins, and whether its lead is beyond chance: a paired bootstrap over users."""

from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl

from simfuse.evaluation.tables import Marks
from simfuse.measures.metrics import resampled_means

_SCHEMA = {"metric": pl.String, "model": pl.String} | dict.fromkeys(
    ("value", "behind", "low", "high"), pl.Float64
)
_FEWEST_USERS = 20  # below this, a bootstrap's interval is too narrow


def gaps(marks: dict[str, Marks], seed: int) -> pl.DataFrame:
    """For RMSE and nDCG, best first: how far each model is behind the best, with a 95% interval."""
    rows: list[tuple[Any, ...]] = []
    for metric, part, mark, power, sign in (
        ("rmse", "errors", pl.col("error") ** 2, 0.5, 1),
        ("ndcg", "lists", pl.col("ndcg"), 1, -1),
    ):
        frames = {name: frame for name, one in marks.items() if (frame := one.frame(part)) is not None}
        if not frames:
            continue
        names, users = list(frames), next(iter(frames.values()))["user"].rank("dense").to_numpy()
        values = np.array([frame.select(mark).to_series().to_numpy() for frame in frames.values()])
        means, resampled = values.mean(axis=1) ** power, resampled_means(users, values, seed) ** power
        order = np.argsort(sign * means, kind="stable")
        for place in order:
            interval = np.quantile(sign * (resampled[place] - resampled[order[0]]), [0.025, 0.975]).tolist()
            low, high = interval if users.max() >= _FEWEST_USERS else (None, None)
            rows.append((metric, names[place], means[place], abs(means[place] - means[order[0]]), low, high))
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def sentences(table: pl.DataFrame, baselines: Collection[str], n: int) -> list[str]:
    """The best model against the next, and against the best baseline."""
    verdict = []
    for metric, subject, best_at in (
        ("rmse", "Ratings", "lowest RMSE"),
        ("ndcg", "Lists", f"highest nDCG@{n}"),
    ):
        rows = table.filter(metric=metric).to_dicts()
        if len(rows) < 2:
            continue
        best, second, *_ = rows
        words = [f"{subject}: {best['model']} has the {best_at}, {best['value']:.4f}."]
        words.append(_lead(second["model"], second))
        baseline = next((row for row in rows if row["model"] in baselines), None)
        if baseline is best and any(row["model"] not in baselines for row in rows):
            words.append("No model beats this baseline.")
        elif baseline is not None and baseline is not best and baseline is not second:
            words.append(_lead(f"the best baseline, {baseline['model']},", baseline))
        verdict.append(" ".join(words))
    return verdict


def _lead(rival: str, gap: dict[str, Any]) -> str:
    if gap["behind"] == 0:
        return f"It ties with {rival.rstrip(',')}."
    lead = f"It leads {rival} by {gap['behind']:.4f}"
    if gap["low"] is None:
        return f"{lead}, but fewer than {_FEWEST_USERS} users cannot tell that from chance."
    meaning = "is beyond chance" if gap["low"] > 0 else "could be chance"
    return f"{lead} (95% interval {gap['low']:.4f} to {gap['high']:.4f}), which {meaning}."

"""The data that the timings use, as plain arrays that both environments can load."""

import os
from pathlib import Path

import numpy as np
import polars as pl

import simfuse as sf
from benchmarks.generate import CACHE, count_of, generate

PUBLIC = {
    "ml-100k": ("ml-100k/u.data", {}),
    "ml-1m": ("ml-1m/train.csv.gz", {}),
    "gowalla": ("gowalla/train.csv.gz", {}),
    "epinions": ("epinions/ratings.tsv.gz", {}),
    "jester": ("jester/jester-data-1.csv.gz", {"wide": "users", "missing": 99, "drop_col": 1}),
}
PAIRS = 100_000


def public(path: str) -> Path:
    return Path(os.environ["SIMFUSE_DATA"], path)


def arrays(name: str) -> str:
    """The path of an .npz of `user`, `item` and `rating`, with pairs to predict. Ids run from 0 without gaps.

    A name is a public set, a simulated size such as "10M", or "skewed".
    """
    path = CACHE / f"{name}.npz"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        ratings = _ratings(name)
        cells = ratings.cells
        users, items = _pairs(name, ratings)
        columns = {"user": cells.rows(), "item": cells.columns.astype(np.int32), "rating": cells.values}
        np.savez(path, **columns, asked_user=users, asked_item=items)
    return str(path)


def in_order() -> str:
    """The path of an .npz of MovieLens 1M as clicks, with each one's place in its user's history as its `time`."""
    path = CACHE / "ml-1m-in-order.npz"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        events = pl.read_csv(public("ml-1m/sequence.csv.gz"))
        events = events.select(pl.col("user", "item").rank("dense").cast(pl.Int32) - 1, "time")
        columns = {column.name: column.to_numpy() for column in events}
        np.savez(path, **columns, rating=np.ones(len(events), np.float32))
    return str(path)


def csv(name: str, text_ids: bool = False) -> str:
    """The same ratings as a CSV file."""
    path = CACHE / f"{name}{'-text' * text_ids}.csv"
    if not path.exists():
        stored = np.load(arrays(name))
        frame = pl.DataFrame({column: stored[column] for column in ("user", "item", "rating")})
        if text_ids:
            frame = frame.with_columns(user=pl.format("user-{}", "user"), item=pl.format("item-{}", "item"))
        frame.write_csv(path)
    return str(path)


def _ratings(name: str) -> sf.Ratings:
    if name in PUBLIC:
        path, options = PUBLIC[name]
        return sf.read(public(path), **options)
    return sf.read(_skewed() if name == "skewed" else generate(count_of(name)))


def _skewed() -> pl.DataFrame:
    """A simulated million, with a user who rated 20,000 items and an item that everyone rated."""
    ratings, random = generate(1_000_000), np.random.default_rng(0)
    users = ratings["user"].unique()
    heavy = pl.DataFrame({"user": 0, "item": np.arange(1, 20_001), "rating": random.integers(1, 6, 20_000)})
    universal = pl.DataFrame({"user": users, "item": 0, "rating": random.integers(1, 6, len(users))})
    return pl.concat([ratings, heavy, universal], how="vertical_relaxed")


def _pairs(name: str, ratings: sf.Ratings) -> tuple[np.ndarray, np.ndarray]:
    """Pairs that training lacks: MovieLens 1M's own test pairs, or else users and items drawn by activity."""
    cells, random = ratings.cells, np.random.default_rng(0)
    if name == "ml-1m":
        test = sf.read(public("ml-1m/test.csv.gz")).to_events()
        users, items = ratings.users.locate(test["user"]), ratings.items.locate(test["item"])
    else:
        users, items = (
            random.choice(axis, 10 * PAIRS).astype(np.int32) for axis in (cells.rows(), cells.columns)
        )
    rated = cells.rows().astype(np.int64) * cells.width + cells.columns
    fresh = (users >= 0) & (items >= 0) & ~np.isin(users.astype(np.int64) * cells.width + items, rated)
    return users[fresh][:PAIRS], items[fresh][:PAIRS]

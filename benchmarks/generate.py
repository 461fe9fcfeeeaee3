"""Simulated long-tailed ratings with tastes to find: `python -m benchmarks.generate 10M ratings.csv`.

Item popularity follows Zipf's law and user activity is log-normal. Each user favours two genres, which
drives both what they rate and how they rate it. No pair repeats.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import polars as pl

CACHE = Path(os.environ.get("SIMFUSE_CACHE") or Path(__file__).parent / ".cache")

_RATINGS_PER_USER = 100
_RATINGS_PER_CHUNK = 1_000_000
_GENRES = 40
_TASTE_DIMENSIONS = 4
_IN_FAVOURITE_GENRE = 0.6
_FIRST_SECOND, _MONTH, _YEAR = 1_700_000_000, 30 * 86_400, 365 * 86_400
_SCATTER = 2_654_435_761  # a large prime, so that neighbouring ids get unrelated times


def generate(ratings: int, text_ids: bool = False, seed: int = 0) -> pl.DataFrame:
    """Exactly this many rows of `user`, `item` and `rating` (1 to 5), by user.

    There are about ratings / 100 users and 10·√ratings items: 100 million is a million × 100,000.
    """
    random = np.random.default_rng(seed)
    items = _Items(max(round(10 * ratings**0.5), _GENRES), random)
    chunks = []
    for first in range(0, ratings, _RATINGS_PER_CHUNK):
        chunk = _chunk(min(_RATINGS_PER_CHUNK, ratings - first), items, random)
        chunks.append(chunk.with_columns(pl.col("user") + first // _RATINGS_PER_USER))
    frame = pl.concat(chunks, rechunk=False)
    if text_ids:
        return frame.with_columns(user=pl.format("user-{}", "user"), item=pl.format("item-{}", "item"))
    return frame


def as_timed_events(ratings: pl.DataFrame) -> pl.DataFrame:
    """The same pairs as clicks. Each user's are spread over a month of their own within a year."""
    start = pl.col("user").cast(pl.Int64) * _SCATTER % _YEAR
    place = (pl.col("user").cast(pl.Int64) + pl.col("item")) * _SCATTER % _MONTH
    return ratings.select("user", "item", time=_FIRST_SECOND + start + place)


def cached(ratings: int, text_ids: bool = False, suffix: str = ".csv", timed: bool = False) -> Path:
    """The path of a generated CSV or Parquet file, which is written on first use."""
    path = CACHE / f"simulated-{ratings}{'-text' * text_ids}{'-timed' * timed}{suffix}"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        frame = generate(ratings, text_ids)
        write(as_timed_events(frame) if timed else frame, path)
    return path


def write(frame: pl.DataFrame, path: Path) -> None:
    partial = path.with_name(f"partial-{path.name}")
    (frame.write_parquet if path.suffix == ".parquet" else frame.write_csv)(partial)
    partial.replace(path)


class _Items:
    """The items, in order of genre, so that a genre is one stretch of the cumulative popularity."""

    def __init__(self, count: int, random: np.random.Generator) -> None:
        self.ids = random.permutation(count).astype(np.int32) + 1
        self.genre = np.arange(count) * _GENRES // count
        popularity = 1 / (random.permutation(count) + 10.0)
        self.cumulative = np.cumsum(popularity) / popularity.sum()
        self.genre_edges = np.append(0, np.cumsum(np.bincount(self.genre, popularity)) / popularity.sum())
        self.genre_traits = random.normal(size=(_GENRES, _TASTE_DIMENSIONS))
        self.traits = self.genre_traits[self.genre] + random.normal(0, 0.7, (count, _TASTE_DIMENSIONS))
        self.quality = random.normal(0, 0.4, count) + 0.08 * np.log(popularity / popularity.mean())


def _chunk(ratings: int, items: _Items, random: np.random.Generator) -> pl.DataFrame:
    user_count, item_count = max(ratings // _RATINGS_PER_USER, 10), len(items.ids)
    activity = random.lognormal(0, 1, user_count)
    favourites = random.integers(_GENRES, size=(user_count, 2))
    pairs = np.empty(0, np.int64)
    while len(pairs) < ratings:
        users = np.repeat(np.arange(user_count), random.poisson(activity * 1.6 * ratings / activity.sum()))
        genres = favourites[users, random.integers(2, size=len(users))]
        anywhere = random.random(len(users))
        in_genre = items.genre_edges[genres] + anywhere * np.diff(items.genre_edges)[genres]
        spots = np.where(random.random(len(users)) < _IN_FAVOURITE_GENRE, in_genre, anywhere)
        chosen = np.minimum(items.cumulative.searchsorted(spots), item_count - 1)
        pairs = np.sort(np.append(pairs, users * item_count + chosen))
        pairs = pairs[np.append(True, pairs[1:] != pairs[:-1])]
    users, chosen = np.divmod(
        np.delete(pairs, random.choice(len(pairs), len(pairs) - ratings, replace=False)), item_count
    )
    tastes = items.genre_traits[favourites].mean(axis=1) + random.normal(
        0, 0.7, (user_count, _TASTE_DIMENSIONS)
    )
    liking = 0.22 * np.einsum("pd,pd->p", tastes[users], items.traits[chosen]) + items.quality[chosen]
    stars = 3.2 + random.normal(0, 0.4, user_count)[users] + liking + random.normal(0, 0.7, ratings)
    return pl.DataFrame(
        {
            "user": users.astype(np.int32) + 1,
            "item": items.ids[chosen],
            "rating": np.clip(np.rint(stars), 1, 5).astype(np.int8),
        }
    )


def count_of(text: str) -> int:
    """10M is ten million, and 100K a hundred thousand."""
    return int(text.upper().replace("M", "000000").replace("K", "000"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", type=count_of, help="such as 100K, 1M or 100M")
    parser.add_argument("output", type=Path, nargs="?", help=".csv or .parquet; by default, the cache")
    parser.add_argument("--text-ids", action="store_true")
    arguments = parser.parse_args()
    if arguments.output:
        write(generate(arguments.ratings, arguments.text_ids), arguments.output)
    print(arguments.output or cached(arguments.ratings, arguments.text_ids))


if __name__ == "__main__":
    main()

"""Reciprocal matching: `python -m benchmarks.matching [dating] [markets] [bitcoin] [scale] [--people N]`.

SIMFUSE_DATA names the folder of public data sets, which `dating` and `bitcoin` need.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import simfuse as sf
from benchmarks.generate import CACHE

RANKINGS = {"one-sided": {"rank_by": "forward"}, "reciprocal": {}, "balanced": {"balance": True}}


def dating() -> pl.DataFrame:
    """AUC for a mutual yes on the test pairs, without and with the two groups."""
    folder = Path(os.environ["SIMFUSE_DATA"]) / "speed-dating"
    return pl.concat(
        sf.evaluate(folder / "train.csv", task="match", test=folder / "test.csv", groups=groups).select(
            pl.lit(groups is not None).alias("groups"), pl.all()
        )
        for groups in (None, folder / "groups.csv")
    )


def bitcoin() -> pl.DataFrame:
    return sf.evaluate(Path(os.environ["SIMFUSE_DATA"]) / "bitcoin-otc/soc-sign-bitcoinotc.csv", task="match")


def markets(model: str | None = None) -> pl.DataFrame:
    """Expected matches in ten simulated markets, whose preferences the matcher is given as two tables of ratings."""
    expected = pl.DataFrame([market_matches(seed, model) for seed in range(10)]).mean()
    return expected.with_columns(
        (pl.col("balanced") / pl.col(other) - 1).alias(f"gain over {other}") for other in list(RANKINGS)[:2]
    )


def market_matches(
    seed: int, model: str | None, candidates: int = 150, employers: int = 100
) -> dict[str, float]:
    random = np.random.default_rng(seed)
    wants, wanted = (
        (np.linspace(1, 0, columns) + random.random((rows, columns))) / 2
        for rows, columns in ((candidates, employers), (employers, candidates))
    )
    matcher = sf.Matcher(model).fit(_as_ratings(wants), reverse=_as_ratings(wanted))
    return {
        name: expected_matches(matcher.match_all(employers, include_seen=True, **options), wants, wanted)
        for name, options in RANKINGS.items()
    }


def expected_matches(lists: pl.DataFrame, wants: np.ndarray, wanted: np.ndarray) -> float:
    """A candidate applies at rank n with chance p / n, and an employer takes its nth applicant with chance q / n."""
    users, items, ranks = lists.select("user", "item", "rank").to_numpy().T
    applies = np.zeros_like(wants)
    applies[users, items] = wants[users, items] / ranks
    employers, total = np.arange(len(wanted)), 0.0
    ahead = np.zeros(wanted.shape)  # for each employer, the chance of each number of better applicants
    ahead[:, 0] = 1
    for candidate in np.argsort(-wanted, axis=1).T:
        chance = applies[candidate, employers]
        total += (chance * wanted[employers, candidate]) @ (ahead @ (1 / np.arange(1, len(wants) + 1)))
        ahead = ahead * (1 - chance[:, None]) + np.roll(ahead, 1, axis=1) * chance[:, None]
    return float(total)


def simulated_likes(people: int, seed: int = 0) -> pl.DataFrame:
    """Twenty likes a person: most within a circle of about 500, drawn by a long-tailed appeal, and some returned."""
    random, count = np.random.default_rng(seed), 20 * people
    reach = np.cumsum(random.lognormal(0, 1.2, people))
    activity = random.lognormal(0, 0.8, people)
    users = random.choice(people, count * 5 // 4, p=activity / activity.sum())
    first, local = users // 500 * 500, random.random(len(users)) < 0.8
    low = np.where(local & (first > 0), reach[first - 1], 0)
    high = np.where(local, reach[np.minimum(first + 500, people) - 1], reach[-1])
    likes = pl.DataFrame({"user": users, "item": np.searchsorted(reach, random.uniform(low, high))})
    returned = likes.head(count // 10).select(user="item", item="user")
    likes = pl.concat([returned, likes]).filter(pl.col("user") != pl.col("item"))
    names = pl.Series(random.permutation(people))
    return likes.unique(maintain_order=True).head(count).select(pl.all().map_batches(names.gather))


def scale(people: int) -> pl.DataFrame:
    """The whole command, from the file of likes to the file of lists."""
    path = CACHE / f"likes-{people}.csv"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        simulated_likes(people).write_csv(path)
    with tempfile.TemporaryDirectory() as folder:
        started, output = time.monotonic(), Path(folder) / "matches.csv"
        command = subprocess.Popen([sys.executable, "-m", "simfuse", "match", path, "--all", "-o", output])
        usage = os.wait4(command.pid, 0)[2]
        seconds, rows = time.monotonic() - started, len(pl.read_csv(output))
    found = {"people": people, "likes": len(pl.read_csv(path)), "matches": rows, "seconds": seconds}
    return pl.DataFrame(
        [found | {"cpu": usage.ru_utime + usage.ru_stime, "peak GB": usage.ru_maxrss * 1024e-9}]
    )


def _as_ratings(table: np.ndarray) -> pl.DataFrame:
    users, items = np.indices(table.shape)
    return pl.DataFrame({"user": users.ravel(), "item": items.ravel(), "rating": table.ravel()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["dating", "markets", "bitcoin", "scale"])
    parser.add_argument("--people", type=int, default=100_000)
    arguments = parser.parse_args()
    tables = {
        "dating": dating,
        "markets": markets,
        "bitcoin": bitcoin,
        "scale": lambda: scale(arguments.people),
    }
    with pl.Config(tbl_formatting="MARKDOWN", tbl_hide_column_data_types=True, float_precision=4):
        for name in arguments.tables:
            print(name, tables[name](), sep="\n")


if __name__ == "__main__":
    main()

"""The default model's rating error on public data: `python -m benchmarks.rating_accuracy [TABLE ...]`.

SIMFUSE_DATA names the folder of data sets. SIMFUSE_PEERS_PYTHON names an interpreter that has Surprise;
without it the peers' columns are left out. Their results are kept in benchmarks/.cache.
"""

import json
import os
import subprocess
import zlib
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import simfuse as sf
from benchmarks.generate import CACHE, generate
from benchmarks.markdown import Rows, print_tables
from simfuse.data.ratings import Ratings
from simfuse.measures.splits import Holdout, at_random, given_n, some_users
from simfuse.methods.learned_ratings import evidence, head_table, joint, rating, rating_tables, rating_weights
from simfuse.methods.results import Estimates
from simfuse.model.scorer import Scorer

FIXED_SPLITS = {
    "u1": ("ml-100k/u1.base", "ml-100k/u1.test"),
    "ml-1m": ("ml-1m/train.csv.gz", "ml-1m/test.csv.gz"),
}
WHOLE_FILES = {
    "ml-latest-small": ("ml-latest-small/ratings.csv", {}),
    "movietweetings": ("movietweetings/ratings.dat", {}),
    "book-crossing": ("book-crossing/BX-Book-Ratings-slice.csv", {"missing": 0}),
    "bitcoin-otc": ("bitcoin-otc/soc-sign-bitcoinotc.csv", {}),
    "jester": ("jester/jester-data-1.csv.gz", None),
    "epinions": ("epinions/ratings.tsv.gz", {}),
}
_JESTER_USERS = 3000
_PEER = """
import sys, pandas, surprise
train, test = (pandas.read_csv(path, dtype={"user": str, "item": str}) for path in sys.argv[2:])
reader = surprise.Reader(rating_scale=(train.value.min(), train.value.max()))
known = surprise.Dataset.load_from_df(train, reader).build_full_trainset()
similarity = {"name": "pearson_baseline", "user_based": known.n_users < known.n_items}
model = {
    "bias": surprise.BaselineOnly(verbose=False),
    "kNN": surprise.KNNBaseline(sim_options=similarity, verbose=False),
    "SVD": surprise.SVD(random_state=0),
    "SVD++": surprise.SVDpp(random_state=0, cache_ratings=True),
}[sys.argv[1]]
print(surprise.accuracy.rmse(model.fit(known).test(list(test.itertuples(index=False))), verbose=False))
"""
_TOO_SLOW = {
    ("ml-1m", "kNN"),
    ("ml-1m", "SVD++"),
    ("epinions", "kNN"),
    ("epinions", "SVD++"),
    ("simulated", "SVD++"),
    ("simulated", "kNN"),
}


def peers() -> Rows:
    """RMSE beside Surprise, and the share of ratings inside the 80% interval."""
    for name in [*FIXED_SPLITS, *WHOLE_FILES, "simulated"]:
        split = holdout(name)
        found = estimates(split)
        row = {"data": name, "learned-fusion": rmse(split, found), "bias": rmse(split, bias(split))}
        if "SIMFUSE_PEERS_PYTHON" in os.environ:
            for peer in "bias", "kNN", "SVD", "SVD++":
                row[f"Surprise {peer}"] = None if (name, peer) in _TOO_SLOW else peer_rmse(peer, split)
        yield row | {"covered": covered(split, found)}


def signals() -> Rows:
    """RMSE as the signals are added, with the weights learned afresh each time."""
    steps = "reweighed biases", "+ similar users", "+ similar items", "+ both", "+ joint"
    for kept, step in enumerate(steps, evidence.USER_VOTES):

        def fewer(*arguments, kept=kept):
            found = evidence.evidence_of(*arguments)
            found.signals[:, kept:] = 0
            return found

        with ExitStack() as stack:
            stack.enter_context(patch.object(rating_weights, "evidence_of", fewer))
            if step != steps[-1]:  # the joint estimate also moves the other signals' weights
                stack.enter_context(patch.object(evidence, "joint_estimates", _no_joint_estimates))
            yield {"signals": step} | {name: rmse(holdout(name)) for name in FIXED_SPLITS}


def times() -> Rows:
    """RMSE without and with each test pair's time, and the share of ratings inside the interval with it."""
    for name in "u1", "ml-latest-small", "movietweetings":
        split = holdout(name)
        scorer = fit(split.train)
        timed = scorer.estimate(split.histories, split.rows, split.items, split.times)
        errors = {"without": rmse(split, estimates(split, scorer)), "with": rmse(split, timed)}
        yield {"data": name} | errors | {"covered": covered(split, timed)}


def bounds() -> Rows:
    """RMSE with each bound lifted or tightened."""
    for module, name, value in [
        (rating_tables, "MOST_RATERS", rating_tables.MOST_RATERS),
        (rating_tables, "MOST_RATERS", 10_000),
        (joint, "LARGEST_CHUNK", 4096),
        (head_table, "LARGEST_HEAD", 1024),
    ]:
        with patch.object(module, name, value):
            yield {"bound": f"{name} = {value}", "ml-1m": rmse(holdout("ml-1m"))}


def histories() -> Rows:
    """A fifth of the users are unknown to the model, and reveal this many ratings: the mean of five draws."""
    for name in FIXED_SPLITS:
        ratings = holdout(name).train
        draws = [some_users(ratings, len(ratings.users) // 5, seed) for seed in range(5)]
        scorers = [fit(given_n(ratings, newcomers, 0, seed=0).train) for newcomers in draws]
        for given in 0, 1, 2, 5, 10, 20, 50:
            measured = []
            for newcomers, scorer in zip(draws, scorers, strict=True):
                split = given_n(ratings, newcomers, given, seed=0)
                found = estimates(split, scorer)
                errors = rmse(split, found), rmse(split, bias(split))
                measured.append([*errors, covered(split, found), np.mean(found.high - found.low)])
            columns = "learned-fusion", "bias", "covered", "width"
            yield {"data": name, "given": given} | dict(zip(columns, np.mean(measured, axis=0), strict=True))


def small() -> Rows:
    """Ten samples of `u1` at each size: the change in RMSE from `bias`."""
    ratings = holdout("u1").train
    for users in 3, 10, 30, 100:
        changes = []
        for seed in range(10):
            sample = ratings.subset(some_users(ratings, users, seed)[ratings.interactions.events.rows()])
            split = Holdout.of(sample, at_random(sample, 0.2, seed))
            changes.append(rmse(split) - rmse(split, bias(split)))
        yield {"users": users, "mean": float(np.mean(changes)), "worst": max(changes)}


def noise() -> Rows:
    """RMSE on clean test ratings, after uniformly random ones enter the training data."""
    random = np.random.default_rng(0)
    for name in FIXED_SPLITS:
        split = holdout(name)
        events = split.train.to_events()
        drawn = pl.Series(random.integers(1, 6, len(events)), dtype=pl.Float32)
        replaced = events.with_columns(
            value=drawn.zip_with(pl.Series(random.random(len(events)) < 0.1), events["value"])
        )
        copies = events.with_columns(user=-pl.col("user"), value=drawn).filter(pl.col("user") % 4 == 0)
        row = {"data": name, "clean bias": rmse(split, bias(split)), "clean": rmse(split)}
        for label, noisy in (
            ("10% replaced", replaced),
            ("25% more users, random", pl.concat([events, copies])),
        ):
            row[label] = rmse(Holdout(split.train.with_events(noisy), split.test))
        yield row


@cache
def holdout(name: str) -> Holdout:
    """The published split, or a random fifth."""
    folder = Path(os.environ["SIMFUSE_DATA"])
    if name in FIXED_SPLITS:
        return Holdout(*(sf.read(folder / path) for path in FIXED_SPLITS[name]))
    if name == "simulated":
        ratings = sf.read(generate(1_000_000))
    elif name == "jester":
        wide = pl.read_csv(folder / WHOLE_FILES[name][0], has_header=False, infer_schema=False)
        table = wide.head(_JESTER_USERS).to_numpy()[:, 1:].astype(float)
        users, items = np.nonzero(table != 99)
        ratings = sf.read(pl.DataFrame({"user": users, "item": items, "rating": table[users, items]}))
    else:
        path, options = WHOLE_FILES[name]
        ratings = sf.read(folder / path, **options)
    return Holdout.of(ratings, at_random(ratings, 0.2, seed=0))


class RatingsOnly(sf.LearnedFusion):
    """Skips the lists, which play no part in a predicted rating."""

    def learn(self, ratings):
        return {"rating": rating.learn(ratings, None)}


def fit(ratings: Ratings) -> Scorer:
    return Scorer.fit(RatingsOnly(), ratings)


def estimates(split: Holdout, scorer: Scorer | None = None) -> Estimates:
    return (scorer or fit(split.train)).estimate(split.histories, split.rows, split.items)


def bias(split: Holdout) -> Estimates:
    return estimates(split, Scorer.fit(sf.Baseline(), split.train))


def rmse(split: Holdout, found: Estimates | None = None) -> float:
    return float(np.sqrt(np.mean(((found or estimates(split)).value - split.values) ** 2)))


def covered(split: Holdout, found: Estimates) -> float:
    return float(np.mean((found.low <= split.values) & (split.values <= found.high)))


def peer_rmse(peer: str, split: Holdout) -> float:
    texts = []
    for side in split.train, split.test:
        rated = side.rated
        columns = {"user": side.users.take(rated.rows()), "item": side.items.take(rated.columns)}
        texts.append(pl.DataFrame(columns | {"value": rated.values}).write_csv())
    CACHE.mkdir(exist_ok=True)
    kept = CACHE / f"surprise-{zlib.crc32(''.join([peer, _PEER, *texts]).encode()):x}.json"
    if not kept.exists():
        paths = [CACHE / f"surprise-{side}.csv" for side in ("train", "test")]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        kept.write_bytes(
            subprocess.check_output([os.environ["SIMFUSE_PEERS_PYTHON"], "-c", _PEER, peer, *paths])
        )
    return json.loads(kept.read_text())


def _no_joint_estimates(tables, batch, residuals):
    return np.zeros(len(batch.items))


TABLES = peers, signals, times, bounds, histories, small, noise

if __name__ == "__main__":
    print_tables(*TABLES)

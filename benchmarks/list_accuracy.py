"""The default model's lists on public data: `python -m benchmarks.list_accuracy [TABLE ...]`.

SIMFUSE_DATA names the folder of data sets. SIMFUSE_PEERS_PYTHON names an interpreter that has implicit;
without it the peers' columns are left out. Their lists are kept in benchmarks/.cache.
"""

import os
import subprocess
import zlib
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import simfuse as sf
from benchmarks.generate import CACHE
from benchmarks.markdown import Rows, print_tables
from simfuse.arrays.top_lists import Eligible
from simfuse.data.ratings import Ratings
from simfuse.measures.metrics import list_metrics
from simfuse.measures.splits import Holdout, at_random, given_n, some_users
from simfuse.methods.learned_lists import ranking
from simfuse.methods.learned_lists.signals import joint_weights, together
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import blocks_of, map_blocks

N = 20
FIXED_SPLITS = "ml-1m", "ml-1m ratings", "gowalla"
WHOLE_FILES = {
    "ml-100k": "ml-100k/u.data",
    "ml-latest-small": "ml-latest-small/ratings.csv",
    "online-retail": "online-retail/online-retail.csv.gz",
    "bitcoin-otc": "bitcoin-otc/soc-sign-bitcoinotc.csv",
    "movietweetings": "movietweetings/ratings.dat",
    "book-crossing": "book-crossing/BX-Book-Ratings-slice.csv",
    "epinions": "epinions/ratings.tsv.gz",
}
_EPINIONS_USERS = 4000
_PEER = """
import sys, warnings, numpy, scipy.sparse, implicit
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
warnings.simplefilter("ignore")
name, source, target, n = sys.argv[1:]
clicks = scipy.sparse.csr_matrix(scipy.sparse.load_npz(source))
als = implicit.als.AlternatingLeastSquares(random_state=0)
model = {"cosine": CosineRecommender(), "BM25": BM25Recommender(), "ALS": als}[name]
model.fit(clicks, show_progress=False)
numpy.save(target, model.recommend(numpy.arange(clicks.shape[0]), clicks, N=int(n))[0])
"""


def peers() -> Rows:
    """Recall / nDCG at 20, and the gain in nDCG over the best of implicit's models."""
    for name in [*FIXED_SPLITS, *WHOLE_FILES]:
        split = holdout(name)
        ours = quality(split)
        row = {"data": name, "learned-fusion": both(ours), "popular": both(quality(split, popular(split)))}
        if "SIMFUSE_PEERS_PYTHON" in os.environ:
            theirs = {peer: judge(split, peer_lists(peer, split)) for peer in ("cosine", "BM25", "ALS")}
            row |= {peer: both(found) for peer, found in theirs.items()}
            row["gain"] = f"{ours[1] / max(found[1] for found in theirs.values()) - 1:+.0%}"
        yield row


def liking() -> Rows:
    """On ml-1m's ratings: nDCG at 20 on the 4s and 5s, and the share of the top-10 hits that were rated 1 or 2."""
    split = holdout("ml-1m ratings")
    test = sf.read(Path(os.environ["SIMFUSE_DATA"]) / "ml-1m/test.csv.gz").to_events()
    hits = sf.fit(split.train).recommend_all(10).join(test, on=["user", "item"])
    yield {"nDCG": quality(split)[1], "rated 1 or 2": float((hits["value"] <= 2).mean())}


def signals() -> Rows:
    """Recall / nDCG at 20 as the signals are added, with the weights learned afresh each time."""
    added = ["cosine", "conditional", "joint"]
    for place, name in enumerate(added):
        used = [signal for signal in ranking.SIGNALS if signal.name not in added[place + 1 :]]
        with patch.object(ranking, "SIGNALS", used):
            yield {"popular +": name} | {data: both(quality(holdout(data))) for data in FIXED_SPLITS}


def bounds() -> Rows:
    """Recall / nDCG at 20 with each bound lifted or tightened."""
    for module, name, value in [
        (together, "ITEMS_OF_A_USER", 10**6),
        (together, "ITEMS_OF_A_USER", 200),
        (together, "USERS_OF_AN_ITEM", 10**6),
        (together, "USERS_OF_AN_ITEM", 100),
        (joint_weights, "LARGEST_HEAD", 1024),
    ]:
        with patch.object(module, name, value):
            found = {data: both(quality(holdout(data))) for data in ("ml-1m", "gowalla")}
        yield {"bound": f"{name} = {value}"} | found


def histories() -> Rows:
    """nDCG at 20, learned-fusion / popular. A fifth of the users are unknown, and reveal this many items."""
    for name in "ml-1m", "gowalla", "movietweetings", "book-crossing":
        ratings = holdout(name).train
        newcomers = some_users(ratings, min(len(ratings.users) // 5, 2000), seed=0)
        splits = {given: given_n(ratings, newcomers, given, seed=0) for given in (0, 1, 2, 5, 10, 20)}
        scorers = fit(splits[0].train), popular(splits[0])
        yield {"data": name} | {
            str(given): both([quality(split, scorer)[1] for scorer in scorers])
            for given, split in splits.items()
        }


def small() -> Rows:
    """nDCG at 20, learned-fusion / popular: the mean of a hundred samples of this many users."""
    for name, sizes in ("ml-100k", (3, 10, 30, 100)), ("movietweetings", (100, 300, 1000)):
        ratings = holdout(name).train
        for users in sizes:
            found = []
            for seed in range(200, 300):
                sample = ratings.subset(some_users(ratings, users, seed)[ratings.interactions.events.rows()])
                split = Holdout.of(sample, at_random(sample, 0.2, seed))
                found.append([quality(split)[1], quality(split, popular(split))[1]])
            yield {"data": name, "users": users, "nDCG": both(np.mean(found, axis=0))}


def bots() -> Rows:
    """Recall / nDCG at 20 on ml-100k, after adding 100 simulated bots to its 943 users."""
    split = holdout("ml-100k")
    random = np.random.default_rng(0)
    for share in 0, 0.2, 0.5, 1:
        users, items = np.nonzero(random.random((100, len(split.train.items))) < share)
        clicks = pl.DataFrame({"user": -1 - users, "item": split.train.items.take(items), "value": 1.0})
        events = pl.concat([split.train.to_events(), clicks], how="vertical_relaxed")
        found = quality(Holdout(Ratings.from_events(events, "implicit"), split.test))
        yield {"items that a bot clicks": f"{share:.0%}", "learned-fusion": both(found)}


@cache
def holdout(name: str) -> Holdout:
    """The published split, or a random fifth. All but "ml-1m ratings" are read as plain clicks."""
    folder = Path(os.environ["SIMFUSE_DATA"])
    if name in FIXED_SPLITS:
        train, test = (sf.read(folder / name.split()[0] / f"{side}.csv.gz") for side in ("train", "test"))
        if name == "ml-1m ratings":
            return Holdout(train, test.subset(test.interactions.events.values >= 4))
        return Holdout(as_clicks(train), as_clicks(test))
    ratings = as_clicks(sf.read(folder / WHOLE_FILES[name]))
    if name == "epinions":
        ratings = ratings.subset(some_users(ratings, _EPINIONS_USERS, 0)[ratings.interactions.events.rows()])
    return Holdout.of(ratings, at_random(ratings, 0.2, seed=0))


def as_clicks(ratings: Ratings) -> Ratings:
    cells = ratings.cells
    pairs = {"user": ratings.users.take(cells.rows()), "item": ratings.items.take(cells.columns)}
    return Ratings.from_events(pl.DataFrame(pairs | {"value": 1.0}), "implicit")


class ListsOnly(sf.LearnedFusion):
    """Skips the predicted ratings, which play no part in a list's order."""

    def learn(self, ratings):
        return {"ranking": ranking.learn(ratings, None)}


def fit(ratings: Ratings) -> Scorer:
    return Scorer.fit(ListsOnly(), ratings)


def popular(split: Holdout) -> Scorer:
    return Scorer.fit(sf.Popular(), split.train)


def quality(split: Holdout, scorer: Scorer | None = None) -> list[float]:
    shared = scorer or fit(split.train), split.histories
    return judge(
        split, np.concatenate(list(map_blocks(_lists, shared, blocks_of(len(split.histories), 256))))
    )


def _lists(shared, block):
    scorer, asked = shared[0], shared[1].take(block)
    lists = scorer.lists(asked, Eligible(np.ones(asked.cells.width, bool), asked.cells), N)
    return np.where(lists.filled(), lists.items, -1)


def judge(split: Holdout, lists: np.ndarray) -> list[float]:
    """Mean recall and nDCG of a list for each test user. Items and users that training lacks count too."""
    stride = len(split.train.items) + 1
    wanted = split.rows.astype(np.int64) * stride + split.items
    rows, places = np.nonzero(np.isin(np.arange(len(lists))[:, None] * stride + lists, wanted) & (lists >= 0))
    found = list_metrics(rows, places + 1, split.test.rated.lengths(), N)
    return [float(found[metric].mean()) for metric in ("recall", "ndcg")]


def peer_lists(peer: str, split: Holdout) -> np.ndarray:
    """implicit has no answer for a user that it has not seen, so they get the popular list, as ours do."""
    from scipy import sparse

    cells = split.train.cells
    CACHE.mkdir(exist_ok=True)
    key = zlib.crc32(f"{peer}{_PEER}".encode() + cells.starts.tobytes() + cells.columns.tobytes())
    kept = CACHE / f"implicit-{key:x}.npy"
    if not kept.exists():
        source = CACHE / "implicit-clicks.npz"
        matrix = np.ones(len(cells.columns)), cells.columns.astype(np.int32), cells.starts.astype(np.int32)
        sparse.save_npz(source, sparse.csr_matrix(matrix, (cells.height, cells.width)), compressed=False)
        command = [os.environ["SIMFUSE_PEERS_PYTHON"], "-c", _PEER, peer, source, kept, str(N)]
        subprocess.run(command, check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    own = split.histories.own
    return np.where(own[:, None] >= 0, np.load(kept)[own], popular(split).summary.popular_order[:N])


def both(numbers) -> str:
    return " / ".join(f"{number:.4f}" for number in numbers)


if __name__ == "__main__":
    print_tables(peers, liking, signals, bounds, histories, small, bots)

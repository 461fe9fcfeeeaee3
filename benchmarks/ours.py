"""simfuse's side of each timing, through the public API. `theirs.py` has the peers'."""

from dataclasses import replace

import numpy as np
import polars as pl

import simfuse as sf

NEIGHBOURS = 100
LIKE_SIMILARIPY = f"item-knn:similarity=cosine,shrinkage=0,k={NEIGHBOURS},keep={NEIGHBOURS},center=none"
REQUESTS = 1000


def neighbours(path):
    ratings = _ratings(path)

    def work():
        table = sf.fit(replace(ratings), LIKE_SIMILARIPY).scorer.learned[
            "table"
        ]  # a copy has no transpose yet
        return lambda: np.bincount(table.rows(), table.values, table.height)

    return work


def neighbour_table(path, saved):
    """Saves the table that `lists` uses, for the peer."""
    from scipy import sparse

    table = sf.fit(_ratings(path, clicks=True), LIKE_SIMILARIPY).scorer.learned["listed_by"]
    parts = table.values, table.columns.astype(np.int32), table.starts.astype(np.int32)
    sparse.save_npz(saved, sparse.csr_matrix(parts, (table.width, table.width)), compressed=False)
    return saved


def lists(path):
    model = sf.fit(_ratings(path, clicks=True), LIKE_SIMILARIPY)

    def work():
        found = model.recommend_all()
        return lambda: _summed_scores(found, len(model.ratings.users))

    return work


def one_user(path, model, clicks):
    model = sf.fit(_ratings(path, clicks), model)
    users = np.random.default_rng(0).integers(len(model.ratings.users), size=REQUESTS).tolist()

    def work():
        found = [model.recommend(user) for user in users]
        return lambda: [one["score"][0] for one in found]

    return work


def fit_and_predict(path, model):
    ratings, stored = _ratings(path), np.load(path)
    pairs = pl.DataFrame({"user": stored["asked_user"], "item": stored["asked_item"]})
    return lambda: sf.fit(replace(ratings), model).predict(pairs)["prediction"].to_numpy()


def fit_and_list(path, model, clicks=True):
    ratings = _ratings(path, clicks)
    return lambda: len(sf.fit(replace(ratings), model).recommend_all())


def _ratings(path, clicks=False):
    stored = np.load(path)
    columns = ("user", "item") if clicks else ("user", "item", "rating")
    columns += ("time",) if "time" in stored else ()
    return sf.read(pl.DataFrame({column: stored[column] for column in columns}))


def _summed_scores(found, users):
    found = found.filter(source="model")
    return np.bincount(found["user"].to_numpy(), found["score"].to_numpy(), users)

"""The peers' side of each timing. It runs in their environment, so it imports nothing of simfuse.

Building a peer's own matrix or data set is not timed, just as reading is not timed for simfuse.
"""

import logging
import warnings

import numpy as np
from scipy import sparse

NEIGHBOURS = 100
REQUESTS = 1000

warnings.simplefilter("ignore")


def neighbours(path):
    by_item = _matrix(path).T.tocsr()

    def work():
        table = _similar(by_item)
        return lambda: _without_diagonal(table).sum(axis=1).A1

    return work


def lists(path, table):
    clicks, listed_by = _matrix(path, clicks=True), sparse.load_npz(table)

    def work():
        found = _top_ten(clicks, listed_by)
        return lambda: found.sum(axis=1)

    return work


def similaripy_fit_and_list(path):
    clicks = _matrix(path, clicks=True)
    return lambda: _top_ten(clicks, _similar(clicks.T.tocsr()).T.tocsr()).nnz


def implicit_one_user(path, model):
    clicks = _matrix(path, clicks=True)
    model = _implicit(model, clicks)
    users = np.random.default_rng(0).integers(clicks.shape[0], size=REQUESTS).tolist()

    def work():
        found = [model.recommend(user, clicks[user], N=10) for user in users]
        return lambda: [scores[0] for _, scores in found]

    return work


def implicit_fit_and_list(path, model):
    clicks = _matrix(path, clicks=True)
    return lambda: _implicit(model, clicks).recommend(np.arange(clicks.shape[0]), clicks, N=10)[0].size


def surprise_fit_and_predict(path, model):
    import pandas as pd
    import surprise

    stored = np.load(path)
    frame = pd.DataFrame({column: stored[column] for column in ("user", "item", "rating")})
    scale = frame["rating"].min(), frame["rating"].max()
    known = surprise.Dataset.load_from_df(frame, surprise.Reader(rating_scale=scale)).build_full_trainset()
    asked = [
        (*pair, 0) for pair in zip(stored["asked_user"].tolist(), stored["asked_item"].tolist(), strict=True)
    ]

    def work():
        if model.endswith("knn"):
            similarity = {"name": "cosine", "user_based": model == "user-knn"}
            method = surprise.KNNWithMeans(sim_options=similarity, verbose=False)
        else:
            method = surprise.SVD(random_state=0) if model == "SVD" else surprise.BaselineOnly(verbose=False)
        found = method.fit(known).test(asked)
        return lambda: [one.est for one in found]

    return work


def lenskit_fit_and_predict(path, model):
    import pandas as pd
    from lenskit import batch
    from lenskit.pipeline import predict_pipeline

    data, stored = _lenskit_data(path), np.load(path)
    asked = pd.DataFrame({"user_id": stored["asked_user"], "item_id": stored["asked_item"]})

    def work():
        pipeline = predict_pipeline(_lenskit_scorer(model, "explicit"), fallback=False)
        pipeline.train(data)
        return len(batch.predict(pipeline, asked, n_jobs=1))

    return work


def lenskit_fit_and_list(path, model):
    from lenskit import batch, topn_pipeline

    data = _lenskit_data(path)

    def work():
        pipeline = topn_pipeline(_lenskit_scorer(model, "implicit"))
        pipeline.train(data)
        return len(batch.recommend(pipeline, data.users.ids(), 10, n_jobs=1))

    return work


def _matrix(path, clicks=False):
    stored = np.load(path)
    values = np.ones_like(stored["rating"]) if clicks else stored["rating"]
    return sparse.csr_matrix((values, (stored["user"], stored["item"])))


def _similar(by_item):
    """One more than is wanted, since similaripy counts an item as its own neighbour."""
    import similaripy

    return similaripy.cosine(by_item, k=NEIGHBOURS + 1, verbose=False, format_output="csr")


def _top_ten(clicks, listed_by):
    import similaripy

    return similaripy.dot_product(
        clicks, listed_by, k=10, filter_cols=clicks, verbose=False, format_output="csr"
    )


def _without_diagonal(table):
    """Where over a hundred items tie at 1, an item may not be its own neighbour, so the largest entry goes."""
    table = sparse.csr_matrix(table)
    rows = np.repeat(np.arange(table.shape[0]), np.diff(table.indptr))
    order = np.lexsort((-table.data, table.indices != rows, rows))
    table.data[order[table.indptr[:-1][np.diff(table.indptr) > 0]]] = 0
    table.eliminate_zeros()
    return table


def _implicit(name, clicks):
    import implicit
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, "blas")  # as implicit asks: it runs threads of its own
    if name == "ALS":
        model = implicit.als.AlternatingLeastSquares(random_state=0)
    else:
        model = implicit.nearest_neighbours.CosineRecommender(K=NEIGHBOURS)
    model.fit(clicks, show_progress=False)
    return model


def _lenskit_data(path):
    import pandas as pd
    from lenskit.data import from_interactions_df
    from lenskit.logging import basic_logging

    basic_logging(logging.ERROR)
    stored = np.load(path)
    columns = {"user_id": stored["user"], "item_id": stored["item"], "rating": stored["rating"]}
    return from_interactions_df(pd.DataFrame(columns))


def _lenskit_scorer(name, feedback):
    from lenskit.basic import BiasScorer, PopScorer
    from lenskit.knn import ItemKNNScorer, UserKNNScorer

    return {
        "bias": BiasScorer(damping=5),
        "popular": PopScorer(),
        "item-knn": ItemKNNScorer(max_nbrs=30, save_nbrs=200, feedback=feedback),
        "user-knn": UserKNNScorer(max_nbrs=40, feedback=feedback),
    }[name]

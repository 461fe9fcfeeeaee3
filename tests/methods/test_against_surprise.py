"""The settings that docs/migrating.md lists give Surprise's predictions."""

import numpy as np
import polars as pl
import pytest

import simfuse as sf

surprise = pytest.importorskip("surprise")

K = 40


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("model", ["user-knn", "item-knn:keep=0"])
@pytest.mark.parametrize(
    ("peer", "center", "similarity"),
    [("KNNBasic", "none", "cosine"), ("KNNWithMeans", "mean", "cosine"), ("KNNWithMeans", "mean", "pearson")],
)
def test_u1(public_data, model, peer, center, similarity):
    train, test = public_data / "ml-100k/u1.base", public_data / "ml-100k/u1.test"
    user_based = model == "user-knn"
    trainset = surprise.Dataset.load_from_file(str(train), surprise.Reader("ml-100k")).build_full_trainset()
    theirs = getattr(surprise, peer)(
        K, sim_options={"name": similarity, "user_based": user_based}, verbose=False
    )
    theirs.fit(trainset)
    settings = {"similarity": similarity, "overlap": "shared", "shrinkage": 0, "k": K, "center": center}
    ours = sf.fit(train, model, **settings).predict(test).gather_every(5).filter(pl.col("source") == "model")

    compared = 0
    for user, item, prediction in ours["user", "item", "prediction"].rows():
        x, y = theirs.switch(trainset.to_inner_uid(str(user)), trainset.to_inner_iid(str(item)))
        ranked = np.sort(theirs.sim[x, [other for other, _ in theirs.yr[y]]])[::-1]
        if len(ranked) > K and ranked[K] > 0 and ranked[K - 1] - ranked[K] < 2e-7:
            continue  # a tie at the k-th neighbour
        assert prediction == pytest.approx(theirs.predict(str(user), str(item)).est, abs=1e-4)
        compared += 1
    assert compared > 3000

"""simfuse beside its peers, on the same work and all the cores: `python -m benchmarks.speed [TABLE ...]`.

SIMFUSE_DATA names the folder of data sets, and SIMFUSE_PEERS_PYTHON an interpreter that has the peers.
"""

import numpy as np

from benchmarks.contender import Timing, race
from benchmarks.datasets import arrays, in_order
from benchmarks.generate import CACHE
from benchmarks.markdown import Rows, print_tables, seconds
from benchmarks.ours import LIKE_SIMILARIPY, neighbour_table

ENGINE_SETS = "ml-1m", "gowalla", "epinions", "10M"
WIDTH_SETS = "ml-100k", "ml-1m", "jester", "epinions", "skewed"
LIKE_SURPRISE = "similarity=cosine,overlap=shared,shrinkage=0,k=40"
# LensKit takes many minutes on these.
_TOO_LARGE = {("epinions", "popular"), *((name, "user-knn") for name in ("epinions", "jester", "skewed"))}


def neighbours() -> Rows:
    """100 nearest items for every item, by cosine. Agreement is of each item's summed similarities."""
    for name in ENGINE_SETS:
        ours, theirs = race(("ours.neighbours", arrays(name)), ("theirs.neighbours", arrays(name)))
        yield {"data": name} | _ratio(ours, theirs, "similaripy") | _agreement(ours, theirs, 0.999)


def lists() -> Rows:
    """Top 10 for every user from those neighbours, on clicks. Agreement is of each user's summed scores."""
    for name in ENGINE_SETS:
        # Many items tie for the hundredth neighbour, so both sides start from simfuse's table.
        table = neighbour_table(arrays(name), str(CACHE / "neighbours.npz"))
        ours, theirs = race(("ours.lists", arrays(name)), ("theirs.lists", arrays(name), table))
        yield {"data": name} | _ratio(ours, theirs, "similaripy") | _agreement(ours, theirs, 0.999)


def one_user() -> Rows:
    """Top 10 for one user from `item-knn`, a thousand times. implicit's time includes slicing the user's row."""
    for name in ENGINE_SETS:
        path = arrays(name)
        ours, theirs = race(
            ("ours.one_user", path, LIKE_SIMILARIPY, True), ("theirs.implicit_one_user", path, "cosine")
        )
        yield {"data": name} | _ratio(ours, theirs, "implicit")


def predictions() -> Rows:
    """Fit on MovieLens 1M and predict 100,000 pairs, beside Surprise's `KNNWithMeans`."""
    for peer, models in {
        "item-knn": [f"item-knn:{LIKE_SURPRISE},keep=0", "item-knn", "sf2"],
        "user-knn": [f"user-knn:{LIKE_SURPRISE}", "user-knn"],
    }.items():
        jobs = [("ours.fit_and_predict", arrays("ml-1m"), model) for model in models]
        theirs, *timings = race(("theirs.surprise_fit_and_predict", arrays("ml-1m"), peer), *jobs)
        for model, ours in zip(models, timings, strict=True):
            same = LIKE_SURPRISE in model
            row = {"model": f"`{peer}`, set as Surprise" if same else f"`{model}`"} | _ratio(
                ours, theirs, "Surprise"
            )
            row["peak GB"] = f"{ours.gigabytes:.2f} against {theirs.gigabytes:.2f}"
            yield row | (_agreement(ours, theirs, 0.95) if same else {"agree": None})


def default() -> Rows:
    """The default model beside the peers' usual choice."""
    for name in WIDTH_SETS:
        path = arrays(name)
        for work, peer, ours, theirs in [
            ("fit, predict 100,000", "Surprise SVD", "fit_and_predict", ("surprise_fit_and_predict", "SVD")),
            ("fit on clicks, list for all", "implicit ALS", "fit_and_list", ("implicit_fit_and_list", "ALS")),
        ]:
            timings = race((f"ours.{ours}", path, None), (f"theirs.{theirs[0]}", path, theirs[1]))
            yield {"data": name, "work": work, "peer": peer} | _ratio(*timings, "peer's time")


def timed() -> Rows:
    """Fit on clicks in order and list for all, beside implicit's ALS, which ignores the order."""
    timings = race(
        ("ours.fit_and_list", in_order(), None), ("theirs.implicit_fit_and_list", in_order(), "ALS")
    )
    yield {"data": "ml-1m in order"} | _ratio(*timings, "implicit ALS")


def others() -> Rows:
    """The other models with their default settings, beside the fastest peer that has such a model."""
    rivals = {
        ("bias", "fit_and_predict"): ["surprise", "lenskit"],
        ("item-knn", "fit_and_predict"): ["lenskit"],
        ("user-knn", "fit_and_predict"): ["lenskit"],
        ("popular", "fit_and_list"): ["lenskit"],
        ("item-knn", "fit_and_list"): ["similaripy", "implicit"],
        ("user-knn", "fit_and_list"): ["lenskit"],
    }
    for name in WIDTH_SETS:
        for (model, work), peers in rivals.items():
            if (name, model) in _TOO_LARGE:
                continue
            jobs = [
                (f"theirs.{peer}_{work}", arrays(name), *[model] * (peer != "similaripy")) for peer in peers
            ]
            # The click peers keep a hundred neighbours an item, so simfuse is set to do the same.
            setting = LIKE_SIMILARIPY if "similaripy" in peers else model
            ours, *theirs = race((f"ours.{work}", arrays(name), setting), *jobs)
            best, peer = min(zip(theirs, peers, strict=True), key=lambda pair: pair[0].seconds)
            row = {"data": name, "model": f"`{model}`", "work": work.replace("_", " "), "peer": peer}
            yield row | _ratio(ours, best, "peer's time")


def _ratio(ours: Timing, theirs: Timing, peer: str) -> dict[str, str]:
    ratio = theirs.seconds / ours.seconds
    return {
        "simfuse": seconds(ours.seconds),
        peer: seconds(theirs.seconds),
        "ratio": f"{ratio:.{int(ratio < 20)}f}×",
    }


def _agreement(ours: Timing, theirs: Timing, least: float) -> dict[str, str]:
    share = np.isclose(ours.answer, theirs.answer.ravel(), rtol=1e-4, atol=1e-6).mean()
    assert share >= least, f"Only {share:.1%} of the answers agree, so the two sides did different work."
    return {"agree": f"{share:.1%}"}


if __name__ == "__main__":
    print_tables(neighbours, lists, one_user, predictions, default, timed, others)

"""The peers' side of `future_peers`. It runs in their own environment, and shares only files with simfuse.

python -m benchmarks.future_theirs PEER FOLDER

The folder holds settings.json and CSV files of user,item,time. The peer adds a CSV file of user,item,rank for each
kind of list, and report.json.
"""

import copy
import json
import logging
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

N = 10
PATIENCE = 20  # epochs without a better validation score
VALIDATION_USERS = 2000


def sasrec(folder: Path, seconds: float, threads: int, length: int, dropout: float) -> dict:
    """Trains until the time is up or validation stalls, and lists with the weights of the best epoch."""
    import pytorch_lightning as lightning
    import torch
    from rectools.dataset import Dataset
    from rectools.models import SASRecModel

    def dataset(events: pd.DataFrame) -> Dataset:
        columns = {"user_id": events["user"], "item_id": events["item"], "weight": 1.0}
        return Dataset.construct(
            pd.DataFrame(columns | {"datetime": pd.to_datetime(events["time"], unit="s")})
        )

    def lists(histories: Dataset, users: pd.Series) -> pd.DataFrame:
        found = model.recommend(
            users.to_numpy(), histories, N, filter_viewed=True, on_unsupported_targets="ignore"
        )
        return found.rename(columns={"user_id": "user", "item_id": "item"})[["user", "item", "rank"]]

    class Deadline(lightning.Callback):
        def on_train_batch_end(self, trainer, *_):
            trainer.should_stop = time.perf_counter() > started + seconds

    def trainer() -> lightning.Trainer:
        quiet = dict.fromkeys(
            ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
        )
        return lightning.Trainer(accelerator="cpu", callbacks=[Deadline()], **quiet)

    torch.set_num_threads(threads)
    lightning.seed_everything(0, verbose=False)
    train, validation = (pd.read_csv(folder / f"{name}.csv") for name in ("train", "validation"))
    validated = validation.sample(min(VALIDATION_USERS, len(validation)), random_state=0)
    started = time.perf_counter()
    training = dataset(train)
    model = SASRecModel(
        loss="softmax",
        n_factors=64,
        n_blocks=2,
        n_heads=2,
        session_max_len=length,
        dropout_rate=dropout,
        get_trainer_func=trainer,
    )
    scores, ends, best_weights = [], [], None
    while not scores or (ends[-1] < seconds and len(scores) - np.argmax(scores) <= PATIENCE):
        model.fit_partial(training, min_epochs=0, max_epochs=1)
        hits = lists(training, validated["user"]).merge(validated, on=["user", "item"])
        scores.append((1 / np.log2(hits["rank"] + 1)).sum() / len(validated))
        ends.append(time.perf_counter() - started)
        print(f"epoch {len(scores)}: {ends[-1]:.0f} s, validation nDCG {scores[-1]:.4f}", file=sys.stderr)
        if np.argmax(scores) == len(scores) - 1:
            best_weights = copy.deepcopy(model.torch_model.state_dict())
    model.torch_model.load_state_dict(best_weights)
    listing_started = time.perf_counter()
    found = lists(dataset(pd.concat([train, validation])), pd.read_csv(folder / "users.csv")["user"])
    listing = time.perf_counter() - listing_started
    found.to_csv(folder / "SASRec.new.csv", index=False)
    best, why = int(np.argmax(scores)), "the time limit" if ends[-1] >= seconds else "validation"
    return {
        "fit": ends[best],
        "lists": listing,
        "names": ["SASRec"],
        "note": f"{why} stopped it in epoch {len(scores)}, at {ends[-1]:.0f} s; timed up to its best, epoch {best + 1}",
    }


def tifu_knn(folder: Path, seconds: float, threads: int) -> dict:
    """Cornac's defaults, which are the paper's for Ta-Feng. It lists for users in turn until the time is up.

    Cornac's `score` averages the neighbours' vectors into one number, so that they do not affect a list. So the
    same neighbours also give a second kind of list, with the mean for each item that the paper describes.
    """
    from cornac.data import BasketDataset
    from cornac.models import TIFUKNN

    train = pd.read_csv(folder / "train.csv").sort_values(["user", "time"])
    started = time.perf_counter()
    train["basket"] = train.groupby(["user", "time"]).ngroup()
    # Cornac's `fit` takes each user's last basket for the one to predict, and leaves it out. So it is given twice.
    last = train[train["time"] == train.groupby("user")["time"].transform("max")]
    rows = pd.concat([train, last.assign(basket=-1 - last["basket"])])[["user", "basket", "item"]]
    data = BasketDataset.from_ubi(list(rows.itertuples(index=False)))
    model = TIFUKNN().fit(data)
    fitted = time.perf_counter()

    items, train["code"] = np.array(list(data.iid_map)), train["item"].map(data.iid_map)
    by_user = train.groupby("user")
    # Cornac scores every item 0 for a newcomer, and every new item alike. Popularity settles such ties.
    popularity = np.bincount(train["code"], minlength=len(items))
    found, users = {}, []
    for user in pd.read_csv(folder / "users.csv")["user"]:
        if users and time.perf_counter() > started + seconds:
            break
        own = neighbours = np.zeros(len(items))
        if user in data.uid_map:
            baskets = [basket.tolist() for _, basket in by_user.get_group(user).groupby("time")["code"]]
            own = model._compute_user_vector(baskets)
            nearest = model.tree.query(own, k=model.n_neighbors)[1]
            neighbours = model.user_vectors[nearest].mean(axis=0)
        paper_scores = model.alpha * own + (1 - model.alpha) * neighbours
        for name, scores in (("TIFU-KNN", own), ("TIFU-KNN as published", paper_scores)):
            order = np.lexsort((-popularity, -scores))
            for kind, top in (("all", order[:N]), ("new", order[own[order] == 0][:N])):
                rows = found.setdefault(f"{name}.{kind}.csv", [])
                rows += [(user, item, rank) for rank, item in enumerate(items[top], 1)]
        users.append(user)
    listing = time.perf_counter() - fitted
    for name, rows in found.items():
        pd.DataFrame(rows, columns=["user", "item", "rank"]).to_csv(folder / name, index=False)
    pd.DataFrame({"user": users}).to_csv(folder / "users.csv", index=False)
    note = f"listed for {len(users):,} users; Cornac searches on one thread, whatever it is given"
    return {
        "fit": fitted - started,
        "lists": listing,
        "names": ["TIFU-KNN", "TIFU-KNN as published"],
        "note": note,
    }


def main() -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    peer, folder = {"sasrec": sasrec, "tifu-knn": tifu_knn}[sys.argv[1]], Path(sys.argv[2])
    report = peer(folder, **json.loads((folder / "settings.json").read_text()))
    (folder / "report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main()

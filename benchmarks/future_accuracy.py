"""The default model's lists, judged on the future: `python -m benchmarks.future_accuracy [TABLE ...]`.

SIMFUSE_DATA names the folder of data sets. Everything goes through the public API, with default settings.
"""

import os
from pathlib import Path

import polars as pl

import simfuse as sf
from benchmarks.markdown import Rows, print_tables
from simfuse.measures.metrics import list_metrics
from simfuse.methods.frequency import OwnMostFrequent, RecentBestsellers

METHODS = {
    "learned-fusion": sf.LearnedFusion(),
    "recent bestsellers": RecentBestsellers(),
    "own most frequent": OwnMostFrequent(),
}
CUT_SETS = "online-retail", "ta-feng", "ml-latest-small", "ml-100k", "bitcoin-otc", "movietweetings"
SEQUENCE_SETS = "amazon-beauty", "ml-1m"
TRAINING_SHARE = 0.8


def soon() -> Rows:
    """nDCG at 10 on new items / on all items, for everyone who is active after a cut at 80% of the events."""
    for name in CUT_SETS:
        events = clicks(name)
        before = pl.col("time") <= events["time"].quantile(TRAINING_SHARE, "lower")
        train, future = events.filter(before), events.filter(~before)
        new = future.join(train, on=["user", "item"], how="anti")
        row = {"data": name}
        for label, method in METHODS.items():
            model = method.fit(train)
            found = [
                judge(model.recommend(wanted["user"].unique(), 10, include_seen=seen), wanted, 10)["ndcg"]
                for wanted, seen in ((new, False), (future, True))
            ]
            row[label] = both(*found)
        yield row


def next_item() -> Rows:
    """Recall / nDCG at 10 for each user's last event. The fit lacks their last two, and is told of the other."""
    for name in SEQUENCE_SETS:
        events = clicks(name).sort("user", "time")
        from_end = pl.int_range(pl.len()).reverse().over("user")
        row = {"data": name}
        for label, method in METHODS.items():
            model = method.fit(events.filter(from_end >= 2))
            model.update(events.filter(from_end == 1))
            lists = model.recommend_all(10, aim="next" if method.answers_aims else None)
            found = judge(lists, events.filter(from_end == 0), 10)
            row[label] = both(found["recall"], found["ndcg"])
        yield row


def visits() -> Rows:
    """Hit rate / MRR at 20 for an anonymous visit's next item, given as a context. Seen items are ranked too."""
    train = pl.read_csv(folder() / "diginetica/train.csv.gz").rename({"session": "user"})
    cases = pl.read_csv(folder() / "diginetica/test.csv.gz", schema_overrides={"context": pl.String})
    contexts = cases["context"].str.split(" ").cast(pl.List(pl.Int64)).to_list()
    row = {"data": "diginetica"}
    for label, method in METHODS.items():
        model = method.fit(train)
        items = [
            model.recommend(n=20, context=context, include_seen=True)["item"].to_list()
            for context in contexts
        ]
        lists = pl.DataFrame({"item": items}).with_row_index("user").explode("item")
        found = judge(lists, cases.with_row_index("user"), 20)
        row[label] = both(found["hit_rate"], found["mrr"])
    yield row


def folder() -> Path:
    return Path(os.environ["SIMFUSE_DATA"])


def clicks(name: str) -> pl.DataFrame:
    """The distinct rows of user, item and time. Returns and guests are left out, and ratings count as clicks."""
    if name == "online-retail":
        table = pl.read_csv(folder() / name / "online-retail.csv.gz", infer_schema=False)
        table = table.filter(pl.col("CustomerID").is_not_null(), pl.col("Quantity").cast(pl.Int64) > 0)
        table = table.select(
            user="CustomerID", item="StockCode", time=pl.col("InvoiceDate").str.to_datetime()
        )
        table = table.with_columns(
            pl.col("user").cast(pl.Float64).cast(pl.Int64), pl.col("time").dt.epoch("s")
        )
    elif name == "ta-feng":
        table = pl.read_csv(folder() / name / "orders.csv.gz")
        days = pl.col("TRANSACTION_DT").str.to_date("%m/%d/%Y")
        table = table.select(user="CUSTOMER_ID", item="PRODUCT_ID", time=days.dt.epoch("s"))
    else:
        file = {
            "amazon-beauty": "events.csv.gz",
            "ml-1m": "sequence.csv.gz",
            "ml-latest-small": "ratings.csv",
            "ml-100k": "u.data",
            "bitcoin-otc": "soc-sign-bitcoinotc.csv",
            "movietweetings": "ratings.dat",
        }[name]
        table = sf.read(folder() / name / file).to_events().select("user", "item", "time")
    return table.unique(maintain_order=True)


def judge(lists: pl.DataFrame, wanted: pl.DataFrame, n: int) -> dict[str, float]:
    """The mean of each measure over the users in `wanted`. Items that training lacks count too."""
    as_text = pl.col("user", "item").cast(pl.String)
    wanted = wanted.select(as_text).unique()
    users = wanted.group_by("user").len().with_row_index("row")
    ranked = lists.select(as_text, rank=pl.int_range(1, pl.len() + 1).over("user"))
    hits = ranked.join(wanted, on=["user", "item"]).join(users, on="user")
    rows, ranks, relevant = (
        column.cast(pl.Int64).to_numpy() for column in (hits["row"], hits["rank"], users["len"])
    )
    return {name: float(values.mean()) for name, values in list_metrics(rows, ranks, relevant, n).items()}


def both(first: float, second: float) -> str:
    return f"{first:.4f} / {second:.4f}"


if __name__ == "__main__":
    print_tables(soon, next_item, visits)

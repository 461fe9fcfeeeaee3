"""Similar items, new items and variety, through the public calls: `python -m benchmarks.storefront [TABLE ...]`.

SIMFUSE_DATA names the folder of data sets.
"""

import os
import re
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import simfuse as sf
from benchmarks.markdown import Rows, print_tables

_FEWEST_RATINGS = 10  # of a film and of its sequel
_SEQUEL_MARKS = r"[,:]? (2|ii|part ii|part 2)\b"
_TRAINING_SHARE = 0.8
_ALIKE = 5  # titles with the same first two words make a list monotonous


def sequels() -> Rows:
    """The share of films whose first sequel, found by title, is among their three most similar items."""
    for name in "ml-1m", "ml-latest-small":
        events, items = data(name)
        row = {"data": name, "films": len(first_sequels(events, items))}
        yield row | {model: sequel_share(events, items, model) for model in ("learned-fusion", "popular")}


def new_items() -> Rows:
    """nDCG at 10 in ranking a tenth of the items, which the model knows only by title and attributes."""
    for name in "online-retail", "ml-latest-small":
        yield {"data": name} | held_out_items(*data(name))


def variety() -> Rows:
    """Online Retail, cut at 80% of its time: lists with five titles of the same first two words, and nDCG at 10."""
    yield from varied_lists(*data("online-retail"))


def times() -> Rows:
    """The median milliseconds of one call on MovieLens 1M."""
    events, items = data("ml-1m")
    yield call_times(sf.fit(events, items=items), events)


@cache
def data(name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The events, and the catalogue."""
    folder = Path(os.environ["SIMFUSE_DATA"], name)
    if name == "online-retail":
        lines = pl.read_csv(folder / "online-retail.csv.gz", infer_schema=False).drop_nulls("CustomerID")
        bought = lines.filter(pl.col("Quantity").cast(int) > 0).rename({"StockCode": "item"})
        events = bought.select(user="CustomerID", item="item", time=pl.col("InvoiceDate").str.to_datetime())
        items = bought.group_by("item").agg(title=pl.col("Description").first())
        return events.unique(maintain_order=True), items
    paths = ("train.csv.gz", "movies.dat") if name == "ml-1m" else ("ratings.csv", "movies.csv")
    ratings = sf.read(folder / paths[0], items=folder / paths[1])
    items = ratings.catalogue.attributes.with_columns(item=ratings.catalogue.ids.values)
    return ratings.to_events().rename({"value": "rating"}), items


def first_sequels(events: pl.DataFrame, items: pl.DataFrame) -> dict[object, object]:
    """Each film's sequel: the first film whose title is its own, followed by 2, II or Part II."""
    known = events["item"].value_counts().filter(pl.col("count") >= _FEWEST_RATINGS)
    films = items.join(known, "item").sort("item")["item", "title"].rows()
    names = {item: re.sub(r"(, (the|an?))?( \(.*\))*$", "", title.lower()) for item, title in films}
    numbered = {item: name for item, name in names.items() if re.search(_SEQUEL_MARKS, name)}
    found = {}
    for film, name in names.items():
        for sequel, longer in numbered.items():
            if longer.startswith(name) and re.match(_SEQUEL_MARKS, longer[len(name) :]):
                found.setdefault(film, sequel)
    return found


def sequel_share(events: pl.DataFrame, items: pl.DataFrame, model: str) -> float:
    """`popular` has no similarity of its own, so it stands for the plain cosine."""
    wanted = first_sequels(events, items)
    listed = sf.fit(events, model, items=items).similar_items(list(wanted), n=3)
    return sum(wanted[film] == other for film, other in listed["item", "neighbour"].rows()) / len(wanted)


def held_out_items(events: pl.DataFrame, items: pl.DataFrame, seed: int = 0) -> dict[str, float]:
    held = events["item"].unique().sort().sample(fraction=0.1, seed=seed)
    is_held = pl.col("item").is_in(held.implode())
    train = events.filter(~is_held)
    test = events.filter(is_held).join(train, "user", "semi")
    lists = sf.fit(train, items=items).recommend_all(only=held.to_list())
    users = test["user"].unique().sort()
    drawn = [held.sample(min(10, len(held)), seed=place).to_list() for place in range(len(users))]
    shuffled = pl.DataFrame({"user": users, "item": drawn}).explode("item")
    shuffled = shuffled.with_columns(rank=pl.int_range(1, pl.len() + 1).over("user"))
    return {"nDCG": ndcg(lists, test), "by chance": ndcg(shuffled, test)}


def varied_lists(events: pl.DataFrame, items: pl.DataFrame) -> Rows:
    is_past = pl.col("time") <= pl.col("time").quantile(_TRAINING_SHARE, "lower")
    train = events.filter(is_past)
    test = events.filter(~is_past).join(train, "user", "semi").join(train, ["user", "item"], "anti")
    model = sf.fit(train, items=items.join(train, "item", "semi"))
    for amount in 0.0, 0.25, 0.5, 0.75:
        lists = model.recommend_all(variety=amount)
        opening = pl.col("title").str.extract_all(r"\S+").list.head(2).list.join(" ")
        most_alike = lists.group_by("user", opening).len().group_by("user").agg(pl.col("len").max())["len"]
        yield {"variety": amount, "monotonous": (most_alike >= _ALIKE).mean(), "nDCG": ndcg(lists, test)}


def call_times(model: sf.Model, events: pl.DataFrame, calls: int = 300) -> dict[str, float]:
    """Users are drawn evenly, and items by their popularity."""
    users = events["user"].unique().sort().sample(calls, with_replacement=True, seed=0)
    items = events["item"].sample(calls, with_replacement=True, seed=0)
    return {
        "list": _median_time(model.recommend, users),
        "list with variety": _median_time(lambda user: model.recommend(user, variety=0.5), users),
        "similar items": _median_time(model.similar_items, items),
    }


def ndcg(lists: pl.DataFrame, test: pl.DataFrame) -> float:
    """At 10, as the mean over the test's users."""
    ids = pl.col("user", "item").cast(pl.String).str.strip_suffix(".0")
    wanted = test.select(ids).unique()
    hits = lists.select(ids, "rank").join(wanted, ["user", "item"])
    gains = hits.group_by("user").agg(gain=(1 / (pl.col("rank") + 1).log(2)).sum())
    users = wanted.group_by("user").len().join(gains, "user", "left").fill_null(0)
    ideal = np.cumsum(1 / np.log2(np.arange(2, 12)))[np.minimum(users["len"].to_numpy(), 10) - 1]
    return float(np.mean(users["gain"].to_numpy() / ideal))


def _median_time(call: Callable[[object], object], arguments: pl.Series) -> float:
    spent = []
    for argument in arguments:
        start = time.perf_counter()
        call(argument)
        spent.append(time.perf_counter() - start)
    return 1e3 * float(np.median(spent))


if __name__ == "__main__":
    print_tables(sequels, new_items, variety, times)

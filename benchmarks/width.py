"""Every call and command, for every model, on data of every shape: `python -m benchmarks.width [TABLE ...]`."""

import os
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

import simfuse as sf
from benchmarks.datasets import arrays, csv, public
from benchmarks.generate import cached
from benchmarks.markdown import Rows, print_tables, seconds
from benchmarks.processes import simfuse
from simfuse.methods.registry import MODELS

SETS = os.environ.get("SIMFUSE_SETS", "ml-100k ml-1m ml-1m:text jester epinions skewed").split()
NAMES = os.environ.get("SIMFUSE_MODELS", " ".join(MODELS)).split()
_ENOUGH_SECONDS = 0.2


def calls() -> Rows:
    """Python calls. One user's calls are for an ordinary user, and on `skewed` for the one with 20,000 ratings."""
    for name in NAMES:
        _calls(sf.read(csv("5K")), name, "5K")  # loads the kernels
    for data in SETS:
        ratings = sf.read(_file(data))
        for name in NAMES:
            yield {"data": data, "model": f"`{name}`"} | _calls(ratings, name, data)


def commands() -> Rows:
    """Whole commands with the default model, from the start of the process to its end."""
    for data in SETS:
        with tempfile.TemporaryDirectory() as folder:
            ratings, model, pairs = sf.read(_file(data)), Path(folder, "m.simfuse"), Path(folder, "pairs.csv")
            _pairs(ratings, data).write_csv(pairs)
            user, item = (["--user", ratings.users[0]], ["--item", ratings.items[0]])
            asked = {
                "inspect": [_file(data)],
                "fit": [_file(data), "-o", model],
                "recommend": [model, *user],
                "recommend --all": [model],
                "predict": [model, pairs],
                "similar --all": [model],
                "audience": [model, *item],
                "explain": [model, *user, *item],
                "split": [_file(data), "-o", Path(folder, "split")],
                "evaluate": [_file(data)],
            }
            yield {"data": data} | {
                f"`{command}`": seconds(simfuse(*command.split(), *rest).seconds)
                for command, rest in asked.items()
            }


def startup() -> Rows:
    """Fixed costs. A first run has an empty kernel cache."""
    yield {"command": "`--help`", "time": seconds(median(simfuse("--help").seconds for _ in range(9)))}
    for label, data in ("MovieLens 100K", public("ml-100k/u.data")), ("10M, text ids", cached(10**7, True)):
        with tempfile.TemporaryDirectory() as folder:
            asked = "--user", 196 if "Movie" in label else "user-196"
            if "Movie" in label:
                for model in "learned-fusion", "sf2":
                    first = simfuse(
                        "recommend", data, *asked, "--model", model, NUMBA_CACHE_DIR=f"{folder}/k"
                    )
                    shutil.rmtree(f"{folder}/k")
                    yield {
                        "command": f"first `recommend` from {label}, `{model}`",
                        "time": seconds(first.seconds),
                    }
            simfuse("fit", data, "-o", model := Path(folder, "m.simfuse"))
            times = [simfuse("recommend", model, *asked).seconds for _ in range(5)]
            saved = f"`recommend` from a saved model of {label} ({model.stat().st_size / 1e6:.0f} MB)"
            yield {"command": saved, "time": seconds(median(times))}


def threads() -> Rows:
    """The gain from a second thread."""
    for data, name in [*(("ml-1m", name) for name in NAMES[:4]), ("10M", NAMES[0])]:
        ratings = sf.read(csv(data))
        pairs, model = _pairs(ratings, data), sf.fit(ratings, name)
        row = {"data": data, "model": f"`{name}`"}
        works = {"fit": partial(sf.fit, ratings, name), "predict": partial(model.predict, pairs)}
        for call, work in (works | {"list for all": model.recommend_all}).items():
            work()
            one, two = (_timed(partial(work, threads=count), 1.5) for count in (1, 2))
            row[call] = f"{one / two:.2f}× ({seconds(two)})"
        yield row


def _calls(ratings: sf.Ratings, name: str, data: str) -> dict[str, str]:
    started = time.perf_counter()
    model = sf.fit(ratings, name)
    fitted = time.perf_counter() - started
    lengths = ratings.cells.lengths()
    row = int(lengths.argmax() if data == "skewed" else np.argsort(lengths)[len(lengths) // 2])
    user, item = ratings.users[row], ratings.items[ratings.cells.column_counts().argmax()]
    some = ratings.users.values.sample(1000, with_replacement=True, seed=0)
    liked = ratings.items.take(ratings.cells.take(slice(row, row + 1)).columns[:10]).to_list()
    works = {
        "predict 100,000": partial(model.predict, _pairs(ratings, data)),
        "1,000 lists": partial(model.recommend, some),
        "one list": partial(model.recommend, user),
        "with `why`": partial(model.recommend, user, why=True),
        "a history": partial(model.recommend, history=liked),
        "explain": partial(model.explain, user, item),
        "similar item": partial(model.similar_items, item),
        "similar user": partial(model.similar_users, user),
        "audience": partial(model.audience, item),
    }
    return {"fit": seconds(fitted)} | {call: seconds(_timed(work)) for call, work in works.items()}


def _timed(work, enough: float = _ENOUGH_SECONDS) -> float:
    times = []
    while sum(times) < enough and len(times) < 50:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return median(times)


def _file(data: str) -> str:
    return csv(data.removesuffix(":text"), data.endswith(":text"))


def _pairs(ratings: sf.Ratings, data: str) -> pl.DataFrame:
    stored = np.load(arrays(data.removesuffix(":text")))
    users, items = stored["asked_user"], stored["asked_item"]
    known = (users < len(ratings.users)) & (items < len(ratings.items))
    pairs = pl.DataFrame({"user": users[known], "item": items[known]})
    return (
        pairs.select(user=pl.format("user-{}", "user"), item=pl.format("item-{}", "item"))
        if ":" in data
        else pairs
    )


if __name__ == "__main__":
    print_tables(calls, commands, startup, threads)

"""What each option of a list costs, against a plain list: `python -m benchmarks.options [TABLE ...]`.

It needs MovieLens 1M and Epinions under SIMFUSE_DATA. Times are of the processor, so a busy machine shifts them little.
"""

import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np

import simfuse as sf
from benchmarks.datasets import public
from benchmarks.markdown import print_tables, seconds
from tests.serve.harness import Server

CALLS = 600
CALLS_IN_A_TURN = 50  # over HTTP, where the server's time is counted in steps of 10 ms


def options_of(model, random):
    """Each option with a value, drawn afresh for each call so that no cache of answers could help."""

    def items(count):
        shares = model.scorer.summary.popularity
        drawn = random.choice(len(shares), min(count, len(shares)), replace=False, p=shares / shares.sum())
        return model.ratings.items.take(drawn).to_list()

    rules = {
        "where": {"where": ["genres!=Horror"]},
        "only, 50 items": {"only": items(50)},
        "exclude, 10 items": {"exclude": items(10)},
        "max_per": {"max_per": ["genres=3"]},
        "variety": {"variety": 0.5},
        "offset": {"offset": 10},
    }
    return {
        "plain": {},
        "why": {"why": True},
        "history, 5 items": {"history": items(5)},
        "history alone": {"history": items(5), "user": None},
        "context, 5 items": {"context": items(5)},
        "context alone": {"context": items(5), "user": None},
        "aim": {"aim": "next"},
        "again": {"kind": "again"},
        "trending": {"kind": "trending"},
        "include_seen": {"include_seen": True},
        **rules,
        "rules, variety and why": rules["where"] | rules["max_per"] | rules["variety"] | {"why": True},
        "similar": {"item": items(1)[0]},
        **{f"similar, {name}": {"item": items(1)[0]} | rule for name, rule in rules.items()},
    }


def requests_of(model, calls):
    """For each option, the fields of so many requests."""
    random, requests = np.random.default_rng(0), {}
    for row in random.integers(len(model.ratings.users), size=calls):
        for name, fields in options_of(model, random).items():
            person = {} if "item" in fields else {"user": model.ratings.users[row]}
            requests.setdefault(name, []).append(
                {k: v for k, v in (person | fields).items() if v is not None}
            )
    for fields in requests.values():  # or a user's first option would warm the caches for their others
        random.shuffle(fields)
    return requests


def in_python(model, calls):
    requests = requests_of(model, calls)
    times, random = {name: [] for name in requests}, np.random.default_rng(0)
    for call in range(calls):  # in shuffled turns, so that every option meets the same machine and caches
        for name in random.permutation(list(requests)):
            fields = requests[name][call]
            ask = model.similar_items if "item" in fields else model.recommend
            times[name].append(timed(partial(ask, **fields)))
    yield from against_plain({name: np.median(spent) for name, spent in times.items()})


def over_http(model, calls):
    requests = requests_of(model, calls)
    times = dict.fromkeys(requests, 0.0)
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.simfuse"))
        with Server(Path(folder, "state"), Path(folder, "model.simfuse")) as server:
            for fields in requests.values():
                send(server.http, fields[0])
            for turn in range(0, calls, CALLS_IN_A_TURN):
                for name, all_fields in requests.items():
                    before = sum(server.process.cpu_times()[:2])
                    for fields in all_fields[turn : turn + CALLS_IN_A_TURN]:
                        send(server.http, fields)
                    times[name] += (sum(server.process.cpu_times()[:2]) - before) / calls
    yield from against_plain(times)


def send(http, fields):
    path = "/similar" if "item" in fields else "/recommend"
    answer = http.post(path, json=fields) if "history" in fields else http.get(path, params=fields)
    answer.raise_for_status()


def with_contexts(model, calls):
    requests = requests_of(model, calls)
    for name in "plain", "context, 5 items", "context alone":
        spent = np.median([timed(partial(model.recommend, **fields)) for fields in requests[name]])
        yield {"Option": name, "Time": seconds(spent)}


def audiences(model, calls):
    """For items drawn by popularity, with how many of the first ten are those that scoring everyone finds."""
    random, ratings = np.random.default_rng(0), model.ratings
    users = ratings.users.take(random.integers(len(ratings.users), size=1000))
    items = ratings.items.take(random.choice(ratings.cells.columns, calls))
    model.recommend(users[:2]), model.audience(items[0])
    thousand_lists = timed(partial(model.recommend, users))
    spent = np.median([timed(partial(model.audience, item)) for item in items])
    found = [
        model.audience(item)["user"]
        .is_in(model.audience(item, len(ratings.users))["user"][:10].implode())
        .mean()
        for item in items[:3]
    ]
    yield {
        "Audience": seconds(spent),
        "1,000 lists in one batch": seconds(thousand_lists),
        "Found": np.mean(found),
    }


def timed(call):
    started = time.process_time()
    call()
    return time.process_time() - started


def against_plain(times):
    for name, spent in times.items():
        ratio = f"{spent / times['plain']:.2f}" if times["plain"] else None
        yield {"Option": name, "Time": seconds(spent), "Times a plain list": ratio}


@cache
def movielens():
    return sf.fit(public("ml-1m/train.csv.gz"), items=public("ml-1m/movies.dat"))


def python():
    """One list of ten on MovieLens 1M, in Python: the median"""
    return in_python(movielens(), CALLS)


def http():
    """The same over HTTP: the server's mean time for a request"""
    return over_http(movielens(), CALLS)


def context():
    """One list of ten on MovieLens 1M as clicks in order, in Python: the median of calls in a row"""
    return with_contexts(sf.fit(public("ml-1m/sequence.csv.gz")), CALLS)


def audience():
    """An item's audience on Epinions"""
    return audiences(sf.fit(public("epinions/ratings.tsv.gz")), 10)


if __name__ == "__main__":
    print_tables(python, http, context, audience)

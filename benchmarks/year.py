"""A simulated year of a shop's server, in minutes and on loopback: `python -m benchmarks.year [EVENTS]`.

Each period sends its share of the events, with merges and undos, and is killed while a batch is on its way.
The shop then exports nine in ten of those events, with their date alone, and the server reloads that while users
are deleted and lists are asked for. The server's data must then equal what was sent, pair by pair.
"""

import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import wraps
from pathlib import Path

import httpx2
import numpy as np
import polars as pl

from benchmarks.markdown import print_tables, seconds
from simfuse.serve.state.copies import exported
from tests.serve.harness import Server, holders_of, until

EVENTS = 5_000_000
PERIODS = 4
DAY = 86_400
BATCH = 10_000
ITEMS = 2000
EVENTS_A_USER = 50
VISIT = 10  # events in a row by one user
CHANGES = 10  # merges, undos and deletions of each kind in a period
LISTS = 300  # that are timed in a period
JSON = {"Content-Type": "application/json"}


class Shop:
    """Makes up the events, and knows what the server should hold."""

    def __init__(self, events, folder):
        self.random, self.folder = np.random.default_rng(0), folder
        self.users = max(events // EVENTS_A_USER, 20)
        self.start = (time.time() // DAY - 400) * DAY
        folder.mkdir()
        self.truth = self.events(max(events // 100, 200), 0, 30)
        self.export(self.truth, 0)

    def events(self, count, first_day, days):
        users = self.random.integers(self.users, size=count // VISIT + 1).repeat(VISIT)[:count]
        # Each user favours a stretch of the catalogue.
        items = (users % 20 * ITEMS // 20 + self.random.zipf(1.3, count)) % ITEMS
        times = self.start + DAY * first_day + np.sort(self.random.integers(int(DAY * days), size=count))
        frame = pl.DataFrame({"user": users, "item": items, "time": times.astype(np.int64)})
        return frame.with_columns(
            user=pl.format("user-{}!", "user"),
            item=pl.col("item").cast(pl.String),
            quantity=self.random.integers(1, 4, count),
        )

    def export(self, events, number):
        dated = events.with_columns(time=pl.from_epoch("time").dt.date())
        dated.write_parquet(self.folder / f"orders-{number:02}.parquet")

    def some(self):
        return self.truth[self.random.integers(len(self.truth), size=CHANGES)]

    def merge_and_undo(self, http):
        for visitor, account in zip(self.some()["user"], self.some()["user"], strict=True):
            if visitor != account:
                http.post(f"/users/{visitor}/merge", json={"into": account}).raise_for_status()
                self.truth = self.truth.with_columns(pl.col("user").replace(visitor, account))
        pairs = self.some().select("user", "item")
        for user, item in pairs.rows():
            http.post(f"/users/{user}/undo", json={"item": item}).raise_for_status()
        self.truth = self.truth.join(pairs, ["user", "item"], "anti")

    def delete(self, http):
        users = self.some()["user"].to_list()[: self.users // 20]
        for user in users:
            http.delete(f"/users/{user}").raise_for_status()
        self.truth = self.truth.filter(~pl.col("user").is_in(users))
        return users

    def latencies(self, http, count):
        for user in self.random.integers(self.users, size=count):
            started = time.perf_counter()
            http.get("/recommend", params={"user": f"user-{user}!"}).raise_for_status()
            yield time.perf_counter() - started

    def check(self, state):
        held = exported(state).select(
            pl.col("user", "item").cast(pl.String), pl.col("quantity").cast(pl.Int64)
        )
        both = pl.concat([held, self.truth.select("user", "item", -pl.col("quantity"))])
        wrong = both.group_by("user", "item").sum().filter(pl.col("quantity") != 0)
        assert wrong.is_empty(), f"lost (-) or doubled (+): {wrong}"


def send(http, batch):
    return http.post("/events", content=batch.write_json(), headers=JSON).raise_for_status()


def send_and_kill(server, events, period):
    """Gives the last batch, which may or may not have been stored. It has ids, so it can be sent again."""
    *batches, last = events.iter_slices(min(BATCH, len(events) // 2))
    last = last.with_columns(id=pl.format(f"{period}/{{}}", pl.int_range(pl.len())))
    started = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda batch: send(server.http, batch), batches))
        took = time.perf_counter() - started
        in_flight = pool.submit(send, server.http, last)
        time.sleep(took / len(batches) * (0.5 + period / PERIODS))
        server.kill()
        with suppress(httpx2.TransportError):
            in_flight.result()
    return last, (len(events) - len(last)) / took


def year(events=EVENTS, periods=PERIODS):
    """A simulated year. After each period, nothing is lost or doubled, and the deleted are off the disk."""
    with tempfile.TemporaryDirectory() as folder:
        state, shop, days = Path(folder, "state"), Shop(events, Path(folder, "orders")), 365 / periods
        command = [state, shop.folder, "--refit-after", 0]
        server = Server(*command)
        try:
            for period in range(1, periods + 1):
                sent = shop.events(events // periods, 30 + days * (period - 1), days)
                with server:
                    in_doubt, rate = send_and_kill(server, sent, period)
                started = time.perf_counter()
                server = Server(*command)
                server.http.get("/recommend").raise_for_status()
                restart = time.perf_counter() - started
                send(server.http, in_doubt)
                shop.truth = pl.concat([shop.truth, sent])
                shop.merge_and_undo(server.http)

                shop.export(sent.filter(shop.random.random(len(sent)) < 0.9), period)
                started = time.perf_counter()
                with ThreadPoolExecutor(1) as pool:
                    reloading = pool.submit(server.http.post, "/reload")
                    until(lambda: server.health()["refitting"] or reloading.done())  # noqa: B023
                    deleted, during = shop.delete(server.http), []
                    while not reloading.done():
                        during += shop.latencies(server.http, 1)
                        time.sleep(0.02)
                    reloading.result().raise_for_status()
                reload = time.perf_counter() - started
                assert server.settled()["pending_erasures"] == 0
                assert holders_of(deleted[0], state) == []
                after = sorted(shop.latencies(server.http, min(LISTS, events // 10)))
                shop.check(state)
                yield {
                    "events so far": f"{period * len(sent):,}",
                    "events/s": f"{rate:,.0f}",
                    "restart after a kill": seconds(restart),
                    "reload": seconds(reload),
                    "list, p50": seconds(statistics.median(after)),
                    "p99": seconds(after[len(after) * 99 // 100]),
                    "slowest during the reload": seconds(max(during, default=0)),
                }
        finally:
            server.stop()


if __name__ == "__main__":
    size = int(sys.argv.pop()) if len(sys.argv) > 1 else EVENTS
    print_tables(wraps(year)(lambda: year(size)))

"""A real server on a free loopback port, and the loads that the tests and the benchmark put on it."""

import os
import random
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx2
import psutil

from simfuse.serve.state.copies import exported

PATIENCE = 300  # seconds: a first run compiles, and the machine may be busy


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


class Server:
    def __init__(self, state, *arguments, key=None, cwd=None):
        self.state = Path(state)
        command = [sys.executable, "-m", "simfuse", "serve", "--port", "0", "--state", state, *arguments]
        environment = os.environ | {"SIMFUSE_API_KEY": key or ""}
        self.process = psutil.Popen(
            map(str, command), stderr=subprocess.PIPE, env=environment, cwd=cwd, text=True
        )
        self.said = ""
        while not (address := re.search(r"Serving on (\S+),", self.said)):
            line = self.process.stderr.readline()
            assert line, self.said
            self.said += line
        self._rest = ThreadPoolExecutor(1).submit(self.process.stderr.read)
        self.url = address[1]
        self.http = self.client(headers={"Authorization": f"Bearer {key}"} if key else {})

    def client(self, **options):
        return httpx2.Client(base_url=self.url, timeout=PATIENCE, trust_env=False, verify=False, **options)

    def health(self):
        return self.http.get("/health").json()

    def settled(self):
        """The health once no refit is waiting or running."""
        return until(lambda: not (health := self.health())["refitting"] and health)

    def workers_ready(self):
        """How many processes have started their event loop. Linux only."""
        processes = [self.process, *self.process.children()]
        return sum("uvloop" in Path(f"/proc/{one.pid}/maps").read_text() for one in processes)

    def memory(self):
        """Resident bytes of the first worker."""
        return self.process.memory_info().rss

    def kill(self):
        """kill -9 for the first process alone. Gives the others, which must end by themselves."""
        children = self.process.children(recursive=True)
        self.process.kill()
        self.process.wait()
        return children

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        if self.http.is_closed:
            return
        self.http.close()
        with suppress(psutil.NoSuchProcess):
            self.process.terminate()
        self.code = self.process.wait(PATIENCE)
        self.said += self._rest.result(PATIENCE)  # which ends when every child has
        self.process.stderr.close()


def holders_of(text, folder):
    """The files that hold this text anywhere in their bytes."""
    return [
        path.name for path in Path(folder).rglob("*") if path.is_file() and text.encode() in path.read_bytes()
    ]


def survive_kills(state, source, rounds, *arguments):
    """Kills a server of clicks during writes and refits. Gives the number of events that it acknowledged."""
    chance, acknowledged, in_doubt = random.Random(0), set(), []

    def batch(name):
        return [{"user": name, "item": item, "id": f"{name}/{item}"} for item in (1, 2, 3)]

    def write(server, writer):
        with server.client() as http:
            for number in range(100_000):
                name = f"writer-{writer}-{number}"
                try:
                    assert http.post("/events", json=batch(name)).status_code == 200
                except httpx2.TransportError:
                    in_doubt.append(name)
                    return
                acknowledged.add(name)
                time.sleep(0.02)

    def totals():
        written = exported(state).cast({"user": str}).rows()
        return Counter(row[0] for row in written if row[0].startswith("writer-"))

    for round_ in range(rounds):
        with Server(state, source, "--refit-after", 30, *arguments) as server, ThreadPoolExecutor(3) as pool:
            for name in in_doubt:  # as a client would, having had no answer
                assert server.http.post("/events", json=batch(name)).json()["accepted"] in (0, 3)
                acknowledged.add(name)
            in_doubt.clear()
            generation = server.health()["generation"]
            writers = [pool.submit(write, server, f"{round_}-{writer}") for writer in range(3)]
            try:
                until(lambda: server.health()["refitting"])
                if round_ % 3 == 0:  # while a generation is being written, or just after
                    files = set((state / "generations").iterdir())
                    while set((state / "generations").iterdir()) == files:
                        assert server.health()["generation"] >= generation
                else:
                    time.sleep(chance.uniform(0.1, 3))
            finally:
                server.kill()
            for writer in writers:
                writer.result()
        counts = totals()
        assert acknowledged <= counts.keys() <= acknowledged | set(in_doubt)
        assert set(counts.values()) == {3}
    return 3 * len(acknowledged)


def mix(server, clients, steps, items, seed=0):
    """Clients read, write and read their own writes while a refit swaps the model. Gives the number of requests."""
    generation = server.health()["generation"]

    def client(number):
        chance, requests = random.Random(f"{seed}-{number}"), 0
        # A new connection each time, so that a read may meet another worker than its write did.
        with server.client(headers={"Connection": "close"}) as http:
            for step in range(100 * steps):
                if step >= steps:
                    if http.get("/health").json()["generation"] > generation:
                        return requests
                    time.sleep(1)
                user, (item, other) = f"client-{number:02}", chance.sample(items, 2)
                rating = chance.randint(1, 5)
                answers = [
                    http.post("/events", json=[{"user": user, "item": item, "rating": rating}]),
                    http.get(f"/users/{user}", params={"n": 1000}),
                    http.get("/recommend", params={"user": user}),
                    chance.choice(
                        [
                            lambda: http.get("/predict", params={"user": user, "item": other}),  # noqa: B023
                            lambda: http.get("/explain", params={"user": user, "item": other}),  # noqa: B023
                            lambda: http.get("/similar", params={"item": other}),  # noqa: B023
                            lambda: http.post("/recommend", json={"history": [other]}),  # noqa: B023
                        ]
                    )(),
                    *([http.post("/refit")] if (number, step) == (0, 0) else []),
                ]
                assert all(answer.is_success for answer in answers), [answer.text[:200] for answer in answers]
                seen, listed = (
                    {row["item"]: row for row in answer.json()["items"]} for answer in answers[1:3]
                )
                assert seen[str(item)]["rating"] == rating
                assert not seen.keys() & listed.keys()
                requests += len(answers)
        raise AssertionError("the refit never ended")

    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(client, range(clients)))

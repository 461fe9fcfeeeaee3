"""The server under load, on loopback: `python -m benchmarks.serving [speed] [options] [kills] [soak]`.

`speed` and `options` need wrk and MovieLens 1M under SIMFUSE_DATA, and `speed` needs LensKit in
the interpreter SIMFUSE_PEERS_PYTHON.
"""

import json
import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx2

import simfuse as sf
from benchmarks.markdown import print_tables
from tests import samples
from tests.serve.harness import PATIENCE, Server, mix, survive_kills, until

SECONDS = 5
CONNECTIONS = 32
USERS = 6040
KILLS = 20
REFITS = 10
CLIENTS, STEPS = 32, 25
SERVERS = [("learned-fusion", 1), ("learned-fusion", 2), ("item-knn", 1)]  # and their workers
OPTIONS = ["why=true", "context=1&context=2", "where=genres=Comedy", "variety=0.5"]

# wrk has no fixed rate, so each connection pauses for an exponential time, which makes arrivals random.
SCRIPT = """
function request() return wrk.format("GET", "/recommend?n=10&" .. OPTION .. "user=" .. math.random(USERS)) end
if PAUSE > 0 then function delay() return math.floor(0.5 - PAUSE * math.log(1 - math.random())) end end
function done(summary, latency)
  local errors = 0
  for _, count in pairs(summary.errors) do errors = errors + count end
  print(string.format('{"rate": %f, "p50": %f, "p99": %f, "errors": %d}', summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, errors))
end
"""


def load(url, rate=None, option=None):
    """Requests a second and milliseconds of latency: flat out, or at about `rate`."""
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        pause = 1000 * CONNECTIONS / rate - 1 if rate else 0
        query = f"{option}&" if option else ""
        print(f"USERS, PAUSE, OPTION = {USERS}, {pause}, '{query}'", SCRIPT, file=script, flush=True)
        command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}s", "-s", script.name, url]
        result = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    assert result["errors"] == 0
    return result


@contextmanager
def lenskit(data):
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as listener:
        wrapper = Path(__file__).with_name("serving_lenskit.py")
        command = [os.environ["SIMFUSE_PEERS_PYTHON"], "-P", wrapper, data, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                process.terminate()


def measured(name, url, baseline=None):
    listed = httpx2.get(f"{url}/recommend?user=1", timeout=PATIENCE, trust_env=False).json()["items"]
    assert len(listed) == 10
    most = load(url)["rate"]
    half = load(url, most / 2)
    return {
        "server": name,
        "requests/s": round(most),
        "ratio": f"{most / (baseline or most):.1f}",
        "half load, requests/s": round(half["rate"]),
        "p50, ms": f"{half['p50']:.1f}",
        "p99, ms": f"{half['p99']:.1f}",
    }


@contextmanager
def serving(model, workers):
    data = movielens()
    arguments = [data, "--items", data.with_name("movies.dat"), "--model", model, "--workers", workers]
    with tempfile.TemporaryDirectory() as state, Server(state, *arguments) as server:
        until(lambda: server.workers_ready() == workers)
        yield server.url


def movielens():
    return Path(os.environ["SIMFUSE_DATA"], "ml-1m", "train.csv.gz")


def speed():
    """Top 10 for random users of MovieLens 1M. The target is 3 times LensKit, with p99 under 10 ms at half load."""
    with lenskit(movielens()) as url:
        yield (peer := measured("LensKit item-kNN", url))
    for model, workers in SERVERS:
        with serving(model, workers) as url:
            yield measured(f"{model}, --workers {workers}", url, peer["requests/s"])


def options():
    """The same with one option, on one worker of the default model. The target is at most twice a plain list."""
    with serving("learned-fusion", 1) as url:
        plain = load(url)["rate"]
        for option in OPTIONS:
            rate = load(url, option=option)["rate"]
            yield {
                "option": f"`{option}`",
                "requests/s": round(rate),
                "times a plain list": f"{plain / rate:.1f}",
            }


def kills():
    """kill -9 during writes and refits. Each round checks that every acknowledged event is there exactly once."""
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "clicks.simfuse")
        sf.fit(samples.films(clicks=True)).save(model)
        found = survive_kills(Path(folder, "state"), model, KILLS)
        yield {"kills": KILLS, "acknowledged events, all found once": found}


def soak():
    """32 clients mix reads and writes, with a refit in each round. Any error stops it."""
    with tempfile.TemporaryDirectory() as state, Server(state, samples.EXAMPLES / "films.csv") as server:
        requests = 0
        for number in range(1, REFITS + 1):
            requests += mix(server, CLIENTS, STEPS, range(1, 61), seed=number)
            yield {"refits": number, "requests": requests, "resident MB": round(server.memory() / 1e6)}


if __name__ == "__main__":
    print_tables(speed, options, kills, soak)

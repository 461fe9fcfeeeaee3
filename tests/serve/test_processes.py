"""Real servers, on loopback."""

import resource
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import simfuse as sf
from simfuse.serve.state.copies import exported
from tests import samples
from tests.serve.harness import PATIENCE, Server, holders_of, mix, survive_kills, until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and /proc")


def test_acknowledged_events_survive_kill_9_exactly_once(state, tmp_path):
    sf.fit(samples.films(clicks=True), "item-knn").save(tmp_path / "clicks")
    assert survive_kills(state, tmp_path / "clicks", 3) >= 30


@linux_only
def test_two_workers_under_mixed_load_then_erase_then_die_together(state, films, run):
    with Server(state, films, "--workers", 2) as server:
        [other] = until(lambda: [one for one in server.process.children() if _maps(one, state)])
        assert not _maps(server.process, films.parent)
        assert "Another server" in run("serve", "--state", state, "--port", 0).err
        assert mix(server, 32, 2, range(1, 61)) > 32 * 8
        server.http.delete("/users/client-31")
        assert "refit_error" not in server.settled()
        assert holders_of("client-31", state) == []

        server.http.post("/refit")
        until(
            lambda: len(server.process.children()) == 3
        )  # the other worker, the refit, and Python's tracker
        children = server.kill()
        assert other in children
        until(lambda: not any(map(_is_running, children)))


def _maps(process, folder):
    return str(folder) in Path(f"/proc/{process.pid}/maps").read_text()


def _is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@linux_only
def test_a_full_disk_gives_errors_and_no_false_acknowledgement(state, films):
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    with Server(state, films, "--refit-after", 0) as server:
        server.process.rlimit(resource.RLIMIT_FSIZE, (150_000, unlimited[1]))  # no file may grow past this
        batches = [
            [{"user": f"new-{n}", "item": item, "id": f"{n}/{item}"} for item in range(50)] for n in range(30)
        ]
        statuses = [server.http.post("/events", json=batch).status_code for batch in batches]
        assert set(statuses) == {200, 507}
        assert server.http.get("/recommend?user=42").status_code == 200
        written = (
            exported(state).filter(user=f"new-{statuses.index(507)}"),
            exported(state).drop_nulls("rating"),
        )
        assert len(written[0]) == 0
        assert len(exported(state)) - len(written[1]) == 50 * statuses.count(200)

        server.process.rlimit(resource.RLIMIT_FSIZE, unlimited)
        again = [server.http.post("/events", json=batch).json()["accepted"] for batch in batches]
        assert again == [0 if status == 200 else 50 for status in statuses]
    assert server.code == 0


OWN_METHOD = """
import pathlib, time
import simfuse

class Moody(simfuse.Method):
    def learn(self, ratings):
        if pathlib.Path("fail").exists():
            raise simfuse.SimfuseError("Not today.")
        return {}

    def trace(self, *arguments):
        while pathlib.Path("stall").exists():
            pathlib.Path("stalled").touch()
            time.sleep(0.01)
        return super().trace(*arguments)
"""


def test_an_empty_start_refits_unasked_and_outlives_slow_requests_and_failed_refits(state, tmp_path):
    (tmp_path / "own.py").write_text(OWN_METHOD)
    with Server(state, "--model", "own.Moody", cwd=tmp_path) as server, ThreadPoolExecutor(1) as pool:
        server.http.post("/events", json=[{"user": "ann", "item": "x", "rating": 4}])
        until(lambda: server.http.get("/recommend").json()["items"])
        before = server.settled()

        (tmp_path / "stall").touch()
        slow = pool.submit(server.http.get, "/explain?user=bob&item=x")
        until((tmp_path / "stalled").exists)
        assert server.http.get("/recommend?user=bob").json()["items"][0]["item"] == "x"
        assert not slow.done()
        (tmp_path / "stall").unlink()
        assert slow.result().status_code == 200

        (tmp_path / "fail").touch()
        server.http.post("/refit")
        assert server.settled() == before | {"refit_error": "Not today."}
        assert server.http.get("/recommend?user=bob").json()["items"][0]["item"] == "x"


def test_a_start_that_cannot_work_says_why_and_leaves_nothing(run, state, monkeypatch):
    monkeypatch.delenv("SIMFUSE_API_KEY", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, hint in [
            (["--port", taken.getsockname()[1]], "another --port"),
            (["--host", "0.0.0.0"], "SIMFUSE_API_KEY"),
            (["--scale", "5"], "as in 1,5"),
            (["absent.simfuse"], "no file"),
        ]:
            finished = run("serve", "--state", state, *arguments)
            assert (finished.code, hint in finished.err) == (2, True)
    assert not state.exists()


STALLS_AT_THE_START = """
import ctypes, pathlib, time
import simfuse

def stall():
    pathlib.Path("fitting").touch()
    time.sleep(300)

class Slow(simfuse.Method):
    def learn(self, ratings):
        {}
        time.sleep(300)
"""


@pytest.mark.parametrize("stall", ["stall()", "ctypes.CFUNCTYPE(None)(stall)()"])  # C drops an exception
def test_sigterm_during_the_start_is_handled_as_a_containers_first_process_needs(state, tmp_path, stall):
    (tmp_path / "own.py").write_text(STALLS_AT_THE_START.format(stall))
    command = [
        sys.executable,
        "-m",
        "simfuse",
        "serve",
        samples.EXAMPLES / "films.csv",
        "--model",
        "own.Slow",
    ]
    with subprocess.Popen([*command, "--port", "0", "--state", state], cwd=tmp_path) as server:
        try:
            until((tmp_path / "fitting").exists)
        finally:
            server.terminate()
        assert server.wait(PATIENCE) == 128 + signal.SIGTERM  # without a handler, it would be -SIGTERM


def test_schemathesis_finds_no_server_error(state, films, tmp_path):
    with Server(state, films, "--refit-after", 0) as server:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", "--seed=0"]
        command += ["--checks=not_a_server_error,response_schema_conformance", "--phases=fuzzing", "-n", "15"]
        command += ["--exclude-path=/reload"]
        finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        paths = server.http.get("/openapi.json").json()["paths"]
        # Each reload would start a process only to find the same file.
        assert f"Tested: {sum(map(len, paths.values())) - 1}" in finished.stdout


def test_a_server_stops_cleanly_as_soon_as_it_says_that_it_serves(tmp_path):
    server = Server(tmp_path / "state")
    server.stop()
    assert server.code == 0

from functools import partial

import pytest
from fastapi.testclient import TestClient

import simfuse as sf
from simfuse.cli.flags import Fitting
from simfuse.cli.origin import Origin
from simfuse.data.options import ReadOptions
from simfuse.serve.app import create_app
from simfuse.serve.live import Live
from simfuse.serve.prometheus import NUMBERS_PER_WORKER, Metrics
from simfuse.serve.state.folder import owning
from simfuse.serve.state.refits import PROCESSES, refit
from tests.samples import EXAMPLES


@pytest.fixture(scope="session")
def films(tmp_path_factory):
    """The default model of the example, saved."""
    path = tmp_path_factory.mktemp("models") / "films.simfuse"
    sf.fit(EXAMPLES / "films.csv", items=EXAMPLES / "film-titles.csv").save(path)
    return path


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def start(state):
    """Starts a server's application in this process, on `state`.

    Its `refit()` and `reload()` stand in for the subprocess.
    """

    def start(source=None, model=None, scale=None, key=None, **reading):
        origin = Origin(source and str(source), Fitting(model), ReadOptions.of(**reading), scale)
        with owning(state) as owned:
            origin.prepare(owned)
        live = Live(state, Metrics(PROCESSES.RawArray("d", NUMBERS_PER_WORKER), 0))

        def run(work):
            try:
                work(owned)
            finally:
                live.catch_up()
                owned.sweep()

        client = TestClient(create_app(live, key), "http://localhost:8000")
        client.refit, client.reload = partial(run, refit), partial(run, origin.reload)
        client.live = live
        return client

    return start

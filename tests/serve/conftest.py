import pytest
from fastapi.testclient import TestClient

import simfuse as sf
from simfuse.cli.flags import Fitting
from simfuse.cli.serve import prepare
from simfuse.data.options import ReadOptions
from simfuse.serve.app import create_app
from simfuse.serve.live import Live
from simfuse.serve.metrics import NUMBERS_PER_WORKER, Metrics
from simfuse.serve.refits import PROCESSES, refit
from simfuse.serve.server import owning
from simfuse.serve.state import State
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
    """Starts a server's application in this process, on `state`. Its `refit()` stands in for the subprocess."""

    def start(source=None, model=None, scale=None, key=None, **reading):
        with owning(state) as owned:
            prepare(owned, source and str(source), Fitting(model), ReadOptions.of(**reading), scale)
        app = create_app(Live(state, Metrics(PROCESSES.RawArray("d", NUMBERS_PER_WORKER), 0)), key)
        client = TestClient(app, "http://localhost:8000")
        client.refit = lambda: refit(State(state))
        return client

    return start

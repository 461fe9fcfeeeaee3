"""Model files and server state of every released format open whole, and give the answers that they gave."""

import json
import shutil
from pathlib import Path

import pytest

import simfuse as sf
from simfuse.model import model_file
from simfuse.serve import log
from simfuse.serve.state import exported
from tests.fixtures.make import REQUESTS, answers
from tests.serve.harness import Server

FIXTURES = Path(__file__).parent / "fixtures"


def near(expected):
    if isinstance(expected, dict):
        return {key: near(value) for key, value in expected.items()}
    if isinstance(expected, list):
        return list(map(near, expected))
    return pytest.approx(expected, rel=1e-4, abs=1e-5) if isinstance(expected, float) else expected


def name_of(path):
    return str(path.relative_to(FIXTURES))


def test_the_current_formats_have_fixtures():
    assert list(FIXTURES.glob(f"format-{model_file.FORMAT_VERSION}/*.simfuse"))
    assert (FIXTURES / f"format-{log.FORMAT_VERSION}" / "state").is_dir()


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format-*/*.simfuse")), ids=name_of)
def test_a_model_file_answers_as_it_did_and_refits(path):
    model, expected = sf.load(path), json.loads(path.with_name("models.json").read_text())[path.stem]
    assert answers(model) == near(expected)
    assert len(model.refit().ratings) == expected["size"] + len(model.recent.frame())


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("format-*/state")), ids=name_of)
def test_a_state_folder_answers_as_it_did(folder, tmp_path):
    expected = json.loads(folder.with_name("state.json").read_text())
    state = shutil.copytree(folder, tmp_path / "state")
    assert list(map(list, exported(state).drop("time").rows())) == expected.pop("export")
    with Server(state, "--refit-after", 0) as server:
        assert {request: server.http.get(request).json() for request in REQUESTS} == near(expected)
        again = server.http.post("/events", json=[{"user": "dana", "item": 1, "rating": 5, "id": "first"}])
        assert again.json()["ignored"] == 1
    with Server(state, folder.with_name("item-knn.simfuse")) as server:
        assert server.http.get("/users/2").status_code == 404

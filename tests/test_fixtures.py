"""Model files of every released format open whole. Classical models give the answers that they gave."""

import json
import shutil
import sys
import warnings
from pathlib import Path

import pytest

import simfuse as sf
from simfuse.api import open_saved
from simfuse.model import model_file
from simfuse.model.migrations import learns_again
from tests.fixtures.make import answers, changed_users

FIXTURES = Path(__file__).parent / "fixtures"
FIRST = FIXTURES / "format-1"
ANSWERS = {
    path.with_name(f"{name}.simfuse"): said
    for path in sorted(FIXTURES.glob("format-*/models.json"))
    for name, said in json.loads(path.read_text()).items()
}
EVENTS = json.loads((FIRST / "events.json").read_text())


def near(expected):
    if isinstance(expected, dict):
        return {key: near(value) for key, value in expected.items()}
    if isinstance(expected, list):
        return list(map(near, expected))
    return pytest.approx(expected, rel=1e-4, abs=1e-5) if isinstance(expected, float) else expected


def test_the_current_format_has_fixtures_and_every_fixture_is_checked():
    assert any(path.parent.name == f"format-{model_file.FORMAT_VERSION}" for path in ANSWERS)
    assert set(FIXTURES.glob("format-*/*.simfuse")) == {
        *ANSWERS,
        *(FIRST / f"{name}.simfuse" for name in EVENTS),
    }


@pytest.mark.parametrize("path", ANSWERS, ids=lambda path: str(path.relative_to(FIXTURES)))
def test_a_model_file_answers_as_it_did_and_refits(path):
    model, expected = open_saved(path), dict(ANSWERS[path])
    if "changed" in expected:
        assert changed_users(model) == changed_users(model.refit()) == expected.pop("changed")
    else:
        assert len(model.refit().ratings) == expected["size"] + len(model.recent.frame())
    if model_file.is_old(path) and learns_again(model.method):
        assert (model.name, len(model.ratings)) == (expected["name"], expected["size"])
        assert all(answers(model)["frames"])
    else:
        found = answers(model)
        for rows, before in zip(
            found["frames"], expected["frames"], strict=True
        ):  # a later release may add columns
            rows[:] = [{name: row[name] for name in old} for row, old in zip(rows, before, strict=True)]
        assert found == near(expected)


@pytest.mark.parametrize("name", EVENTS)
def test_a_first_format_file_keeps_every_event_setting_and_attribute(name):
    model, expected = open_saved(FIRST / f"{name}.simfuse"), EVENTS[name]
    ratings = model.current()
    assert model.name == expected["name"]
    assert {key: value for key, value in vars(ratings.options).items() if value} == expected["options"]
    assert list(map(list, ratings.to_events().rows())) == expected["events"]
    assert (ratings.catalogue and list(map(list, ratings.catalogue.attributes.rows()))) == expected[
        "attributes"
    ]
    pairs = [(user, item) for user in ("u1", "dana") for item in (3, 4)]
    predictions = model.predict(pairs)["prediction"].to_list()
    if learns_again(model.method):
        fresh = model.method.fit(model.ratings).apply(model.recent.frame())
        assert predictions == near(fresh.predict(pairs)["prediction"].to_list())
    else:
        assert predictions == near(expected["predictions"])


def test_a_first_format_file_reads_later_events_as_it_did():
    model = open_saved(FIRST / "unrated-knn.simfuse")
    model.update([{"user": "dana", "item": 1, "rating": 1, "id": "first"}])
    model.update([{"user": "dana", "item": item, "my_rating": value} for item, value in [(2, 0), (3, 99)]])
    assert model.current().to_events().filter(user="dana").select("item", "value").rows() == [
        (1, 5),
        (2, None),
    ]
    with pytest.raises(sf.SimfuseError, match="from 1 to 5"):
        model.update([{"user": "dana", "item": 1, "rating": 6}])
    assert 2 not in open_saved(FIRST / "dislikes-knn.simfuse").recommend("dana", 20)["item"]


@pytest.mark.parametrize("name", ["dislikes-default", "matcher"])
def test_opening_leaves_an_old_file_alone_and_names_the_command_that_upgrades_it(name, run, tmp_path):
    old, new = shutil.copy(FIRST / f"{name}.simfuse", tmp_path / "old"), tmp_path / "new"
    with pytest.warns(UserWarning, match=f"simfuse fit {old} -o"):
        events = sf.load(old).refit().ratings.to_events()
    assert "simfuse fit" in run("match" if name == "matcher" else "recommend", old, "--all").err
    assert run("fit", old, "-o", new).code == 0
    assert old.read_bytes() == (FIRST / f"{name}.simfuse").read_bytes()
    with warnings.catch_warnings(action="error"):
        assert sf.load(new).ratings.to_events().equals(events)


def test_a_first_format_file_of_a_custom_method_answers_as_it_did(monkeypatch):
    class Lifted(sf.Method):
        __module__ = "__main__"

        def rate(self, learned, histories, rows, items):
            return learned["mean"] + learned["lifts"][items]  # the first format stored the mean for it

    monkeypatch.setattr(sys.modules["__main__"], "Lifted", Lifted, raising=False)
    expected = json.loads((FIRST / "custom" / "predictions.json").read_text())
    model = open_saved(FIRST / "custom" / "lifted.simfuse")
    assert model.predict([("u1", item) for item in (3, 4)])["prediction"].to_list() == near(expected)

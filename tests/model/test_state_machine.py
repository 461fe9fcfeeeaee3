"""Random changes to a model, held to a plain dictionary after each one."""

from random import Random

import pytest

import simfuse as sf
from simfuse.io.export import exported
from simfuse.io.write import write_table
from tests.dictionary import ITEMS, USERS, Dictionary, data_of, frame_of, random_event, stored_data

STEPS = 60
WEIGHTS = {"view": 1, "buy": 5}
FIRST_TIMES = {"dates": 1_700_000_000, "order": 0, "untimed": None}


def check(model, expected):
    assert stored_data(model.current()) == expected.data()
    items = model.ratings.items
    live = expected.data(set(items.values))
    everyone = model.everyone()
    assert data_of(everyone.ids, items, everyone.histories.interactions) == live
    for user in USERS:
        own = data_of([user], items, model.people(user).histories.interactions)
        assert own["cells"] == {pair: value for pair, value in live["cells"].items() if pair[0] == user}
        for part in ("seen", "hides"):
            assert own[part] == {pair for pair in live[part] if pair[0] == user}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("times", FIRST_TIMES)
@pytest.mark.parametrize("kind", ["ratings", "clicks", "weighed"])
def test_the_data_is_what_the_changes_say(kind, times, seed, tmp_path):
    random, explicit = Random(f"{kind} {times} {seed}"), kind == "ratings"
    offsets = iter(random.sample(range(10_000), 1000))

    def timed(event):
        return event if times == "untimed" else event | {"time": FIRST_TIMES[times] + next(offsets)}

    options = {"event_weights": WEIGHTS} if kind == "weighed" else {}
    # A user and an item that no change touches, so that there is always something to learn from.
    anchor = [
        {"user": "a", "item": item, "rating" if explicit else "quantity": n}
        for item, n in [("x", 1), ("y", 5)]
    ]
    events = [random_event(random, explicit) for _ in range(25)]
    events = [
        timed(event) for event in anchor + events if event["item"] != ITEMS[-1] and event["user"] != USERS[-1]
    ]
    model = sf.fit(frame_of(events), "popular", **options)
    expected = Dictionary(explicit, options.get("event_weights"))
    expected.update(events)
    expected.refit()
    for step in range(STEPS):
        action = random.choice(
            ["update"] * 5 + ["undo", "undo", "merge", "forget", "refit", "save", "export"]
        )
        user, other, item = random.choice(USERS), random.choice(USERS), random.choice(ITEMS)
        events = [timed(random_event(random, explicit)) for _ in range(random.randint(1, 6))]
        arguments = {
            "update": [events],
            "undo": [user, item],
            "merge": [user, other],
            "forget": [user],
            "refit": [],
        }
        if action in arguments:
            model = getattr(model, action)(*arguments[action])
            getattr(expected, action)(*arguments[action])
        elif action == "save":
            if model.needs_erasing:
                expected.refit()
            model.save(tmp_path / f"{step}.simfuse")
            model = sf.load(tmp_path / f"{step}.simfuse")
        else:
            write_table([exported(model.current())], tmp_path / "export.csv")
            for given in ({}, options):
                again = sf.read(tmp_path / "export.csv", **given)
                assert (stored_data(again), again.schema.dated) == (expected.data(), times == "dates")
        check(model, expected)

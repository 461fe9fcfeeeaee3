"""A model's data as a plain dictionary, with slow and obvious rules, for tests that change both at random."""

import itertools
import math

import polars as pl

HIDES = ("hide", "dislike")
USERS = [f"u{number}" for number in range(7)]
ITEMS = [f"i{number}" for number in range(6)]


class Dictionary:
    """Events are dicts as `update` takes them. Either all have a `time`, or none does."""

    def __init__(self, explicit, weights=None):
        self.explicit, self.weights = explicit, weights or {}
        self.users = {}  # each user's events, each with its turn; 0 for one that is trained
        self.turns = itertools.count(1)

    def update(self, events):
        for event in events:
            self.users.setdefault(event["user"], []).append((next(self.turns), event))

    def forget(self, user):
        self.users.pop(user, None)

    def undo(self, user, item):
        self.users[user] = [
            (turn, event) for turn, event in self.users.get(user, []) if event["item"] != item
        ]

    def merge(self, user, into):
        if user != into:
            self.users[into] = self.users.get(into, []) + self.users.pop(user, [])

    def refit(self):
        """Without times, a refit keeps the order of each user's events, but not the order between users."""
        self.users = {user: [(0, event) for event in self._in_order(user)] for user in self.users}

    def data(self, items=None):
        """The cells, the seen pairs and the hidden pairs, as `data_of` gives them."""
        cells, seen, hides = {}, set(), set()
        for user in self.users:
            by_item = {}
            for event in self._in_order(user):
                if items is None or event["item"] in items:
                    by_item.setdefault(event["item"], []).append(event)
            for item, events in by_item.items():
                switches = [event for event in events if event.get("event") in (*HIDES, "unhide")]
                hidden = bool(switches) and switches[-1]["event"] in HIDES
                if hidden:
                    hides.add((user, item))
                if hidden or len(switches) < len(events):
                    seen.add((user, item))
                if self.explicit:
                    cells.update(((user, item), rating) for rating in _rating(events, hidden))
                elif not hidden and (total := sum(map(self._strength, events))) > 0:
                    cells[user, item] = total
        return {"cells": cells, "seen": seen, "hides": hides}

    def _in_order(self, user):
        ordered = sorted(self.users[user], key=lambda entry: entry[1].get("time", entry[0]))
        return [event for _, event in ordered]

    def _strength(self, event):
        name = event.get("event")
        if name in (*HIDES, "unhide", "seen"):
            return 0
        weight = -max(self.weights.values(), default=1) if name == "return" else self.weights.get(name, 1)
        return weight * event.get("quantity", 1)


def _rating(events, hidden):
    """A list that holds the pair's cell, which is None for seen but not rated; empty if it has none."""
    names = [event.get("event") for event in events]
    if hidden:
        last_hide = max(place for place, name in enumerate(names) if name in HIDES)
        return [event["rating"] for event in events[last_hide:] if "rating" in event][-1:]
    ratings = [event["rating"] for event in events if "rating" in event]
    return ratings[-1:] or ([None] if "seen" in names and "return" not in names else [])


def random_event(random, explicit, time=None):
    """From a `random.Random`. The users and the items are few, so that pairs come again."""
    event = {"user": random.choice(USERS), "item": random.choice(ITEMS)}
    if random.random() < 0.3:
        event["event"] = random.choice([*HIDES, "unhide", "unhide", "seen", "return"])
    elif explicit:
        event["rating"] = random.randint(1, 5)
    else:
        event |= {"event": random.choice(["view", "buy"]), "quantity": random.randint(1, 3)}
    return event if time is None else event | {"time": time}


def data_of(users, items, interactions):
    """What `Dictionary.data` gives, from the rows of some users."""

    def values(matrix):
        pairs = zip(matrix.rows().tolist(), matrix.columns.tolist(), matrix.values.tolist(), strict=True)
        return {
            (str(users[row]), str(items[item])): None if math.isnan(value) else value
            for row, item, value in pairs
        }

    return {
        "cells": values(interactions.cells),
        "seen": set(values(interactions.seen)),
        "hides": set(values(interactions.hides)),
    }


def stored_data(ratings):
    return data_of(ratings.users, ratings.items, ratings.interactions)


def frame_of(events):
    return pl.DataFrame(events, infer_schema_length=None)

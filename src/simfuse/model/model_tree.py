"""What a model is made of, as the tree that its file holds."""

from dataclasses import asdict

import numpy as np

from simfuse.data.catalogue import Catalogue
from simfuse.data.ids import Ids
from simfuse.data.interactions import Interactions
from simfuse.data.options import ReadOptions
from simfuse.data.orders import Orders
from simfuse.data.ratings import Ratings
from simfuse.data.schema import Schema
from simfuse.methods import registry
from simfuse.methods.summary import Summary
from simfuse.model.model_file import Tree
from simfuse.model.recent import RECEIPT_BYTES, Pending, Recent
from simfuse.model.scorer import Scorer


def ratings_tree(ratings: Ratings) -> Tree:
    interactions, catalogue = ratings.interactions, ratings.catalogue
    return {
        "users": ratings.users.values.to_frame("id"),
        "items": ratings.items.values.to_frame("id"),
        "feedback": ratings.feedback,
        "events": interactions.events,
        "times": interactions.times,
        "cells": None if interactions.cells is interactions.events else interactions.cells,
        "kinds": interactions.kinds,
        "orders": ratings.orders and ratings.orders._asdict(),
        "schema": schema_tree(ratings.schema),
        "catalogue": catalogue
        and {"ids": catalogue.ids.values.to_frame("id"), "attributes": catalogue.attributes},
        "options": asdict(ratings.options),
        "reading": ratings.reading,
    }


def ratings_from(tree: Tree) -> Ratings:
    catalogue, events = tree["catalogue"], tree["events"]
    return Ratings(
        Ids(tree["users"]["id"]),
        Ids(tree["items"]["id"]),
        Interactions(events, tree["times"], tree["cells"] or events, tree["feedback"], tree["kinds"]),
        catalogue and Catalogue(Ids(catalogue["ids"]["id"]), catalogue["attributes"]),
        ReadOptions(**tree["options"]),
        tree["reading"],
        Schema(**tree["schema"] | {"ignored_items": frozenset(tree["schema"]["ignored_items"])}),
        tree["orders"] and Orders(**tree["orders"]),
    )


def schema_tree(schema: Schema) -> Tree:
    return asdict(schema) | {"ignored_items": sorted(schema.ignored_items)}


def recent_tree(recent: Recent) -> Tree:
    hidden = set(recent.hidden.tolist())
    moved = [
        [user, list(pending.rows), sorted(map(list, pending.undone))]
        for user, pending in recent.events.items()
        if pending.undone or not hidden.isdisjoint(pending.rows)
    ]
    return {
        "events": recent.frame() if recent.events else None,
        "moved": moved,
        "hidden": recent.hidden,
        "forgotten": sorted(recent.forgotten),
        "places_taken": recent.places_taken,
        "receipts": np.frombuffer(b"".join(sorted(recent.receipts)), np.uint8).reshape(-1, RECEIPT_BYTES),
    }


def recent_from(tree: Tree, ratings: Ratings) -> Recent:
    recent = Recent(ratings)
    recent.hidden, recent.forgotten = np.array(tree["hidden"]), set(tree["forgotten"])
    for user, rows, undone in tree["moved"]:
        recent.events[user] = Pending(tuple(rows), frozenset(map(tuple, undone)))
    if tree["events"] is not None:
        recent.add(tree["events"])
    recent.places_taken = tree["places_taken"]
    recent.receipts = set(tree["receipts"].view(f"V{RECEIPT_BYTES}").ravel().tolist())
    return recent


def scorer_tree(scorer: Scorer) -> Tree:
    method = scorer.method
    return {
        "method": registry.class_name(method),
        "settings": registry.settings_of(method),
        "learned": scorer.learned,
        "summary": scorer.summary._asdict(),
    }


def scorer_from(tree: Tree) -> Scorer:
    return Scorer(
        registry.restore(tree["method"], tree["settings"]), tree["learned"], Summary(**tree["summary"])
    )

"""What a model is made of, as the tree that its file holds."""

from dataclasses import asdict

from simfuse.data.catalogue import Catalogue
from simfuse.data.ids import Ids
from simfuse.data.interactions import Interactions
from simfuse.data.options import ReadOptions
from simfuse.data.ratings import Ratings
from simfuse.methods import registry
from simfuse.methods.summary import Summary
from simfuse.model.model_file import Tree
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
        "catalogue": catalogue
        and {"ids": catalogue.ids.values.to_frame("id"), "attributes": catalogue.attributes},
        "options": asdict(ratings.options),
        "reading": ratings.reading,
    }


def ratings_from(tree: Tree) -> Ratings:
    catalogue = tree["catalogue"]
    return Ratings(
        Ids(tree["users"]["id"]),
        Ids(tree["items"]["id"]),
        Interactions(tree["events"], tree["times"], tree["cells"] or tree["events"], tree["feedback"]),
        catalogue and Catalogue(Ids(catalogue["ids"]["id"]), catalogue["attributes"]),
        ReadOptions(**tree["options"]),
        tree["reading"],
    )


def scorer_tree(scorer: Scorer) -> Tree:
    method = scorer.method
    return {
        "method": registry.class_name(method),
        "settings": registry.settings_of(method),
        "learned": scorer.learned,
        "summary": scorer.summary._asdict(),
    }


def scorer_from(tree: Tree) -> Scorer:
    old = tree["learned"]
    summary = tree.get("summary") or {name: old.get(name) for name in Summary._fields}
    return Scorer(registry.restore(tree["method"], tree["settings"]), tree["learned"], Summary(**summary))

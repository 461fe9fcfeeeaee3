"""The one place where the tree of an old model file becomes one of today's format."""

from dataclasses import replace

import polars as pl

from simfuse.data.options import ReadOptions
from simfuse.data.ratings import Ratings, measured
from simfuse.data.schema import Schema
from simfuse.methods import registry
from simfuse.methods.learned_fusion import LearnedFusion
from simfuse.methods.summary import summarise
from simfuse.model import model_tree
from simfuse.model.model_file import Tree
from simfuse.model.recent import Recent
from simfuse.model.scorer import Scorer


def upgraded(tree: Tree) -> Tree:
    """A matcher holds a model for each direction, and the rest of its tree is as it was."""
    upgrade = _from_format_1 if tree["format"] == 1 else _from_format_2
    if tree["kind"] == "model":
        return upgrade(tree)
    return tree | {end: upgrade(tree[end]) for end in ("forward", "backward") if tree[end] is not None}


def learns_again(method: object) -> bool:
    """The default model's old engine is not kept, so its arrays are of no use."""
    return isinstance(method, LearnedFusion)


def _from_format_2(tree: Tree) -> Tree:
    """It differs only in what the default model has learned."""
    method = registry.restore(tree["method"], tree["settings"])
    if not (learns_again(method) and tree["learned"]):
        return tree
    return tree | model_tree.scorer_tree(Scorer.fit(method, model_tree.ratings_from(tree["ratings"])))


def _from_format_1(tree: Tree) -> Tree:
    ratings = _ratings(tree["ratings"])
    method = registry.restore(tree["method"], tree["settings"])
    if len(ratings.rated.values) == 0:
        scorer = Scorer.unlearned(method, ratings)  # a server's, before its first rating
    elif learns_again(method):
        scorer = Scorer.fit(method, ratings)
    else:
        # The summary was stored among the learned arrays, where a custom method may still look for it.
        scorer = Scorer(method, tree["learned"], summarise(ratings, tree["learned"]["popularity"]))
    recent = Recent(ratings)
    recent.add(tree["recent"].with_columns(event=pl.lit(None, pl.String)))
    recent.receipts.update(tree["receipts"]["receipt"])
    parts = {"ratings": model_tree.ratings_tree(ratings), "recent": model_tree.recent_tree(recent)}
    return tree | parts | model_tree.scorer_tree(scorer)


def _ratings(tree: Tree) -> Ratings:
    """The schema was spread over the options and the reader's log, and events had no names."""
    reading, schema = tree["reading"], Schema.of(ReadOptions(**tree["options"]))
    ratings = model_tree.ratings_from(
        tree | {"kinds": None, "orders": None, "schema": model_tree.schema_tree(schema)}
    )
    if len(ratings.users) == 0:
        return ratings
    # A refit dropped the log, so it is not known whether those events had a column of values.
    columns = schema.columns | reading.get("columns", {"item": "item", "rating": "rating"})
    schema = replace(schema, columns=columns, ranked=reading.get("ranked", False))
    return replace(ratings, schema=measured(schema, ratings.interactions))

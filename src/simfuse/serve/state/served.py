"""What a server answers from: a model or a matcher, which may have no data yet."""

import logging
from dataclasses import replace

import numpy as np
import polars as pl

from simfuse.data.ids import Ids
from simfuse.data.interactions import Feedback, Interactions
from simfuse.data.ratings import Ratings
from simfuse.matching.matcher import Matcher
from simfuse.methods.base import Method
from simfuse.model.model import Model
from simfuse.model.scorer import Scorer
from simfuse.serve.state.archive import EVENT_COLUMNS

Served = Model | Matcher


def model_of(served: Served) -> Model:
    return served if isinstance(served, Model) else served.model


def items_are_users(served: Served) -> bool:
    return isinstance(served, Matcher) and served.sides.shared


def current_ratings(served: Served) -> Ratings:
    return served.current() if isinstance(served, Model) else served.current().answers


def events_of(ratings: Ratings, users: pl.Series | None = None) -> pl.DataFrame:
    """Everyone's events, or these users', with ids as text."""
    if users is None:
        events = ratings.to_events()
    else:
        rows = np.setdiff1d(ratings.users.locate(users.unique()), [-1])
        theirs = replace(
            ratings, users=Ids(ratings.users.take(rows)), interactions=ratings.interactions.take(rows)
        )
        events = theirs.to_events()
    columns = pl.Schema(EVENT_COLUMNS)
    return pl.concat([columns.to_frame(), events], how="diagonal_relaxed").cast(columns)


def refitted(served: Served) -> Served:
    """`refit`, which here also takes data that has nothing to learn from yet."""
    if not isinstance(served, Model):
        return served.refit()
    ratings = served.current()
    if len(ratings.rated.values):
        return served.method.fit(ratings)
    return unlearned(served.method, ratings if len(ratings.users) else blank(ratings, ratings.feedback))


def unlearned(method: Method, ratings: Ratings) -> Model:
    """Holds the method and the data until there is a rating to learn from."""
    return Model(Scorer.unlearned(method, ratings), ratings)


def blank(like: Ratings | None, feedback: Feedback) -> Ratings:
    """The empty matrix. It has one nameless item, never listed, so that no array has to be of width 0."""
    nothing = np.empty(0, np.int32)
    interactions = Interactions.of(nothing, nothing, nothing, np.empty(0), (0, 1), feedback)
    ratings = Ratings(Ids(pl.Series(dtype=pl.Int64)), Ids(pl.Series([""])), interactions)
    if like is None:
        return ratings
    schema = replace(like.schema, dated=True)
    return replace(ratings, catalogue=like.catalogue, options=like.options, schema=schema)


def is_blank(ratings: Ratings) -> bool:
    return len(ratings.users) == 0


def warm(served: Served) -> None:
    """Ask each kind of question once, so that no request waits for a kernel to compile or load."""
    model = model_of(served)
    if len(model.ratings.rated.values) == 0:
        return
    user, item = model.ratings.users[0], model.ratings.items[0]
    logging.disable(logging.WARNING)  # such as that a list is empty, which nobody has asked for
    try:
        model.recommend(user, why=True)
        model.recommend(history=[item], variety=0.5)
        model.recommend(user, kind="again")
        model.recommend(user, kind="trending")
        model.predict([(user, item)])
        model.explain(user, item)
        model.similar_items(item)
        model.similar_users(user)
        if not isinstance(served, Model):
            served.match(user)
    finally:
        logging.disable(logging.NOTSET)

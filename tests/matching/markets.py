"""Small simulated markets, and the rules of matching as slow, obvious loops."""

import numpy as np
import polars as pl


def answers(text, column="rating"):
    """From "ana bo 5, bo ana 3", or "ana bo, bo ana" for likes."""
    rows = [row.split() for row in text.split(",")]
    frame = pl.DataFrame(rows, ["user", "item", column][: len(rows[0])], orient="row")
    return frame.with_columns(pl.col(column).cast(float)) if column in frame.columns else frame


def simulated(people, share, kind, seed=0):
    """Each person answers a share of the others. Some are generous, and some are widely wanted."""
    random = np.random.default_rng(seed)
    liking = (
        random.normal(size=(people, 1)) + random.normal(size=people) + random.logistic(size=(people, people))
    )
    asked = (random.random((people, people)) < share) & ~np.eye(people, dtype=bool)
    asked[0, 1] = asked[1, 0] = True
    liking[0, 1], liking[1, 0] = 9, -9
    if kind in ("likes", "ranks"):
        asked &= liking > 0
    users, items = asked.nonzero()
    frame = pl.DataFrame({"user": users, "item": items, "rating": liking[asked]})
    rating = pl.col("rating")
    return {
        "likes": frame.drop("rating"),
        "ranks": frame.select("user", "item", choice=rating.rank("ordinal", descending=True).over("user")),
        "yes/no": frame.with_columns((rating > 0).cast(int)),
        "ratings": frame.with_columns(rating=(3 + rating).round().clip(1, 5)),
    }[kind]


def options_for(kind):
    return {"rank_col": "choice"} if kind == "ranks" else {}


def refusals(frame, kind):
    """The pairs in which the user turned the item down."""
    if kind in ("likes", "ranks"):
        return set()
    rating = pl.col("rating")
    no = rating == 0 if kind == "yes/no" else (rating < 3) & (rating <= rating.mean().over("user"))
    return pairs_of(frame.filter(no))


def pairs_of(frame):
    return set(frame.select("user", "item").drop_nulls().iter_rows())


def scores_of(matcher, pairs):
    scored = matcher.score(pl.DataFrame(list(pairs), ["user", "item"], orient="row"))
    return {(user, item): score for user, item, score, *_ in scored.iter_rows()}

"""From a checked request and a view of the state to the rows of an answer."""

from copy import copy
from typing import Any

import numpy as np
import polars as pl

from simfuse.methods.results import Source
from simfuse.model import lists, lookup, reasons
from simfuse.model.events import check_scale, user_id
from simfuse.model.model import Model
from simfuse.model.people import People, having
from simfuse.runtime.jit import Positions, Values
from simfuse.serve import query_schemas, schemas
from simfuse.serve.live import View
from simfuse.serve.refusals import Refused, blaming

Rows = list[dict[str, Any]]

_SOURCES = Source.labels()


def person(model: Model, user: str | None) -> People:
    """`model.people` for one user, without its table look-ups, which cost more than a list does."""
    if user is None or (name := user_id(model.ratings, user)) not in model.recent.events:
        if user is not None and model.ratings.users.find(user) >= 0:
            return model.people(user)
        name = ""  # nobody's id
    ids, rows = pl.Series([name]), np.array([model.ratings.users.find(name)], np.int32)
    return People(ids, model.recent.histories(model.ratings, ids, rows))


def top_items(model: Model, asked: People, n: int, options: lists.ListOptions) -> Rows:
    """One list straight from the arrays: no frame, and no predicted ratings."""
    ids, titles = model.ratings.items, model.titles
    eligible = lists.eligible_items(model.ratings, asked, options, model.available)
    found = lists.one_list(model.scorer, asked.histories, eligible, n, options.rank_by)
    rows = []
    for place, (item, score) in enumerate(zip(found.items.tolist(), found.scores.tolist(), strict=True)):
        source = _SOURCES[Source.MODEL if place < found.ranked else Source.POPULAR]
        rows.append({"item": str(ids[item]), "score": score, "source": source})
        if titles is not None and (title := titles[item]) is not None:
            rows[-1]["title"] = title
    return rows


def recommend(view: View, asked: query_schemas.ListQuery | query_schemas.ListBody) -> Rows:
    model, where = view.model, asked.where
    if isinstance(where, list):
        conditions = [condition.partition("=") for condition in where]
        where = {name: [value for of, _, value in conditions if of == name] for name, _, _ in conditions}
    keywords = asked.model_dump(include={"include_seen", "rank_by", "why"}) | {"where": where}
    with blaming("rank_by"):
        options = lists.ListOptions.of(keywords, model.ratings.explicit)
    if asked.only is not None or asked.exclude:
        model = copy(model)
        allowed = np.full(
            len(model.available) + 1, asked.only is None
        )  # an unknown item marks the last place
        allowed[[_item(model, item, "only") for item in asked.only or ()]] = True
        allowed[[_item(model, item, "exclude") for item in asked.exclude or ()]] = False
        model.available = model.available & allowed[:-1]
    history = _history(view, asked)
    people = (
        person(model, asked.user)
        if history is None
        else having(model.ratings, model.recent, asked.user, *history)
    )
    with blaming("where"):
        if asked.why:
            return rows_of(next(model.stream_lists(people, asked.n, **keywords)))
        return top_items(model, people, asked.n, options)


def predict_one(view: View, asked: query_schemas.PredictQuery) -> dict[str, Any]:
    model = view.model
    item = _item(model, asked.item, "item")
    if item < 0 or asked.distribution or asked.strict:
        return predict(view, [asked], asked.distribution, asked.strict)[0]
    pair = np.zeros(1, np.int32), np.array([item], np.int32)
    estimates = model.scorer.estimate(person(model, asked.user).histories, *pair)
    value, source, low, high = (None if column is None else column.item() for column in estimates)
    row = {"user": user_id(model.ratings, asked.user), "item": str(model.ratings.items[item])}
    title = None if model.titles is None else model.titles[item]
    return row | {
        "prediction": value,
        "source": _SOURCES[int(source or 0)],
        "low": low,
        "high": high,
        "title": title,
    }


def predict(view: View, pairs: list[schemas.Pair], distribution: bool, strict: bool) -> Rows:
    for pair in pairs if strict else ():
        require_user(view.model, pair.user)
        _item(view.model, pair.item, "item", strict)
    table = pl.DataFrame([(pair.user, pair.item) for pair in pairs], ["user", "item"], orient="row")
    with blaming("distribution" if distribution else "item"):
        rows = rows_of(view.model.predict(table, distribution=distribution)) if pairs else []
    for row in rows if distribution else ():
        row["distribution"] = {name[2:]: share for name, share in row.items() if name.startswith("p_")}
    return rows


def similar(view: View, asked: query_schemas.SimilarQuery) -> Rows:
    model = view.model
    if (asked.item is None) == (asked.user is None):
        raise Refused("item", "give either `item` or `user`.")
    if asked.user is not None:
        if asked.strict:
            require_user(model, asked.user)
        axis, frame = "user", model.similar_users(asked.user, asked.n) if view.learned else pl.DataFrame()
    else:
        position = _item(model, asked.item, "item", asked.strict)
        axis, frame = "item", pl.DataFrame()
        if position >= 0 and view.learned:
            frame = model.similar_items(asked.item, asked.n + int((~model.available).sum()))
            frame = frame.filter(model.available[model.ratings.items.locate(frame["neighbour"])])[: asked.n]
    return [row | {axis: row["neighbour"], "score": row["similarity"]} for row in rows_of(frame)]


def explain(view: View, asked: query_schemas.ExplainQuery) -> dict[str, Any]:
    model = view.model
    position = _item(model, asked.item, "item", asked.strict)
    rows = rows_of(model.explain(asked.user, asked.item, asked.of, history=_history_frame(view, asked)))
    deleted = set(view.deleted_items)
    rows = [row | {"item": "someone", "title": None} if row["item"] in deleted else row for row in rows]
    target = str(model.ratings.items[position]) if position >= 0 else None
    return {
        "of": asked.of if model.ratings.explicit else "score",
        "value": sum(row["contribution"] for row in rows),
        "rows": [row | {"text": reasons.sentence(row, target)} for row in rows],
    }


def match(view: View, asked: query_schemas.MatchQuery) -> Rows:
    matcher = view.served
    if isinstance(matcher, Model):
        raise Refused("user", "this server's model cannot match: serve one from `fit --task match`.", 409)
    history = _history_frame(view, asked)
    if asked.user is None and (history is None or asked.mutual):
        raise Refused("user", "say whom the matches are for.")
    with blaming("user"):
        if asked.mutual:
            return rows_of(matcher.mutual(asked.user)[: asked.n])
        options = asked.model_dump(include={"exclude", "include_seen", "balance"})
        return rows_of(matcher.match(asked.user, asked.n, history=history, **options))


def _history(view: View, asked: query_schemas.Asker) -> tuple[Positions, Values] | None:
    """The known items of `history` and `liked` and their values, or None if the user's own history stands."""
    model, given = view.model, getattr(asked, "history", None)
    if given is None and asked.liked is None:
        if asked.strict and asked.user is not None:
            require_user(model, asked.user)
        return None
    entries = [(row.item, row.rating, "history") for row in given or ()]
    entries += [(item, None, "liked") for item in asked.liked or ()]
    values = np.array([value for _, value, _ in entries], np.float64)
    check_scale(values, view.scale, lambda row, problem: Refused(f"history[{row}].rating", problem))
    values[np.isnan(values)] = model.scorer.summary.high if model.ratings.explicit else 1
    items = np.array([_item(model, item, field, asked.strict) for item, _, field in entries], np.int32)
    return items[items >= 0], values[items >= 0].astype(np.float32)


def _history_frame(view: View, asked: query_schemas.Asker) -> pl.DataFrame | None:
    history = _history(view, asked)
    return history and pl.DataFrame({"item": view.model.ratings.items.take(history[0]), "rating": history[1]})


def _item(model: Model, name: str | None, field: str, strict: bool = False) -> int:
    with blaming(field):  # a title that two items share
        position = lookup.find_item(model.ratings, name)
    if position < 0 and strict:
        raise Refused(field, str(lookup.unknown_item(model.ratings, name)), 404)
    return position


def require_user(model: Model, user: str) -> None:
    """Without the library's "did you mean", which would name other users, deleted ones among them."""
    if person(model, user).histories.own[0] < 0 and user_id(model.ratings, user) not in model.recent.events:
        raise Refused("user", f"there is no user {user!r}.", 404)


def rows_of(frame: pl.DataFrame) -> Rows:
    return frame.with_columns(pl.col("^(user|item|neighbour)$").cast(pl.String)).to_dicts()

"""From a checked request and a view of the state to the rows of an answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import numpy as np
import polars as pl

from simfuse.errors import SimfuseError
from simfuse.io.values import as_written
from simfuse.methods.results import Source
from simfuse.model import lists, lookup, reasons
from simfuse.model.events import check_scale, user_id
from simfuse.model.model import Model
from simfuse.model.people import People, having
from simfuse.runtime.jit import Positions, Values
from simfuse.serve import schemas
from simfuse.serve.live import View
from simfuse.serve.state import is_blank

Rows = list[dict[str, Any]]

_SOURCES = Source.labels()


class Refused(SimfuseError):
    def __init__(self, field: str, detail: str, status: int = 422) -> None:
        super().__init__(f"{field}: {detail}")
        self.field, self.status = field, status


@contextmanager
def blaming(field: str, status: int = 422) -> Iterator[None]:
    """Name the field that an error of the library is about."""
    try:
        yield
    except SimfuseError as error:
        raise error if hasattr(error, "field") else Refused(field, str(error), status) from None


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


def recommend(view: View, asked: schemas.ListQuery | schemas.ListBody) -> Rows:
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
            return _rows(next(model.stream_lists(people, asked.n, **keywords)))
        return top_items(model, people, asked.n, options)


def predict_one(view: View, asked: schemas.PredictQuery) -> dict[str, Any]:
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
        _require_user(view.model, pair.user)
        _item(view.model, pair.item, "item", strict)
    table = pl.DataFrame([(pair.user, pair.item) for pair in pairs], ["user", "item"], orient="row")
    with blaming("distribution" if distribution else "item"):
        rows = _rows(view.model.predict(table, distribution=distribution)) if pairs else []
    for row in rows if distribution else ():
        row["distribution"] = {name[2:]: share for name, share in row.items() if name.startswith("p_")}
    return rows


def similar(view: View, asked: schemas.SimilarQuery) -> Rows:
    model = view.model
    if (asked.item is None) == (asked.user is None):
        raise Refused("item", "give either `item` or `user`.")
    if asked.user is not None:
        if asked.strict:
            _require_user(model, asked.user)
        axis, frame = "user", model.similar_users(asked.user, asked.n) if view.learned else pl.DataFrame()
    else:
        position = _item(model, asked.item, "item", asked.strict)
        axis, frame = "item", pl.DataFrame()
        if position >= 0 and view.learned:
            frame = model.similar_items(asked.item, asked.n + int((~model.available).sum()))
            frame = frame.filter(model.available[model.ratings.items.locate(frame["neighbour"])])[: asked.n]
    return [row | {axis: row["neighbour"], "score": row["similarity"]} for row in _rows(frame)]


def explain(view: View, asked: schemas.ExplainQuery) -> dict[str, Any]:
    model = view.model
    position = _item(model, asked.item, "item", asked.strict)
    rows = _rows(model.explain(asked.user, asked.item, asked.of, history=_history_frame(view, asked)))
    deleted = set(view.deleted_items)
    rows = [row | {"item": "someone", "title": None} if row["item"] in deleted else row for row in rows]
    target = str(model.ratings.items[position]) if position >= 0 else None
    return {
        "of": asked.of if model.ratings.explicit else "score",
        "value": sum(row["contribution"] for row in rows),
        "rows": [row | {"text": reasons.sentence(row, target)} for row in rows],
    }


def match(view: View, asked: schemas.MatchQuery) -> Rows:
    matcher = view.served
    if isinstance(matcher, Model):
        raise Refused("user", "this server's model cannot match: serve one from `fit --task match`.", 409)
    history = _history_frame(view, asked)
    if asked.user is None and (history is None or asked.mutual):
        raise Refused("user", "say whom the matches are for.")
    with blaming("user"):
        if asked.mutual:
            return _rows(matcher.mutual(asked.user)[: asked.n])
        options = asked.model_dump(include={"exclude", "include_seen", "balance"})
        return _rows(matcher.match(asked.user, asked.n, history=history, **options))


def search(view: View, text: str, n: int) -> Rows:
    model, catalogue = view.model, view.model.ratings.catalogue
    trained = model.ratings.items.values.head(0 if is_blank(model.ratings) else len(model.available))
    if not text.strip():
        found = [*trained.gather(model.scorer.learned["popular_order"][: min(n, len(trained))])]
        found += [*catalogue.ids.values.head(2 * n)] if catalogue else []
    else:
        is_id = model.ratings.items.find(text) >= 0 or (catalogue and catalogue.ids.find(text) >= 0)
        found = [text] if is_id else []
        if catalogue and catalogue.has_titles:
            found.extend(catalogue.ids.take(catalogue.search(text, n)))
        else:
            spelt = trained.cast(pl.String)
            found.extend(
                spelt.filter(spelt.str.to_lowercase().str.contains(text.lower(), literal=True)).head(n)
            )
    ids = pl.Series([*dict.fromkeys(map(str, found))], dtype=pl.String)
    ids = ids.filter(~ids.is_in(view.deleted_items))[:n]
    columns = (
        {name: catalogue.column(name, ids) for name in catalogue.attributes.columns} if catalogue else {}
    )
    rows = []
    for at, item in enumerate(ids):
        attributes = {name: str(column[at]) for name, column in columns.items() if column[at] is not None}
        title = attributes.pop("title", None)
        rows.append(
            {"item": item, "title": title, "available": item not in view.withheld, "attributes": attributes}
        )
    return rows


def some_users(view: View, n: int) -> list[str]:
    users, recent = view.model.ratings.users, view.model.recent
    rows = np.setdiff1d(np.arange(min(len(users), n + len(recent.hidden))), recent.hidden)
    return [*dict.fromkeys([*map(str, users.take(rows)), *list(recent.events)[:n]])][:n]


def seen_by(view: View, user: str, n: int) -> Rows:
    """A user's highest ratings or strengths."""
    model = view.model
    _require_user(model, user)
    cells = person(model, user).histories.cells
    best = np.argsort(-cells.values, kind="stable")[:n]
    columns = {"item": model.ratings.items.take(cells.columns[best])}
    columns["rating" if model.ratings.explicit else "quantity"] = as_written(cells.values[best])
    if model.titles is not None:
        columns["title"] = model.titles.gather(cells.columns[best])
    deleted = set(view.deleted_items)
    return [row for row in _rows(pl.DataFrame(columns)) if row["item"] not in deleted]


def _history(view: View, asked: schemas.Asker) -> tuple[Positions, Values] | None:
    """The known items of `history` and `liked` and their values, or None if the user's own history stands."""
    model, given = view.model, getattr(asked, "history", None)
    if given is None and asked.liked is None:
        if asked.strict and asked.user is not None:
            _require_user(model, asked.user)
        return None
    entries = [(row.item, row.rating, "history") for row in given or ()]
    entries += [(item, None, "liked") for item in asked.liked or ()]
    values = np.array([value for _, value, _ in entries], np.float64)
    check_scale(values, view.scale, lambda row, problem: Refused(f"history[{row}].rating", problem))
    values[np.isnan(values)] = model.scorer.learned["high"] if model.ratings.explicit else 1
    items = np.array([_item(model, item, field, asked.strict) for item, _, field in entries], np.int32)
    return items[items >= 0], values[items >= 0].astype(np.float32)


def _history_frame(view: View, asked: schemas.Asker) -> pl.DataFrame | None:
    history = _history(view, asked)
    return history and pl.DataFrame({"item": view.model.ratings.items.take(history[0]), "rating": history[1]})


def _item(model: Model, name: str | None, field: str, strict: bool = False) -> int:
    with blaming(field):  # a title that two items share
        position = lookup.find_item(model.ratings, name)
    if position < 0 and strict:
        raise Refused(field, str(lookup.unknown_item(model.ratings, name)), 404)
    return position


def _require_user(model: Model, user: str) -> None:
    """Without the library's "did you mean", which would name other users, deleted ones among them."""
    if person(model, user).histories.own[0] < 0 and user_id(model.ratings, user) not in model.recent.events:
        raise Refused("user", f"there is no user {user!r}.", 404)


def _rows(frame: pl.DataFrame) -> Rows:
    return frame.with_columns(pl.col("^(user|item|neighbour)$").cast(pl.String)).to_dicts()

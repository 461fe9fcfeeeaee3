"""From a checked request and a view of the state to the body of an answer."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from simfuse.matching.matcher import Matcher
from simfuse.methods.results import Source
from simfuse.model import lookup, result_frames
from simfuse.model.lists import planning, route
from simfuse.model.lists.list_options import ListOptions, ListRules
from simfuse.model.lists.listable_items import ListableItems
from simfuse.model.lists.listed import Listed
from simfuse.model.lists.similar import find_neighbours, plan_neighbours, why_no_neighbours
from simfuse.model.model import Model
from simfuse.model.people import People
from simfuse.model.sentences import SOMEONE, Wording, sentence_of
from simfuse.serve import requests
from simfuse.serve.live import View
from simfuse.serve.refusals import Refused, blaming

Rows = list[dict[str, Any]]
Body = dict[str, Any]

_OPTIONS = frozenset(ListOptions.__dataclass_fields__)
_SOURCES = Source.labels()
_FALLBACKS = Source.POPULAR, Source.TRENDING


def recommend(view: View, asked: requests.Person) -> Body:
    """The best items for a user, for a visitor's `liked` items, `history` or `context`, or for a newcomer."""
    model, options = view.model, _list_options(view, asked)
    table, person, available = model.item_table, _person(view, asked, options), model.available
    if isinstance(view.served, Matcher):
        available = available & view.served.open_to(person)
    notes: list[str] = []
    job = planning.plan_lists(model.scorer, table, available, person, options, notes.append)
    listed = route.make_lists(job if options.why else job._replace(predicted=False), route.ONE)
    rows = _item_rows(table, listed)
    if listed.predictions is not None and options.why:
        _add(rows, "prediction", listed.predictions.tolist())
    if listed.last_had is not None and table.dated:
        _add(rows, "last_had", result_frames.as_dates(listed.last_had).to_list())
    if options.why:
        _add(rows, "why", Wording(table, job.histories, _deleted(view)).reasons(listed))
    view.metrics.count_list(
        rows=len(rows),
        fallback_rows=sum(map(listed.sources.tolist().count, _FALLBACKS)) if options.kind == "new" else 0,
        unknown_user=asked.user is not None and person.histories.own[0] < 0 and not model.knows(asked.user),
        short=len(rows) < options.n and options.kind == "new",
    )
    return _noted(rows, notes if rows else [*notes, planning.why_no_list(job, options)])


def similar(view: View, asked: requests.ItemOrUser) -> Body:
    """The nearest neighbours of an item, with the rules of any list, or of a user."""
    if (asked.item is None) == (asked.user is None):
        raise Refused("item", "give either `item` or `user`.")
    model, rules, notes = view.model, ListRules.among(vars(asked)), list[str]()
    if asked.user is not None:
        if given := asked.model_dump(exclude={"user", "n", "strict"}, exclude_defaults=True):
            raise Refused(min(given), "this is for the neighbours of an item, not of a user.")
        if asked.strict:
            require_user(model, asked.user)
        rows = rows_of(model.similar_users(asked.user, rules.n).drop("rank")) if view.learned else []
        return {"items": [row | {"user": row["neighbour"], "score": row["similarity"]} for row in rows]}
    position = _item(view, asked.item, "item", asked.strict)
    items = np.array([position] if position >= 0 else [], np.int32)
    job = plan_neighbours(model.scorer, model.item_table, model.available, items, rules, notes.append)
    listed = find_neighbours(job, slice(0, len(items)))
    assert listed.overlaps is not None
    rows = _item_rows(model.item_table, listed)
    for row, overlap in zip(rows, listed.overlaps.tolist(), strict=True):
        row.update(neighbour=row["item"], similarity=row["score"], overlap=overlap)
    return _noted(rows, notes if rows else [*notes, why_no_neighbours(job, rules)])


def audience(view: View, asked: requests.AudienceQuery) -> Body:
    """The users to offer an item to."""
    if isinstance(view.served, Matcher):
        raise Refused("item", "this server matches people: ask /match for those who suit someone.", 409)
    if _item(view, asked.item, "item", asked.strict) < 0 or not view.learned:
        return {"items": []}
    return {"items": rows_of(view.model.audience(asked.item, asked.n, include_seen=asked.include_seen))}


def predict(view: View, asked: requests.PredictQuery) -> Body:
    """A predicted rating, or a score on clicks."""
    model = view.model
    table, item = model.item_table, _item(view, asked.item, "item")
    if not 0 <= item < table.trained or asked.distribution or asked.strict or asked.time is not None:
        return _predictions(view, [asked], asked.distribution, asked.strict)[0]
    # The usual request is answered straight from the arrays, since the frames would cost more than it does.
    pair = np.zeros(1, np.int32), np.array([item], np.int32)
    estimates = model.scorer.estimate(model.people(asked.user).histories, *pair)
    value, source, low, high = (None if column is None else column.item() for column in estimates)
    return {
        "user": model.user_id(asked.user),
        "item": table.text(item),
        "prediction": value,
        "source": _SOURCES[int(source or 0)],
        "low": low,
        "high": high,
        "title": table.title(item),
    }


def predict_pairs(view: View, asked: requests.PredictBody) -> Body:
    """A prediction for each pair, in order."""
    return {"items": _predictions(view, asked.pairs, asked.distribution, asked.strict) if asked.pairs else []}


def _predictions(view: View, pairs: Sequence[requests.TimedPair], distribution: bool, strict: bool) -> Rows:
    for pair in pairs if strict else ():
        require_user(view.model, pair.user)
        _item(view, pair.item, "item", strict)
    timed = any(pair.time is not None for pair in pairs)
    names = ("user", "item", "time") if timed else ("user", "item")
    table = pl.DataFrame({name: [getattr(pair, name) for pair in pairs] for name in names})
    with blaming("distribution" if distribution else "time" if timed else "item"):
        rows = rows_of(view.model.predict(table, distribution=distribution))
    for row in rows if distribution else ():
        row["distribution"] = {name[2:]: share for name, share in row.items() if name.startswith("p_")}
    return rows


def explain(view: View, asked: requests.PersonAndItem) -> Body:
    """The baseline, ratings and neighbours behind a prediction or a list's score."""
    if asked.of == "match":
        return _explain_match(view, asked)
    model, options = view.model, _list_options(view, asked)
    person, item = _person(view, asked, options), _item(view, asked.item, "item", asked.strict)
    explained = model.explanation(person, item, asked.of, options, _deleted(view))
    rows = _without_deleted(
        view, result_frames.explanation_frame(model.item_table, explained.trace, person.ids)
    )
    _add(rows, "text", explained.sentences)
    if explained.reason is not None:
        rows[explained.reason]["reason"] = True
    return {
        "of": asked.of if model.ratings.explicit and options.kind == "new" else "score",
        "value": sum(row["contribution"] for row in rows),
        "why": explained.why,
        "rows": rows,
    }


def _explain_match(view: View, asked: requests.PersonAndItem) -> Body:
    matcher, history = _matcher(view, "of"), _history(view, asked)
    with blaming("item"):
        rows = _without_deleted(view, matcher.explain(asked.user, asked.item, history=history))
    totals = []
    for direction in ("forward", "backward"):
        own = [row for row in rows if row["direction"] == direction]
        _add(own, "text", [sentence_of(row, own[-1]["item"]) for row in own])
        totals.append(sum(row["contribution"] for row in own))
    harmonic_mean = 2 * totals[0] * totals[1] / sum(totals) if min(totals) > 0 else 0.0
    return {"of": "match", "value": harmonic_mean, "rows": rows}


def match(view: View, asked: requests.MatchQuery) -> Body:
    """People whom the user wants and who want the user. It needs a model from `fit --task match`."""
    matcher, history = _matcher(view, "user"), _history(view, asked)
    if asked.user is None and (history is None or asked.mutual):
        raise Refused("user", "say whom the matches are for.")
    with blaming("user"):
        if asked.mutual:
            return {"items": rows_of(matcher.mutual(asked.user)[: asked.n])}
        options = asked.model_dump(include={"exclude", "include_seen", "balance"})
        return {"items": rows_of(matcher.match(asked.user, asked.n, history=history, **options))}


def require_user(model: Model, user: str) -> None:
    """Without the library's "did you mean", which would name other users."""
    if not model.knows(user):
        raise Refused("user", f"there is no user {user!r}.", 404)


def rows_of(frame: pl.DataFrame) -> Rows:
    return frame.with_columns(pl.col("^(user|item|neighbour)$").cast(pl.String)).to_dicts()


def _list_options(view: View, asked: requests.Person) -> ListOptions:
    options = ListOptions(**{name: getattr(asked, name) for name in asked.model_fields_set & _OPTIONS})
    if not view.learned:  # until then, a stand-in for the method answers
        options.aim = None
    return options


def _person(view: View, asked: requests.Person, options: ListOptions) -> People:
    for item in options.context or () if asked.strict else ():
        _item(view, item, "context", strict=True)
    history = _history(view, asked)
    if history is None and options.context is None:  # the usual request, which cannot be refused
        return view.model.people(asked.user)
    with blaming("context" if history is None else "history"):
        return view.model.people(asked.user, history, False, options.context)


def _history(view: View, asked: requests.Person) -> Rows | None:
    """The entries of `history` and then of `liked`, if either is given."""
    given: list[requests.HistoryEntry] | None = vars(asked).get("history")
    if asked.strict:
        if asked.user is not None:
            require_user(view.model, asked.user)
        for entry in given or ():
            _item(view, entry.item, "history", strict=True)
        for item in asked.liked or ():
            _item(view, item, "liked", strict=True)
    if given is None and asked.liked is None:
        return None
    entries = [entry.model_dump(exclude_none=True) for entry in given or ()]
    return entries + [{"item": item} for item in asked.liked or ()]


def _matcher(view: View, field: str) -> Matcher:
    if not isinstance(view.served, Matcher):
        raise Refused(field, "this server's model cannot match: serve one from `fit --task match`.", 409)
    return view.served


def _item(view: View, name: str | None, field: str, strict: bool = False) -> int:
    with blaming(field):  # a title that two items share
        position = view.model.item_table.find(name)
    if position >= 0 or not strict:
        return position
    if view.deleted_items:  # whom a "did you mean" might name
        raise Refused(field, f"there is no item {name!r}.", 404)
    raise Refused(field, str(lookup.unknown_item(view.model.ratings, name)), 404)


def _deleted(view: View) -> set[int]:
    """Where people are the items, the positions of those who were deleted."""
    if not isinstance(view.served, Matcher):
        return set()
    return {view.model.item_table.find(name) for name in view.deleted_items}


def _without_deleted(view: View, explanation: pl.DataFrame) -> Rows:
    deleted = set(view.deleted_items)
    rows = rows_of(explanation)
    return [row | {"item": SOMEONE, "title": None} if row["item"] in deleted else row for row in rows]


def _item_rows(table: ListableItems, listed: Listed) -> Rows:
    rows = []
    columns = listed.items.tolist(), listed.scores.tolist(), listed.sources.tolist()
    for item, score, source in zip(*columns, strict=True):
        row = {"item": table.text(item), "score": score, "source": _SOURCES[source]}
        if (title := table.title(item)) is not None:
            row["title"] = title
        rows.append(row)
    return rows


def _add(rows: Rows, name: str, values: Iterable[Any]) -> None:
    for row, value in zip(rows, values, strict=True):
        if value is not None:
            row[name] = value


def _noted(rows: Rows, notes: list[str]) -> Body:
    return {"items": rows, "notes": notes} if notes else {"items": rows}

"""The routes that show the data: what kind it is, its items, its users and their histories."""

import math
import re
from functools import partial
from typing import Annotated, Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
from fastapi import FastAPI, Query
from pydantic import BaseModel, Field

from simfuse.data.catalogue import AVAILABLE, Catalogue
from simfuse.data.interactions import Interactions
from simfuse.io.values import as_written
from simfuse.model.model import Model
from simfuse.runtime.jit import Floats, Values
from simfuse.serve.answers import Rows, require_user, rows_of
from simfuse.serve.live import Live, View
from simfuse.serve.schemas import MOST_LISTED, Items, Length, Name, Request
from simfuse.serve.state.served import is_blank, items_are_users

Offset = Annotated[int, Query(ge=0, lt=2**31, description="The number of rows to skip.")]

_SAMPLED_RATINGS = 100_000  # enough to find the step of the scale
_FINEST_STEPS = 1000  # in one point of the scale
_SHORT_SCALE = 10  # up to this length, every whole rating is taken to be allowed
_COMMON_VALUES = 50

_counted: WeakKeyDictionary[Interactions, Floats] = WeakKeyDictionary()  # dropped with the model at a refit


class SearchQuery(Request):
    search: str = Field(
        "", max_length=200, description="An id, or words of a title. Empty: the most popular."
    )
    item: list[Name] | None = Field(
        None, max_length=MOST_LISTED, description="Exactly this id, in place of a search. Repeats."
    )
    n: Length = 10
    details: bool = Field(False, description="Add `users`, `mean` and `shares_title`.")


class Item(BaseModel):
    item: str
    title: str | None = None
    available: bool
    attributes: dict[str, str]
    users: int | None = Field(None, description="How many had it at the last fit.")
    mean: float | None = Field(None, description="Their mean rating.")
    shares_title: bool | None = None


class Seen(BaseModel):
    item: str
    title: str | None = None
    rating: float | None = None
    quantity: float | None = None


class Had(Seen):
    time: float | None = Field(None, description="Of the last event, in epoch seconds, if it has a date.")


class HistoryPage(Items[Had]):
    total: int


class Overview(BaseModel):
    scale: list[float] | None = Field(None, description="The lowest and the highest rating.")
    step: float | None = Field(None, description="The gap between two ratings.")
    timed: bool
    repeats: bool = Field(description="Whether people have the same item again.")
    aims: bool = Field(description="Whether lists take an `aim`.")
    ranked: bool = Field(description="Whether a quantity is 1 / the rank of a choice.")
    items_are_users: bool
    attributes: dict[str, list[str]] = Field(description="The commonest values of each.")


def add_browsing(app: FastAPI, live: Live) -> None:
    get = partial(app.get, response_model_exclude_none=True)

    @get("/overview", response_model=Overview)
    async def describe_data() -> Any:
        """What kind of data the model has, and so which lists and filters make sense."""
        return await live.ask(overview)

    @get("/items", response_model=Items[Item])
    async def find_items(asked: Annotated[SearchQuery, Query()]) -> Any:
        """Items by id or title, nearest spellings included."""
        return {"items": await live.ask(found_items, asked)}

    @get("/users")
    async def list_users(n: Length = 10, offset: Offset = 0) -> dict[str, list[str]]:
        """Some ids, to browse from."""
        return {"users": await live.ask(some_users, n, offset)}

    @get("/users/{id:text}", response_model=Items[Seen])
    async def user_favourites(id: Name, n: Length = 100) -> Any:
        """A user's highest ratings or strengths, among the items that the model knows."""
        return {"items": await live.ask(favourites, id, n)}

    @get("/history", response_model=HistoryPage)
    async def user_history(user: Name, n: Length = 100, offset: Offset = 0) -> Any:
        """A row for each item that a user has had and that the model knows, the latest first."""
        return await live.ask(history_page, user, n, offset)


def overview(view: View) -> dict[str, Any]:
    model, ratings = view.model, view.model.ratings
    timed = ratings.interactions.times is not None
    facts = {
        "timed": timed,
        "repeats": not ratings.explicit and len(ratings.interactions.events.values) > len(ratings),
        "aims": timed and model.method.answers_aims,
        "ranked": ratings.schema.ranked,
        "items_are_users": items_are_users(view.served),
        "attributes": _common_values(ratings.catalogue) if ratings.catalogue else {},
    }
    if ratings.explicit and (view.head.scale or view.learned):
        low, high = view.head.scale or (model.scorer.summary.low, model.scorer.summary.high)
        facts |= {"scale": [low, high], "step": _step(ratings.rated.values, low, high)}
    return facts


def _step(ratings: Values, low: float, high: float) -> float:
    """The largest number that every rating is a multiple of."""
    sample = np.unique(ratings[:: len(ratings) // _SAMPLED_RATINGS + 1]).tolist()
    sample += [low, high, 1] if high - low <= _SHORT_SCALE else [low, high]
    return max(1, math.gcd(*(round(rating * _FINEST_STEPS) for rating in sample))) / _FINEST_STEPS


def _attributes(catalogue: Catalogue) -> list[str]:
    return [name for name in catalogue.attributes.columns if name.lower() != AVAILABLE]


def _common_values(catalogue: Catalogue) -> dict[str, list[str]]:
    common = {}
    for column in catalogue.attributes[_attributes(catalogue)].drop("title", strict=False):
        values = column.alias("value").str.split("|").explode().drop_nulls().str.strip_chars()
        counted = values.value_counts().sort(-pl.col("count").cast(pl.Int64), "value")
        common[column.name] = counted["value"].head(_COMMON_VALUES).to_list()
    return common


def found_items(view: View, asked: SearchQuery) -> Rows:
    model, catalogue = view.model, view.model.ratings.catalogue
    found: list[int | str]
    if asked.item is not None:
        found = [item for item in asked.item if _is_item(model, item)]
    else:
        found = _search(model, asked.search, asked.n + len(view.deleted_items))
    ids = pl.Series([*dict.fromkeys(map(str, found))], dtype=pl.String)
    ids = ids.filter(~ids.is_in(view.deleted_items))[: len(asked.item or ()) or asked.n]
    columns = {name: catalogue.column(name, ids) for name in _attributes(catalogue)} if catalogue else {}
    available = catalogue.available(ids) if catalogue else np.ones(len(ids), bool)
    rows = []
    for at, item in enumerate(ids):
        attributes = {name: str(column[at]) for name, column in columns.items() if column[at] is not None}
        title = attributes.pop("title", None)
        row = {"item": item, "title": title, "available": bool(available[at]), "attributes": attributes}
        rows.append(row | _details(model, item, title) if asked.details else row)
    return rows


def _is_item(model: Model, name: str) -> bool:
    catalogue = model.ratings.catalogue
    return model.ratings.items.find(name) >= 0 or (catalogue is not None and catalogue.ids.find(name) >= 0)


def _search(model: Model, text: str, n: int) -> list[int | str]:
    catalogue = model.ratings.catalogue
    trained = model.ratings.items.values.clear() if is_blank(model.ratings) else model.ratings.items.values
    if not text.strip():
        popular = trained.gather(model.scorer.summary.popular_order[: min(n, len(trained))])
        return [*popular, *(catalogue.ids.values.head(2 * n) if catalogue else ())]
    by_id = [text] if _is_item(model, text) else []
    if not (catalogue and catalogue.has_titles):
        spelt = trained.cast(pl.String)
        return [*by_id, *spelt.filter(spelt.str.to_lowercase().str.contains(text.lower(), literal=True))[:n]]
    popularity = _user_counts(model)[model.ratings.items.locate(catalogue.ids.values)]
    rows = catalogue.search(text, n, popularity)
    by_title = catalogue.ids.take(rows).to_list()
    # Whoever types "300" means the film of that name sooner than the film with that id.
    first_title = catalogue.attributes["title"][int(rows[0])] if len(rows) else ""
    if re.match(rf"{re.escape(text)}\b", first_title, re.IGNORECASE):
        return [by_title[0], *by_id, *by_title[1:]]
    return [*by_id, *by_title]


def _user_counts(model: Model) -> Floats:
    """How many users have each item, and then a 0 for the position of an unknown one, -1."""
    interactions = model.ratings.interactions
    if interactions not in _counted:
        _counted[interactions] = np.append(interactions.cells.column_counts(), 0.0)
    return _counted[interactions]


def _details(model: Model, item: str, title: str | None) -> dict[str, Any]:
    ratings, position = model.ratings, model.ratings.items.find(item)
    mean = model.scorer.summary.item_mean[position] if position >= 0 and ratings.explicit else np.nan
    twins = (ratings.catalogue.attributes["title"] == title).sum() if ratings.catalogue and title else 0
    return {
        "users": int(_user_counts(model)[position]),
        "mean": None if np.isnan(mean) else float(mean),
        "shares_title": twins > 1,
    }


def some_users(view: View, n: int, offset: int) -> list[str]:
    """The trained users who have not been deleted, and then those who have come since."""
    users, recent = view.model.ratings.users, view.model.recent
    rows = np.setdiff1d(np.arange(min(len(users), offset + n + len(recent.hidden))), recent.hidden)
    found = [str(user) for user in users.take(rows[offset : offset + n])]
    if len(found) < n:
        newcomers = [user for user in list(recent.events) if recent.own_row(user) < 0]
        found += newcomers[max(0, offset - len(rows)) :]
    return found[:n]


def favourites(view: View, user: str, n: int) -> Rows:
    had = _history(view, user).filter("counts")
    return _shown(view.model, had.sort("value", descending=True, nulls_last=True, maintain_order=True)[:n])


def history_page(view: View, user: str, n: int, offset: int) -> dict[str, Any]:
    had = _history(view, user).sort("time", "value", descending=True, nulls_last=True, maintain_order=True)
    return {"items": _shown(view.model, had.slice(offset, n)), "total": len(had)}


def _history(view: View, user: str) -> pl.DataFrame:
    """A row for each item. One that was returned or disliked has no value, and `counts` is not set."""
    model = view.model
    require_user(model, user)
    own = model.people(user).histories.interactions
    times = np.full(len(own.events.columns), np.nan) if own.times is None else own.times
    events = pl.DataFrame({"position": own.events.columns, "time": pl.Series(times, nan_to_null=True)})
    cells = pl.DataFrame({"position": own.cells.columns, "value": as_written(own.cells.values)})
    had = events.group_by("position").max().join(cells.with_columns(counts=True), on="position", how="left")
    had = had.sort("position")
    had = had.with_columns(item=model.ratings.items.take(had["position"].to_numpy()).cast(pl.String))
    return had.filter(~pl.col("item").is_in(view.deleted_items))


def _shown(model: Model, had: pl.DataFrame) -> Rows:
    had = had.rename({"value": "rating" if model.ratings.explicit else "quantity"})
    if not model.ratings.schema.dated:
        had = had.drop("time")
    if model.titles is not None:
        had = had.with_columns(title=model.titles.gather(had["position"]))
    return rows_of(had)

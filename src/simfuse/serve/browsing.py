"""The routes that show the data: items, users and their histories."""

from functools import partial
from typing import Annotated, Any

import numpy as np
import polars as pl
from fastapi import FastAPI, Query
from pydantic import BaseModel, Field

from simfuse.io.values import as_written
from simfuse.serve import schemas
from simfuse.serve.answers import Rows, person, require_user, rows_of
from simfuse.serve.asking import Ask
from simfuse.serve.live import View
from simfuse.serve.schemas import Items, Length, Request
from simfuse.serve.state import is_blank


class SearchQuery(Request):
    search: str = Field(
        "", max_length=200, description="An id, or words of a title. Empty: the most popular."
    )
    n: Length = 10


class Item(BaseModel):
    item: str
    title: str | None = None
    available: bool
    attributes: dict[str, str]


class Seen(BaseModel):
    item: str
    title: str | None = None
    rating: float | None = None
    quantity: float | None = None


def add_browsing(app: FastAPI, ask: Ask) -> None:
    get = partial(app.get, response_model_exclude_none=True)

    @get("/items", response_model=Items[Item])
    async def find_items(asked: Annotated[SearchQuery, Query()]) -> Any:
        """Items by id or title, nearest spellings included."""
        return {"items": await ask(search, asked.search, asked.n)}

    @get("/users")
    async def list_users(n: schemas.Length = 10) -> dict[str, list[str]]:
        """The first few ids, to browse from."""
        return {"users": await ask(some_users, n)}

    @get("/users/{id:path}", response_model=Items[Seen])
    async def user_history(id: schemas.Name, n: schemas.Length = 100) -> Any:
        """A user's highest ratings or strengths, among the items that the model knows."""
        return {"items": await ask(seen_by, id, n)}


def search(view: View, text: str, n: int) -> Rows:
    model, catalogue = view.model, view.model.ratings.catalogue
    trained = model.ratings.items.values.head(0 if is_blank(model.ratings) else len(model.available))
    if not text.strip():
        found = [*trained.gather(model.scorer.summary.popular_order[: min(n, len(trained))])]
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
    require_user(model, user)
    cells = person(model, user).histories.cells
    best = np.argsort(-cells.values, kind="stable")[:n]
    columns = {"item": model.ratings.items.take(cells.columns[best])}
    columns["rating" if model.ratings.explicit else "quantity"] = as_written(cells.values[best])
    if model.titles is not None:
        columns["title"] = model.titles.gather(cells.columns[best])
    deleted = set(view.deleted_items)
    return [row for row in rows_of(pl.DataFrame(columns)) if row["item"] not in deleted]

"""The routes that change the state."""

import asyncio
from functools import partial
from typing import Annotated

from fastapi import Body, FastAPI, Path, Query
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from simfuse.data.catalogue import AVAILABLE
from simfuse.model.changes import Action
from simfuse.serve.live import Live
from simfuse.serve.refusals import Refused, blaming
from simfuse.serve.schemas import MOST_IN_A_BATCH, Id, Name, Number, Pair, Request, Text, Values, example
from simfuse.serve.state.log import ItemValue
from simfuse.serve.status import Health, health

# A source may hold longer ids than an event can.
UserInPath = Annotated[str, Path(min_length=1, examples=["visitor-1"])]
UserInQuery = Annotated[str, Query(min_length=1, examples=["visitor-1"])]
Attribute = Annotated[str, Field(pattern=r"^\w[\w .-]{0,63}$")]

_RELOAD_POLL = 0.05  # seconds


class Event(Pair):
    model_config = example(user="visitor-1", item="example-item")

    rating: Number | None = None
    event: Name | None = Field(None, description="Its kind, such as view, buy, return, hide or unhide.")
    quantity: Number | None = None
    time: Id | None = Field(None, description="Epoch seconds, or ISO 8601. Default: now.")
    id: Id | None = Field(None, description="An event with an id that has come before is left out.")


class Undo(Request):
    model_config = example(item="example-item")

    item: Id


class Merge(Request):
    model_config = example(into="account-1")

    into: Id


class ItemChange(BaseModel):
    """Any other field is an attribute too."""

    model_config = ConfigDict(extra="allow") | example(
        item="example-item", title="An example", available=False
    )
    __pydantic_extra__: dict[Attribute, Text | Values | None]

    item: Id
    title: Text | None = None
    available: StrictBool | None = Field(None, description="Lists leave out an item that is not available.")
    attributes: dict[Attribute, Text | Values | None] = {}


class Accepted(BaseModel):
    accepted: int
    ignored: int = Field(
        default=0, description="Repeated ids, and events that the model's options leave out."
    )


def add_writes(app: FastAPI, live: Live) -> None:
    post = partial(app.post, response_model_exclude_none=True)
    delete = partial(app.delete, status_code=202, response_model_exclude_none=True)

    async def change(action: Action, user: str, other: str | None, field: str) -> Health:
        with blaming(field):
            await live.write(live.change, action, user, other)
        return health(await live.view())

    @post("/events")
    async def add_events(events: Annotated[list[Event], Body(max_length=MOST_IN_A_BATCH)]) -> Accepted:
        """Answers once the events are on disk. One bad event refuses them all."""
        with blaming("events"):
            accepted = await live.write(live.add_events, [vars(event) for event in events])
        return Accepted(accepted=accepted, ignored=len(events) - accepted)

    @app.put("/items")
    async def set_items(items: Annotated[list[ItemChange], Body(max_length=MOST_IN_A_BATCH)]) -> Accepted:
        """Add items, or set their titles, attributes and availability. What is left out stays as it was."""
        values = [value for row, item in enumerate(items) for value in _item_values(row, item)]
        with blaming("attributes"):
            await live.write(live.set_items, values)
        return Accepted(accepted=len(items))

    @post("/users/{id:text}/undo")
    async def undo(id: UserInPath, asked: Undo) -> Health:
        """As if the user's events for this item had never come. The next refit erases them."""
        return await change("undo", id, asked.item, field="item")

    @post("/users/{id:text}/merge")
    async def merge(id: UserInPath, asked: Merge) -> Health:
        """A visitor has signed in: their events become the account's."""
        return await change("merge", id, asked.into, field="into")

    @delete("/users/{id:text}")
    async def delete_user(id: UserInPath) -> Health:
        """Hide a user at once, and start the refit that erases them."""
        return await change("forget", id, None, field="id")

    @delete("/users")
    async def delete_user_by_query(id: UserInQuery) -> Health:
        """The same, for an id such as `..`, which a client or a proxy would take out of a path."""
        return await change("forget", id, None, field="id")

    @post("/refit", status_code=202)
    async def refit() -> Health:
        """Start a refit. It has ended when `/health` says that `refitting` is false."""
        await live.write(live.request_refit)
        return health(await live.view())

    @post("/reload")
    async def reload() -> Health:
        """Take up SOURCE as it is now. Answers once its model is in use, or with the reason why it is not."""
        number = await live.write(live.request_reload)
        while (await live.view()).head.reloaded < number:
            await asyncio.sleep(_RELOAD_POLL)
        now = health(await live.view())
        if now.reload_error:
            raise Refused("source", f"{now.reload_error} The old model stays in use.")
        return now


def _item_values(row: int, change: ItemChange) -> list[ItemValue]:
    attributes = change.attributes | (change.model_extra or {})
    if misplaced := attributes.keys() & {"item", AVAILABLE}:
        raise Refused(f"items[{row}].attributes.{min(misplaced)}", "set it beside `attributes`, not inside.")
    if change.title is not None:
        attributes["title"] = change.title
    if change.available is not None:
        attributes[AVAILABLE] = str(change.available).lower()
    return [
        (change.item, name, "|".join(value) if isinstance(value, list) else value)
        for name, value in attributes.items()
        if value is not None
    ]

"""The routes that change the state."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated, Any, TypeVar

from fastapi import Body, FastAPI, Path, Query

from simfuse.data.catalogue import AVAILABLE
from simfuse.serve import schemas
from simfuse.serve.live import Live
from simfuse.serve.refusals import Refused, blaming
from simfuse.serve.state.log import ItemValue
from simfuse.serve.status import health

Result = TypeVar("Result")

# A source may hold longer ids than an event can.
User = Annotated[str, Path(min_length=1, examples=["visitor-1"])]
Events = Annotated[list[schemas.Event], Body(max_length=schemas.MOST_IN_A_BATCH)]
ItemChanges = Annotated[list[schemas.ItemChange], Body(max_length=schemas.MOST_IN_A_BATCH)]

_RELOAD_POLL = 0.05  # seconds


def add_writes(app: FastAPI, live: Live) -> None:
    thread = ThreadPoolExecutor(1, "write")  # SQLite has one writer, and those who wait for it hold no thread
    post = partial(app.post, response_model_exclude_none=True)
    delete = partial(app.delete, status_code=202, response_model_exclude_none=True)

    async def write(change: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(thread, change, *arguments)

    @post("/events")
    async def add_events(events: Events) -> schemas.Accepted:
        """Answers once the events are on disk. One bad event refuses them all."""
        with blaming("events"):
            accepted = await write(live.add_events, [vars(event) for event in events])
        return schemas.Accepted(accepted=accepted, ignored=len(events) - accepted)

    @app.put("/items")
    async def set_items(items: ItemChanges) -> schemas.Accepted:
        """Add items, or set their titles, attributes and availability. What is left out stays as it was."""
        values = [value for row, change in enumerate(items) for value in _item_values(row, change)]
        with blaming("attributes"):
            await write(live.set_items, values)
        return schemas.Accepted(accepted=len(items))

    @post("/users/{id:text}/undo")
    async def undo(id: User, asked: schemas.Undo) -> schemas.Health:
        """As if the user's events for this item had never come. The next refit erases them."""
        with blaming("item"):
            await write(live.change, "undo", id, asked.item)
        return health(await live.view())

    @post("/users/{id:text}/merge")
    async def merge(id: User, asked: schemas.Merge) -> schemas.Health:
        """A visitor has signed in: their events become the account's."""
        with blaming("into"):
            await write(live.change, "merge", id, asked.into)
        return health(await live.view())

    @delete("/users/{id:text}")
    async def delete_user(id: User) -> schemas.Health:
        """Hide a user at once, and start the refit that erases them."""
        with blaming("id"):
            await write(live.change, "forget", id)
        return health(await live.view())

    @delete("/users")
    async def delete_user_by_query(
        id: Annotated[str, Query(min_length=1, examples=["visitor-1"])],
    ) -> schemas.Health:
        """The same, for an id such as `..`, which a client or a proxy would take out of a path."""
        deleted: schemas.Health = await delete_user(id)
        return deleted

    @post("/refit", status_code=202)
    async def refit() -> schemas.Health:
        """Start a refit. It has ended when `/health` says that `refitting` is false."""
        await write(live.request_refit)
        return health(await live.view())

    @post("/reload")
    async def reload() -> schemas.Health:
        """Take up SOURCE as it is now. Answers once its model is in use, or with the reason why it is not."""
        number = await write(live.request_reload)
        while (await live.view()).head.reloaded < number:
            await asyncio.sleep(_RELOAD_POLL)
        now = health(await live.view())
        if now.reload_error:
            raise Refused("source", f"{now.reload_error} The old model stays in use.")
        return now


def _item_values(row: int, change: schemas.ItemChange) -> list[ItemValue]:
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

"""The routes. Their work is done in threads, so that a slow request does not stall the quick ones."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import Body, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from simfuse import __version__
from simfuse.errors import SimfuseError
from simfuse.model.model import Model
from simfuse.serve import schemas
from simfuse.serve.asking import asker
from simfuse.serve.browsing import add_browsing
from simfuse.serve.guard import Guard, refusal
from simfuse.serve.live import AVAILABLE, Live, View
from simfuse.serve.query_routes import add_queries
from simfuse.serve.quick import QuickLists
from simfuse.serve.refusals import Refused, blaming
from simfuse.serve.state import is_blank

Result = TypeVar("Result")

_STATIC = Path(__file__).parent / "static"
_BATCH = Body(max_length=schemas.MOST_IN_A_BATCH)


def create_app(live: Live, key: str | None) -> Guard:
    app = FastAPIOffline(
        title="simfuse",
        version=__version__,
        description="Recommendations that follow each event at once. Ids are text.",
        redoc_url=None,
        static_url="/docs/static",
        responses={"4XX": {"model": schemas.Refusal, "description": "Refused, with the field at fault."}},
        strict_content_type=False,  # the guard has checked it
    )
    ask = asker(live)
    add_queries(app, ask)
    add_browsing(app, ask)
    _add_writes(app, live)
    _add_status(app, live)
    for kind in (RequestValidationError, HTTPException, SimfuseError, sqlite3.OperationalError):
        app.add_exception_handler(kind, _refuse)
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.get("/", include_in_schema=False)(lambda: FileResponse(_STATIC / "index.html"))
    if key:  # so that the docs page offers to send it
        document = app.openapi()
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}]
    return Guard(QuickLists(app, live), key, live.metrics)


def _add_writes(app: FastAPI, live: Live) -> None:
    thread = ThreadPoolExecutor(1, "write")  # SQLite has one writer, and those who wait for it hold no thread

    async def write(change: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(thread, change, *arguments)

    @app.post("/events")
    async def add_events(events: Annotated[list[schemas.Event], _BATCH]) -> schemas.Accepted:
        """Answers once the events are on disk. One bad event refuses them all."""
        with blaming("events"):
            accepted = await write(live.add_events, [vars(event) for event in events])
        return schemas.Accepted(accepted=accepted, ignored=len(events) - accepted)

    @app.put("/items")
    async def set_items(items: Annotated[list[schemas.ItemChange], _BATCH]) -> schemas.Accepted:
        """Set titles, attributes and availability. What is left out stays as it was."""
        values = [value for row, change in enumerate(items) for value in _item_values(row, change)]
        with blaming("attributes"):
            await write(live.set_items, values)
        return schemas.Accepted(accepted=len(items))

    @app.delete("/users/{id:text}", status_code=202, response_model_exclude_none=True)
    async def delete_user(id: schemas.Name) -> schemas.Health:
        """Hide a user at once, and start the refit that erases them."""
        await write(live.delete_user, id)
        return _health(await live.view())

    @app.post("/refit", status_code=202, response_model_exclude_none=True)
    async def refit() -> schemas.Health:
        """Start a refit. It has ended when `/health` says that `refitting` is false."""
        await write(live.request_refit)
        return _health(await live.view())


def _item_values(row: int, change: schemas.ItemChange) -> list[tuple[str, str, str]]:
    attributes = change.attributes | (change.model_extra or {})
    for name in attributes.keys() & {"item", AVAILABLE}:
        raise Refused(f"items[{row}].attributes.{name}", "set it beside `attributes`, not inside.")
    if change.title is not None:
        attributes["title"] = change.title
    if change.available is not None:
        attributes[AVAILABLE] = str(change.available).lower()
    return [
        (change.item, name, "|".join(value) if isinstance(value, list) else value)
        for name, value in attributes.items()
        if value is not None
    ]


def _add_status(app: FastAPI, live: Live) -> None:
    @app.get("/health", response_model_exclude_none=True)
    async def health() -> schemas.Health:
        """The model in use and its generation."""
        return _health(await live.view())

    @app.get("/metrics", response_class=PlainTextResponse)
    async def prometheus() -> bytes:
        """In Prometheus's text format, summed over the workers."""
        now = _health(await live.view())
        return live.metrics.text(
            {
                "generation": ("The number of the model in use.", now.generation),
                "refitting": ("1 while a refit is waiting or running.", now.refitting),
                "refit_failed": ("1 if the last refit failed.", now.refit_error is not None),
                "pending_events": ("Events and deletions since the model's fit.", now.pending),
                "users": ("Users in the model.", now.users),
                "items": ("Items in the model.", now.items),
                "ratings": ("Ratings or interactions in the model.", now.ratings),
            }
        )


def _health(view: View) -> schemas.Health:
    head, ratings = view.head, view.model.ratings
    return schemas.Health(
        generation=head.generation,
        refitting=head.refitting,
        refit_error=head.error,
        pending=view.pending,
        model=view.name,
        matcher=not isinstance(view.served, Model),
        feedback=head.feedback,
        scale=head.scale,
        users=len(ratings.users),
        items=0 if is_blank(ratings) else len(ratings.items),
        ratings=len(ratings),
    )


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        place, *path = first["loc"]
        if first["type"] == "json_invalid" or not path:
            path = [place]
        elif isinstance(path[0], int):
            path.insert(0, request.url.path.strip("/"))  # `events[0].user`, as the library says it
        steps = (f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in path)
        field = "".join(steps).removeprefix(".")
        return refusal(422, field, f"{field}: {first['msg']}.")
    if isinstance(error, HTTPException):
        about_body = error.status_code in (400, 413)
        return refusal(error.status_code, "body" if about_body else None, str(error.detail), error.headers)
    if isinstance(error, sqlite3.OperationalError):
        status = 503 if error.sqlite_errorname.startswith("SQLITE_BUSY") else 507
        return refusal(status, None, f"The state folder cannot be written ({error}): send this again later.")
    return refusal(getattr(error, "status", 422), getattr(error, "field", None), str(error))

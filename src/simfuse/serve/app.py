"""The application: its routes, its docs, and how it refuses."""

import mimetypes
import sqlite3
from pathlib import Path

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from simfuse import __version__
from simfuse.errors import SimfuseError
from simfuse.serve import schemas
from simfuse.serve.asking import asker
from simfuse.serve.browsing import add_browsing
from simfuse.serve.guard import Guard, refusal
from simfuse.serve.live import Live
from simfuse.serve.query_routes import add_queries
from simfuse.serve.quick import QuickLists
from simfuse.serve.status import add_status
from simfuse.serve.write_routes import add_writes

_STATIC = Path(__file__).parent / "static"


def create_app(live: Live, key: str | None) -> Guard:
    app = FastAPIOffline(
        title="simfuse",
        version=__version__,
        description="Recommendations that follow each event at once. Ids are text.",
        docs_url=None,
        redoc_url=None,
        # Every address is relative, so that it all works under whatever prefix a proxy takes off.
        servers=[{"url": "."}],
        redirect_slashes=False,
        static_url="/docs/static",
        responses={"4XX": {"model": schemas.Refusal, "description": "Refused, with the field at fault."}},
        strict_content_type=False,  # the guard has checked it
    )
    ask = asker(live)
    add_queries(app, ask)
    add_browsing(app, ask)
    add_writes(app, live)
    add_status(app, live)
    for kind in (RequestValidationError, HTTPException, SimfuseError, sqlite3.OperationalError, OSError):
        app.add_exception_handler(kind, _refuse)
    mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain, which browsers refuse to run
    app.get("/docs", include_in_schema=False)(_docs)
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.get("/", include_in_schema=False)(lambda: FileResponse(_STATIC / "index.html"))
    if key:  # so that the docs page offers to send it
        document = app.openapi()
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}]
    return Guard(QuickLists(app, live), key, live.metrics)


def _docs() -> Response:
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="simfuse API",
        swagger_js_url="docs/static/swagger-ui-bundle.js",
        swagger_css_url="docs/static/swagger-ui.css",
        swagger_favicon_url="static/icon.svg",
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
    if isinstance(error, sqlite3.OperationalError | OSError):
        busy = isinstance(error, TimeoutError) or getattr(error, "sqlite_errorname", "").startswith(
            "SQLITE_BUSY"
        )
        status = 503 if busy else 507
        return refusal(status, None, f"The state folder cannot be written ({error}): send this again later.")
    return refusal(getattr(error, "status", 422), getattr(error, "field", None), str(error))

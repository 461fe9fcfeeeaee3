"""The application: its routes, its docs, and how it refuses."""

import mimetypes
from pathlib import Path

from fastapi import Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from simfuse import __version__
from simfuse.serve.browsing import add_browsing
from simfuse.serve.guard import Guard
from simfuse.serve.live import Live
from simfuse.serve.questions import add_questions
from simfuse.serve.quick import QuickLists
from simfuse.serve.refusals import EXPECTED_ERRORS, Refusal, refusal_for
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
        responses={"4XX": {"model": Refusal, "description": "Refused, with the field at fault."}},
        strict_content_type=False,  # the guard has checked it
    )
    add_questions(app, live)
    add_browsing(app, live)
    add_writes(app, live)
    add_status(app, live)
    for kind in EXPECTED_ERRORS:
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
    return refusal_for(error, request.url.path)

"""A short cut for the usual request, `GET /recommend?user=&n=`: FastAPI would double its cost."""

import asyncio
import time
from urllib.parse import parse_qsl

from pydantic import ValidationError
from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from simfuse.model.lists import NO_OPTIONS
from simfuse.model.model import Model
from simfuse.serve import answers
from simfuse.serve.live import Live
from simfuse.serve.query_schemas import Listing

# A list is made on the event loop if it is this small, and if the method has been this quick of late.
_MOST_SECONDS = 0.003
_LONGEST_HISTORY = 2000
_LONGEST_LIST = 100


class QuickLists:
    def __init__(self, app: ASGIApp, live: Live) -> None:
        self._app, self._live = app, live
        self._usual_seconds = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["path"] == "/recommend" and scope["method"] == "GET" and (asked := _plain(scope)):
            model = (await self._live.view()).model
            if self._usual_seconds < _MOST_SECONDS and _is_small(model, asked):
                answer = self._answer(model, asked)
            else:
                answer = await asyncio.to_thread(self._answer, model, asked)
        await answer(scope, receive, send)

    def _answer(self, model: Model, asked: Listing) -> Response:
        started = time.thread_time()
        rows = answers.top_items(model, answers.person(model, asked.user), asked.n, NO_OPTIONS)
        self._usual_seconds += (time.thread_time() - started - self._usual_seconds) / 16
        return Response(to_json({"items": rows}, inf_nan_mode="null"), media_type="application/json")


def _plain(scope: Scope) -> Listing | None:
    """None for any other query, and for a bad one, which the full route then refuses."""
    query = dict(parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True))
    try:
        return Listing.model_validate(query) if query.keys() <= {"user", "n"} else None
    except ValidationError:
        return None


def _is_small(model: Model, asked: Listing) -> bool:
    row, starts = model.ratings.users.find(asked.user), model.ratings.interactions.events.starts
    trained = int(starts[row + 1] - starts[row]) if row >= 0 else 0
    recent = len(model.recent.events.get(str(asked.user), ()))  # each costs about ten times as much
    return asked.n <= _LONGEST_LIST and trained + 10 * recent <= _LONGEST_HISTORY

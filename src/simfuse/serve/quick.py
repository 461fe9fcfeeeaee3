"""A short cut past FastAPI for /recommend and /similar, where it would cost more than the list does.

It uses the same requests and answers as the full routes, and leaves a malformed request to them.
"""

import asyncio
import time
import weakref
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote_plus

import numpy as np
from pydantic_core import from_json, to_json
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from simfuse.model.model import Model
from simfuse.serve.live import Live, View
from simfuse.serve.questions import QUESTIONS, Question
from simfuse.serve.refusals import EXPECTED_ERRORS, refusal_for
from simfuse.serve.schemas import Request

# A list is made on the event loop if it is this small, and if such requests have been this quick of late.
# Under load a thread takes half as long again, so a limit near the time of a list would keep lists on threads.
_MOST_SECONDS = 0.01
_LONGEST_HISTORY = 2000
_LAST_PLACE = 100
_LARGEST_REQUEST = 16_384  # bytes of a query or a body; a larger one takes the full route
_RECENT_REQUESTS = 8  # about how many the usual time is a mean of

_REPEATED_FIELDS = frozenset({"liked", "context", "only", "exclude", "where", "max_per"})
_QUICK = {route: question for route, question in QUESTIONS.items() if route[1] in ("/recommend", "/similar")}


class QuickLists:
    def __init__(self, app: ASGIApp, live: Live) -> None:
        self._app, self._live = app, live
        self._model: Callable[[], Model | None] = lambda: None  # weak, so that an old model's file can go
        self._heavy_users: set[str] = set()  # whose trained history is too long
        self._usual_seconds: dict[tuple[Any, ...], float] = {}  # for each route and set of fields

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        question = _QUICK.get((scope["method"], scope["path"]))
        if question is None or _size(scope) > _LARGEST_REQUEST:
            return await self._app(scope, receive, send)
        messages = await _whole_request(receive) if scope["method"] == "POST" else []

        async def receive_again() -> Message:
            return messages.pop(0) if messages else await receive()

        try:
            fields = _body_fields(messages) if messages else _query_fields(scope["query_string"])
            asked = question.request.model_validate(fields)
        except ValueError:  # bad JSON or a bad field
            return await self._app(scope, receive_again, send)
        try:
            body = await self._answer(question, asked)
        except EXPECTED_ERRORS as error:
            return await refusal_for(error, scope["path"])(scope, receive, send)
        headers = [(b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": body})

    async def _answer(self, question: Question, asked: Request) -> bytes:
        view = await self._live.view()
        if view.model is not self._model():
            # A new model's first answers build its indexes, so they go to a thread.
            self._model, self._usual_seconds = weakref.ref(view.model), {}
            self._heavy_users = _heavy_users(view.model)
        shape = question.request, frozenset(asked.model_fields_set)
        usual = self._usual_seconds.get(shape)
        if usual is not None and usual < _MOST_SECONDS and self._is_small(view.model, asked):
            body, seconds = _timed(question, view, asked)
        else:
            body, seconds = await asyncio.to_thread(_timed, question, view, asked)
        self._usual_seconds[shape] = (
            _MOST_SECONDS if usual is None else usual + (seconds - usual) / _RECENT_REQUESTS
        )
        return body

    def _is_small(self, model: Model, asked: Any) -> bool:
        changes = model.recent.events.get(asked.user)
        if changes and sum(len(chunk.items) for chunk in changes.chunks) > _LONGEST_HISTORY:
            return False
        return asked.user not in self._heavy_users and asked.offset + asked.n <= _LAST_PLACE


def _timed(question: Question, view: View, asked: Request) -> tuple[bytes, float]:
    started = time.thread_time()
    body = to_json(question.answer(view, asked), inf_nan_mode="null")
    return body, time.thread_time() - started


def _size(scope: Scope) -> int:
    if scope["method"] == "GET":
        return len(scope["query_string"])
    return int(dict(scope["headers"]).get(b"content-length", _LARGEST_REQUEST + 1))


async def _whole_request(receive: Receive) -> list[Message]:
    messages = [await receive()]
    while messages[-1].get("more_body"):
        messages.append(await receive())
    return messages


def _body_fields(messages: list[Message]) -> Any:
    return from_json(b"".join(message.get("body", b"") for message in messages))


def _query_fields(query: bytes) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for pair in query.decode("latin-1").split("&") if query else ():  # `parse_qsl` takes three times as long
        name, _, value = pair.partition("=")
        if name in _REPEATED_FIELDS:
            fields.setdefault(name, []).append(unquote_plus(value))
        else:
            fields[name] = unquote_plus(value)
    return fields


def _heavy_users(model: Model) -> set[str]:
    rows = np.flatnonzero(model.ratings.interactions.events.lengths() > _LONGEST_HISTORY)
    return set(map(str, model.ratings.users.take(rows)))

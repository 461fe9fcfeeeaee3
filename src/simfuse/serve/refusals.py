"""How a request is refused: with a status, a sentence, and the field at fault."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from simfuse.errors import SimfuseError

EXPECTED_ERRORS = RequestValidationError, HTTPException, SimfuseError, sqlite3.OperationalError, OSError


class Refusal(BaseModel):
    detail: str
    field: str | None


class Refused(SimfuseError):
    def __init__(self, field: str, detail: str, status: int = 422) -> None:
        super().__init__(f"{field}: {detail}")
        self.field, self.status = field, status


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Name the field that an error of the library is about."""
    try:
        yield
    except SimfuseError as error:
        raise error if hasattr(error, "field") else Refused(field, str(error)) from None


def refusal(
    status: int, field: str | None, detail: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    # A field's name is the client's text, and may hold half a surrogate pair.
    texts = {"detail": detail, "field": field}
    body = {name: text and text.encode(errors="replace").decode() for name, text in texts.items()}
    return JSONResponse(body, status, headers)


def refusal_for(error: Exception, path: str) -> JSONResponse:
    """The answer to one of the `EXPECTED_ERRORS`."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        place, *steps = first["loc"]
        if first["type"] == "json_invalid" or not steps:
            steps = [place]
        elif isinstance(steps[0], int):
            steps.insert(0, path.strip("/"))  # `events[0].user`, as the library says it
        parts = (f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in steps)
        field = "".join(parts).removeprefix(".")
        return refusal(422, field, f"{field}: {first['msg']}.")
    if isinstance(error, HTTPException):
        about_body = error.status_code in (400, 413)
        return refusal(error.status_code, "body" if about_body else None, str(error.detail), error.headers)
    if isinstance(error, sqlite3.OperationalError | OSError):
        busy = isinstance(error, TimeoutError) or "SQLITE_BUSY" in getattr(error, "sqlite_errorname", "")
        detail = f"The state folder cannot be written ({error}): send this again later."
        return refusal(503 if busy else 507, None, detail)
    return refusal(getattr(error, "status", 422), getattr(error, "field", None), str(error))

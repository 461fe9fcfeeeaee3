"""Errors that name the field of a request."""

from collections.abc import Iterator
from contextlib import contextmanager

from simfuse.errors import SimfuseError


class Refused(SimfuseError):
    def __init__(self, field: str, detail: str, status: int = 422) -> None:
        super().__init__(f"{field}: {detail}")
        self.field, self.status = field, status


@contextmanager
def blaming(field: str, status: int = 422) -> Iterator[None]:
    """Name the field that an error of the library is about."""
    try:
        yield
    except SimfuseError as error:
        raise error if hasattr(error, "field") else Refused(field, str(error), status) from None

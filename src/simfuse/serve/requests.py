"""What the questions to a model hold. The fields for a list's options are made from `ListOptions`."""

from collections.abc import Collection
from dataclasses import fields
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, create_model

from simfuse.model.lists.list_options import ListOptions, ListRules
from simfuse.serve.schemas import (
    MOST_IN_A_BATCH,
    Id,
    Ids,
    Length,
    Name,
    Number,
    Pair,
    Request,
    Text,
    Values,
    example,
)

_FEW = Field(max_length=100)
_Rules = Annotated[list[Name], _FEW]

# The options of a list whose type is narrower than in Python. The others keep theirs.
_IN_A_QUERY: dict[str, Any] = {
    "n": Length,
    "offset": Annotated[int, Field(ge=0, le=10_000)],
    "variety": Annotated[float, Field(ge=0, le=1)],
    "context": Ids,
    "only": Ids,
    "exclude": Ids,
    "where": _Rules | None,
    "max_per": _Rules | None,
}
_IN_A_BODY = _IN_A_QUERY | {
    "where": _Rules | Name | Annotated[dict[Name, Text | Values], _FEW] | None,
    "max_per": _Rules | Annotated[dict[Name, int], _FEW] | None,
}


class HistoryEntry(Request):
    item: Id
    rating: Number | None = None
    quantity: Number | None = None
    event: Name | None = None
    time: Id | None = Field(None, description="Epoch seconds, or ISO 8601.")


def _as_rows(history: Any) -> Any:
    if isinstance(history, dict):
        return [{"item": item, "rating": rating} for item, rating in history.items()]
    if isinstance(history, list):
        return [row if isinstance(row, dict) else {"item": row} for row in history]
    return history


History = Annotated[
    list[HistoryEntry],
    Field(max_length=MOST_IN_A_BATCH),
    BeforeValidator(
        _as_rows, json_schema_input_type=dict[str, float | None] | list[HistoryEntry | str | int]
    ),
]


class Person(Request):
    user: Id | None = Field(None, description="Leave it out for a visitor or a newcomer.")
    liked: Ids = Field(None, description="Items that they like, on top of the user's own. Repeats.")
    strict: bool = Field(False, description="Answer 404 for an unknown id, instead of falling back.")


class PersonAndItem(Person):
    item: Id
    of: Literal["prediction", "score", "match"] = Field(
        "prediction", description="A predicted rating, the score in a list, or both directions of a match."
    )


class ItemOrUser(Request):
    item: Id | None = None
    user: Id | None = None
    strict: bool = False


def _query_and_body(
    name: str, base: type[Request], options: Collection[str], **prefilled: Any
) -> tuple[type[Request], type[Request]]:
    """`base` with these options of a list, as the query of a GET and as the JSON of a POST."""
    query: dict[str, Any] = {}
    body: dict[str, Any] = {}
    for option in fields(ListOptions):
        if option.name in options:
            described = Field(option.default, description=option.metadata["help"])
            query[option.name] = _IN_A_QUERY.get(option.name, option.type), described
            body[option.name] = _IN_A_BODY.get(option.name, option.type), described
    if issubclass(base, Person):
        about = "`{item: rating}`, or a list of liked items or of events. It adds to the user's own, and is not stored."
        body["history"] = History | None, Field(None, description=about)
    return (
        create_model(f"{name}Query", __base__=base, **query),
        create_model(f"{name}Body", __base__=base, __config__=example(**prefilled), **body),
    )


ListQuery, ListBody = _query_and_body(
    "List", Person, ListOptions.__dataclass_fields__, user="1", history=["2"], n=5, variety=0.3, why=True
)
SimilarQuery, SimilarBody = _query_and_body(
    "Similar", ItemOrUser, ListRules.__dataclass_fields__, item="1", n=5, exclude=["2"]
)
ExplainQuery, ExplainBody = _query_and_body(
    "Explain", PersonAndItem, ("context", "kind", "aim"), history=["1"], item="2", of="score"
)


class AudienceQuery(Request):
    item: Id
    n: Length = 10
    include_seen: bool = Field(False, description="Also users who already have it.")
    strict: bool = False


class TimedPair(Pair):
    time: Id | None = Field(None, description="When the pair is asked about: epoch seconds, or ISO 8601.")


class PredictQuery(TimedPair):
    distribution: bool = Field(False, description="Add each rating's probability.")
    strict: bool = False


class PredictBody(Request):
    model_config = example(pairs=[{"user": "1", "item": "2"}])

    pairs: list[TimedPair] = Field(max_length=MOST_IN_A_BATCH)
    distribution: bool = False
    strict: bool = False


class MatchQuery(Person):
    n: Length = 10
    exclude: Ids = None
    include_seen: bool = False
    balance: bool = Field(False, description="Spread attention over people.")
    mutual: bool = Field(False, description="List those who have both said yes.")

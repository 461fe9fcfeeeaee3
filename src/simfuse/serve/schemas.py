"""What requests and answers hold, and the limits on them. The OpenAPI document is made from these."""

from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool

from simfuse.data.ids import id_text

MOST_BODY_BYTES = 4 * 2**20
MOST_IN_A_BATCH = 10_000
MOST_LISTED = 1000
MOST_ID_CHARACTERS = 1000


def _as_text(value: Any) -> Any:
    return id_text(value) if type(value) in (int, float) else value


_FROM_NUMBERS = BeforeValidator(_as_text, json_schema_input_type=str | int)

Name = Annotated[str, Field(min_length=1, max_length=MOST_ID_CHARACTERS)]
Id = Annotated[Name, _FROM_NUMBERS]
Ids = Annotated[list[Id] | None, Field(max_length=MOST_IN_A_BATCH)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Length = Annotated[int, Field(ge=1, le=MOST_LISTED, description="The length of the list.")]
Attribute = Annotated[str, Field(pattern=r"^\w[\w .-]{0,63}$")]
Text = Annotated[str, Field(max_length=10_000), _FROM_NUMBERS]
Values = Annotated[list[Text], Field(max_length=MOST_LISTED)]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt filter must not pass for no filter


class Rated(Request):
    item: Id
    rating: Number | None = None


def _as_rows(history: Any) -> Any:
    if isinstance(history, dict):
        return [{"item": item, "rating": rating} for item, rating in history.items()]
    if isinstance(history, list):
        return [row if isinstance(row, dict) else {"item": row} for row in history]
    return history


History = Annotated[
    list[Rated],
    Field(max_length=MOST_IN_A_BATCH),
    BeforeValidator(_as_rows, json_schema_input_type=dict[str, float | None] | list[Rated | str | int]),
]


class Asker(Request):
    user: Id | None = Field(None, description="Leave it out for a newcomer.")
    liked: Ids = Field(None, description="Items that a new person likes. Repeats.")
    strict: bool = Field(False, description="Answer 404 for an unknown id, instead of falling back.")


class WithHistory(Request):
    history: History | None = Field(None, description="`{item: rating}`, or a list of liked items.")


class Listing(Asker):
    n: Length = 10
    only: Ids = Field(None, description="List only these items.")
    exclude: Ids = Field(None, description="Never list these items.")
    include_seen: bool = False
    rank_by: Literal["score", "rating"] = "score"
    why: bool = Field(False, description="Add each row's strongest reason, and its predicted rating.")


class ListQuery(Listing):
    where: list[Annotated[Name, Field(pattern="=")]] | None = Field(
        None, max_length=100, description="An attribute that items must have, as in `genres=Comedy`. Repeats."
    )


class ListBody(Listing, WithHistory):
    where: Annotated[dict[Name, Text | Values], Field(max_length=100)] | None = None


class Pair(Request):
    user: Id
    item: Id


class PredictQuery(Pair):
    distribution: bool = Field(False, description="Add each rating's probability.")
    strict: bool = False


class PredictBody(Request):
    pairs: list[Pair] = Field(max_length=MOST_IN_A_BATCH)
    distribution: bool = False
    strict: bool = False


class SimilarQuery(Request):
    item: Id | None = None
    user: Id | None = None
    n: Length = 10
    strict: bool = False


class ExplainQuery(Asker):
    item: Id
    of: Literal["prediction", "score"] = "prediction"


class ExplainBody(ExplainQuery, WithHistory):
    pass


class MatchQuery(Asker):
    n: Length = 10
    exclude: Ids = None
    include_seen: bool = False
    balance: bool = Field(False, description="Spread attention over people.")
    mutual: bool = Field(False, description="List those who have both said yes.")


class SearchQuery(Request):
    search: str = Field(
        "", max_length=200, description="An id, or words of a title. Empty: the most popular."
    )
    n: Length = 10


class Event(Pair):
    rating: Number | None = None
    event: Name | None = Field(None, description="Its kind, for a model with event weights.")
    quantity: Number | None = None
    time: Id | None = Field(None, description="Epoch seconds, or ISO 8601. Default: now.")
    id: Id | None = Field(None, description="An event with an id that has come before is left out.")


class ItemChange(BaseModel):
    """Any other field is an attribute too."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[Attribute, Text | Values | None]

    item: Id
    title: Text | None = None
    available: StrictBool | None = Field(None, description="Lists leave out an item that is not available.")
    attributes: dict[Attribute, Text | Values | None] = {}


class Refusal(BaseModel):
    detail: str
    field: str | None


class Listed(BaseModel):
    item: str
    score: float
    source: str
    title: str | None = None
    prediction: float | None = None
    why: str | None = None


class Prediction(BaseModel):
    user: str
    item: str
    prediction: float
    source: str
    low: float | None = None
    high: float | None = None
    title: str | None = None
    distribution: dict[str, float] | None = None


class Neighbour(BaseModel):
    """The neighbour is also given as `item` or `user`, with its similarity as `score`, as in any list."""

    neighbour: str
    similarity: float
    overlap: int
    item: str | None = None
    user: str | None = None
    score: float
    title: str | None = None


class Match(BaseModel):
    item: str
    score: float
    forward: float
    backward: float
    balanced: float | None = None
    title: str | None = None


class Item(BaseModel):
    item: str
    title: str | None = None
    available: bool
    attributes: dict[str, str]


class Seen(BaseModel):
    item: str
    title: str | None = None
    rating: float | None = None
    quantity: float | None = None


Row = TypeVar("Row")


class Items(BaseModel, Generic[Row]):
    items: list[Row]


class Reason(BaseModel):
    kind: str
    user: str | None = None
    item: str | None = None
    title: str | None = None
    rating: float | None = None
    weight: float | None = None
    contribution: float
    text: str


class Explanation(BaseModel):
    of: str
    value: float = Field(description="The sum of the contributions.")
    rows: list[Reason]


class Accepted(BaseModel):
    accepted: int
    ignored: int = Field(
        default=0, description="Repeated ids, and events that the model's options leave out."
    )


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    generation: int = Field(description="Goes up when a refit has ended, erasing included.")
    refitting: bool
    refit_error: str | None = None
    pending: int = Field(description="Events and deletions since the model's fit.")
    model: str
    matcher: bool
    feedback: str | None = None
    scale: list[float] | None = None
    users: int
    items: int
    ratings: int

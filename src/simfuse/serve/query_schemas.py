"""What the questions to a model hold, and their answers."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from simfuse.serve.schemas import MOST_IN_A_BATCH, Id, Ids, Length, Name, Number, Pair, Request, Text, Values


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

"""What the questions to a model hold, and their answers. A list's fields are those of `ListOptions`."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from simfuse.model.lists.list_options import AimName, ListKind, RankBy, described
from simfuse.serve.schemas import MOST_IN_A_BATCH, Id, Ids, Length, Name, Number, Pair, Request, Text, Values

_MOST_RULES = 100
_LAST_OFFSET = 10_000

_Rules = Annotated[list[Name], Field(max_length=_MOST_RULES)]


def _option(name: str, **limits: Any) -> Any:
    default, description = described(name)
    return Field(default, description=description, **limits)


def _example(**body: Any) -> ConfigDict:
    """What /docs prefills. It runs on any data, since an unknown id gets a fallback."""
    return ConfigDict(json_schema_extra={"examples": [body]})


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


class PersonQuery(Request):
    user: Id | None = Field(None, description="Leave it out for a visitor or a newcomer.")
    liked: Ids = Field(None, description="Items that they like, on top of the user's own. Repeats.")
    strict: bool = Field(False, description="Answer 404 for an unknown id, instead of falling back.")


class WithHistory(Request):
    history: History | None = Field(
        None,
        description="`{item: rating}`, or a list of liked items or of events. It adds to the user's own.",
    )


class ListSituation(PersonQuery):
    """What a list's scores depend on."""

    context: Ids = _option("context")
    kind: ListKind = _option("kind")
    aim: AimName | None = _option("aim")


class PlainRules(Request):
    n: Length = 10
    offset: int = _option("offset", ge=0, le=_LAST_OFFSET)
    only: Ids = _option("only")
    exclude: Ids = _option("exclude")
    variety: float = _option("variety", ge=0, le=1)


class QueryRules(PlainRules):
    where: _Rules | None = _option("where")
    max_per: _Rules | None = _option("max_per")


class BodyRules(PlainRules):
    where: _Rules | Name | Annotated[dict[Name, Text | Values], Field(max_length=_MOST_RULES)] | None = (
        _option("where")
    )
    max_per: _Rules | Annotated[dict[Name, int], Field(max_length=_MOST_RULES)] | None = _option("max_per")


class ListFields(ListSituation):
    include_seen: bool = _option("include_seen")
    rank_by: RankBy = _option("rank_by")
    why: bool = _option("why")


class ListQuery(QueryRules, ListFields):
    pass


class ListBody(BodyRules, WithHistory, ListFields):
    model_config = _example(user="1", history=["2"], n=5, variety=0.3, why=True)


class SimilarFields(Request):
    item: Id | None = None
    user: Id | None = None
    strict: bool = False


class SimilarQuery(QueryRules, SimilarFields):
    pass


class SimilarBody(BodyRules, SimilarFields):
    model_config = _example(item="1", n=5, exclude=["2"])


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
    model_config = _example(pairs=[{"user": "1", "item": "2"}])

    pairs: list[TimedPair] = Field(max_length=MOST_IN_A_BATCH)
    distribution: bool = False
    strict: bool = False


class ExplainQuery(ListSituation):
    item: Id
    of: Literal["prediction", "score", "match"] = Field(
        "prediction", description="A predicted rating, the score in a list, or both directions of a match."
    )


class ExplainBody(ExplainQuery, WithHistory):
    model_config = _example(history=["1"], item="2", of="score")


class MatchQuery(PersonQuery):
    n: Length = 10
    exclude: Ids = None
    include_seen: bool = False
    balance: bool = Field(False, description="Spread attention over people.")
    mutual: bool = Field(False, description="List those who have both said yes.")


class Noted(BaseModel):
    notes: list[str] | None = Field(
        None, description="Such as a value that no item has, or why the list is empty."
    )


class ListedItem(BaseModel):
    item: str
    score: float
    source: str
    title: str | None = None
    prediction: float | None = Field(None, description="On ratings, with `why`.")
    last_had: datetime | None = Field(None, description="With `kind=again`, where the data has dates.")
    why: str | None = None


class ItemList(Noted):
    items: list[ListedItem]


class Neighbour(BaseModel):
    """The neighbour is also given as `item` or `user`, with its similarity as `score`, as in any list."""

    neighbour: str
    similarity: float
    overlap: int
    item: str | None = None
    user: str | None = None
    score: float
    source: str | None = None
    title: str | None = None


class NeighbourList(Noted):
    items: list[Neighbour]


class LikelyUser(BaseModel):
    user: str
    score: float
    source: str | None = None


class Prediction(BaseModel):
    user: str
    item: str
    prediction: float
    source: str
    low: float | None = None
    high: float | None = None
    title: str | None = None
    distribution: dict[str, float] | None = None


class Match(BaseModel):
    item: str
    score: float
    forward: float
    backward: float
    balanced: float | None = None
    title: str | None = None


class Reason(BaseModel):
    direction: str | None = Field(None, description="Of a match: forward or backward.")
    kind: str
    user: str | None = None
    item: str | None = None
    title: str | None = None
    rating: float | None = None
    weight: float | None = None
    contribution: float
    text: str
    reason: bool | None = Field(None, description="True on the row that a list gives as its reason.")


class Explanation(BaseModel):
    of: str
    value: float = Field(description="The sum of the contributions; of a match, its score.")
    why: str | None = Field(None, description="Of a score: the reason as the list words it.")
    rows: list[Reason]

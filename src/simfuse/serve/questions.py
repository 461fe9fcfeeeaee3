"""The routes that ask a model something: what each takes, what answers it, and what it gives."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, NamedTuple

from fastapi import Body, FastAPI, Query
from pydantic import BaseModel, Field

from simfuse.serve import answers, requests
from simfuse.serve.live import Live, View
from simfuse.serve.schemas import Items, Request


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


class Question(NamedTuple):
    request: type[Request]
    answer: Callable[[View, Any], answers.Body]  # its docstring describes the route in /docs
    reply: type[BaseModel]


QUESTIONS = {
    ("GET", "/recommend"): Question(requests.ListQuery, answers.recommend, ItemList),
    ("POST", "/recommend"): Question(requests.ListBody, answers.recommend, ItemList),
    ("GET", "/similar"): Question(requests.SimilarQuery, answers.similar, NeighbourList),
    ("POST", "/similar"): Question(requests.SimilarBody, answers.similar, NeighbourList),
    ("GET", "/audience"): Question(requests.AudienceQuery, answers.audience, Items[LikelyUser]),
    ("GET", "/predict"): Question(requests.PredictQuery, answers.predict, Prediction),
    ("POST", "/predict"): Question(requests.PredictBody, answers.predict_pairs, Items[Prediction]),
    ("GET", "/explain"): Question(requests.ExplainQuery, answers.explain, Explanation),
    ("POST", "/explain"): Question(requests.ExplainBody, answers.explain, Explanation),
    ("GET", "/match"): Question(requests.MatchQuery, answers.match, Items[Match]),
}


def add_questions(app: FastAPI, live: Live) -> None:
    for (method, path), question in QUESTIONS.items():
        app.add_api_route(
            path,
            _endpoint(live, question, Query() if method == "GET" else Body()),
            methods=[method],
            name=question.answer.__name__,
            description=question.answer.__doc__,
            response_model=question.reply,
            response_model_exclude_none=True,
        )


def _endpoint(live: Live, question: Question, place: object) -> Callable[..., Any]:
    async def endpoint(asked: Annotated[question.request, place]) -> Any:  # type: ignore[name-defined]
        return await live.ask(question.answer, asked)

    return endpoint

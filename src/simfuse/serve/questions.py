"""The routes that ask a model something: what each takes, what answers it, and what it gives."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from fastapi import Body, FastAPI, Query
from pydantic import BaseModel

from simfuse.serve import answers, replies, requests
from simfuse.serve.live import Live, View
from simfuse.serve.schemas import Items, Request


class Question(NamedTuple):
    request: type[Request]
    answer: Callable[[View, Any], answers.Body]  # its docstring describes the route in /docs
    reply: type[BaseModel]


QUESTIONS = {
    ("GET", "/recommend"): Question(requests.ListQuery, answers.recommend, replies.ItemList),
    ("POST", "/recommend"): Question(requests.ListBody, answers.recommend, replies.ItemList),
    ("GET", "/similar"): Question(requests.SimilarQuery, answers.similar, replies.NeighbourList),
    ("POST", "/similar"): Question(requests.SimilarBody, answers.similar, replies.NeighbourList),
    ("GET", "/audience"): Question(requests.AudienceQuery, answers.audience, Items[replies.LikelyUser]),
    ("GET", "/predict"): Question(requests.PredictQuery, answers.predict, replies.Prediction),
    ("POST", "/predict"): Question(requests.PredictBody, answers.predict_pairs, Items[replies.Prediction]),
    ("GET", "/explain"): Question(requests.ExplainQuery, answers.explain, replies.Explanation),
    ("POST", "/explain"): Question(requests.ExplainBody, answers.explain, replies.Explanation),
    ("GET", "/match"): Question(requests.MatchQuery, answers.match, Items[replies.Match]),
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

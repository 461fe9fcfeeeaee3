"""The routes that ask a model something."""

from functools import partial
from typing import Annotated, Any

from fastapi import FastAPI, Query

from simfuse.serve import answers, query_schemas
from simfuse.serve.asking import Ask
from simfuse.serve.schemas import Items


def add_queries(app: FastAPI, ask: Ask) -> None:
    get, post = (partial(verb, response_model_exclude_none=True) for verb in (app.get, app.post))

    @get("/recommend", response_model=query_schemas.ItemList)
    async def recommend(asked: Annotated[query_schemas.ListQuery, Query()]) -> Any:
        """The best items for a user, for a visitor's `liked` items or `context`, or for a newcomer."""
        return await ask(answers.recommend, asked)

    @post("/recommend", response_model=query_schemas.ItemList)
    async def recommend_for_history(asked: query_schemas.ListBody) -> Any:
        """The same as JSON, which can also hold a `history`. It adds to the user's own, and is not stored."""
        return await ask(answers.recommend, asked)

    @get("/similar", response_model=query_schemas.NeighbourList)
    async def similar(asked: Annotated[query_schemas.SimilarQuery, Query()]) -> Any:
        """The nearest neighbours of an item, with the rules of any list, or of a user."""
        return await ask(answers.neighbours, asked)

    @post("/similar", response_model=query_schemas.NeighbourList)
    async def similar_with_long_rules(asked: query_schemas.SimilarBody) -> Any:
        """The same as JSON, for rules that are too long for an address."""
        return await ask(answers.neighbours, asked)

    @get("/audience", response_model=Items[query_schemas.LikelyUser])
    async def audience(asked: Annotated[query_schemas.AudienceQuery, Query()]) -> Any:
        """The users to offer an item to."""
        return {"items": await ask(answers.audience, asked)}

    @get("/predict", response_model=query_schemas.Prediction)
    async def predict(asked: Annotated[query_schemas.PredictQuery, Query()]) -> Any:
        """A predicted rating, or a score on clicks."""
        return await ask(answers.predict_one, asked)

    @post("/predict", response_model=Items[query_schemas.Prediction])
    async def predict_pairs(asked: query_schemas.PredictBody) -> Any:
        """A prediction for each pair, in order."""
        return {"items": await ask(answers.predict, asked.pairs, asked.distribution, asked.strict)}

    @get("/explain", response_model=query_schemas.Explanation)
    async def explain(asked: Annotated[query_schemas.ExplainQuery, Query()]) -> Any:
        """The baseline, ratings and neighbours behind a prediction or a list's score."""
        return await ask(answers.explain, asked)

    @post("/explain", response_model=query_schemas.Explanation)
    async def explain_for_history(asked: query_schemas.ExplainBody) -> Any:
        """The same for a `history`."""
        return await ask(answers.explain, asked)

    @get("/match", response_model=Items[query_schemas.Match])
    async def match(asked: Annotated[query_schemas.MatchQuery, Query()]) -> Any:
        """People whom the user wants and who want the user. It needs a model from `fit --task match`."""
        return {"items": await ask(answers.match, asked)}

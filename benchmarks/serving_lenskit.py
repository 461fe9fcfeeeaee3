"""A plain FastAPI wrapper around LensKit's item-kNN. It runs in the peers' environment: DATA SOCKET."""

import logging
import socket
import sys

import pandas as pd
import uvicorn
from fastapi import FastAPI
from lenskit import recommend, topn_pipeline
from lenskit.data import from_interactions_df
from lenskit.knn import ItemKNNScorer
from lenskit.logging import basic_logging


def main():
    basic_logging(logging.WARNING)
    ratings = pd.read_csv(sys.argv[1]).iloc[:, :3].set_axis(["user_id", "item_id", "rating"], axis=1)
    # Its quickest usual settings: 100 stored neighbours, and no predicted ratings.
    pipeline = topn_pipeline(ItemKNNScorer(max_nbrs=20, save_nbrs=100, feedback="implicit"))
    pipeline.train(from_interactions_df(ratings))
    app = FastAPI()

    @app.get("/recommend")
    async def top(user: int, n: int = 10):  # on the event loop, which is faster here than in a thread
        items = recommend(pipeline, user, n)
        rows = zip(items.ids().tolist(), items.scores().tolist(), strict=True)
        return {"items": [{"item": str(item), "score": score} for item, score in rows]}

    listener = socket.socket(fileno=int(sys.argv[2]))
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])


if __name__ == "__main__":
    main()

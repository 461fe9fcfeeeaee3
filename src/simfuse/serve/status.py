"""The routes that an operator watches: /health and /metrics."""

import time
from typing import Literal

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field

from simfuse.model.model import Model
from simfuse.serve.live import Live, View
from simfuse.serve.state.served import is_blank


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    generation: int = Field(description="Goes up with a new model, once every deleted user is erased.")
    refitting: bool
    refit_error: str | None = None
    reload_error: str | None = None
    pending: int = Field(description="Events and other changes since the model's fit.")
    pending_erasures: int = Field(description="Deletions whose user is still on the disk.")
    model: str
    matcher: bool
    feedback: str | None = None
    scale: list[float] | None = None
    users: int
    items: int
    ratings: int


def add_status(app: FastAPI, live: Live) -> None:
    @app.head("/health", include_in_schema=False)
    @app.get("/health", response_model_exclude_none=True)
    async def get_health() -> Health:
        """The model in use, and what is pending."""
        return health(await live.view())

    @app.get("/metrics", response_class=PlainTextResponse)
    async def get_metrics() -> bytes:
        """In Prometheus's text format, summed over the workers."""
        view = await live.view()
        now, head, clock = health(view), view.head, time.time()
        gauges = {
            "generation": ("The generation that /health gives.", now.generation),
            "model_age_seconds": ("Time since the model was put in use.", clock - head.file_time),
            "source_age_seconds": ("Time since a new source was taken up.", clock - head.source_time),
            "refitting": ("1 while a refit or a reload is waiting or running.", now.refitting),
            "refit_failed": ("1 if the last refit failed.", now.refit_error is not None),
            "reload_failed": ("1 if the last reload failed.", now.reload_error is not None),
            "pending_events": ("Events and other changes since the model's fit.", now.pending),
            "pending_erasures": ("Deletions whose user is still on the disk.", now.pending_erasures),
            "users": ("Users in the model.", now.users),
            "items": ("Items in the model.", now.items),
            "ratings": ("Ratings or interactions in the model.", now.ratings),
        }
        return live.metrics.text(gauges)


def health(view: View) -> Health:
    head, ratings = view.head, view.model.ratings
    return Health(
        generation=head.generation,
        refitting=head.refitting,
        refit_error=head.error,
        reload_error=head.reload_error,
        pending=view.pending,
        pending_erasures=head.deletions - head.erased,
        model=view.name,
        matcher=not isinstance(view.served, Model),
        feedback=head.feedback,
        scale=head.scale,
        users=len(ratings.users),
        items=0 if is_blank(ratings) else len(ratings.items),
        ratings=len(ratings),
    )

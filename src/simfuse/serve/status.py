"""The routes that an operator watches: /health and /metrics."""

import time

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse

from simfuse.model.model import Model
from simfuse.serve import schemas
from simfuse.serve.live import Live, View
from simfuse.serve.state.served import is_blank


def add_status(app: FastAPI, live: Live) -> None:
    @app.head("/health", include_in_schema=False)
    @app.get("/health", response_model_exclude_none=True)
    async def get_health() -> schemas.Health:
        """The model in use, and what is pending."""
        return health(await live.view())

    @app.get("/metrics", response_class=PlainTextResponse)
    async def get_metrics() -> bytes:
        """In Prometheus's text format, summed over the workers."""
        view = await live.view()
        now, head = health(view), view.head
        return live.metrics.text(
            {
                "generation": ("The generation that /health gives.", now.generation),
                "model_age_seconds": ("Time since the model was put in use.", time.time() - head.file_time),
                "source_age_seconds": (
                    "Time since a new source was taken up.",
                    time.time() - head.source_time,
                ),
                "refitting": ("1 while a refit or a reload is waiting or running.", now.refitting),
                "refit_failed": ("1 if the last refit failed.", now.refit_error is not None),
                "reload_failed": ("1 if the last reload failed.", now.reload_error is not None),
                "pending_events": ("Events and other changes since the model's fit.", now.pending),
                "pending_erasures": ("Deletions whose user is still on the disk.", now.pending_erasures),
                "users": ("Users in the model.", now.users),
                "items": ("Items in the model.", now.items),
                "ratings": ("Ratings or interactions in the model.", now.ratings),
            }
        )


def health(view: View) -> schemas.Health:
    head, ratings = view.head, view.model.ratings
    return schemas.Health(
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

"""`simfuse serve` and `simfuse export`."""

import math
import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simfuse.cli.flags import Fitting, Output
from simfuse.cli.output import emit, say
from simfuse.cli.sources import chosen_method, given, is_saved, open_model
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError, require_extra

if TYPE_CHECKING:
    from simfuse.data.interactions import Feedback
    from simfuse.serve.state import Served, State


def serve(
    fitting: Fitting,
    reading: ReadOptions,
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="SOURCE", help="A saved model or a data file. Without one: the state's own, or nothing."
        ),
    ] = None,
    state: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Where events are kept. Default: SOURCE's name + .state."),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="PORT", help="0 takes a free one.")] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs SIMFUSE_API_KEY.")
    ] = "127.0.0.1",
    workers: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="Processes that answer.")] = 1,
    refit_after: Annotated[
        int, typer.Option(min=0, metavar="N", help="Refit after N events at the latest. 0: only when asked.")
    ] = 10_000,
    scale: Annotated[
        str | None, typer.Option(metavar="LOW,HIGH", help="The ratings to accept. Default: the model's.")
    ] = None,
) -> None:
    """An HTTP API that learns from each event, and a page to try it."""
    require_extra("serve", "fastapi", "fastapi_offline", "filelock", "prometheus_client", "uvicorn")
    from simfuse.runtime.executor import thread_count
    from simfuse.serve import server
    from simfuse.serve.refits import Job

    bounds = None if scale is None else _parse_scale(scale)
    chosen_method(Fitting(fitting.model))  # refuses a misspelt one, and imports a user's own
    if source not in (None, "-") and not Path(source).exists():
        raise SimfuseError(f"There is no file {source}.")
    folder = state or Path(f"{Path(source).stem if source and source != '-' else 'simfuse'}.state")
    with server.bind(host, port) as listener, server.owning(folder) as owned:
        prepare(owned, source, fitting, reading, bounds)
        server.run(Job(folder, fitting.model, thread_count(), refit_after), listener, workers)


def export(
    state: Annotated[Path, typer.Argument(metavar="STATE", help="A server's state folder.")], output: Output
) -> None:
    """All of a server's current ratings or events. It may be running."""
    from simfuse.serve.state import exported

    emit(exported(state), output)


def _parse_scale(text: str) -> list[float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        low = high = math.nan
    if not -1e9 <= low < high <= 1e9:
        raise SimfuseError(f"Write --scale as the lowest and the highest rating, as in 1,5, not {text!r}.")
    return [low, high]


def prepare(
    state: "State", source: str | None, fitting: Fitting, reading: ReadOptions, scale: list[float] | None
) -> None:
    """Carry on from the state's own model, unless this start differs from the last."""
    from simfuse.serve.adoption import adopt, fingerprint
    from simfuse.serve.state import is_blank

    head, options = state.log.head(), given(reading)
    stamp = fingerprint([source, reading.items], [fitting, options | {"items": None}])
    bare = source is None and fitting == Fitting() and not options
    if head.file is None or not (bare or (stamp and stamp == head.source)):
        if source is not None and is_saved(source):
            new = _from_saved(state, source, fitting, reading)
        elif source is not None:
            new = open_model(source, fitting, reading)
        elif head.file is None or is_blank(state.snapshot().served.ratings):
            new = _from_nothing(fitting, reading, head.feedback)
        else:  # other settings for the data that is there
            new = _from_saved(state, str(state.models / head.file), fitting, reading)
        adopt(state, new, stamp)
        if source is not None and head.file is not None:
            say("This is a new model. The state's events and deletions carry over to it.")
    if scale:
        with state.log.writing() as head:
            if head.feedback == "implicit":
                raise SimfuseError("--scale is for ratings, and this state holds clicks: leave it out.")
            state.log.set(scale=scale, feedback="explicit")


def _from_saved(state: "State", source: str, fitting: Fitting, reading: ReadOptions) -> "Served":
    """By way of a copy: a mapped file that its owner overwrites would crash the server."""
    from simfuse.api import load
    from simfuse.model.model import Model

    copy = str(shutil.copyfile(source, state.models / "incoming.simfuse"))
    try:
        if fitting.model is None and not isinstance(matcher := load(copy), Model):
            return matcher
        return open_model(copy, fitting, reading)
    except SimfuseError as error:
        raise SimfuseError(str(error).replace(copy, source)) from error
    finally:
        Path(copy).unlink()


def _from_nothing(fitting: Fitting, reading: ReadOptions, so_far: "Feedback | None") -> "Served":
    from simfuse.io.items import read_items
    from simfuse.serve.state import blank, unlearned

    catalogue = read_items(reading.items, reading) if reading.items else None
    feedback = reading.feedback or ("implicit" if reading.event_weights else so_far)
    options = replace(reading, items=None, feedback=feedback)
    ratings = replace(blank(None, feedback or "explicit"), catalogue=catalogue, options=options)
    return unlearned(chosen_method(fitting), ratings)

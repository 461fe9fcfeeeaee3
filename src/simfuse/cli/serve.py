"""`simfuse serve`, `simfuse export` and `simfuse backup`."""

import math
import os
from pathlib import Path
from typing import Annotated

import typer

from simfuse.cli.flags import Fitting, Output, output_option
from simfuse.cli.output import emit, say
from simfuse.cli.sources import chosen_method
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError, require_extra

StateFolder = Annotated[Path, typer.Argument(metavar="STATE", help="A server's state folder.")]


def serve(
    fitting: Fitting,
    reading: ReadOptions,
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SOURCE]",
            help="A saved model, or data as for `fit`. Without one: the state's own, or nothing.",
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
    require_extra("serve", "fastapi", "fastapi_offline", "prometheus_client", "uvicorn")
    from simfuse.cli.origin import Origin
    from simfuse.io.paths import source_files
    from simfuse.runtime.executor import thread_count
    from simfuse.serve import server
    from simfuse.serve.state.folder import owning
    from simfuse.serve.state.refits import Job

    source = None if not sources else sources[0] if len(sources) == 1 else sources
    origin = Origin(source, fitting, reading, None if scale is None else _parse_scale(scale))
    chosen_method(Fitting(fitting.model))  # refuses a misspelt one, and imports a user's own
    source_files(source)  # and a missing source, before any folder is made
    named = isinstance(source, str) and os.path.lexists(source) and Path(source).stem  # never an address
    folder = state or Path(f"{named or 'simfuse'}.state")
    with server.bind(host, port) as listener, owning(folder) as owned:
        origin.prepare(owned)
        server.run(Job(folder, origin.reload, fitting.model, thread_count(), refit_after), listener, workers)


def export(state: StateFolder, output: Output) -> None:
    """All of a server's current ratings or events. It may be running."""
    from simfuse.serve.state.copies import exported

    emit(exported(state), output)


def backup(
    state: StateFolder, output: Annotated[Path, output_option("FOLDER", "A new folder for the copy.")]
) -> None:
    """Copy a server's state, so that a server can start on the copy. It may be running."""
    from simfuse.serve.state.copies import back_up

    back_up(state, output)
    say(f"Copied {state} to {output}. To use the copy, give it to `simfuse serve` as --state.")


def _parse_scale(text: str) -> list[float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        low = high = math.nan
    if not -1e9 <= low < high <= 1e9:
        raise SimfuseError(f"Write --scale as the lowest and the highest rating, as in 1,5, not {text!r}.")
    return [low, high]

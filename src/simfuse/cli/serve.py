"""`simfuse serve`, `simfuse export` and `simfuse backup`."""

import hashlib
import math
import os
import secrets
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simfuse.cli.flags import Fitting, Output, Paths
from simfuse.cli.output import emit, say
from simfuse.cli.sources import chosen_method, given, is_saved, open_model, open_ratings
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError, require_extra

if TYPE_CHECKING:
    from simfuse.data.interactions import Feedback
    from simfuse.data.ratings import Ratings
    from simfuse.serve.state.folder import State
    from simfuse.serve.state.served import Served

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
    state: StateFolder,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FOLDER", help="A new folder for the copy.")
    ],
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


@dataclass(frozen=True)
class Origin:
    """What a server was started on."""

    source: Paths | None
    fitting: Fitting
    reading: ReadOptions
    scale: list[float] | None

    def prepare(self, state: "State") -> None:
        """Carry on from the state's own model, unless this start differs from the last."""
        from simfuse.api import open_saved
        from simfuse.model.model_file import is_old
        from simfuse.serve.state.new_source import take_up
        from simfuse.serve.state.served import is_blank, unlearned

        head, fingerprint = state.log.head(), self._fingerprint(state)
        if head.file and is_old(state.models / head.file):
            state.replace_model(open_saved)  # which learns an old default model again, so it is stored
        bare = self.source is None and self.fitting == Fitting() and not given(self.reading)
        if head.file and (bare or (fingerprint and fingerprint == head.source)):
            pass
        elif self.source is not None:
            take_up(state, self._open(state, self.source), fingerprint, self.scale)
            if head.file:
                say("This is a new model. The state's events and deletions carry over to it.")
        elif head.file and not is_blank(state.fitted(state.log.head()).ratings):
            state.replace_model(self._open_saved, source=fingerprint)  # other settings for the same data
        else:
            empty = unlearned(chosen_method(self.fitting), self._nothing(head.feedback))
            take_up(state, empty, fingerprint, self.scale)
        state.sweep()
        with state.log.writing() as head:
            state.log.set(reloaded=head.reloads, reload_error=None)
            if self.scale and head.feedback == "implicit":
                raise SimfuseError("--scale is for ratings, and this state holds clicks: leave it out.")
            if self.scale:
                state.log.set(scale=self.scale, feedback="explicit")

    def reload(self, state: "State") -> None:
        from simfuse.io.paths import is_database
        from simfuse.serve.state.new_source import take_up

        fingerprint = self._fingerprint(state)
        if self.source is None or not (fingerprint or is_database(self.source)):
            raise SimfuseError("This server was not started on a SOURCE that can be read again.")
        if fingerprint is None or fingerprint != state.log.head().source:
            take_up(state, self._open(state, self.source), fingerprint, self.scale)

    def _fingerprint(self, state: "State") -> str | None:
        """Tells a restart from a start on something new. A pipe and a database have none."""
        import xxhash

        from simfuse.io.paths import is_database, partition_values, source_files

        options, files = given(self.reading), source_files(self.source)
        if any(file.resolve().is_relative_to(state.models.resolve().parent) for file in files):
            raise SimfuseError("The state would be read as part of SOURCE: give a --state outside it.")
        if is_database(self.source) or (self.source and not files):
            return None
        digest = xxhash.xxh3_128(repr([self.fitting, options | {"items": None}]).encode())
        for path in [*files, *(Path(options[name]) for name in ("items", "ignore_items") if name in options)]:
            if not path.is_file():
                return None
            digest.update("".join(partition_values(path).values()).encode())
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    def _open(self, state: "State", source: Paths) -> "Served":
        """Data is left unfitted, since the log may yet change it."""
        from simfuse.serve.state.served import unlearned

        if not (isinstance(source, str) and is_saved(source)):
            return unlearned(chosen_method(self.fitting), open_ratings(source, self.reading))
        # By way of a copy, which the state sweeps away: a mapped file that its owner overwrites would crash us.
        copy = state.models / f"incoming-{secrets.token_hex(4)}.simfuse"
        try:
            return self._open_saved(shutil.copyfile(source, copy))
        except SimfuseError as error:
            raise SimfuseError(str(error).replace(str(copy), source)) from error

    def _open_saved(self, path: Path) -> "Served":
        from simfuse.api import open_saved
        from simfuse.model.model import Model

        saved = open_saved(path)
        as_it_is = self.fitting.model is None and not isinstance(saved, Model)
        if as_it_is or (self.fitting == Fitting() and not given(self.reading)):
            return saved
        return open_model(str(path), self.fitting, self.reading)

    def _nothing(self, so_far: "Feedback | None") -> "Ratings":
        from simfuse.data.schema import Schema
        from simfuse.io.items import read_items
        from simfuse.serve.state.served import blank

        reading = self.reading
        catalogue = read_items(reading.items, reading) if reading.items else None
        feedback = reading.feedback or ("implicit" if reading.event_weights else so_far)
        options = replace(reading, items=None, feedback=feedback)
        nothing = blank(None, feedback or "explicit")
        return replace(nothing, catalogue=catalogue, options=options, schema=Schema.of(options))

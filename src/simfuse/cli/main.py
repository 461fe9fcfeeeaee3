"""The `simfuse` command. A user's mistake exits with 2 and one sentence."""

import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from simfuse import __version__
from simfuse.cli import queries
from simfuse.cli.fit import fit
from simfuse.cli.flag_groups import GroupedCommand, with_flag_groups
from simfuse.cli.holdout_commands import evaluate, paper, split, tune
from simfuse.cli.inspect import inspect
from simfuse.cli.match import match
from simfuse.cli.output import say
from simfuse.cli.serve import backup, export, serve
from simfuse.errors import SimfuseError, naming_flags

COMMANDS: list[Callable[..., None]] = [
    queries.recommend,
    queries.predict,
    queries.similar,
    queries.audience,
    queries.explain,
    match,
    fit,
    evaluate,
    tune,
    split,
    inspect,
    paper,
    serve,
    export,
    backup,
]
# The flags of a shared group that would change nothing in a command.
_UNUSED: dict[Callable[..., None], tuple[str, ...]] = {
    evaluate: ("items", "title_col"),
    split: ("items", "title_col", "cluster"),
    paper: ("items", "title_col"),
    inspect: ("cluster",),
    export: ("cluster",),
    backup: ("threads", "cluster"),
}
_KILLED_BY_SIGNAL = 128  # shells add the signal's number to this
_SIGNAL_AGAIN = 0.5  # seconds

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in COMMANDS:
    app.command(cls=GroupedCommand)(with_flag_groups(command, _UNUSED.get(command, ())))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"simfuse {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Predicted ratings, top-N lists and mutual matches from a file of ratings, clicks or purchases."""


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A title that the terminal's encoding lacks is no reason to stop.
        sys.stdout.reconfigure(errors="replace")
    try:
        with _exiting_on_sigterm(), naming_flags():
            app(arguments, prog_name="simfuse")
    except SimfuseError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except OSError as error:
        say(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}.")
        sys.exit(2)
    except MemoryError:
        say("Error: Out of memory: use less data, smaller settings or a larger machine.")
        sys.exit(2)


@contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """By an exception, so that drafts are removed. A container's first process would otherwise ignore it."""
    ended = threading.Event()

    def signal_again() -> None:
        """An exception is lost if it is raised in a destructor or in a callback from C."""
        if not ended.wait(_SIGNAL_AGAIN):
            os.kill(os.getpid(), signal.SIGTERM)

    def stop(number: int, _: object) -> None:
        if not isinstance(sys.exception(), SystemExit):  # or else it is cleaning up already
            threading.Thread(target=signal_again, daemon=True).start()
            sys.exit(_KILLED_BY_SIGNAL + number)

    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        ended.set()

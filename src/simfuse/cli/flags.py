"""Flags that several commands share. A command takes a whole group as one dataclass parameter.

Nothing that `main` imports loads NumPy, Numba or Polars at the top of a file, so that `--help` is instant.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import typer

from simfuse.errors import SimfuseError

Paths = str | list[str]  # a list only where several were given
Source = Annotated[
    Paths, typer.Argument(metavar="SOURCE", help="A saved model, or data to fit on the spot, as for `fit`.")
]
Data = Annotated[
    Paths,
    typer.Argument(
        metavar="DATA",
        help="Ratings, clicks or purchases: files, a folder, a database address, or - for standard input.",
    ),
]
Length = Annotated[int, typer.Option("-n", "--n", min=1, metavar="N", help="The length of each list.")]
Strict = Annotated[
    bool, typer.Option("--strict", help="Stop at an unknown id in a file, instead of falling back.")
]
User = Annotated[str | None, typer.Option(metavar="ID", help="A user's id.")]

FormatName = Literal["table", "csv", "json"]
_FORMAT_HELP = "Default: a table in a terminal, CSV in a pipe."
Format = Annotated[FormatName | None, typer.Option(help=_FORMAT_HELP)]


def output_option(metavar: str, description: str) -> Any:
    return typer.Option("-o", "--output", metavar=metavar, help=description)


def flag(description: str, metavar: str | None = None, default: Any = None, **metadata: Any) -> Any:
    """A field of a group. `flag_groups` says what its metadata may hold."""
    return field(default=default, metadata={"help": description, "metavar": metavar, **metadata})


def _output_path(text: str) -> Path:
    """A name that ends in a slash is a folder. It is made here, since a `Path` forgets the slash."""
    if text.endswith(("/", os.sep)):
        Path(text).mkdir(exist_ok=True)
    return Path(text)


@dataclass(frozen=True)
class Fitting:
    HELP_PANEL: ClassVar[str] = "The model"

    model: str | None = flag(
        "A model and its settings, as in item-knn:k=30. Default: learned-fusion.", "NAME"
    )
    half_life: str | None = flag("Let old events fade: 90d, 12h, 2y.", "TIME")


@dataclass(frozen=True)
class Output:
    HELP_PANEL: ClassVar[str] = "Output"

    output: Path | None = flag(
        "Write to a .csv, .tsv, .json, .jsonl, .parquet or .xlsx file.",
        "FILE",
        short="-o",
        parser=_output_path,
    )
    format: FormatName | None = flag(_FORMAT_HELP)


def given(*groups: object) -> dict[str, Any]:
    """The flags of these groups that were set, as keywords."""
    return {name: value for group in groups for name, value in vars(group).items() if value not in (None, [])}


def exactly_one(**choices: object) -> None:
    if sum(value not in (None, False) for value in choices.values()) != 1:
        raise SimfuseError(f"Give exactly one of {', '.join('--' + name for name in choices)}.")

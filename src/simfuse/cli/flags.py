"""Flags that several commands share. A command takes a whole group as one dataclass parameter.

Nothing under cli/ imports NumPy, Numba or Polars at the top of a file, so that `--help` is instant.
"""

import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_type_hints

import typer
from typer.core import TyperCommand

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

_THREAD_VARIABLES = (
    "POLARS_MAX_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def flag(description: str, metavar: str | None = None, default: Any = None, short: str | None = None) -> Any:
    return field(default=default, metadata={"help": description, "metavar": metavar, "short": short})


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

    output: Path | None = field(
        default=None,
        metadata={
            "help": "Write to a .csv, .tsv, .json, .jsonl, .parquet or .xlsx file.",
            "metavar": "FILE",
            "short": "-o",
            "parser": _output_path,
        },
    )
    format: Literal["table", "csv", "json"] | None = flag("Default: a table in a terminal, CSV in a pipe.")


@dataclass(frozen=True)
class _Running:
    HELP_PANEL: ClassVar[str] = "Running"

    threads: int | None = flag("How many cores to use. Default: all.", "N")
    cluster: str | None = flag("Run on the Dask scheduler at this address.", "ADDRESS")


class GroupedCommand(TyperCommand):
    """Shows each group of flags under its title. Typer does so only through Rich, which would triple the wait."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            if record := parameter.get_help_record(ctx):
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or usual, []).append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def with_flag_groups(command: Callable[..., None], unused: tuple[str, ...]) -> Callable[..., None]:
    """Spell out each dataclass parameter as its flags, and add those for running. `--help` hides the `unused`."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    groups["running"] = _Running
    several = [parameter.name for parameter in own if parameter.annotation in (Source, Data)]

    @wraps(command)
    def run(**values: Any) -> None:
        values |= {name: values[name][0] for name in several if len(values[name]) == 1}
        _check_output(values)
        for name, group in groups.items():
            values[name] = group(**{setting.name: values.pop(setting.name) for setting in fields(group)})
        running = values.pop("running")
        if running.threads is not None and running.threads > 0:
            os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(running.threads)))  # read once, at import

        from simfuse.runtime.executor import using
        from simfuse.runtime.progress import announce_compiling

        with using(**vars(running)), announce_compiling():
            command(**values)

    parameters = [_for_typer(parameter) for parameter in own if parameter.name not in groups]
    parameters += [parameter for group in groups.values() for parameter in _parameters(group, unused)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _for_typer(parameter: inspect.Parameter) -> inspect.Parameter:
    annotation = parameter.annotation
    if annotation in (Source, Data):
        annotation = Annotated[list[str], *annotation.__metadata__]
    return parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=annotation)


def _check_output(values: dict[str, Any]) -> None:
    """Refuse to write a result over one of the files that it is made from."""
    output = values.get("output")
    if not (isinstance(output, Path) and output.is_file()):
        return
    if output.suffix == ".simfuse" and not values.get("format"):  # a refit may replace its own model
        return
    if any(_names_file(value, output) for name, value in values.items() if name != "output"):
        raise SimfuseError(f"Writing to {output} would overwrite an input: choose another name.")


def _names_file(value: object, file: Path) -> bool:
    if isinstance(value, list):
        return any(_names_file(one, file) for one in value)
    with suppress(OSError, ValueError):  # most values name no file
        return isinstance(value, str | Path) and file.samefile(value)
    return False


def _parameters(group: type, unused: tuple[str, ...]) -> list[inspect.Parameter]:
    hints, parameters = get_type_hints(group), []
    for setting in fields(group):
        names = filter(None, [setting.metadata.get("short"), "--" + setting.name.replace("_", "-")])
        option = typer.Option(
            *names,
            help=setting.metadata["help"],
            metavar=setting.metadata["metavar"],
            parser=setting.metadata.get("parser"),
            hidden=setting.name in unused,
            rich_help_panel=getattr(group, "HELP_PANEL", None),
        )
        kind = setting.metadata.get("flag_type", hints[setting.name])
        annotation = Annotated[kind, option]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(
                setting.name, inspect.Parameter.KEYWORD_ONLY, default=setting.default, annotation=annotation
            )
        )
    return parameters


def exactly_one(**given: object) -> None:
    if sum(value not in (None, False) for value in given.values()) != 1:
        raise SimfuseError(f"Give exactly one of {', '.join('--' + name for name in given)}.")

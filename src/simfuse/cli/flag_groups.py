"""Turns a command's dataclass parameters into groups of flags for Typer.

A field's metadata gives the flag its `help`, and may give a `metavar`, a `short` name, a `parser` and a `flag_type`.
"""

import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import Field, dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, ClassVar, get_args

import typer
from typer.core import TyperCommand

from simfuse.cli.flags import Data, Source, flag
from simfuse.errors import SimfuseError
from simfuse.model.lists.list_options import ListRules

_THREAD_VARIABLES = (
    "POLARS_MAX_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# What the command line adds to the definitions in `ListOptions`.
_LIST_FLAGS: dict[str, dict[str, Any]] = {
    "n": {"metavar": "N", "short": "-n"},
    "offset": {"metavar": "N"},
    "variety": {"metavar": "SHARE"},
    "only": {"metavar": "FILE", "flag_type": Path | None},
    "exclude": {
        "metavar": "FILE",
        "flag_type": Path | None,
        "remark": "For recommend, it may hold user,item pairs.",
    },
    "where": {"metavar": "CONDITION", "flag_type": list[str] | None, "remark": "Repeats."},
    "max_per": {"metavar": "NAME=N", "flag_type": list[str] | None, "remark": "Repeats."},
    "context": {"metavar": "ITEM", "flag_type": list[str] | None, "remark": "Repeats."},
}


@dataclass(frozen=True)
class _RunningFlags:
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
    """Spell out each dataclass parameter as its flags, and add those for running. `--help` hides the `unused`.

    `Annotated[Group, "a", "b"]` takes only those fields of a group.
    """
    parameters, several = [], []
    groups: dict[str, tuple[type, list[Field[Any]]]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        kind, *extras = get_args(parameter.annotation) or [parameter.annotation]
        if isinstance(kind, type) and is_dataclass(kind):
            groups[name] = kind, [one for one in fields(kind) if one.name in extras or not extras]
            continue
        if parameter.annotation in (Source, Data):
            several.append(name)
            parameter = parameter.replace(annotation=Annotated[list[str], *extras])
        parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
    groups["running"] = _RunningFlags, list(fields(_RunningFlags))
    for group, settings in groups.values():
        parameters += [_parameter(group, setting, setting.name in unused) for setting in settings]

    @wraps(command)
    def run(**values: Any) -> None:
        values |= {name: values[name][0] for name in several if len(values[name]) == 1}
        _check_output(values)
        for name, (group, settings) in groups.items():
            values[name] = group(**{setting.name: values.pop(setting.name) for setting in settings})
        running = values.pop("running")
        if running.threads is not None and running.threads > 0:
            os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(running.threads)))  # read once, at import

        from simfuse.runtime.executor import using
        from simfuse.runtime.progress import announce_compiling

        with using(**vars(running)), announce_compiling():
            command(**values)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _parameter(group: type, setting: Field[Any], hidden: bool) -> inspect.Parameter:
    about, panel = dict(setting.metadata), getattr(group, "HELP_PANEL", None)
    if issubclass(group, ListRules):
        about, panel = about | _LIST_FLAGS.get(setting.name, {}), "The list"
    option = typer.Option(
        *filter(None, [about.get("short"), "--" + setting.name.replace("_", "-")]),
        help=f"{about['help']} {about.get('remark', '')}".strip(),
        metavar=about.get("metavar"),
        parser=about.get("parser"),
        hidden=hidden,
        rich_help_panel=panel,
    )
    annotation = Annotated[about.get("flag_type", setting.type), option]  # type: ignore[valid-type]
    return inspect.Parameter(
        setting.name, inspect.Parameter.KEYWORD_ONLY, default=setting.default, annotation=annotation
    )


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

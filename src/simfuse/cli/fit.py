"""`simfuse fit`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from simfuse.cli.flags import Data, Fitting, output_option
from simfuse.cli.match import Excluded, MatchFlags, Task, is_matcher, open_matcher, refuse_match_flags
from simfuse.cli.output import printable
from simfuse.cli.sources import is_saved, open_model
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError

if TYPE_CHECKING:
    from simfuse.matching.matcher import Matcher
    from simfuse.model.model import Model


def fit(
    data: Data,
    output: Annotated[Path, output_option("MODEL", "The model file to write.")],
    fitting: Fitting,
    reading: ReadOptions,
    matching: MatchFlags,
    task: Task = "recommend",
    exclude: Excluded = None,
    balance: Annotated[
        bool, typer.Option("--balance", help="Also settle the market, so that match --balance is quick.")
    ] = False,
) -> None:
    """Learn a model from a file, and save it."""
    from rich.filesize import decimal

    check_destination(output)
    started = time.monotonic()
    model: Model | Matcher
    if task == "match" or is_matcher(data):
        model = open_matcher(data, fitting, matching, reading, exclude)
    else:
        refuse_match_flags(matching, exclude=exclude, balance=balance)
        model = open_model(data, fitting, reading)
    if model.recent.events or len(model.recent.hidden):
        model = model.refit()
    if balance:
        cast("Matcher", model).settle()
    model.save(output)
    saved = f"{output} ({decimal(output.stat().st_size)}, after {time.monotonic() - started:,.1f} s)"
    for name, text in (model.summary() | {"saved": saved}).items():
        print(f"{name:<7}{printable(text)}")


def check_destination(output: Path) -> None:
    """Before the work, not after it. Only another model is overwritten: any other file may be someone's data."""
    if not output.parent.is_dir():
        raise SimfuseError(f"There is no folder {output.parent} to save the model in.")
    if output.exists() and output.stat().st_size and not (output.is_file() and is_saved(str(output))):
        raise SimfuseError(f"{output} exists and is not a model: choose another name, such as model.simfuse.")

"""The commands that hold data out: evaluate, split and tune."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from simfuse.cli.fit import check_destination
from simfuse.cli.flags import Data, Length, Output, flag
from simfuse.cli.matchers import MatchFlags, refuse_match_flags
from simfuse.cli.output import emit, for_a_person, say
from simfuse.cli.sources import open_ratings
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError

if TYPE_CHECKING:
    from simfuse.evaluation.result import Result

Test = Annotated[str | None, typer.Option(metavar="FILE", help="Your own test data, in place of a split.")]
Format = Annotated[
    Literal["table", "csv", "json"] | None,
    typer.Option(help="Default: a table in a terminal, CSV in a pipe."),
]


@dataclass(frozen=True)
class SplitFlags:
    split: Literal["random", "k-fold", "time", "leave-last-out", "given"] | None = flag(
        "Default: time for an event log; otherwise random, or 3 folds in tune."
    )
    test_share: float | None = flag("How much to hold out. Default: 0.2.", "SHARE")
    folds: int | None = flag("Hold out each of this many random folds in turn.", "N")
    cutoff: str | None = flag("Hold out all events from this moment on.", "DATE")
    given: int | None = flag("Test on unseen users, who each reveal this many items.", "N")
    seed: int | None = flag("Fixes every random draw. Default: 0.", "N")


@dataclass(frozen=True)
class MarkingFlags:
    relevant: float | None = flag("The lowest rating that a list should find. Default: the mean.", "RATING")
    list_users: int | None = flag(
        "Mark the lists of a sample of this many users; 0 for all. Default: 2000, or all with --test.", "N"
    )


def evaluate(
    data: Data,
    splitting: SplitFlags,
    marking: MarkingFlags,
    matching: MatchFlags,
    reading: ReadOptions,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A model to compare, as in item-knn:k=30 or mymodule.MyMethod. Repeats."
        ),
    ] = None,
    test: Test = None,
    n: Length = 10,
    predictions: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Another library's user,item,prediction. Repeats."),
    ] = None,
    lists: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Another library's user,item,rank. Repeats.")
    ] = None,
    half_life: Annotated[
        str | None, typer.Option(metavar="TIME", help="For the models that fade old events.")
    ] = None,
    by: Annotated[
        Literal["history", "popularity"] | None,
        typer.Option(help="Break the results down by users' history length or by items' popularity."),
    ] = None,
    task: Annotated[
        Literal["recommend", "match"], typer.Option(help="match judges two-sided lists.")
    ] = "recommend",
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="FILE", help="A .html report, a .md or .tex table, or a data file."
        ),
    ] = None,
    format: Format = None,
) -> None:
    """Compare models on held-out data, and say which wins."""
    from simfuse.evaluation import evaluate as evaluation
    from simfuse.evaluation import report
    from simfuse.evaluation.result import Result

    if output is not None and (format is None or output.suffix.lower() in report.DOCUMENTS):
        report.check_destination(output)
    for path in map(Path, [*(predictions or []), *(lists or [])]):
        if output is not None and output.resolve() == path.resolve():
            raise SimfuseError(f"Writing to {output} would overwrite an input: choose another name.")
    for name in model or []:
        evaluation.as_method(name)  # a misspelt model is refused before the reading
    keywords = _set(
        vars(splitting) | vars(marking) | {"test": test, "predictions": predictions, "lists": lists}
    )
    if task == "match":
        if by:
            raise SimfuseError("--by plays no part with --task match: leave it out.")
        source: Any = data
        keywords |= _set(vars(reading)) | matching.keywords()
    else:
        refuse_match_flags(matching)
        source = open_ratings(data, reading)
    result = evaluation.evaluate(source, model, n=n, half_life=half_life, task=task, **keywords)
    shown = Result(getattr(result, f"by_{by}"), result.notes, result.verdict) if by else result
    if output is not None and output.suffix.lower() in report.DOCUMENTS:
        report.save(result if output.suffix.lower() in report.PAGES else shown, output)
        say(f"Wrote {output}.")
        output = None
    _show(shown, Output(output, format))


def split(
    data: Data,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FOLDER", help="Where to write the files.")
    ],
    splitting: SplitFlags,
    reading: ReadOptions,
    format: Format = None,
) -> None:
    """Write the split that evaluate uses as train.csv and test.csv, for another library."""
    from simfuse.evaluation.splitting import Splitting

    chosen = Splitting.take_from(_set(vars(splitting)))
    ratings = open_ratings(data, reading)
    plan = Splitting.of(ratings, chosen)
    emit(plan.write(ratings, output), Output(None, format))
    say(plan.describe(ratings))


def tune(
    data: Data,
    splitting: SplitFlags,
    marking: MarkingFlags,
    reading: ReadOptions,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The model. A setting given here, as in sf2:k=30, stays fixed."),
    ] = None,
    grid: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUES", help="Values to try: k=20,40,80 or smoothing=0:1:0.1. Repeats."),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A measure of accuracy. Default: rmse, or ndcg on clicks."),
    ] = None,
    trials: Annotated[int | None, typer.Option(metavar="N", help="Try at most this many settings.")] = None,
    time: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Stop before a trial that is likely to end later.")
    ] = None,
    n: Length = 10,
    everything: Annotated[bool, typer.Option("--all", help="Print every trial, best first.")] = False,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="MODEL", help="Refit the best on all the data, and save it."),
    ] = None,
    format: Format = None,
) -> None:
    """Find a model's best settings by cross-validation."""
    from simfuse.evaluation import tune as tuning
    from simfuse.evaluation.evaluate import as_method
    from simfuse.evaluation.result import Result

    if output is not None:
        if output.suffix.lower() in (".csv", ".tsv", ".json", ".xlsx", ".html"):
            raise SimfuseError(
                "Here -o saves the tuned model: name it like best.simfuse, and pipe the table."
            )
        check_destination(output)
    as_method(model)  # a misspelt model is refused before the reading
    space = dict(_grid_entry(entry, tuning.MOST_SETTINGS) for entry in grid or [])
    keywords = _set(vars(splitting) | vars(marking) | {"metric": metric, "trials": trials, "time": time})
    result = tuning.tune(model, open_ratings(data, reading), grid=space, n=n, **keywords)
    _show(Result(result.trials, result.notes, result.verdict) if everything else result, Output(None, format))
    if output is not None:
        result.model.save(output)
        say(f"Saved {result.model.name}, refitted on all the data, as {output}.")


def _set(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value not in (None, [])}


def _grid_entry(entry: str, most: int) -> tuple[str, list[Any]]:
    """`k=20,40`, or `smoothing=0:1:0.1`, which includes both ends."""
    name, _, written = (part.strip() for part in entry.partition("="))
    refusal = SimfuseError(f"Write --grid like k=20,40,80 or smoothing=0:1:0.1, not {entry!r}.")
    if not written or "=" in written:
        raise refusal
    if ":" not in written:
        return name.replace("-", "_"), [value.strip() for value in written.split(",")]
    try:
        low, high, step = map(float, written.split(":"))
        count = math.floor((high - low) / step + 1e-9) + 1
    except (ValueError, ArithmeticError):
        raise refusal from None
    if not 0 < count <= most:
        raise SimfuseError(f"--grid {entry} has {max(count, 0):,} values: give from 1 to {most:,}.")
    return name.replace("-", "_"), [round(low + place * step, 12) for place in range(count)]


def _show(result: "Result", output: Output) -> None:
    """The table, and then on standard error what it means. A terminal is too narrow for one table of it all."""
    from simfuse.evaluation.tables import ACCURACY, BEHAVIOUR, REPEATS

    if for_a_person(output) and set(BEHAVIOUR) <= set(result.columns):
        emit(result.select("model", *ACCURACY), output)
        print()
        if REPEATS[0] in result:
            emit(result.select("model", *REPEATS), output)
            print()
        rest = result.select("model", *BEHAVIOUR).drop("cold")  # the notes give it
        emit(rest.rename(lambda name: name.replace("_seconds", "_s")), output)
    else:
        emit(result, output)
    for paragraph in (result.notes, result.verdict):
        for sentence in ["", *paragraph] if paragraph and for_a_person(output) else paragraph:
            say(sentence)

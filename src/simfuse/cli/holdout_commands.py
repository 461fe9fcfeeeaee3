"""The commands that hold data out: evaluate, split, tune and paper."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import typer

from simfuse.cli.fit import check_destination
from simfuse.cli.flags import Data, Format, Output, flag, given, output_option
from simfuse.cli.match import MatchFlags, Task, refuse_match_flags
from simfuse.cli.output import emit, for_a_person, printable, say
from simfuse.cli.sources import open_ratings
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError
from simfuse.model.lists.list_options import AimName

if TYPE_CHECKING:
    from simfuse.evaluation.result_table import ResultTable


@dataclass(frozen=True)
class SplitFlags:
    HELP_PANEL: ClassVar[str] = "The split"

    split: Literal["random", "k-fold", "time", "leave-last-out", "given"] | None = flag(
        "Default: time for timed clicks; otherwise random, or 3 folds in tune."
    )
    test_share: float | None = flag("How much to hold out. Default: 0.2.", "SHARE")
    folds: int | None = flag("Hold out each of this many random folds in turn.", "N")
    cutoff: str | None = flag("Hold out all events from this moment on.", "DATE")
    windows: int | None = flag("A backtest: hold out each of the last N periods in turn.", "N")
    horizon: str | None = flag("How long such a period is, such as 14d.", "TIME")
    given: int | None = flag("Test on unseen users, who each reveal this many items.", "N")
    seed: int | None = flag("Fixes every random draw. Default: 0.", "N")


@dataclass(frozen=True)
class ListTestFlags:
    HELP_PANEL: ClassVar[str] = "Lists"

    n: int = flag("The length of each list.", "N", default=10, short="-n")
    aim: AimName | None = flag("What lists are for. Default: what the split tests.")
    relevant: float | None = flag("The lowest rating that a list should find. Default: the mean.", "RATING")
    list_users: int | None = flag("Score a sample of this many users' lists; 0 for all. Default: 2000.", "N")


@dataclass(frozen=True)
class ComparedFlags:
    HELP_PANEL: ClassVar[str] = "What is compared"

    model: list[str] | None = flag("A model, as in item-knn:k=30 or mymodule.MyMethod. Repeats.", "NAME")
    half_life: str | None = flag("For the models that fade old events.", "TIME")
    variety: float | None = flag("Give each model's lists this variety, to see what it costs.", "0..1")
    predictions: list[str] | None = flag("Another library's user,item,prediction. Repeats.", "FILE")
    lists: list[str] | None = flag("Another library's user,item,rank. Repeats.", "FILE")


@dataclass(frozen=True)
class SearchFlags:
    HELP_PANEL: ClassVar[str] = "The search"

    model: str | None = flag("The model. A setting given here, as in sf2:k=30, stays fixed.", "NAME")
    grid: list[str] | None = flag("Values to try: k=20,40,80 or smoothing=0:1:0.1. Repeats.", "NAME=VALUES")
    metric: str | None = flag("A measure of accuracy. Default: rmse, or ndcg on clicks.", "NAME")
    trials: int | None = flag("Try at most this many settings.", "N")
    time: float | None = flag("Stop before a trial that is likely to end later.", "SECONDS")


def evaluate(
    data: Data,
    compared: ComparedFlags,
    splitting: SplitFlags,
    list_test: ListTestFlags,
    matching: MatchFlags,
    reading: ReadOptions,
    test: Annotated[
        str | None, typer.Option(metavar="FILE", help="Your own test data, in place of a split.")
    ] = None,
    by: Annotated[
        Literal["history", "popularity", "window"] | None,
        typer.Option(help="Break the results down by users' history length, items' popularity or window."),
    ] = None,
    task: Task = "recommend",
    output: Annotated[
        Path | None, output_option("FILE", "A .html report, a .md or .tex table, or data.")
    ] = None,
    format: Format = None,
) -> None:
    """Compare models on held-out data, and say which wins."""
    from simfuse.evaluation import evaluate as evaluation
    from simfuse.evaluation.report import DOCUMENTS, PAGES, Evaluation, check_destination

    document = output if output and output.suffix.lower() in DOCUMENTS else None
    if output and (document or format is None):
        check_destination(output)
    for name in compared.model or []:
        evaluation.as_method(name)  # a misspelt model is refused before the reading
    keywords = given(compared, splitting, list_test)
    if by == "window" and not (splitting.windows or splitting.horizon):
        raise SimfuseError("--by window breaks a backtest down: add --windows.")
    if task == "match":
        if by:
            raise SimfuseError("--by plays no part with --task match: leave it out.")
        result = evaluation.evaluate(data, task=task, test=test, **keywords, **given(reading, matching))
    else:
        refuse_match_flags(matching)
        result = evaluation.evaluate(open_ratings(data, reading), test=test, **keywords)
    shown = Evaluation(getattr(result, f"by_{by}"), result.notes, result.verdict) if by else result
    if document:
        (result if document.suffix.lower() in PAGES else shown).save(document)
        say(f"Wrote {document}.")
    _show(shown, Output(None if document else output, format))


def split(
    data: Data,
    output: Annotated[Path, output_option("FOLDER", "Where to write the files.")],
    splitting: SplitFlags,
    reading: ReadOptions,
    format: Format = None,
) -> None:
    """Write the split that evaluate uses as train.csv and test.csv, for another library."""
    from simfuse.evaluation.split_plan import SplitPlan, split_options

    chosen = split_options(**vars(splitting))
    plan = SplitPlan.of(open_ratings(data, reading), chosen)
    emit(plan.write(output), Output(None, format))
    say(plan.describe())
    if plan.aim() == "next":
        say("To evaluate on these files with --test, add --aim next.")


def tune(
    data: Data,
    search: SearchFlags,
    splitting: SplitFlags,
    list_test: ListTestFlags,
    reading: ReadOptions,
    everything: Annotated[bool, typer.Option("--all", help="Print every trial, best first.")] = False,
    output: Annotated[
        Path | None, output_option("MODEL", "Refit the best on all the data, and save it.")
    ] = None,
    format: Format = None,
) -> None:
    """Find a model's best settings by cross-validation."""
    from simfuse.evaluation import tune as tuning
    from simfuse.evaluation.evaluate import as_method
    from simfuse.evaluation.result_table import ResultTable

    if output is not None:
        if output.suffix.lower() in (".csv", ".tsv", ".json", ".xlsx", ".html"):
            raise SimfuseError(
                "Here -o saves the tuned model: name it like best.simfuse, and pipe the table."
            )
        check_destination(output)
    as_method(search.model)  # a misspelt model is refused before the reading
    grid = dict(_grid_entry(entry, tuning.MOST_SETTINGS) for entry in search.grid or [])
    keywords = given(search, splitting, list_test)
    keywords.update(model=search.model, grid=grid)
    result = tuning.tune(data=open_ratings(data, reading), **keywords)
    shown = ResultTable(result.trials if everything else result, result.notes, result.verdict)
    _show(shown, Output(None, format))
    if output is not None:
        result.model.save(output)
        say(f"Saved {result.model.name}, refitted on all the data, as {output}.")


def paper(
    data: Annotated[
        str, typer.Argument(metavar="U.DATA", help="MovieLens 100K's u.data, or any other file of ratings.")
    ],
    output: Annotated[Path, output_option("FOLDER", "Where to write the results.")],
    reading: ReadOptions,
    quick: Annotated[bool, typer.Option("--quick", help="One seed instead of three.")] = False,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Add a model, or your own module.Class, to Tables 3 and 4. Repeats."
        ),
    ] = None,
) -> None:
    """Rerun the similarity fusion paper, and report which of its claims hold."""
    from simfuse.io.paths import without_password
    from simfuse.methods.registry import resolve
    from simfuse.paper.comparators import COMPARATORS
    from simfuse.paper.measurements import SEEDS, Measurements
    from simfuse.paper.paper_report import REPORT, check_folder, write_report

    check_folder(output)
    others = {name: COMPARATORS.get(name) or resolve(name) for name in model or []}
    results = Measurements.measure(open_ratings(data, reading), others, 1 if quick else SEEDS)
    if results.protocol.is_sample:
        used = results.protocol.ratings
        say(f"The experiments ran on a sample: {len(used):,} ratings by {len(used.users):,} users.")
    for sentence in write_report(results, output, Path(without_password(data)).name):
        print(sentence)
    print(f"Saved {printable(output / REPORT)}, and the tables beside it.")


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
    except ValueError, ArithmeticError:
        raise refusal from None
    if not 0 < count <= most:
        raise SimfuseError(f"--grid {entry} has {max(count, 0):,} values: give from 1 to {most:,}.")
    return name.replace("-", "_"), [round(low + place * step, 12) for place in range(count)]


def _show(result: ResultTable, output: Output) -> None:
    """The table, and then on standard error what it means. A terminal is too narrow for one table of it all."""
    from simfuse.evaluation.scorecard import ACCURACY, COSTS, REPEATS, VARIETY

    if for_a_person(output) and VARIETY[0] in result:
        for columns in (ACCURACY, REPEATS, VARIETY, COSTS):
            if columns[0] in result:
                emit(result.select("model", *columns), output)
                print()
    else:
        emit(result, output)
    gap = [""] if for_a_person(output) else []
    for sentence in [*result.notes, *gap, *result.verdict]:
        say(sentence)

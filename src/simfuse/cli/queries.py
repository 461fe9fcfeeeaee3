"""The commands that ask a model something: recommend, predict, similar, audience and explain."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import typer

from simfuse.cli.flags import Fitting, Length, Output, Source, Strict, User, exactly_one, flag
from simfuse.cli.match import MatchFlags, Task, is_matcher, open_matcher, refuse_match_flags
from simfuse.cli.output import emit, for_a_person, printable, say
from simfuse.cli.sources import open_model
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError
from simfuse.model.lists.list_options import ListOptions, ListRules

if TYPE_CHECKING:
    import polars as pl

    from simfuse.model.model import Model
    from simfuse.model.people import People

Item = Annotated[str, typer.Option(metavar="ID", help="An item's id or title.")]

_SENTENCES_SHOWN = 12
_OPENING_KINDS = ("baseline", "user-bias", "item-bias")
_CLOSING_KINDS = ("shrinkage", "clip", "liking", "stated", "calibration")


@dataclass(frozen=True)
class PersonFlags:
    HELP_PANEL: ClassVar[str] = "For whom"

    user: str | None = flag("A user's id.", "ID")
    liked: list[str] | None = flag("An item that they like, on top of the user's own. Repeats.", "ITEM")
    history: Path | None = flag("A file of item[,rating][,time], on top of the user's own.", "FILE")

    def given_history(self) -> Path | list[str] | None:
        if self.liked and self.history:
            raise SimfuseError("Give either --liked or --history.")
        return self.history or self.liked or None

    def look_up(self, model: Model, context: list[str] | None, strict: bool = False) -> People:
        """A user or a liked item that was typed must be known. Unknown items of a file or a context are skipped."""
        history = self.given_history()
        if self.user is not None or self.liked:
            model.people(self.user, self.liked or None, strict=True)
        return model.people(self.user, history, strict, context)


def recommend(
    source: Source,
    person: PersonFlags,
    options: ListOptions,
    output: Output,
    fitting: Fitting,
    reading: ReadOptions,
    users: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A list for each user in a file.")
    ] = None,
    everyone: Annotated[bool, typer.Option("--all", help="A list for every user.")] = False,
    strict: Strict = False,
) -> None:
    """Top-N lists for a user, for many, for a visitor's history or context, or for a newcomer."""
    if users or everyone:
        exactly_one(users=users, all=everyone, **vars(person), context=options.context)
    model = open_model(source, fitting, reading)
    if everyone:
        asked = model.everyone()
    else:
        asked = (
            model.people(users, strict=strict) if users else person.look_up(model, options.context, strict)
        )
    if output.output is not None and output.output.is_dir():
        if output.format is not None:
            raise SimfuseError("A folder gets Parquet files: leave out --format.")
        from simfuse.model.result_frames import write_folder

        rows = write_folder(model.list_job(asked, options, say), model.item_table, asked.ids, output.output)
        say(f"Wrote {rows:,} rows to {output.output}.")
    else:
        emit(model.lists_for(asked, options, say), output)


def predict(
    source: Source,
    pairs: Annotated[
        str, typer.Argument(metavar="PAIRS", help="A file of user,item[,time]; - for standard input.")
    ],
    output: Output,
    fitting: Fitting,
    reading: ReadOptions,
    distribution: Annotated[
        bool, typer.Option("--distribution", help="Add each rating's probability.")
    ] = False,
    strict: Strict = False,
) -> None:
    """A predicted rating for each pair, in order."""
    model = open_model(source, fitting, reading)
    emit(model.stream_predictions(pairs, distribution=distribution, strict=strict), output)


def similar(
    source: Source,
    rules: ListRules,
    output: Output,
    fitting: Fitting,
    reading: ReadOptions,
    item: Annotated[str | None, typer.Option(metavar="ID", help="An item's id or title.")] = None,
    user: User = None,
    everything: Annotated[bool, typer.Option("--all", help="The neighbours of every item.")] = False,
) -> None:
    """The nearest neighbours of an item, of a user, or of every item."""
    exactly_one(item=item, user=user, all=everything)
    if user is not None and rules != ListRules(n=rules.n):
        raise SimfuseError(
            "Rules such as --where are for the neighbours of an item: leave them out with --user."
        )
    model = open_model(source, fitting, reading)
    if user is None:
        emit(model.neighbours_of(item, rules, strict=True, tell=say), output)
    else:
        emit(model.similar_users(user, rules.n, strict=True), output)


def audience(
    source: Source,
    item: Item,
    output: Output,
    fitting: Fitting,
    reading: ReadOptions,
    n: Length = 10,
    include_seen: Annotated[
        bool, typer.Option("--include-seen", help="Also users who already have it.")
    ] = False,
) -> None:
    """The users to offer an item to."""
    model = open_model(source, fitting, reading)
    emit(model.audience(item, n, include_seen=include_seen, strict=True), output)


def explain(
    source: Source,
    item: Item,
    person: PersonFlags,
    options: Annotated[ListOptions, "context", "kind", "aim"],
    output: Output,
    fitting: Fitting,
    reading: ReadOptions,
    matching: MatchFlags,
    of: Annotated[
        Literal["prediction", "score"], typer.Option(help="A predicted rating, or a list's score.")
    ] = "prediction",
    task: Task = "recommend",
) -> None:
    """The baseline, ratings and neighbours behind a prediction or a list position."""
    history = person.given_history()
    if person.user is None and not history and not options.context and options.kind == "new":
        raise SimfuseError("Say whom the explanation is for: --user, --liked, --history or --context.")
    if task == "match" or is_matcher(source):
        if options.context or options.aim or options.kind != "new":
            raise SimfuseError("--context, --kind and --aim are for lists, not for matches: leave them out.")
        matcher = open_matcher(source, fitting, matching, reading)
        rows = matcher.explain(person.user, item, history=history, strict=not person.history)
        _show_both_directions(rows, output)
        return
    refuse_match_flags(matching)
    from simfuse.model.result_frames import explanation_frame

    model = open_model(source, fitting, reading)
    table, asked = model.item_table, person.look_up(model, options.context)
    position = table.find(item, strict=True)
    explained = model.explanation(asked, position, of, options)
    rows = explanation_frame(table, explained.trace, asked.ids)
    if not for_a_person(output):
        emit(rows, output)
        return
    result = "predicted rating" if explained.why is None and model.ratings.explicit else "score"
    named = table.title(position) or f"item {item}"
    whom = "this visitor" if person.user is None else f"user {person.user}"
    _tell(f"The {result} of {named} for {whom}", rows, explained.sentences)
    if explained.why is not None:
        say(f"A list gives this reason: {explained.why}.")


def _show_both_directions(rows: pl.DataFrame, output: Output) -> None:
    if not for_a_person(output):
        emit(rows, output)
        return
    from simfuse.model.sentences import sentence_of

    for (direction,), part in rows.group_by("direction", maintain_order=True):
        who, whom = ("the newcomer" if name is None else name for name in part.select("user", "item").row(-1))
        sentences = [sentence_of(row) for row in part.iter_rows(named=True)]
        _tell(f"{direction.title()}: the preference of {who} (you) for {whom}", part, sentences)


def _tell(subject: str, rows: pl.DataFrame, sentences: list[str]) -> None:
    """An explanation in sentences: the largest contributions, and the rest as one line."""
    opening: dict[str, float] = {}
    middle: dict[str, float] = {}
    closing: dict[str, float] = {}
    for kind, contribution, words in zip(rows["kind"], rows["contribution"], sentences, strict=True):
        part = opening if kind in _OPENING_KINDS else closing if kind in _CLOSING_KINDS else middle
        part[words] = part.get(words, 0) + contribution  # a rating that counts in two ways is told once
    lines = [*opening.items(), *sorted(middle.items(), key=lambda line: -abs(line[1]))]
    if rest := lines[_SENTENCES_SHOWN:]:
        together = sum(contribution for _, contribution in rest)
        lines[_SENTENCES_SHOWN:] = [(f"{len(rest):,} smaller reasons together", together)]
    print(printable(f"{subject} is {rows['contribution'].sum():.3f}:"))
    for words, contribution in [*lines, *closing.items()]:
        print(f"  {contribution:+8.3f}  {printable(words)}")
    if rest:
        say("For every row, add --format csv.")

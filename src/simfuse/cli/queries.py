"""The commands that ask a model something: recommend, predict, similar, audience and explain."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from simfuse.cli.flags import Fitting, Length, ListFlags, Output, Source, Strict, exactly_one
from simfuse.cli.matchers import MatchFlags, Task, is_matcher, open_matcher, refuse_match_flags
from simfuse.cli.output import emit, for_a_person, printable, say
from simfuse.cli.sources import open_model
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError

if TYPE_CHECKING:
    import polars as pl

User = Annotated[str | None, typer.Option(metavar="ID", help="A user's id.")]
Item = Annotated[str, typer.Option(metavar="ID", help="An item's id or title.")]
Liked = Annotated[
    list[str] | None, typer.Option(metavar="ITEM", help="An item that a new person likes. Repeats.")
]
History = Annotated[Path | None, typer.Option(metavar="FILE", help="A new person's history: item[,rating].")]

_SENTENCES_SHOWN = 12
_MATCH_SENTENCES = {"stated": "your own answer", "calibration": "moving to the common scale, from 0 to 1"}


def recommend(
    source: Source,
    lists: ListFlags,
    output: Output,
    fitting: Fitting,
    reading: ReadOptions,
    user: User = None,
    users: Annotated[Path | None, typer.Option(metavar="FILE", help="A file of user ids.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="A list for every user.")] = False,
    liked: Liked = None,
    history: History = None,
    n: Length = 10,
    strict: Strict = False,
) -> None:
    """Top-N lists for a user, for many, for a new person's history, or for a newcomer."""
    if user is not None or users or everyone or liked or history:
        exactly_one(user=user, users=users, all=everyone, liked=liked or None, history=history)
    keywords = lists.keywords()
    model = open_model(source, fitting, reading)
    typed = user is not None or bool(liked)
    asked = None if everyone else model.people(users or user, history or liked or None, strict or typed)
    emit(model.stream_lists(asked, n, **keywords), output)


def predict(
    source: Source,
    pairs: Annotated[str, typer.Argument(metavar="PAIRS", help="A file of user,item; - for standard input.")],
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
    output: Output,
    fitting: Fitting,
    reading: ReadOptions,
    item: Annotated[str | None, typer.Option(metavar="ID", help="An item's id or title.")] = None,
    user: User = None,
    everything: Annotated[bool, typer.Option("--all", help="The neighbours of every item.")] = False,
    n: Length = 10,
) -> None:
    """The nearest neighbours of an item, of a user, or of every item."""
    exactly_one(item=item, user=user, all=everything)
    model = open_model(source, fitting, reading)
    if user is None:
        emit(model.stream_similar_items(item, n, strict=True), output)
    else:
        emit(model.similar_users(user, n, strict=True), output)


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
    emit(
        open_model(source, fitting, reading).audience(item, n, include_seen=include_seen, strict=True), output
    )


def explain(
    source: Source,
    item: Item,
    output: Output,
    fitting: Fitting,
    reading: ReadOptions,
    matching: MatchFlags,
    user: User = None,
    liked: Liked = None,
    history: History = None,
    of: Annotated[
        Literal["prediction", "score"], typer.Option(help="A predicted rating, or a list's score.")
    ] = "prediction",
    task: Task = "recommend",
) -> None:
    """The baseline, ratings and neighbours behind a prediction or a list position."""
    if user is None and not liked and not history:
        raise SimfuseError("Say whom the explanation is for: --user, --liked or --history.")
    exactly_one(user=user, liked=liked or None, history=history)
    if task == "match" or is_matcher(source):
        matcher = open_matcher(source, fitting, matching, reading)
        rows = matcher.explain(user, item, history=history or liked or None, strict=history is None)
        _show_both_directions(rows, output)
        return
    refuse_match_flags(matching)
    from simfuse.model.lookup import find_item

    model = open_model(source, fitting, reading)
    target = model.ratings.items.values.slice(find_item(model.ratings, item, strict=True), 1)
    rows = model.explain(user, item, of, history=history or liked or None, strict=history is None)
    if not for_a_person(output):
        emit(rows, output)
        return
    catalogue = model.ratings.catalogue
    title = catalogue.column("title", target)[0] if catalogue and catalogue.has_titles else None
    result = "predicted rating" if of == "prediction" and model.ratings.explicit else "score"
    whom = "this history" if user is None else f"user {user}"
    tell(f"The {result} of {title or f'item {item}'} for {whom}", rows, target[0])


def _show_both_directions(rows: "pl.DataFrame", output: Output) -> None:
    if not for_a_person(output):
        emit(rows, output)
        return
    for (direction,), part in rows.group_by("direction", maintain_order=True):
        who, whom = ("the newcomer" if name is None else name for name in part.select("user", "item").row(-1))
        tell(f"{direction.title()}: the preference of {who} (you) for {whom}", part, None)


def tell(subject: str, rows: "pl.DataFrame", target: object) -> None:
    """An explanation in sentences: the largest contributions, and the rest as one line."""
    from simfuse.model.reasons import sentence

    print(printable(f"{subject} is {rows['contribution'].sum():.3f}:"))
    closing = rows["kind"].is_in(["shrinkage", "clip", *_MATCH_SENTENCES])
    worded: dict[str, float] = {}  # one rating may count in two sources, and is then told once
    for row in rows.filter(~closing).iter_rows(named=True):
        words = sentence(row, target)
        worded[words] = worded.get(words, 0) + row["contribution"]
    lines = [(contribution, words) for words, contribution in worded.items()]
    opening = rows["kind"].is_in(["baseline", "user-bias", "item-bias"]).arg_true().len()
    lines[opening:] = sorted(lines[opening:], key=lambda line: -abs(line[0]))
    if rest := lines[_SENTENCES_SHOWN:]:
        lines[_SENTENCES_SHOWN:] = [
            (sum(line[0] for line in rest), f"{len(rest):,} smaller reasons together")
        ]
    lines += [
        (row["contribution"], _MATCH_SENTENCES.get(row["kind"]) or sentence(row, target))
        for row in rows.filter(closing).iter_rows(named=True)
    ]
    for contribution, words in lines:
        print(f"  {contribution:+8.3f}  {printable(words)}")
    if rest:
        say("For every row, add --format csv.")

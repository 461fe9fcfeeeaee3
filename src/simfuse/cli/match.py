"""`simfuse match`, and what other commands need for `--task match`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import typer

from simfuse.cli.flags import Fitting, Length, Output, Paths, Source, Strict, User, exactly_one, flag, given
from simfuse.cli.output import emit, say
from simfuse.cli.sources import chosen_method, is_saved, load_saved, open_ratings
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError, option

if TYPE_CHECKING:
    from simfuse.matching.matcher import Matcher

Task = Annotated[
    Literal["recommend", "match"], typer.Option(help="match is for people who choose each other.")
]
Excluded = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Never match the people, or the user,item pairs, in it.")
]


@dataclass(frozen=True)
class MatchFlags:
    HELP_PANEL: ClassVar[str] = "Matching"

    groups: Path | None = flag("user,group[,pool,capacity]: match across groups, within a pool.", "FILE")
    reverse: Path | None = flag("The other side's answers, if it has ids of its own.", "FILE")
    rank_col: str | None = flag("The column of ranked choices, where 1 is best.", "NAME")
    candidates: int | None = flag("How many favourites a list weighs in a large market. Default: 50.", "N")


@dataclass(frozen=True)
class _MatchListFlags:
    HELP_PANEL: ClassVar[str] = "Lists"

    balance: bool = flag("Spread attention, so that a few people do not head every list.", default=False)
    include_seen: bool = flag(
        "Also list pairs that are already answered, short of a plain no.", default=False
    )


def match(
    source: Source,
    listing: _MatchListFlags,
    matching: MatchFlags,
    output: Output,
    fitting: Fitting,
    reading: ReadOptions,
    user: User = None,
    everyone: Annotated[bool, typer.Option("--all", help="A list for every person.")] = False,
    pairs: Annotated[str | None, typer.Option(metavar="FILE", help="Score these user,item pairs.")] = None,
    liked: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Someone whom a newcomer likes. Repeats.")
    ] = None,
    history: Annotated[
        str | None, typer.Option(metavar="FILE", help="A newcomer's answers: item[,rating].")
    ] = None,
    mutual: Annotated[bool, typer.Option("--mutual", help="The pairs who have both said yes.")] = False,
    assign: Annotated[bool, typer.Option("--assign", help="One stable assignment for everyone.")] = False,
    other_side: Annotated[
        bool, typer.Option("--other-side", help="Ask as the people of the --reverse file.")
    ] = False,
    exclude: Excluded = None,
    n: Length = 10,
    strict: Strict = False,
) -> None:
    """Matches that both sides want: lists, scores for pairs, or one assignment for everyone."""
    whole = assign or (mutual and user is None and not liked and not history)
    if (assign and (mutual or user is not None or liked or history)) or ((assign or mutual) and pairs):
        raise SimfuseError("--assign is for everyone, and --mutual for everyone or one --user: drop a flag.")
    if not whole:
        exactly_one(user=user, all=everyone, pairs=pairs, liked=liked or None, history=history)
    if mutual and not whole and user is None:
        raise SimfuseError("Nobody has said yes to a newcomer yet: leave out --mutual.")
    if listing.balance and (assign or mutual or pairs):
        raise SimfuseError("--balance orders lists: use it with --user, --all, --liked or --history.")
    matcher = open_matcher(source, fitting, matching, reading, exclude)
    matcher = matcher.other_side() if other_side else matcher
    if assign:
        found = matcher.assign()
    elif mutual:
        found = matcher.mutual(user, strict=True)
    elif pairs:
        found = matcher.score(pairs, strict=strict)
    elif everyone:
        found = matcher.match_all(n, **vars(listing))
        say(matcher.concentration(found).describe(listing.balance))
    else:
        typed = strict or history is None
        found = matcher.match(user, n, history=history or liked or None, strict=typed, **vars(listing))
    emit(found, output)
    if assign:
        left = found["score"].null_count()
        say(
            f"Pairs: {len(found) - left:,}. Left over, in the rows without a partner, which say why: {left:,}."
        )


def refuse_match_flags(matching: MatchFlags, **others: object) -> None:
    if names := [*given(matching), *(name for name, value in others.items() if value)]:
        raise SimfuseError(f"{option(names[0])} is for matching people: add --task match.")


def is_matcher(source: Paths) -> bool:
    from simfuse.model import model_file

    return is_saved(source) and model_file.read(str(source))["kind"] != "model"


def open_matcher(
    source: Paths, fitting: Fitting, matching: MatchFlags, reading: ReadOptions, exclude: Path | None = None
) -> Matcher:
    """Data is fitted on the spot, and so is a saved matcher's if it is given another model or other groups."""
    from simfuse.matching.entries import Entries
    from simfuse.matching.matcher import Matcher

    market = given(matching)
    candidates = market.pop("candidates", None)
    saved = load_saved(str(source), fitting.model) if is_saved(source) else None
    method = chosen_method(fitting, saved.method if saved else None)
    if saved is None:
        matcher = Matcher(method).fit(source, **market, **given(reading))
    elif not isinstance(saved, Matcher):
        matcher = Matcher(method).fit(open_ratings(source, reading), **market)
    else:
        if names := (market | given(reading)).keys() - {"groups"}:
            raise SimfuseError(
                f"{option(min(names))} is for data, but {source} is a saved matcher: leave it out."
            )
        matcher = saved
        if market or method != saved.method:
            entries = saved.current()
            if market:
                regrouped = Entries.read(entries.answers, matching.groups, entries.reverse)
                entries = replace(regrouped, excluded=entries.excluded)
            matcher = Matcher(method, candidates=saved.candidates).fit(entries)
    for note in matcher.notes:
        say(note)
    return matcher.with_rules(exclude=exclude, candidates=candidates)

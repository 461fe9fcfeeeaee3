"""`simfuse match`."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import typer

from simfuse.cli.flags import Fitting, Length, Output, Source, Strict, exactly_one, flag
from simfuse.cli.matchers import Excluded, MatchFlags, open_matcher
from simfuse.cli.output import emit, say
from simfuse.cli.queries import User
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError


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

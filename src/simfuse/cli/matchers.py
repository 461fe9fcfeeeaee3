"""The flags that describe a market, and opening a matcher from a saved file or from data."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import typer

from simfuse.cli.flags import Fitting, Paths, flag
from simfuse.cli.output import say
from simfuse.cli.sources import chosen_method, given, is_saved, load_saved, open_ratings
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

    def keywords(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


def refuse_match_flags(matching: MatchFlags, **others: object) -> None:
    if names := [*matching.keywords(), *(name for name, value in others.items() if value)]:
        raise SimfuseError(f"{option(names[0])} is for matching people: add --task match.")


def is_matcher(source: Paths) -> bool:
    from simfuse.model import model_file

    return is_saved(source) and model_file.read(str(source))["kind"] != "model"


def open_matcher(
    source: Paths, fitting: Fitting, matching: MatchFlags, reading: ReadOptions, exclude: Path | None = None
) -> "Matcher":
    """Data is fitted on the spot, and so is a saved matcher's if it is given another model or other groups."""
    from simfuse.matching.entries import Entries
    from simfuse.matching.matcher import Matcher

    market = matching.keywords()
    candidates = market.pop("candidates", None)
    chosen_method(fitting)  # imports a user's own method, which a saved file may name
    saved = load_saved(str(source)) if is_saved(source) else None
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

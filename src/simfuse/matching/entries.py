"""Everything that a matcher is fitted from: the answers, the groups and the forbidden pairs."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import polars as pl

from simfuse.data.ids import Ids
from simfuse.data.interactions import Interactions
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, option
from simfuse.matching.groups import Places, members, read_groups, sided
from simfuse.matching.scale import rank_strengths
from simfuse.measures.splits import moved

NO_EXCLUSIONS = pl.DataFrame(schema={"user": pl.String, "item": pl.String})


@dataclass(frozen=True, eq=False)
class Entries:
    answers: Ratings
    reverse: Ratings | None = None  # the other side's answers, if it has ids of its own
    groups: pl.DataFrame | None = None
    excluded: pl.DataFrame = field(default_factory=NO_EXCLUSIONS.clone)  # a null user means everyone
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(
        cls,
        data: Any,
        groups: Any = None,
        reverse: Any = None,
        rank_col: Any = None,
        exclude: Any = None,
        **reading: Any,
    ) -> Entries:
        answers = read_answers(data, rank_col, reading)
        notes = list(answers.reading.get("notes", ()))
        roster = None if groups is None else read_groups(groups, notes)
        if reverse is not None:
            own_columns = dict.fromkeys(["user_col", "item_col", "items"])
            reverse = read_answers(reverse, rank_col, reading | own_columns)
            notes += [f"In the reverse file: {note}" for note in reverse.reading.get("notes", ())]
            if _overlap(answers.users, reverse.items) + _overlap(answers.items, reverse.users) == 0:
                reverse = _turned(answers, reverse)
        if roster is not None and reverse is not None:
            roster = sided(roster, _union(answers.users, reverse.items), _union(answers.items, reverse.users))
        elif roster is not None:
            roster = members(roster)
            if _overlap(_union(answers.users, answers.items), Ids(roster["user"])) == 0:
                raise SimfuseError("The groups file names nobody in the data: check its column of users.")
            if roster["group"].n_unique() == 1 and roster["group"][0]:
                raise SimfuseError(
                    "People match across groups, but there is only one: leave out that column."
                )
        return cls(answers, reverse, roster, read_excluded(exclude, answers), notes)

    def aligned(self) -> Entries:
        """The same, with one table of ids for each side, so that a position means one person everywhere."""
        answers, reverse, groups = self.answers, self.reverse, self.groups

        def listed(side: str) -> Ids:
            if groups is None:
                return Ids(pl.Series(dtype=pl.String))
            return Ids((groups if reverse is None else groups.filter(group=side))["user"])

        if reverse is None:
            people = _union(answers.users, answers.items, listed("user"))
            return replace(self, answers=_moved(answers, people, people))
        first = _union(answers.users, reverse.items, listed("user"))
        second = _union(answers.items, reverse.users, listed("item"))
        return replace(self, answers=_moved(answers, first, second), reverse=_moved(reverse, second, first))

    @cached_property
    def places(self) -> tuple[Places, Places]:
        """Of the users and of the others, once the entries are aligned."""
        two_files = self.reverse is not None
        users = Places.of(self.answers.users, self.groups, 0, two_files)
        return users, Places.of(self.answers.items, self.groups, 1, two_files)


def read_answers(source: Any, rank_col: Any, reading: dict[str, Any]) -> Ratings:
    """Ranked choices come back as likes of strength 1 / rank, with `ranked` set in their schema."""
    from simfuse.io.read import read

    if rank_col is None:
        return read(source, **reading)
    if reading.get("rating_col") is not None:
        raise SimfuseError(
            f"Give {option('rank_col')} for ranks or {option('rating_col')} for ratings, not both."
        )
    reading = reading | {"rating_col": rank_col, "feedback": "explicit"}
    ratings = read(source, **reading)
    ranks = ratings.rated
    if ranks.values.min() < 1:
        raise SimfuseError(f"Ranks count from 1, the best, but one is {ranks.values.min():g}: renumber them.")
    likes = ranks.with_values(rank_strengths(ranks.values))
    choices = Interactions(likes, None, likes, "implicit")
    return replace(ratings, interactions=choices, schema=replace(ratings.schema, ranked=True, scale=None))


def read_excluded(source: Any, answers: Ratings) -> pl.DataFrame:
    if source is None:
        return NO_EXCLUSIONS
    from simfuse.io.query_files import read_exclusions

    return pl.concat([NO_EXCLUSIONS, read_exclusions(source, answers.schema).cast(pl.String)], how="diagonal")


def _union(*sides: Ids) -> Ids:
    return Ids.factorize(pl.concat([side.values.cast(pl.String) for side in sides]))[0]


def _overlap(some: Ids, others: Ids) -> int:
    return int((some.locate(others.values) >= 0).sum())


def _turned(answers: Ratings, reverse: Ratings) -> Ratings:
    """A reverse file that has its columns in the main file's order."""
    if _overlap(answers.users, reverse.users) + _overlap(answers.items, reverse.items) == 0:
        raise SimfuseError("The reverse file names nobody in the main file: check that it is the right one.")
    return reverse.with_events(reverse.to_events().rename({"user": "item", "item": "user"}))


def _moved(ratings: Ratings, users: Ids, items: Ids) -> Ratings:
    """The same answers over wider tables of ids, without those that people gave of themselves."""
    answers = moved(ratings, users, items)
    if users is items:
        answers = answers.where(answers.events.rows() != answers.events.columns)
    if len(answers.rated.values) == 0:
        raise SimfuseError(
            f"Nobody has answered anyone else: if each side has its own ids, "
            f"give the other side's answers as {option('reverse')}."
        )
    return replace(ratings, users=users, items=items, interactions=answers, orders=None)

"""Which column is the user, the item, the rating, the time, the event and the order.

Options come first, then names, with the contents breaking ties, and last the contents and the order alone.
Where two readings remain plausible, the error names the option that settles it.
"""

import re
from collections.abc import Callable, Iterable
from functools import cache, partial

from simfuse.data import column_names
from simfuse.data.column_names import key
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError, option
from simfuse.io.contents import Contents
from simfuse.io.formats.layout import ENOUGH_ROWS, extent
from simfuse.io.table import Table
from simfuse.io.values import is_number

Roles = dict[str, int]
ROLES = ("user", "item", "rating", "time", "event", "order", "title")

_FEW_VALUES = 5  # as a scale of stars has
_MOST_EVENTS = 50
_MOST_NAMED = 12  # columns in a message


def named_columns(options: ReadOptions) -> dict[str, str]:
    return {role: name for role in ROLES if (name := getattr(options, f"{role}_col")) is not None}


def kept_columns(table: Table, options: ReadOptions) -> list[int]:
    dropped = {table.find(name, "drop_col") for name in options.drop_col or ()}
    return [column for column in table.columns if column not in dropped]


def by_name(table: Table, role: str, free: Iterable[int]) -> int | None:
    """The column with this role's likeliest name. Two that are equally likely are an error."""
    return ColumnChoice(table, ReadOptions()).by_name(role, list(free))


class ColumnChoice:
    """The roles of the columns of a table that has a row for each rating or event."""

    def __init__(self, table: Table, options: ReadOptions, held_out: bool = False) -> None:
        """Rows that are `held_out` for a test may have one row a user, so that users look like row numbers."""
        self.roles: Roles = {}
        self.guessed: list[str] = []  # the axes that were taken by position
        self.row_numbers: list[int] = []
        self._table, self._options, self._held_out = table, options, held_out
        self._free = kept_columns(table, options)
        self._contents: Callable[[int], Contents] = cache(partial(Contents, table))

    def choose(self) -> Roles:
        self._take_stated()
        for role in ("user", "item", "rating", "time"):
            if role not in self.roles:
                self._assign(role, self.by_name(role, self._candidates(role)))
        if "item" not in self.roles and "title" in self.roles:
            self.roles["item"] = self.roles["title"]
        if "user" not in self.roles and "order" in self.roles:
            orders = self._contents(self.roles["order"])
            if not any(self._contents(at).follows_from(orders, least_repeats=1) for at in self._free):
                self.roles["user"] = self.roles.pop("order")  # no column can say whose order it is
        if "rating" not in self.roles:
            self._assign("rating", self._hinted_rating())
        self.guessed = [axis for axis in ("user", "item") if axis not in self.roles]
        self._refuse_other_layouts()
        if "event" not in self.roles and len(self._free) > len(self.guessed):
            self._assign("event", self._named_event())
        self._guess_ids()
        in_order = bool(self.guessed) or not self._table.has_header
        if "time" not in self.roles:
            self._assign("time", self._unnamed_time(in_order))
        if "order" not in self.roles:
            self._assign("order", self._named_order())
        if in_order:
            self._guess_the_rest()
        elif "rating" not in self.roles:
            self._refuse_possible_ratings(self._free)
        self.roles = {role: self.roles[role] for role in ROLES if role in self.roles}
        return self.roles

    def notes(self) -> list[str]:
        """The choices that the columns' names do not make plain, and what was left out."""
        table, notes = self._table, []
        plain = table.has_header and all(
            role != "title" and key(table.names[column]) in column_names.KNOWN
            for role, column in self.roles.items()
        )
        if not plain or len(self.roles) < len(table.columns):
            found = ", ".join(f"{table.label(column)} as the {role}" for role, column in self.roles.items())
            notes.append(f"Read column {found}.")
        if self.row_numbers:
            notes.append(f"Left out column {self._labels(self.row_numbers)}, which only numbers the rows.")
        dates = [at for at in self._free if "time" not in self.roles and self._contents(at).holds_dates]
        if dates:
            notes.append(
                f"Left out the dates in column {self._labels(dates)}; {option('time_col')} names the time."
            )
        numeric = [
            at
            for at in self._free
            if any(map(is_number, self._contents(at).distinct))
            and self._contents(at).numbers
            and not self._has_id_name(at)
        ]
        if numeric:
            advice = "" if "rating" in self.roles else f"; {option('rating_col')} names ratings or strengths"
            notes.append(f"Left out the numbers in column {self._labels(numeric)}{advice}.")
        return notes

    def doubt(self, problem: str) -> SimfuseError:
        """An error that says how to settle a guess at the users and items."""
        table = self._table
        options = " and ".join(option(f"{axis}_col") for axis in self.guessed)
        return SimfuseError(
            f"Cannot tell which column of {table.name} ({self._labels(table.columns)}) is the "
            f"{' and which the '.join(self.guessed)}: {problem}. Name {options}, or if it is a matrix, "
            f"{_wide_advice()}, or if each line lists items, {_rows_advice()}."
        )

    def _assign(self, role: str, column: int | None) -> None:
        if column is not None:
            self.roles[role] = column
            self._free.remove(column)

    def _take_stated(self) -> None:
        for role, name in named_columns(self._options).items():
            self.roles[role] = self._table.find(name, f"{role}_col")
        if self.roles.get("order", -1) == self.roles.get("user"):
            del self.roles["order"]  # the users are the baskets already
        own = [column for role, column in self.roles.items() if role != "title"]
        if len(set(own)) < len(own):
            raise SimfuseError("Two of the options name the same column; give each its own.")
        self._free = [column for column in self._free if column not in self.roles.values()]

    def _labels(self, columns: list[int]) -> str:
        return ", ".join(map(self._table.label, columns[:_MOST_NAMED])) + ", …" * (len(columns) > _MOST_NAMED)

    def _key(self, column: int) -> str:
        return key(self._table.names[column]) if self._table.has_header else ""

    def _words(self, column: int) -> set[str]:
        return set(column_names.words(self._table.names[column])) if self._table.has_header else set()

    def _has_id_name(self, column: int) -> bool:
        return self._key(column).endswith("id")

    # By name

    def by_name(self, role: str, columns: list[int]) -> int | None:
        ranks = self._ranks(role, columns)
        while ranks:
            best = [column for column, rank in ranks.items() if rank == min(ranks.values())]
            losers = [column for column in best if self._loses(role, column, ranks)]
            if not losers:
                return self._break_tie(role, best)
            del ranks[losers[-1]]
        return None

    def _ranks(self, role: str, columns: list[int]) -> dict[int, int]:
        names = self._table.names if self._table.has_header else ()
        ranks = {at: column_names.rank(role, names[at]) for at in columns if names}
        return {column: rank for column, rank in ranks.items() if rank is not None}

    def _loses(self, role: str, column: int, ranks: dict[int, int]) -> bool:
        """Whether the contents rule a column out in favour of a rival, whose name may be less likely."""
        rivals = [at for at in ranks if at != column]
        if not rivals:
            return False
        contents = self._contents(column)
        if contents.filled_share == 0:
            return True
        # An order is no stand-in for a person, even where most rows have no person.
        peers = [at for at in rivals if ranks[at] <= max(ranks[column], column_names.last_peer_rank(role))]
        fuller = (self._contents(at) for at in peers)
        if any(2 * contents.filled_share < other.filled_share and not other.is_constant for other in fuller):
            return True
        if role not in ("user", "item"):
            return False
        if ranks[column] % 2 and contents.is_constant:  # only a part of its name matched
            return True
        if any(contents.mirrors(self._contents(at)) for at in peers):
            return False
        return role == "item" and bool(peers) and self._numbers_lines(column)

    def _numbers_lines(self, column: int) -> bool:
        """Whether it counts the lines of the table, or of each order."""
        contents = self._contents(column)
        if contents.counts_rows:
            return contents.never_repeats
        if contents.cells[:1] not in (["0"], ["1"]):
            return False
        return any(contents.counts_within(self._contents(at)) for at in self._table.columns if at != column)

    def _break_tie(self, role: str, tied: list[int]) -> int:
        keys = {self._key(column) for column in tied}
        orders = [self._contents(at) for at in self._ranks("order", self._table.columns) if at not in tied]
        weaknesses: list[Callable[[int], bool]] = [
            # Beside `product_id`, a column `product` holds its name.
            lambda at: bool(keys & {self._key(at) + "id", self._key(at) + "code"}),
            lambda at: self._contents(at).is_constant,
        ]
        if role == "user":  # some shops make a new customer id for each order
            weaknesses.append(lambda at: any(self._contents(at).mirrors(order) for order in orders))
        if role in ("user", "item") and len(self._table.rows) >= ENOUGH_ROWS:
            weaknesses.append(lambda at: self._contents(at).never_repeats)
        for is_weak in weaknesses:
            if len(tied) > 1:
                tied = [column for column in tied if not is_weak(column)] or tied
        first, *others = tied
        if role in ("item", "rating"):  # either would give the same model
            others = [at for at in others if not self._says_the_same(role, at, first)]
        if others:
            choices = " or ".join(map(self._table.label, tied))
            raise SimfuseError(
                f"In {self._table.name}, the {role} could be {choices}; choose with {option(f'{role}_col')}."
            )
        return first

    def _says_the_same(self, role: str, column: int, other: int) -> bool:
        one, two = self._contents(column), self._contents(other)
        return one.mirrors(two) and (role == "item" or one.cells == two.cells)

    def _candidates(self, role: str) -> list[int]:
        named = list(self._ranks(role, self._free))
        if role == "time":  # a time of day orders nothing without its date
            return [at for at in named if not all(":" in cell[:3] for cell in self._contents(at).filled)]
        if role != "rating":
            return named
        strengths = [at for at in named if column_names.kind_of_value(self._table.names[at]) == "strength"]
        if self._options.event_weights or (strengths and self._options.feedback == "implicit"):
            return strengths
        return [
            at for at in named if self._key(at) not in column_names.LOOSE_VALUES or self._holds_signal(at)
        ]

    def _holds_signal(self, column: int) -> bool:
        """A `note` or a `label` may be prose, and a `value` may be unused."""
        contents = self._contents(column)
        return contents.holds_values() and not (not any(contents.numbers or ()) and contents.is_constant)

    def _hinted_rating(self) -> int | None:
        """The one column with a name such as `my_rating` or `NumPlays`."""
        kinds = ("strength",) if self._options.event_weights else ("strength", "rating")
        hinted = [
            column
            for column in (self._free if self._table.has_header else ())
            if column_names.kind_of_value(self._table.names[column]) in kinds
            and self._contents(column).holds_values()
            and not (len(self._free) > 1 and self._is_attribute(column))
        ]
        return hinted[0] if len(hinted) == 1 else None

    def _is_attribute(self, column: int) -> bool:
        """Whether it describes the user or the item, as an age or a category does, and not the row."""
        contents = self._contents(column)
        axes = [self._contents(self.roles[axis]) for axis in ("user", "item") if axis in self.roles]
        return len(contents.distinct) > 1 and any(map(contents.follows_from, axes))

    def _named_event(self) -> int | None:
        if self._options.event_weights and (named := self.by_name("event", self._free)) is not None:
            return named
        ranks = self._ranks("event", self._free)
        named_so = [at for at in ranks if 0 < len(self._contents(at).distinct) <= _MOST_EVENTS]
        if named_so:
            return min(named_so, key=lambda at: (not self._contents(at).names_events, ranks[at]))
        vague = [at for at in self._free if self._words(at) & column_names.KINDS]
        return next((at for at in vague if self._contents(at).names_events), None)

    def _named_order(self) -> int | None:
        """An order belongs to one user, unlike a place in a sequence, which may also be called `order`."""
        users = self._contents(self.roles["user"])
        ranks = self._ranks("order", self._free)
        for column in self._free:  # as in #1001, whatever the column is called
            cells = self._table.cells(column)
            if self._table.has_header and all(re.fullmatch(r"#\w*\d+", cell) for cell in cells):
                ranks.setdefault(column, len(column_names.ROLES["order"]) * 2)
        fitting = [
            column
            for column in ranks
            if self._contents(column).filled
            and not self._numbers_lines(column)
            and users.follows_from(self._contents(column), least_repeats=0)
        ]
        # Of an order's id and its lines' ids, only the first repeats.
        return min(fitting, key=lambda at: (not self._contents(at).repeats, ranks[at]), default=None)

    # By contents and position

    def _refuse_other_layouts(self) -> None:
        table = self._table
        if self._options.user_col and self._options.item_col:
            return
        if self._looks_wide():
            raise SimfuseError(
                f"{table.name} looks like a matrix: {_wide_advice()}, or else name {option('user_col')} and "
                f"{option('item_col')}, or if each line lists items, {_rows_advice()}."
            )
        lengths = [extent(row) for row in table.rows]
        commonest = max(map(lengths.count, set(lengths)))
        if not table.has_header and len(set(lengths)) > 2 and commonest < 0.8 * len(lengths):
            raise SimfuseError(
                f"The lines of {table.name} have from {min(lengths)} to {max(lengths)} fields: "
                f"{_rows_advice()}, or if it is a matrix, {_wide_advice()}."
            )

    def _looks_wide(self) -> bool:
        """Whether the first column could label the rows, and what passes for ids could be ratings."""
        table, contents = self._table, self._contents
        guessed = self._free[: len(self.guessed)]
        first, *others = kept_columns(table, self._options) or [0]
        labels = table.cells(first)
        if len(others) < 2 or ("rating" in self.roles and not (guessed and table.has_header)):
            return False
        distinct = len(set(labels)) == len(labels)
        if table.has_header:
            if guessed:
                return distinct and any(contents(at).holds_values(100) for at in guessed if at != first)
            return distinct and all(contents(column).holds_values(10) for column in others)
        if not labels[0] or key(labels[0]) in column_names.KNOWN:  # a corner, and numbers for names
            return distinct
        if contents(first).holds_dates:
            return False
        worded = distinct and len(labels) > 2 and not any(map(is_number, labels))
        gaps_tell = table.typed_by_hand or len(others) > 2  # in Python, three cells are the usual row
        starred = [contents(at) for at in guessed if contents(at).holds_stars]
        return any(worded or (gaps_tell and "" in column.cells[1:]) for column in starred)

    def _guess_ids(self) -> None:
        """The first columns that can hold ids are the user and the item."""
        if not self.guessed:
            return
        if len(self._free) < len(self.guessed):
            raise SimfuseError(
                f"{self._table.name} needs a user column and an item column; check its {option('separator')}."
            )
        waiting, passed_over = list(self.guessed), False
        columns = [at for at in self._free if not self._contents(at).holds_dates]
        for place, column in enumerate(columns):
            later = columns[place + 1 :]
            if not waiting:
                break
            if len(later) < len(waiting) or not self._holds_no_ids(column, later):
                self._assign(waiting.pop(0), column)
            else:
                passed_over = True
        if waiting:
            raise self.doubt("dates are not ids")
        for axis in self.guessed:
            self._refuse_unlikely_ids(self.roles[axis], moved=passed_over and axis == "item")

    def _refuse_unlikely_ids(self, column: int, moved: bool) -> None:
        """Stars or a few words are not taken for ids while a later column looks more like them."""
        ids, label = self._contents(column), self._table.label(column)
        like_stars = ids.holds_stars and (ids.has_fractions or ids.holds_values(_FEW_VALUES))
        if like_stars and moved:
            raise self.doubt(f"column {label} may hold ratings")
        later = [self._contents(at) for at in self._free if at > column]
        rivals = [
            one
            for one in later
            if len(one.distinct) > _FEW_VALUES and not (one.holds_stars or one.holds_times)
        ]
        worded = not re.search(r"\d", "".join(ids.distinct))
        if rivals and (like_stars or worded) and (ids.has_fractions or ids.at_most(_FEW_VALUES)):
            raise self.doubt(f"column {label} has too few values for ids")

    def _holds_no_ids(self, column: int, later: list[int]) -> bool:
        contents, table = self._contents(column), self._table
        is_index = table.is_unnamed(column) or (column == table.columns[0] and not self._held_out)
        if contents.counts_rows and (is_index or (not self._held_out and contents.never_repeats)):
            self.row_numbers.append(column)
            self._free.remove(column)
            return True
        if contents.is_constant or (len(table.rows) >= ENOUGH_ROWS and contents.names_events):
            return True
        if "time" in self.roles or not contents.holds_epochs(recent=True):
            return False
        # Long numeric ids also look like times, so they stay ids if the table reads well without moving them.
        if any(self._contents(at).holds_times for at in self._free if at != column):
            return False
        missing = sum(axis not in self.roles for axis in self.guessed)
        if self._contents(later[missing - 1]).holds_stars:
            return False
        if len(contents.distinct) < 0.9 * len(contents.filled) or len(table.rows) < ENOUGH_ROWS:
            raise self.doubt(f"column {table.label(column)} may hold times or ids")
        return True

    def _unnamed_time(self, in_order: bool) -> int | None:
        """The only column of times, not counting those that are mostly empty or say when something else was."""

        def holds_times(column: int) -> bool:
            contents, timely = self._contents(column), bool(self._words(column) & column_names.TIME_WORDS)
            if contents.holds_dates or (timely and contents.holds_compact_dates):
                return True
            if timely or in_order:
                return contents.holds_epochs(recent=not in_order)
            return (
                len(self._free) == 1 and not self._has_id_name(column) and contents.holds_epochs(recent=True)
            )

        times = [
            at for at in self._free if not self._words(at) & column_names.OTHER_TIMES and holds_times(at)
        ]
        weaknesses: list[Callable[[int], bool]] = [
            lambda at: 2 * self._contents(at).filled_share < 1,
            lambda at: not self._contents(at).holds_times,
            lambda at: not self._words(at) & column_names.EVENT_TIMES,
        ]
        for is_weak in weaknesses:
            if len(times) > 1:
                times = [column for column in times if not is_weak(column)] or times
        return times[0] if len(times) == 1 else None

    def _guess_the_rest(self) -> None:
        """Beside ids that have no names, a few words are the event, a counter the time, and numbers the rating."""
        options, unexplained = self._options, []
        for column in list(self._free):
            if "event" not in self.roles and self._holds_events(column):
                self._assign("event", column)
            elif column == self._free[-1] and "time" not in self.roles and self._numbers_lines(column):
                self._assign("time", column)
            elif self._may_hold_ratings(column):
                unexplained.append(column)
        if self.guessed and len(unexplained) > (
            0 if self._table.has_header and "rating" in self.roles else 1
        ):
            raise self.doubt("there are too many columns to go by their order")
        if "rating" in self.roles or options.event_weights:
            return
        numeric = [at for at in unexplained if self._contents(at).holds_values()]
        if len(numeric) == 1 and not self._numbers_lines(numeric[0]):
            self._assign("rating", numeric[0])
        elif len(unexplained) == 1 and not numeric and options.feedback != "implicit":
            worded = not any(map(is_number, self._contents(unexplained[0]).distinct))
            if self.guessed and worded and not (options.missing or options.unrated):
                raise self.doubt(f"column {self._table.label(unexplained[0])} may also hold ids")
            if self.guessed or not worded:  # a bad cell among numbers gets its own error
                self._assign("rating", unexplained[0])
        else:
            self._refuse_possible_ratings(numeric)

    def _may_hold_ratings(self, column: int) -> bool:
        contents = self._contents(column)
        if len(self._free) == 1 and (contents.distinct == {"1"} or self._options.feedback == "explicit"):
            return True
        if contents.holds_dates or contents.is_constant:
            return False
        return contents.holds_stars or not self._is_attribute(column)

    def _holds_events(self, column: int) -> bool:
        contents = self._contents(column)
        ids = set().union(*(self._contents(self.roles[axis]).distinct for axis in ("user", "item")))
        if any(map(is_number, contents.distinct)) or contents.distinct & ids or not contents.filled:
            return False
        if contents.numbers is not None:  # yes and no, or like and dislike
            return self._options.event_weights is not None
        few = contents.at_most(_FEW_VALUES) and not contents.is_constant
        return contents.names_events or (few and not self._is_attribute(column))

    def _refuse_possible_ratings(self, columns: list[int]) -> None:
        if self._options.feedback == "implicit" or self._options.event_weights:
            return
        alone = len(self._free) == 1 and not self.roles.keys() & {"event", "order"}
        for column in columns:
            contents, name = self._contents(column), self._key(column)
            if self._table.has_header and (
                not name or name in column_names.KNOWN or self._has_id_name(column)
            ):
                continue
            levels = len(set(contents.numbers or ()))
            graded = contents.holds_stars and levels > 2 and not self._words(column) & column_names.MEASURES
            if (graded or (alone and levels > 1)) and not self._numbers_lines(column):
                raise SimfuseError(
                    f"Column {self._table.label(column)} of {self._table.name} could hold ratings or strengths: "
                    f"name it with {option('rating_col')}, or leave it out with {option('drop_col')}, or give "
                    f"{option('feedback', 'implicit')} to count each row as one event."
                )


def _wide_advice() -> str:
    return f"give {option('wide', 'users')} or {option('wide', 'items')} for what its rows are"


def _rows_advice() -> str:
    return f"give {option('rows', 'basket')} or {option('rows', 'user')}"

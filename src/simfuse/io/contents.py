"""What the first cells of a column look like."""

from abc import ABC, abstractmethod
from collections import Counter
from functools import cached_property

import polars as pl

from simfuse.data.column_names import EVENT_WORDS, words
from simfuse.errors import SimfuseError
from simfuse.io.values import ANSWERS, BLANKS, is_clock_time, is_date, is_number, parse_times

_BLANKS = frozenset(BLANKS)
_RECENT_EPOCHS = (8e8, 2.2e9)  # 1995 to 2039
_ANY_EPOCHS = (1e8, 5e9)  # 1973 to 2128
_EPOCH_UNITS = (1, 1e3, 1e6, 1e9)
_HIGHEST_STARS = 10
_MOST_EVENT_NAMES = 20
_DATES_TRIED = 5
_LEAST_REPEATS = 5  # that show one column to follow from another


class Contents(ABC):
    @property
    @abstractmethod
    def cells(self) -> list[str]:
        """The cells in the table's first rows, as text."""

    @cached_property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.lower() not in _BLANKS]

    @cached_property
    def distinct(self) -> set[str]:
        return set(self.filled)

    @property
    def repeats(self) -> bool:
        return len(self.distinct) < len(self.filled)

    @cached_property
    def numbers(self) -> list[float] | None:
        """None if there are words. Yes and no are 1 and 0."""
        cells = [ANSWERS.get(cell.lower(), cell) for cell in self.filled]
        return [float(cell.replace(",", ".")) for cell in cells] if all(map(is_number, cells)) else None

    def holds_values(self, largest: float = float("inf")) -> bool:
        return self.numbers is not None and all(abs(number) <= largest for number in self.numbers)

    @property
    def holds_stars(self) -> bool:
        return self.holds_values(_HIGHEST_STARS) and len(set(self.numbers or ())) > 1

    @property
    def has_any_number(self) -> bool:
        return any(map(is_number, self.distinct))

    @property
    def has_fractions(self) -> bool:
        return any(number % 1 for number in self.numbers or ())

    @property
    def holds_clock_times(self) -> bool:
        return bool(self.filled) and all(map(is_clock_time, self.filled))

    @cached_property
    def holds_dates(self) -> bool:
        dates = list(filter(is_date, self.filled))
        if 2 * len(dates) <= len(self.filled) or self.holds_clock_times:
            return False
        for order in ("dmy", "mdy"):  # version numbers and network addresses only look like dates
            try:
                parse_times(pl.Series(dates[:_DATES_TRIED]), order, lambda *_: SimfuseError())
            except SimfuseError:
                continue
            return True
        return False

    @property
    def holds_compact_dates(self) -> bool:
        """Such as 20240315."""
        return bool(self.numbers) and all(19_000_101 <= number < 21_000_101 for number in self.numbers or ())

    def holds_epochs(self, recent: bool) -> bool:
        if not self.numbers:
            return False
        low, high = _RECENT_EPOCHS if recent else _ANY_EPOCHS
        middle = sorted(self.numbers)[len(self.numbers) // 2]
        return any(low * unit <= middle < high * unit for unit in _EPOCH_UNITS)

    @property
    def holds_times(self) -> bool:
        return self.holds_dates or self.holds_epochs(recent=True)

    @property
    def names_events(self) -> bool:
        """Whether most cells are words such as `view` or `add_to_cart`."""
        names = Counter(name for cell in self.filled for name in cell.split("|"))  # a cell may list several
        if len(names) > _MOST_EVENT_NAMES:
            return False
        usual = [name for name in names if EVENT_WORDS & {word.removesuffix("s") for word in words(name)}]
        return 2 * sum(names[name] for name in usual) > names.total()

    def follows_from(self, other: Contents, least_repeats: int = _LEAST_REPEATS) -> bool:
        """Whether the rows that agree on the other column agree on this one, as on an item's category."""
        pairs = Counter(pair for pair in zip(other.cells, self.cells, strict=True) if all(pair))
        # Rows often agree on the commonest value by chance, so those repeats show nothing.
        commonest = [cell for cell, _ in Counter(self.filled).most_common(1)]
        repeats = sum(rows - 1 for (_, cell), rows in pairs.items() if cell not in commonest)
        return len(pairs) == len({key for key, _ in pairs}) and repeats >= least_repeats

    def mirrors(self, other: Contents) -> bool:
        """Whether the two are names for the same things."""
        return self.follows_from(other) and other.follows_from(self)

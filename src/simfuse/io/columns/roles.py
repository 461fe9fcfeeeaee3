"""The columns that have been given a role so far, and what the user is told about them."""

from simfuse.data import column_names
from simfuse.errors import SimfuseError, option
from simfuse.io.table import Column, Table

ROLES = ("user", "item", "rating", "time", "clock", "event", "order", "title")
STATED_ROLES = tuple(role for role in ROLES if role != "clock")  # each has an option, such as `user_col`

_MOST_NAMED = 12  # columns in a message


class Roles(dict[str, Column]):
    """The column of each role. It starts with those that the options name, and `free` holds the others."""

    def __init__(self, table: Table, held_out: bool) -> None:
        """Rows that are `held_out` for a test may have one row a user, so that users look like row numbers."""
        self.table, self.options, self.held_out = table, table.options, held_out
        self.guessed: list[str] = []  # the axes that were taken by position
        self.row_numbers: list[Column] = []
        kept = table.kept()
        self.update({role: column for role in STATED_ROLES if (column := table.stated(role))})
        if self.get("order") == self.get("user"):
            self.pop("order", None)  # the users are the baskets already
        own = [column for role, column in self.items() if role != "title"]
        if len(set(own)) < len(own):
            raise SimfuseError("Two of the options name the same column; give each its own.")
        self.free = [column for column in kept if column not in self.values()]

    def assign(self, role: str, column: Column | None) -> None:
        if column is not None:
            self[role] = column
            self.free.remove(column)

    def in_order(self) -> dict[str, Column]:
        return {role: self[role] for role in ROLES if role in self}

    def is_attribute(self, column: Column) -> bool:
        """Whether it describes the user or the item, as an age or a category does, and not the row."""
        axes = [self[axis] for axis in ("user", "item") if axis in self]
        return len(column.distinct) > 1 and any(map(column.follows_from, axes))

    def notes(self) -> list[str]:
        """The choices that the columns' names do not make plain, and what was left out."""
        notes = []
        plain = "title" not in self and all(column.key in column_names.KNOWN for column in self.values())
        if not plain or len(self) < len(self.table.columns()):
            found = ", ".join(f"{column} as the {role}" for role, column in self.in_order().items())
            notes.append(f"Read column {found}.")
        if self.row_numbers:
            notes.append(f"Left out column {_listed(self.row_numbers)}, which only numbers the rows.")
        if "time" not in self and (dates := [column for column in self.free if column.holds_dates]):
            notes.append(
                f"Left out the dates in column {_listed(dates)}; {option('time_col')} names the time."
            )
        numeric = [
            one for one in self.free if one.has_any_number and one.numbers and not one.key.endswith("id")
        ]
        if numeric:
            advice = "" if "rating" in self else f"; {option('rating_col')} names ratings or strengths"
            notes.append(f"Left out the numbers in column {_listed(numeric)}{advice}.")
        return notes

    def doubt(self, problem: str) -> SimfuseError:
        """An error that says how to settle a guess at the users and items."""
        options = " and ".join(option(f"{axis}_col") for axis in self.guessed)
        return SimfuseError(
            f"Cannot tell which column of {self.table.name} ({_listed(self.table.columns())}) is the "
            f"{' and which the '.join(self.guessed)}: {problem}. Name {options}, or if it is a matrix, "
            f"{wide_advice()}, or if each line lists items, {rows_advice()}."
        )


def wide_advice() -> str:
    return f"give {option('wide', 'users')} or {option('wide', 'items')} for what its rows are"


def rows_advice() -> str:
    return f"give {option('rows', 'basket')} or {option('rows', 'user')}"


def _listed(columns: list[Column]) -> str:
    return ", ".join(map(str, columns[:_MOST_NAMED])) + ", …" * (len(columns) > _MOST_NAMED)

"""Which column is the user, the item, the rating and the time."""

from collections.abc import Iterable

from simfuse.data import column_names
from simfuse.data.options import ReadOptions
from simfuse.errors import SimfuseError
from simfuse.io.table import Table, is_date, is_number
from simfuse.io.values import ANSWERS, BLANKS

Roles = dict[str, int]
ROLES = ("user", "item", "rating", "time", "event", "order", "title")
_WIDE_ADVICE = "give --wide users or --wide items, for what its rows are"


def named_columns(options: ReadOptions) -> dict[str, str]:
    return {role: name for role in ROLES if (name := getattr(options, f"{role}_col")) is not None}


def kept_columns(table: Table, options: ReadOptions) -> list[int]:
    dropped = {table.find(name, "drop_col") for name in options.drop_col or ()}
    return [column for column in table.columns if column not in dropped]


def by_name(table: Table, role: str, free: Iterable[int]) -> int | None:
    """The column with this role's likeliest name. Two that are equally likely are an error."""
    keys = {column: column_names.key(table.names[column]) for column in free} if table.has_header else {}
    for tier in column_names.ROLES[role]:
        found = [column for column, key in keys.items() if key in tier]
        # Beside `product_id`, a column `product` holds its name.
        found = [
            at for at in found if not any(keys[to] in (keys[at] + "id", keys[at] + "code") for to in found)
        ]
        found = [column for column in found if any(table.cells(column))] or found
        if len(found) > 1:
            choices = " or ".join(map(table.label, found))
            raise SimfuseError(f"In {table.name}, the {role} could be {choices}; choose with --{role}-col.")
        if found:
            return found[0]
    return None


def find_roles(table: Table, options: ReadOptions) -> Roles:
    """The columns of a file that has a row for each rating or event."""
    roles = {role: table.find(name, f"{role}_col") for role, name in named_columns(options).items()}
    if len({column for role, column in roles.items() if role != "title"}) < len(roles.keys() - {"title"}):
        raise SimfuseError("Two of the --...-col options name the same column; give each its own.")
    free = [column for column in kept_columns(table, options) if column not in roles.values()]

    def assign(role: str, column: int | None) -> None:
        if column is not None:
            roles[role] = column
            free.remove(column)

    for role in ("user", "item", "rating", "time", "event", "order"):
        if role not in roles:
            assign(role, by_name(table, role, _candidates(table, role, free, options)))
    if "item" not in roles and "title" in roles:
        roles["item"] = roles["title"]
    if "rating" not in roles and table.has_header:
        kinds = ("strength",) if options.event_weights else ("strength", "rating")
        hinted = [
            at
            for at in free
            if column_names.kind_of_value(table.names[at]) in kinds and _holds_values(table.cells(at))
        ]
        assign("rating", hinted[0] if len(hinted) == 1 else None)
    unnamed = [role for role in ("user", "item") if role not in roles]
    if not (options.user_col and options.item_col) and _looks_wide(
        table, options, free[: len(unnamed)], roles
    ):
        raise SimfuseError(
            f"{table.name} looks like a matrix: {_WIDE_ADVICE}, or else name --user-col and --item-col."
        )
    if unnamed:
        _check_order_settles(table, unnamed, free, roles)
        for role in unnamed:
            assign(role, free[0])
    in_order = bool(unnamed) or not table.has_header
    if "time" not in roles:
        times = [column for column in free if _holds_times(table.cells(column), bare=in_order)]
        dated = not any(_numbers(table.cells(column)) for column in times)
        assign("time", times[0] if len(times) == 1 and (in_order or len(free) == 1 or dated) else None)
    if "rating" not in roles and not options.event_weights:
        assign("rating", _unnamed_rating(table, free, options, in_order))
    return {role: roles[role] for role in ROLES if role in roles}


def _candidates(table: Table, role: str, free: list[int], options: ReadOptions) -> list[int]:
    keys = {column: column_names.key(table.names[column]) for column in free}
    if role == "time":  # a time of day orders nothing without its date
        return [column for column in free if not all(":" in cell[:3] for cell in table.cells(column) if cell)]
    if role != "rating":
        return free
    strengths = [column for column in free if keys[column] in column_names.STRENGTHS]
    if options.event_weights or (strengths and options.feedback == "implicit"):
        return strengths
    # A `note` or a `label` may be prose.
    loose = {"note", "label", "feedback", "response", "value"}
    return [column for column in free if keys[column] not in loose or _holds_values(table.cells(column))]


def _check_order_settles(table: Table, unnamed: list[str], free: list[int], roles: Roles) -> None:
    """Columns are taken in order only if that cannot be a misreading of a wider table."""
    flags = " and ".join(f"--{role}-col" for role in unnamed)
    if len(free) < len(unnamed):
        raise SimfuseError(f"{table.name} needs a user column and an item column; check its --separator.")
    others = [at for at in free[len(unnamed) :] if not _holds_times(table.cells(at), bare=True)]
    if len(others) > (0 if table.has_header and "rating" in roles else 1):
        columns = ", ".join(map(table.label, table.columns[:12])) + ", …" * (len(table.columns) > 12)
        raise SimfuseError(
            f"Cannot tell which column of {table.name} ({columns}) is the {' and which the '.join(unnamed)}: "
            f"name {flags}, or if it is a matrix, {_WIDE_ADVICE}."
        )


def _looks_wide(table: Table, options: ReadOptions, guessed: list[int], roles: Roles) -> bool:
    """Whether the first column could label the rows, and what passes for ids could be ratings."""
    first, *others = kept_columns(table, options) or [0]
    labels = table.cells(first)
    distinct = len(set(labels)) == len(labels)
    if len(others) < 2 or ("rating" in roles and not (guessed and table.has_header)):
        return False
    if table.has_header:
        if guessed:
            return distinct and any(_holds_values(table.cells(at), 100) for at in guessed if at != first)
        return distinct and all(_holds_values(table.cells(column), 10) for column in others)
    if not labels[0] or column_names.key(labels[0]) in column_names.KNOWN:  # a corner, and numbers for names
        return distinct
    worded = distinct and len(labels) > 2 and not any(map(is_number, labels))
    columns = (table.cells(column) for column in guessed)
    return any(_holds_stars(cells[1:]) and (worded or "" in cells) for cells in columns)


def _unnamed_rating(table: Table, free: list[int], options: ReadOptions, in_order: bool) -> int | None:
    if in_order and len(free) == 1:
        return free[0] if options.feedback != "implicit" or _holds_values(table.cells(free[0])) else None
    for column in free:
        key, cells = column_names.key(table.names[column]), table.cells(column)
        if options.feedback == "implicit" or not key or key in column_names.KNOWN or key.endswith("id"):
            continue
        if _holds_stars(cells) or (len(free) == 1 and len(set(_numbers(cells) or ())) > 1):
            raise SimfuseError(
                f"Column {table.label(column)} of {table.name} could hold ratings or strengths: name it with "
                "--rating-col, or give --feedback implicit to count each row as one event."
            )
    return None


def _numbers(cells: list[str]) -> list[float] | None:
    """The values of a column, or None if it holds words."""
    filled = [ANSWERS.get(cell.lower(), cell) for cell in cells if cell.lower() not in BLANKS]
    return [float(cell.replace(",", ".")) for cell in filled] if all(map(is_number, filled)) else None


def _holds_values(cells: list[str], largest: float = float("inf")) -> bool:
    numbers = _numbers(cells)
    return numbers is not None and all(abs(number) <= largest for number in numbers)


def _holds_stars(cells: list[str]) -> bool:
    return _holds_values(cells, 10) and len(set(_numbers(cells) or ())) > 1


def _holds_times(cells: list[str], bare: bool) -> bool:
    """Dates, or numbers that can only be epoch times. `bare` allows any since 1973."""
    filled = [cell for cell in cells if cell.lower() not in BLANKS]
    if numbers := _numbers(filled):
        spans = (
            [(1e8, 5e9), (1e11, 5e12), (1e14, 5e15), (1e17, 5e18)] if bare else [(8e8, 2.2e9), (8e11, 2.2e12)]
        )
        middle = sorted(numbers)[len(numbers) // 2]
        return any(low <= middle < high for low, high in spans)
    return bool(filled) and 2 * sum(is_date(cell) is not None for cell in filled) > len(filled)

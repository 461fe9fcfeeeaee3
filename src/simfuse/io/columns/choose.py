"""The steps by which the columns of a long table get their roles.

Options come first, then names, with the contents breaking ties, and last the contents and the order alone.
Where two readings remain plausible, the error names the option that settles it.
"""

from simfuse.data import column_names
from simfuse.errors import SimfuseError, option
from simfuse.io.columns import by_name, by_position
from simfuse.io.columns.roles import Roles, rows_advice, wide_advice
from simfuse.io.formats.layout import extent
from simfuse.io.table import Table
from simfuse.io.values import is_number


def choose_columns(table: Table, held_out: bool) -> Roles:
    roles = Roles(table, held_out)
    _take_named(roles)
    roles.guessed = [axis for axis in ("user", "item") if axis not in roles]
    if not (table.options.user_col and table.options.item_col):
        _refuse_other_shapes(roles)
    if "event" not in roles and len(roles.free) > len(roles.guessed):
        roles.assign("event", by_name.event(roles))
    if roles.guessed:
        by_position.take_ids(roles)
    in_order = bool(roles.guessed) or not table.has_header
    if "time" not in roles:
        roles.assign("time", by_position.time(roles, in_order))
    if "time" in roles:
        roles.assign("clock", roles["time"].clock_among(roles.free))
    if "order" not in roles:
        roles.assign("order", by_name.order(roles))
    if in_order:
        by_position.take_the_rest(roles)
    elif "rating" not in roles:
        by_position.refuse_possible_ratings(roles, roles.free)
    return roles


def _take_named(roles: Roles) -> None:
    for role in ("user", "item", "rating", "time"):
        if role not in roles:
            roles.assign(role, by_name.likeliest(role, by_name.candidates(role, roles)))
    if "item" not in roles and "title" in roles:
        roles["item"] = roles["title"]
    if "user" not in roles and "order" in roles:
        owners = [column for column in roles.free if column.follows_from(roles["order"], least_repeats=1)]
        if not owners:  # no column can say whose order it is
            roles["user"] = roles.pop("order")
    if "rating" not in roles:
        roles.assign("rating", by_name.hinted_rating(roles))


def _refuse_other_shapes(roles: Roles) -> None:
    table = roles.table
    if _looks_wide(roles):
        raise SimfuseError(
            f"{table.name} looks like a matrix: {wide_advice()}, or else name {option('user_col')} and "
            f"{option('item_col')}, or if each line lists items, {rows_advice()}."
        )
    lengths = [extent(row) for row in table.rows]
    commonest = max(map(lengths.count, set(lengths)))
    if not table.has_header and len(set(lengths)) > 2 and commonest < 0.8 * len(lengths):
        raise SimfuseError(
            f"The lines of {table.name} have from {min(lengths)} to {max(lengths)} fields: "
            f"{rows_advice()}, or if it is a matrix, {wide_advice()}."
        )


def _looks_wide(roles: Roles) -> bool:
    """Whether the first column could label the rows, and what passes for ids could be ratings."""
    table, columns = roles.table, roles.table.kept()
    guessed = roles.free[: len(roles.guessed)]
    if len(columns) < 3 or ("rating" in roles and not (guessed and table.has_header)):
        return False
    first, *others = columns
    labels = first.cells
    distinct = len(set(labels)) == len(labels)
    if table.has_header and guessed:
        return distinct and any(column.holds_values(100) for column in guessed if column != first)
    if table.has_header:
        return distinct and all(column.holds_values(10) for column in others)
    if not labels[0] or column_names.key(labels[0]) in column_names.KNOWN:  # a corner, and numbers for names
        return distinct
    if first.holds_dates:
        return False
    worded = distinct and len(labels) > 2 and not any(map(is_number, labels))
    gaps_tell = table.typed_by_hand or len(others) > 2  # in Python, three cells are the usual row
    return any(worded or (gaps_tell and "" in column.cells[1:]) for column in guessed if column.holds_stars)

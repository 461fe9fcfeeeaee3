"""Finds a role's column by its name. Between names that compete, the contents decide."""

import re
from collections.abc import Callable, Iterable

from simfuse.data import column_names
from simfuse.errors import SimfuseError, option
from simfuse.io.columns.roles import Roles
from simfuse.io.table import Column

Ranks = dict[Column, int]  # how likely each column's name is, from 0, the likeliest

_MOST_EVENTS = 50


def likeliest(role: str, columns: Iterable[Column]) -> Column | None:
    """The column with this role's likeliest name. Two that are equally likely are an error."""
    ranks = _ranks(role, columns)
    while ranks:
        best = [column for column, rank in ranks.items() if rank == min(ranks.values())]
        losers = [column for column in best if len(ranks) > 1 and _loses(role, column, ranks)]
        if not losers:
            return best[0] if len(best) == 1 else _break_tie(role, best)
        del ranks[losers[-1]]
    return None


def narrowed(columns: list[Column], *weaknesses: Callable[[Column], bool]) -> list[Column]:
    """Each weakness in turn rules columns out, unless it would leave none."""
    for is_weak in weaknesses:
        if len(columns) > 1:
            columns = [column for column in columns if not is_weak(column)] or columns
    return columns


def candidates(role: str, roles: Roles) -> list[Column]:
    """The free columns that are named for this role, unless they plainly hold something else."""
    named, options = list(_ranks(role, roles.free)), roles.options
    if role == "time":  # a time of day orders nothing without its date
        dated = [column for column in named if not column.holds_clock_times]
        return [column for column in dated if not all(":" in cell[:3] for cell in column.filled)]
    if role != "rating":
        return named
    strengths = [column for column in named if column_names.kind_of_value(column.heading) == "strength"]
    if options.event_weights or (strengths and options.feedback == "implicit"):
        return strengths
    return [
        column for column in named if column.key not in column_names.LOOSE_VALUES or _holds_signal(column)
    ]


def hinted_rating(roles: Roles) -> Column | None:
    """The one column with a name such as `my_rating` or `NumPlays`."""
    kinds = ("strength",) if roles.options.event_weights else ("strength", "rating")
    hinted = [
        column
        for column in roles.free
        if column_names.kind_of_value(column.heading) in kinds
        and column.holds_values()
        and not (len(roles.free) > 1 and roles.is_attribute(column))
    ]
    return hinted[0] if len(hinted) == 1 else None


def event(roles: Roles) -> Column | None:
    if roles.options.event_weights and (named := likeliest("event", roles.free)):
        return named
    ranks = _ranks("event", roles.free)
    if fitting := [column for column in ranks if 0 < len(column.distinct) <= _MOST_EVENTS]:
        return min(fitting, key=lambda column: (not column.names_events, ranks[column]))
    return next((one for one in roles.free if one.words & column_names.KINDS and one.names_events), None)


def order(roles: Roles) -> Column | None:
    """An order belongs to one user, unlike a place in a sequence, which may also be called `order`."""
    ranks = _ranks("order", roles.free)
    for column in roles.free if roles.table.has_header else ():
        if all(re.fullmatch(r"#\w*\d+", cell) for cell in column.cells):  # as in #1001, whatever its name
            ranks.setdefault(column, len(column_names.ROLES["order"]) * 2)
    fitting = [
        column
        for column in ranks
        if column.filled and not column.counts_lines and roles["user"].follows_from(column, least_repeats=0)
    ]
    # Of an order's id and its lines' ids, only the first repeats.
    return min(fitting, key=lambda column: (not column.repeats, ranks[column]), default=None)


def _ranks(role: str, columns: Iterable[Column]) -> Ranks:
    ranks = {column: column_names.rank(role, column.heading) for column in columns}
    return {column: rank for column, rank in ranks.items() if rank is not None}


def _loses(role: str, column: Column, ranks: Ranks) -> bool:
    """Whether the contents rule a column out in favour of a rival, whose name may be less likely."""
    if column.filled_share == 0:
        return True
    # An order is no stand-in for a person, even where most rows have no person.
    last_peer = max(ranks[column], column_names.last_peer_rank(role))
    peers = [other for other, rank in ranks.items() if other != column and rank <= last_peer]
    if any(2 * column.filled_share < other.filled_share and not other.is_constant for other in peers):
        return True
    if role not in ("user", "item"):
        return False
    if ranks[column] % 2 and column.is_constant:  # only a part of its name matched
        return True
    return role == "item" and bool(peers) and not any(map(column.mirrors, peers)) and column.counts_lines


def _break_tie(role: str, tied: list[Column]) -> Column:
    table, keys = tied[0].table, {column.key for column in tied}
    orders = [column for column in _ranks("order", table.columns()) if column not in tied]
    tied = narrowed(
        tied,
        # Beside `product_id`, a column `product` holds its name.
        lambda column: bool(keys & {column.key + "id", column.key + "code"}),
        lambda column: column.is_constant,
        # Some shops make a new customer id for each order.
        lambda column: role == "user" and any(map(column.mirrors, orders)),
        lambda column: role in ("user", "item") and table.has_enough_rows and column.never_repeats,
    )
    first, *others = tied
    if all(_gives_the_same_model(role, other, first) for other in others):
        return first
    choices = " or ".join(map(str, tied))
    raise SimfuseError(
        f"In {table.name}, the {role} could be {choices}; choose with {option(f'{role}_col')}."
    )


def _gives_the_same_model(role: str, one: Column, other: Column) -> bool:
    return (role == "item" or (role == "rating" and one.cells == other.cells)) and one.mirrors(other)


def _holds_signal(column: Column) -> bool:
    """A `note` or a `label` may be prose, and a `value` may be unused."""
    return column.holds_values() and (any(column.numbers or ()) or not column.is_constant)

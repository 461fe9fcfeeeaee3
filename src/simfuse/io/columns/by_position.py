"""Finds the roles that no name gives away, by the columns' contents and their order. A doubtful guess is refused."""

import re

from simfuse.data import column_names
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, option
from simfuse.io.columns.by_name import narrowed
from simfuse.io.columns.roles import Roles
from simfuse.io.formats.layout import ENOUGH_ROWS
from simfuse.io.table import Column

_FEW_VALUES = 5  # as a scale of stars has


def take_ids(roles: Roles) -> None:
    """The first columns that can hold ids are the user and the item."""
    if len(roles.free) < len(roles.guessed):
        raise SimfuseError(
            f"{roles.table.name} needs a user column and an item column; check its {option('separator')}."
        )
    waiting, passed_over = list(roles.guessed), False
    clocks = {column.clock_among(roles.free) for column in [*roles.values(), *roles.free]}
    later = [column for column in roles.free if not column.holds_dates and column not in clocks]
    while waiting and later:
        column = later.pop(0)
        if len(later) < len(waiting):
            roles.assign(waiting.pop(0), column)
        elif _numbers_the_rows(roles, column):
            roles.row_numbers.append(column)
            roles.free.remove(column)
            passed_over = True
        elif _holds_no_ids(roles, column, last_id=later[len(waiting) - 1]):
            passed_over = True
        else:
            roles.assign(waiting.pop(0), column)
    if waiting:
        raise roles.doubt("dates are not ids")
    for axis in roles.guessed:
        _refuse_unlikely_ids(roles, roles[axis], moved=passed_over and axis == "item")


def _numbers_the_rows(roles: Roles, column: Column) -> bool:
    if not column.counts_rows:
        return False
    if roles.held_out:
        return column.is_unnamed
    return column.is_unnamed or column == roles.table.columns()[0] or column.never_repeats


def _holds_no_ids(roles: Roles, column: Column, last_id: Column) -> bool:
    """`last_id` is the last column that ids would take if this one were passed over."""
    enough_rows = roles.table.has_enough_rows
    if column.is_constant or (enough_rows and column.names_events):
        return True
    if "time" in roles or not column.holds_epochs(recent=True):
        return False
    # Long numeric ids also look like times, so they stay ids if the table reads well without moving them.
    if any(other.holds_times for other in roles.free if other != column) or last_id.holds_stars:
        return False
    if len(column.distinct) < 0.9 * len(column.filled) or not enough_rows:
        raise roles.doubt(f"column {column} may hold times or ids")
    return True


def _refuse_unlikely_ids(roles: Roles, ids: Column, moved: bool) -> None:
    """Stars or a few words are not taken for ids while a later column looks more like them."""
    like_stars = ids.holds_stars and (ids.has_fractions or ids.holds_values(_FEW_VALUES))
    if like_stars and moved:
        raise roles.doubt(f"column {ids} may hold ratings")
    varied = [one for one in roles.free if one.place > ids.place and len(one.distinct) > _FEW_VALUES]
    rivals = [one for one in varied if not (one.holds_stars or one.holds_times)]
    worded = not re.search(r"\d", "".join(ids.distinct))
    if rivals and (like_stars or worded) and (ids.has_fractions or ids.has_at_most(_FEW_VALUES)):
        raise roles.doubt(f"column {ids} has too few values for ids")


def refuse_useless_ids(roles: Roles, ratings: Ratings) -> None:
    """Nothing can be learned unless users and items both repeat, so such a guess is surely wrong."""
    if len(ratings.interactions.events.columns) >= ENOUGH_ROWS:
        if ratings.cells.lengths().max() < 2:
            raise roles.doubt("taken in order, no user would have two items")
        if ratings.cells.column_counts().max() < 2:
            raise roles.doubt("taken in order, no item would have two users")


def time(roles: Roles, in_order: bool) -> Column | None:
    """The only column of times, not counting those that are mostly empty or say when something else was."""

    def holds_times(column: Column) -> bool:
        timely = bool(column.words & column_names.TIME_WORDS)
        if column.holds_dates or (timely and column.holds_compact_dates):
            return True
        if timely or in_order:
            return column.holds_epochs(recent=not in_order)
        return len(roles.free) == 1 and not column.key.endswith("id") and column.holds_epochs(recent=True)

    times = narrowed(
        [one for one in roles.free if not one.words & column_names.OTHER_TIMES and holds_times(one)],
        lambda column: 2 * column.filled_share < 1,
        lambda column: not column.holds_times,
        lambda column: not column.words & column_names.EVENT_TIMES,
    )
    return times[0] if len(times) == 1 else None


def take_the_rest(roles: Roles) -> None:
    """Beside ids that have no names, a few words are the event, a counter the time, and numbers the rating."""
    unexplained = []
    for column in list(roles.free):
        if "event" not in roles and _holds_events(roles, column):
            roles.assign("event", column)
        elif column == roles.free[-1] and "time" not in roles and column.counts_lines:
            roles.assign("time", column)
        elif _may_hold_ratings(roles, column):
            unexplained.append(column)
    room = 0 if roles.table.has_header and "rating" in roles else 1
    if roles.guessed and len(unexplained) > room:
        raise roles.doubt("there are too many columns to go by their order")
    if "rating" not in roles and not roles.options.event_weights:
        _take_rating(roles, unexplained)


def _take_rating(roles: Roles, unexplained: list[Column]) -> None:
    options, numeric = roles.options, [column for column in unexplained if column.holds_values()]
    if len(numeric) == 1 and not numeric[0].counts_lines:
        roles.assign("rating", numeric[0])
    elif len(unexplained) == 1 and not numeric and options.feedback != "implicit":
        (column,) = unexplained
        if roles.guessed and not (column.has_any_number or options.missing or options.unrated):
            raise roles.doubt(f"column {column} may also hold ids")
        if roles.guessed or column.has_any_number:  # a bad cell among numbers gets its own error
            roles.assign("rating", column)
    else:
        refuse_possible_ratings(roles, numeric)


def _may_hold_ratings(roles: Roles, column: Column) -> bool:
    if len(roles.free) == 1 and (column.distinct == {"1"} or roles.options.feedback == "explicit"):
        return True
    if column.holds_dates or column.is_constant:
        return False
    return column.holds_stars or not roles.is_attribute(column)


def _holds_events(roles: Roles, column: Column) -> bool:
    ids = roles["user"].distinct | roles["item"].distinct
    if column.has_any_number or column.distinct & ids or not column.filled:
        return False
    if column.numbers is not None:  # yes and no, or like and dislike
        return roles.options.event_weights is not None
    few = column.has_at_most(_FEW_VALUES) and not column.is_constant
    return column.names_events or (few and not roles.is_attribute(column))


def refuse_possible_ratings(roles: Roles, columns: list[Column]) -> None:
    """To read ratings as clicks would be a silent mistake."""
    if roles.options.feedback == "implicit" or roles.options.event_weights:
        return
    alone = len(roles.free) == 1 and not roles.keys() & {"event", "order", "clock"}
    for column in columns:
        explained = not column.key or column.key in column_names.KNOWN or column.key.endswith("id")
        if roles.table.has_header and explained:
            continue
        levels = len(set(column.numbers or ()))
        graded = column.holds_stars and levels > 2 and not column.words & column_names.MEASURES
        if (graded or (alone and levels > 1)) and not column.counts_lines:
            raise SimfuseError(
                f"Column {column} of {roles.table.name} could hold ratings or strengths: "
                f"name it with {option('rating_col')}, or leave it out with {option('drop_col')}, or give "
                f"{option('feedback', 'implicit')} to count each row as one event."
            )

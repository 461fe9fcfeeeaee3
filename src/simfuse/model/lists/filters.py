"""Which items a list may hold. The pool is drawn after these filters, so they never leave a list short."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.arrays import sparse
from simfuse.arrays.sparse import Sparse
from simfuse.data.ids import Ids
from simfuse.data.interactions import Histories
from simfuse.errors import SimfuseError, option
from simfuse.model.lists.conditions import parse_conditions
from simfuse.model.lists.list_options import ListOptions, ListRules, OptionError, Tell
from simfuse.model.lists.listable_items import ListableItems
from simfuse.model.people import People
from simfuse.runtime.jit import Mask, Positions

Pairs = tuple[pl.Series, Positions]  # users' ids, and the item that each is not to be offered


def allowed_items(
    table: ListableItems, available: Mask, rules: ListRules, tell: Tell
) -> tuple[Mask, Pairs | None]:
    """The items that are available and pass `only`, `where` and `exclude`, and the pairs that `exclude` names."""
    allowed, pairs = table.listable(available), None
    if rules.only is not None:
        named = _positions(table, _listed_ids(rules.only), "only")
        allowed = allowed & mask_of(named, table.size)
        if np.count_nonzero(named < 0) > len(named) / 2:  # a few are usual, but most is the wrong column
            tell(f"Of the {len(named):,} in {option('only')}, {(named < 0).sum():,} match no item.")
    for condition in parse_conditions(rules.where) if rules.where else ():
        allowed = allowed & table.attribute(condition.name, "where").meets(condition, tell)
    if rules.exclude is not None:
        users, items = _exclusions(table, rules.exclude)
        if users is None:
            allowed = allowed & ~mask_of(items, table.size)
        else:
            pairs = users, items
    return allowed, pairs


def banned_items(histories: Histories, options: ListOptions) -> Sparse:
    """What each person's own history keeps out of their list."""
    return histories.seen if options.kind == "new" and not options.include_seen else histories.hides


def also_banned(table: ListableItems, people: People, pairs: Pairs | None) -> Sparse | None:
    """People × all items: the pairs of `exclude`, and the new items that someone has had or hidden."""
    excluded = None
    if pairs is not None and len(people.ids) and not people.ids.has_nulls():
        distinct, person_of_row = Ids.factorize(people.ids)
        excluded = _matrix(distinct.locate(pairs[0]), pairs[1], len(distinct), table.size).take(person_of_row)
    if not people.untrained or table.size == table.trained:
        return excluded
    rows, items = np.array(
        [(row, table.find(item)) for row, had in people.untrained.items() for item in had]
    ).T
    had = _matrix(rows, items, len(people.ids), table.size)
    return had if excluded is None else united(had, excluded)


def united(first: Sparse, second: Sparse) -> Sparse:
    """The entries of both, in the width of the first."""
    rows, columns = np.append(first.rows(), second.rows()), np.append(first.columns, second.columns)
    return _matrix(rows, columns, first.height, first.width)


def _matrix(rows: NDArray[Any], items: NDArray[Any], height: int, width: int) -> Sparse:
    """An entry for each pair that lies within this shape."""
    kept = (rows >= 0) & (items >= 0) & (items < width)
    return sparse.from_entries(rows[kept], items[kept], items[kept], height, width)[0]


def mask_of(positions: Positions, size: int) -> Mask:
    mask = np.zeros(size + 1, bool)  # an unknown item, at -1, marks the spare place
    mask[positions] = True
    return mask[:-1]


def _is_plain_list(source: Any) -> bool:
    """A request's few ids need none of the readers, which cost more than a list does."""
    return isinstance(source, list | tuple | set) and set(map(type, source)) <= {str, int}


def _listed_ids(source: Any) -> Any:
    if _is_plain_list(source):
        return source
    from simfuse.io.query_files import read_ids

    return read_ids(source, "item").to_list()


def _exclusions(table: ListableItems, source: Any) -> tuple[pl.Series | None, Positions]:
    if _is_plain_list(source):
        return None, _positions(table, source, "exclude")
    from simfuse.io.query_files import read_exclusions

    excluded = read_exclusions(source, table.ratings.schema)
    distinct, item_of_row = Ids.factorize(excluded["item"])
    items = _positions(table, distinct.values.to_list(), "exclude")[item_of_row]
    return excluded.get_column("user", default=None), items


def _positions(table: ListableItems, names: Iterable[object], name: str) -> Positions:
    try:
        return table.locate(names)
    except SimfuseError as error:  # a title that two items share
        raise OptionError(name, f"is not clear. {error}") from None

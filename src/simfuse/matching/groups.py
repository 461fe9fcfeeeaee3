"""Who may meet whom: people match across groups and within a pool."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse
from simfuse.data.ids import Ids, as_ids
from simfuse.errors import SimfuseError, option
from simfuse.io.table import read_table
from simfuse.runtime.jit import Mask, Offsets, Positions

LEFT_OUT, ANY = -1, -2  # pools: someone whom the groups file lacks, and a newcomer who has answered nobody
_COLUMNS = ("user", "group", "pool", "capacity")


def read_groups(source: Any, notes: list[str]) -> pl.DataFrame:
    """`user`, `group` and `pool` as text, and `capacity`. A file may leave out any of the last three."""
    table = read_table(source, _COLUMNS)
    unknown = [name for name in table.columns if name not in _COLUMNS]
    for name in ("user", "group"):
        if name not in table.columns and unknown:
            notes.append(f"Read column {unknown[0]!r} of the groups as the {name}.")
            table = table.rename({unknown.pop(0): name})
    if unknown:
        notes.append(f"The groups' column {unknown[0]!r} is not used: only {', '.join(_COLUMNS)} are.")
    if table.is_empty() or "user" not in table.columns or table["user"].has_nulls():
        raise SimfuseError("The groups file needs a user and their group in every row.")
    absent = {"group": "", "pool": "", "capacity": "1"}
    table = table.with_columns(pl.lit(absent[name]).alias(name) for name in absent.keys() - table.columns)
    capacity = table["capacity"].fill_null("1").cast(pl.Float64, strict=False)
    whole = (capacity.is_between(0, 1e9) & (capacity % 1 == 0)).fill_null(False)
    for faulty, problem in (
        (table["group"].is_null(), "has no group: fill it in"),
        (~whole, "needs a capacity that is a whole number from 0"),
    ):
        if faulty.any():
            raise SimfuseError(f"In the groups file, {table['user'].filter(faulty)[0]!r} {problem}.")
    table = table.with_columns(pl.col("pool").fill_null(""), capacity=capacity.cast(pl.Int32))
    return table.select(_COLUMNS).unique(maintain_order=True)


def members(groups: pl.DataFrame) -> pl.DataFrame:
    """One side's rows, with ids spelt as the data spells them."""
    groups = groups.with_columns(user=as_ids(groups["user"]).cast(pl.String))
    if (twice := groups["user"].is_duplicated()).any():
        raise SimfuseError(f"The groups file lists {groups['user'].filter(twice)[0]!r} twice: keep one row.")
    return groups


def sided(groups: pl.DataFrame, first: Ids, second: Ids) -> pl.DataFrame:
    """With two files a group is a side: it is renamed `user` or `item`, after the side that has its ids."""
    parts = []
    for (name,), rows in groups.group_by("group", maintain_order=True):
        if name not in ("user", "item"):
            users, items = (int((side.locate(as_ids(rows["user"])) >= 0).sum()) for side in (first, second))
            name = "user" if users > items else "item" if items > users else None
        parts.append((name, rows))
    named = {name for name, _ in parts} - {None}
    if len(parts) == 2 and len(named) == 1:  # one group is plain, so the other is the other side
        parts = [(name or ({"user", "item"} - named).pop(), rows) for name, rows in parts]
    if len({name for name, _ in parts} - {None}) < len(parts):
        raise SimfuseError(
            f"With {option('reverse')}, the groups must say whose id each is: call the group of the main file's "
            "first column user, and the other group item."
        )
    return pl.concat([members(rows).with_columns(group=pl.lit(name)) for name, rows in parts])


@dataclass(frozen=True, eq=False)
class Places:
    """The pool, the group and the capacity of each person on one side, as numbers."""

    pool: Positions
    group: Positions
    capacity: Positions

    @classmethod
    def of(cls, people: Ids, groups: pl.DataFrame | None, side: int, two_files: bool) -> Places:
        """Without groups, the side is the group, so that anyone may meet anyone."""
        pool, group, capacity = (np.full(len(people), fill, np.int32) for fill in (0, side, 1))
        if groups is None:
            return cls(pool, group, capacity)
        pools, names = (_numbers(groups[name]) for name in ("pool", "group"))
        rows = (groups["group"] == ("user", "item")[side]).to_numpy() if two_files else slice(None)
        listed = people.locate(groups["user"])[rows]
        if not two_files or pools.any():
            pool[:] = LEFT_OUT
        pool[listed], capacity[listed] = pools[rows], groups["capacity"].to_numpy()[rows]
        if not two_files and (groups["group"] != "").any():
            group[listed] = names
        return cls(pool, group, capacity)

    def open_to(self, pool: int, group: int) -> Positions:
        """Those whom someone of this pool and group may meet, in order."""
        order, pools = self._by_pool
        first, stop = np.searchsorted(pools, np.array([pool, pool + 1], np.int32))
        inside = order if pool == ANY else order[first:stop]
        return np.sort(inside[self.meets(pool, group, inside)])

    def meets(self, pools: Positions | int, groups: Positions | int, people: NDArray[Any]) -> Mask:
        """For each pair, whether someone of that pool and group may meet that person."""
        inside: Mask = (self.pool[people] != LEFT_OUT) & ((pools == self.pool[people]) | (pools == ANY))
        inside &= groups != self.group[people]
        return inside

    def reach(self, others: Places) -> Offsets:
        """How many of the others each of these people may meet."""
        in_pool = _occurrences(self.pool, others.pool) - _occurrences(self.keys(), others.keys())
        return np.where(self.pool == LEFT_OUT, 0, in_pool)

    def keys(self) -> NDArray[Any]:
        """A number for each person that those of the same pool and group share."""
        return self.pool.astype(np.int64) << 32 | self.group

    def cohorts(self) -> NDArray[Any]:
        """A cohort is those of one pool and group. Each person's, counted from 0."""
        return np.unique(self.keys(), return_inverse=True)[1]

    def guess(self, answered: Sparse, groups: NDArray[Any]) -> tuple[Positions, Positions]:
        """Where newcomers belong: in the pool that they answered most, and the group that they answered least."""
        pool, group = np.full((2, answered.height), ANY, np.int32)
        for row in range(answered.height):
            people = answered.take(slice(row, row + 1)).columns
            if len(people := people[self.pool[people] != LEFT_OUT]):
                pool[row] = np.bincount(self.pool[people]).argmax()
                by_group = np.bincount(self.group[people], minlength=groups.max() + 1)
                group[row] = groups[by_group[groups].argmin()]
        return pool, group

    @cached_property
    def _by_pool(self) -> tuple[Positions, Positions]:
        order = np.argsort(self.pool, kind="stable").astype(np.int32)
        return order, self.pool[order]


def _numbers(labels: pl.Series) -> Positions:
    """Each label's number, in order of first appearance."""
    return Ids(labels.unique(maintain_order=True)).locate(labels)


def _occurrences(wanted: NDArray[Any], among: NDArray[Any]) -> Offsets:
    ordered = np.sort(among)
    return np.searchsorted(ordered, wanted, "right") - np.searchsorted(ordered, wanted, "left")

"""What the tables say about pairs, before it is weighed."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from simfuse.arrays.sparse import Sparse
from simfuse.arrays.top_k import key_buffer
from simfuse.methods.base import Learned
from simfuse.methods.learned_ratings.joint import joint_estimates
from simfuse.methods.learned_ratings.neighbour_votes import (
    TOTAL,
    WEIGHT,
    Neighbourhood,
    Query,
    Room,
    Voters,
    three_sources,
)
from simfuse.methods.learned_ratings.rating_tables import residuals_of
from simfuse.runtime.executor import blocks_by_cost
from simfuse.runtime.jit import Floats, Offsets, Positions, Values

OFFSET, USER_BIAS, ITEM_BIAS, CONSENSUS, USERS, ITEMS, BOTH, JOINT = range(8)
DAMPINGS = np.array([3e-4, 3e-4, 1e-7])  # the weight of a vote for 0, among users, items and both
SIMILAR_USERS = 40
SIMILAR_ITEMS = 20
LARGEST_HAND = 400
JOINT_NOISE = 1.2
NEW = slice(1, 3)  # the gates that are near 1 for a new user, and for a new item
_THIN = np.array([[2], [2], [20], [30]])  # the counts of ratings at which those, and two slower gates, halve
_BLOCK_WORK = 100_000  # in history entries; a pair costs about as much as ten

Columns = TypeVar("Columns", bound=tuple[Any, ...])


class Asked(NamedTuple):
    """Pairs, and the histories that their rows refer to."""

    rated: Sparse
    fading: Values
    own: Positions
    hidden: Positions
    rows: Positions
    items: Positions

    def pairs(self) -> Sparse:
        """Each history's items."""
        starts = self.rows.searchsorted(np.arange(len(self.own) + 1, dtype=self.rows.dtype))
        return Sparse(starts, self.items.astype(np.uint32), self.fading[:0], self.rated.width)

    def blocks(self) -> list[tuple[slice, slice]]:
        """Runs of histories, each with its pairs."""
        starts = self.pairs().starts
        pairs = np.diff(starts)
        costs = (self.rated.lengths() + 10) * (pairs > 0) + 10 * pairs
        runs = blocks_by_cost(costs, _BLOCK_WORK)
        return [(rows, slice(starts[rows.start], starts[rows.stop])) for rows in runs or [slice(0, 0)]]

    def take(self, rows: slice, pairs: slice) -> "Asked":
        fading = self.fading[self.rated.entries(rows)[1]]
        local = self.rows[pairs] - rows.start
        return Asked(self.rated.take(rows), fading, self.own[rows], self.hidden, local, self.items[pairs])


class Evidence(NamedTuple):
    """A row for each pair. Everything but `bias` is in units of the residuals' spread."""

    bias: Floats  # μ + b_u + b_i
    sources: Floats  # a column for each of OFFSET to JOINT
    gates: Floats  # the circumstances that weights and errors may depend on, after a constant 1
    counts: Offsets  # of the history's ratings
    sides: Offsets  # how many of the user and the item have ratings


def evidence_of(tables: Learned, asked: Asked, neighbours: bool = True) -> Evidence:
    """Without `neighbours`, only the biases count, and an item may be -1."""
    biases, unit, rows, items = tables["biases"], tables["unit"], asked.rows, asked.items
    residuals, user_biases, spreads = residuals_of(asked.rated, asked.fading, biases, unit)
    sums, joint = np.zeros((len(rows), 3, 2)), np.zeros(len(rows))
    if neighbours:
        pairs = asked.pairs()
        vote(tables, asked, residuals, pairs, sums)
        joint_estimates(
            tables["table"],
            tables["slots"],
            residuals,
            JOINT_NOISE / asked.fading,
            pairs,
            LARGEST_HAND,
            joint,
        )

    user_bias, spread, counts = user_biases[rows], spreads[rows], asked.rated.lengths()[rows]
    item_bias, item_count, item_spread, consensus = tables["item_facts"][items].T
    sides = np.minimum(np.sign(counts) + (item_count > 0), 1 + neighbours)
    ones, offset = np.ones(len(rows)), user_bias + item_bias
    support = sums[:, :, WEIGHT].T + DAMPINGS[:, None]
    votes = sums[:, :, TOTAL].T / support * spread
    sources = np.array([ones, user_bias / unit, item_bias / unit, consensus, *votes, joint * spread])
    height = np.tanh((offset / unit + joint) / 2)
    gates = [
        ones,
        *(_THIN / (np.array([counts, item_count, counts, item_count]) + _THIN)),
        *(np.log(support[:2]) / 8 + 0.4),  # about 0 for a usual support
        np.log(spread),
        np.log(item_spread),
        height,
        height * height,
        tables["slots"][items] < 0,
    ]
    return Evidence(biases["mean"] + offset, sources.T, np.array(gates).T, counts, sides)


def joined(parts: Iterable[Columns]) -> Columns:
    """Named tuples of arrays, end to end."""
    first, *others = parts
    return type(first)(*map(np.concatenate, zip(first, *others, strict=True)))


def vote(tables: Learned, asked: Asked, residuals: Sparse, pairs: Sparse, sums: Floats) -> Voters:
    known = Neighbourhood._make(tables[name] for name in Neighbourhood._fields)
    longest = max(tables["most_raters"], min(len(residuals.values), residuals.width)) + 1
    room = Room(
        np.zeros(known.by_item.width, np.float32),
        np.zeros(residuals.width, np.float32),
        np.zeros(residuals.width, np.uint32),
        np.empty(longest, np.float32),
        np.empty(longest, np.uint32),
        np.empty(longest, np.uint32),
        key_buffer(max(SIMILAR_USERS, SIMILAR_ITEMS)),
    )
    voters = Voters(
        np.zeros(SIMILAR_USERS, np.uint32),
        np.zeros(SIMILAR_USERS, np.float32),
        np.zeros(SIMILAR_ITEMS, np.uint32),
        np.zeros(SIMILAR_ITEMS, np.float32),
    )
    three_sources(known, Query(residuals, asked.fading, asked.own, asked.hidden, pairs), room, voters, sums)
    return voters

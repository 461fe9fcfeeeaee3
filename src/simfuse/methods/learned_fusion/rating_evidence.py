"""What the tables say about pairs, before it is weighed."""

from typing import NamedTuple

import numpy as np

from simfuse.kernels.executor import blocks_by_cost
from simfuse.kernels.jit import Floats, Mask, Positions, Values
from simfuse.kernels.joint import DOUBT, ESTIMATE, joint_estimates, joint_room
from simfuse.kernels.sources import TOTAL, WEIGHT, Neighbourhood, Query, Room, Voters, three_sources
from simfuse.kernels.sparse import Sparse
from simfuse.kernels.top import key_buffer
from simfuse.methods.base import Learned
from simfuse.methods.learned_fusion.rating_tables import MOST_RATERS, residuals_of

SOURCES = OFFSET, USER_BIAS, ITEM_BIAS, CONSENSUS, USERS, ITEMS, BOTH, JOINT = range(8)
DAMPINGS = np.array([0.005, 0.04, 0.0002])  # the weight of a vote for 0, among users, items and both
SIMILAR_USERS = 40
SIMILAR_ITEMS = 20
JOINT_ITEMS = 400
JOINT_LEVEL = 0.5  # the share of a residual that all of a user's items have in common
_JOINT_NOISE = 2.0
_BLOCK_WORK = 100_000  # in history entries; a pair costs about as much as ten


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
    sources: Floats  # a column for each of the SOURCES; all zero unless the pair is `informed`
    gates: Floats  # the circumstances that a source's weight may depend on, after a constant 1
    risks: Floats  # the circumstances that the size of the error may depend on, after a constant 1
    counts: Floats  # of the history's ratings
    informed: Mask  # both the user and the item have ratings


def evidence_of(tables: Learned, asked: Asked, neighbours: bool = True) -> Evidence:
    """Without `neighbours`, no pair is informed, and an item may be -1."""
    biases, unit, rows, items = tables["biases"], tables["unit"], asked.rows, asked.items
    residuals, user_biases, spreads = residuals_of(asked.rated, asked.fading, biases, unit)
    sums, joint = np.zeros((len(rows), 3, 2)), np.zeros((len(rows), 2))
    joint[:, DOUBT] = 1
    if neighbours:
        pairs = asked.pairs()
        vote(tables, asked, residuals, pairs, sums)
        history, noise, _ = joint_history(tables, residuals, asked.fading)
        room = joint_room(min(len(noise), JOINT_ITEMS))
        joint_estimates(tables["table"], JOINT_LEVEL, history, noise, pairs, tables["slots"], room, joint)

    user_bias, spread, counts = user_biases[rows], spreads[rows], asked.rated.lengths()[rows]
    item_bias, item_count, item_spread, consensus = tables["item_facts"][items].T
    informed = (counts > 0) & (item_count > 0) & neighbours
    ones, level = np.ones(len(rows)), (user_bias + item_bias) / unit
    support = sums[:, :, WEIGHT].T + DAMPINGS[:, None]
    votes = *(sums[:, :, TOTAL].T / support * spread), joint[:, ESTIMATE] * spread
    sources = np.array([ones, user_bias / unit, item_bias / unit, consensus, *votes]) * informed
    thin = 20 / (counts + 20), 30 / (item_count + 30), *(DAMPINGS[:2, None] / support[:2])
    shared = ones, *thin, np.log(spread), np.log(item_spread), joint[:, DOUBT] - 0.5
    gates = np.array([*shared, level, tables["slots"][items] < 0])
    risks = np.array([*shared, 2 / (counts + 2), 2 / (item_count + 2)])
    return Evidence(biases["mean"] + user_bias + item_bias, sources.T, gates.T, risks.T, counts, informed)


def vote(tables: Learned, asked: Asked, residuals: Sparse, pairs: Sparse, sums: Floats) -> Voters:
    known = Neighbourhood._make(tables[name] for name in Neighbourhood._fields)
    longest = max(MOST_RATERS, min(len(residuals.values), residuals.width))
    room = Room(
        np.zeros(known.by_item.width, np.float32),
        np.zeros(residuals.width, np.float32),
        np.empty(longest, np.float32),
        np.arange(longest, dtype=np.uint32),
        key_buffer(max(SIMILAR_USERS, SIMILAR_ITEMS)),
    )
    voters = Voters(
        np.zeros(SIMILAR_USERS, np.uint32),
        np.zeros(SIMILAR_USERS, np.float32),
        np.zeros(SIMILAR_USERS, np.float32),
        np.zeros(SIMILAR_ITEMS, np.uint32),
        np.zeros(SIMILAR_ITEMS, np.float32),
    )
    three_sources(known, Query(residuals, asked.fading, asked.own, asked.hidden, pairs), room, voters, sums)
    return voters


def joint_history(tables: Learned, residuals: Sparse, fading: Values) -> tuple[Sparse, Values, Mask]:
    """The ratings that are weighed jointly, by table row, with their noise and the mask that picks them.

    A long history keeps the items that are best known and least faded.
    """
    slots = tables["slots"][residuals.columns]
    used = slots >= 0
    if len(slots) > JOINT_ITEMS:
        for row in np.flatnonzero(residuals.lengths() > JOINT_ITEMS):
            entries = slice(residuals.starts[row], residuals.starts[row + 1])
            worth = tables["item_facts"][residuals.columns[entries], 1] * fading[entries] * used[entries]
            used[entries][np.argsort(-worth, kind="stable")[JOINT_ITEMS:]] = False
    history = Sparse(residuals.starts, slots.view(np.uint32), residuals.values, residuals.width).where(used)
    return history, _JOINT_NOISE / fading[used], used

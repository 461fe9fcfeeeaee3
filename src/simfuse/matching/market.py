"""Spreading attention by the transferable-utility market model (Choo and Siow 2006; Tomita et al. 2023).

With preferences p and q, K = exp((p + q) / 2). A pair's share of the market is A K B, where A and B settle so
that each person's shares, with A² or B² for staying single, add up to their capacity.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.errors import option
from simfuse.matching.sides import Scored
from simfuse.runtime.executor import ceil_div
from simfuse.runtime.jit import Floats, Offsets, Positions, Values

_MOST_ROUNDS = 200
_SETTLED = 1e-4
_CROWDED = 3  # the most listed tenth counts as filling the lists once it has this many times its even share


class Concentration(NamedTuple):
    """How far a few people fill everyone's lists."""

    people: int  # who could be listed
    most_listed: int  # a tenth of them
    share: float  # of all the places in the lists, which that tenth has
    unlisted: int  # people who are in no list

    @classmethod
    def of(cls, times_listed: Offsets) -> Concentration:
        people = len(times_listed)
        tenth = ceil_div(people, 10)
        share = np.sort(times_listed)[people - tenth :].sum() / max(int(times_listed.sum()), 1)
        return cls(people, tenth, float(share), int((times_listed == 0).sum()))

    def describe(self, balanced: bool = False) -> str:
        text = (
            f"The {self.most_listed:,} most listed of {self.people:,} people fill {self.share:.0%} of the "
            f"places, and {self.unlisted:,} are in no list."
        )
        crowded = self.share * self.people >= _CROWDED * self.most_listed > 0
        if crowded and not balanced:
            text += f" To spread attention, add {option('balance', True)}."
        return text


def settle(pairs: Scored, user_capacity: Positions, capacity: Positions) -> Floats:
    """B for each person on the other side: the more they are in demand, the lower it is."""
    from scipy.sparse import csr_array

    gains = csr_array((_gains(pairs), (pairs.rows, pairs.items)), (len(user_capacity), len(capacity)))
    offered = np.ones(len(capacity))
    for _ in range(_MOST_ROUNDS):
        previous, offered = offered, _weights(gains.T @ _weights(gains @ offered, user_capacity), capacity)
        if np.allclose(offered, previous, _SETTLED, 0):
            break
    return offered


def shares(pairs: Scored, user_capacity: Positions, offered: Floats) -> Values:
    """A K B for each pair. A user's A follows from their own pairs, so one list needs nobody else's."""
    demand = _gains(pairs) * offered[pairs.items]
    asking = _weights(np.bincount(pairs.rows, demand, len(user_capacity)), user_capacity)
    return (asking[pairs.rows] * demand).astype(np.float32)


def _gains(pairs: Scored) -> Floats:
    return np.exp((pairs.forward.values + pairs.backward.values) / 2, dtype=np.float64)


def _weights(demand: NDArray[Any], capacity: Positions) -> Floats:
    """The positive root of w² + demand · w = capacity."""
    half = demand / 2
    weights: Floats = capacity / np.maximum(half + np.sqrt(capacity + half**2), 1e-300)
    return weights

"""Orders as sets of items, for what is bought together."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.sparse import Sparse, starts_of
from simfuse.runtime.jit import Positions


class Orders(NamedTuple):
    items: Sparse  # a row for each order, with a 1 for each of its items
    users: Positions  # whose each order is, so that it can be erased with them; -1 for a guest

    @classmethod
    def of(cls, orders: NDArray[Any], users: Positions, items: Positions, width: int) -> Orders | None:
        """From each line's order number, user and item. Two users never share an order, whatever its number."""
        known = items >= 0
        if not known.any():
            return None
        orders, users, items = orders[known].astype(np.int64), users[known], items[known]
        owners = np.empty(orders.max() + 1, np.int32)
        owners[orders] = users
        if (owners[orders] != users).any():  # such as numbers that start again for each user
            _, first_lines, orders = np.unique(
                orders << 32 | (users + 1), return_index=True, return_inverse=True
            )
            owners = users[first_lines]
        lines = np.sort(orders * width + items)
        orders, columns = np.divmod(lines[np.diff(lines, prepend=-1) > 0], width)
        sizes = np.bincount(orders)
        ones = np.ones(len(columns), np.float32)
        return cls(
            Sparse(starts_of(sizes[sizes > 0]), columns.astype(np.uint32), ones, width), owners[sizes > 0]
        )

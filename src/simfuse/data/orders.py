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
    def of(cls, orders: NDArray[Any], users: Positions, items: Positions, width: int) -> "Orders | None":
        """From each line's order number, user and item. Two users never share an order, whatever its number."""
        known = items >= 0
        if not known.any():
            return None
        owner_and_order = (users[known].astype(np.int64) + 1) << 32 | orders[known]
        distinct, rows = np.unique(owner_and_order, return_inverse=True)
        lines = np.sort(rows * width + items[known])
        rows, columns = np.divmod(lines[np.diff(lines, prepend=-1) > 0], width)
        matrix = Sparse(
            starts_of(np.bincount(rows)), columns.astype(np.uint32), np.ones(len(rows), np.float32), width
        )
        return cls(matrix, ((distinct >> 32) - 1).astype(np.int32))

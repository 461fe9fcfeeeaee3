"""From a weight for each event to a weight for each cell."""

import numpy as np

from simfuse.arrays.sparse import Sparse, span
from simfuse.runtime.jit import Values, kernel


@kernel
def pool(events: Sparse, weights: Values, cells: Sparse, add_up: bool) -> Values:
    """The sum, or else the largest, of the weights of each cell's events. Other events are skipped."""
    pooled = np.zeros(len(cells.columns), np.float32)
    for row in range(len(cells.starts) - 1):
        event, end = events.starts[row], events.starts[row + 1]
        for cell in span(cells.starts, row):
            while event < end and events.columns[event] <= cells.columns[cell]:
                if events.columns[event] == cells.columns[cell]:
                    weight = weights[event]
                    pooled[cell] = pooled[cell] + weight if add_up else max(pooled[cell], weight)
                event += 1
    return pooled

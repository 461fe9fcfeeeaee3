"""What a list goes on with where the method has no evidence: popular or trending items."""

from typing import NamedTuple

import numpy as np

from simfuse.arrays.top_lists import Eligible, Lists, extend
from simfuse.methods.results import Source
from simfuse.runtime.jit import Floats, Indices, kernel


class Filling(NamedTuple):
    shares: Floats  # of each item
    order: Indices  # the items, by share
    source: Source

    def added_to(self, lists: Lists, eligible: Eligible) -> Lists:
        """The lists with their empty places filled. Those get the source, and have no prediction."""
        if len(lists.sources) == 0:
            lists = lists._replace(sources=np.zeros(lists.items.shape, np.uint8))
        offsets = _mark_empty_places(lists, int(self.source))
        extend(self.order, self.shares, offsets, eligible, lists)
        return lists


@kernel
def _mark_empty_places(lists: Lists, source: int) -> Floats:
    """Also gives, for each list, what to add to a share to put it below all that the method ranked."""
    offsets = np.zeros(len(lists.lengths))
    for row in range(len(offsets)):
        ranked = lists.lengths[row]
        if ranked:
            offsets[row] = min(lists.scores[row, ranked - 1], 0.0) - 1  # a share is at most 1
        for place in range(ranked, lists.items.shape[1]):
            lists.sources[row, place] = source
            if len(lists.predictions):
                lists.predictions[row, place] = np.nan
    return offsets

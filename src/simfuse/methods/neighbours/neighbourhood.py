"""Old names, until their callers have moved."""

from simfuse.methods.neighbours.neighbour_method import NeighbourMethod as Neighbourhood
from simfuse.methods.neighbours.vote_sums import PairNeighbours as Poll

__all__ = ["Neighbourhood", "Poll"]

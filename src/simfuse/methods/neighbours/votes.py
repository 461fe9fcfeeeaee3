"""Old names, until their callers have moved."""

from simfuse.methods.neighbours.neighbour_search import Neighbours as Voters

empty_voters = Voters.empty

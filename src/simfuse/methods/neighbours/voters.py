"""Old names, until their callers have moved."""

from simfuse.methods.neighbours.neighbour_search import compare_histories, compare_items

__all__ = ["compare_histories", "compare_items"]

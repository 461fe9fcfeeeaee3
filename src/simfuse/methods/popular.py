"""The same list for everyone: the items that the most users have."""

from dataclasses import dataclass

from simfuse.data.interactions import Histories
from simfuse.kernels.lists import Eligible, Lists, empty_lists
from simfuse.methods.base import Learned, Method


@dataclass(frozen=True)
class Popular(Method):
    """Offers no evidence of its own, so every list is the popular fill and every rating the fallback."""

    def rank(self, learned: Learned, histories: Histories, eligible: Eligible, n: int) -> Lists:
        return empty_lists(len(histories), n)

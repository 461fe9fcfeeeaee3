"""How far a few people fill everyone's lists."""

from typing import NamedTuple

import numpy as np

from simfuse.errors import option
from simfuse.runtime.executor import ceil_div
from simfuse.runtime.jit import Offsets

# The most listed tenth counts as filling the lists once it has three times its even share.
_CROWDED = 3


class Concentration(NamedTuple):
    people: int  # who could be listed
    most_listed: int  # a tenth of them
    share: float  # of all the places in the lists, which that tenth has
    unlisted: int  # people who are in no list

    @classmethod
    def of(cls, times_listed: Offsets) -> "Concentration":
        people = len(times_listed)
        tenth = ceil_div(people, 10)
        share = np.sort(times_listed)[people - tenth :].sum() / max(times_listed.sum(), 1)
        return cls(people, tenth, float(share), int((times_listed == 0).sum()))

    def describe(self, balanced: bool = False) -> str:
        text = (
            f"The {self.most_listed:,} most listed of {self.people:,} people fill {self.share:.0%} of the "
            f"places, and {self.unlisted:,} are in no list."
        )
        crowded = self.share * self.people >= _CROWDED * self.most_listed > 0
        return (
            f"{text} To spread attention, add {option('balance', True)}."
            if crowded and not balanced
            else text
        )

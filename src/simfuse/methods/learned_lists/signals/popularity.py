"""What most people choose."""

from simfuse.methods.learned_lists.signal_sums import Table
from simfuse.methods.learned_lists.tables import (
    Signal,
    for_everyone,
)
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind


def table(training: Training) -> Table | None:
    return for_everyone(training.item_totals)


# It never weighs 0, since it orders the items that no other signal reaches.
SIGNALS = [Signal("popular", Kind.POPULAR, table, usual=(0.15, 0.15), least=0.005)]

"""What most people choose."""

import numpy as np

from simfuse.methods.learned_lists.choices import Choices
from simfuse.methods.learned_lists.signal_sums import SignalTable
from simfuse.methods.learned_lists.tables import TIMED_AIMS, Signal, for_everyone
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind
from simfuse.runtime.jit import Floats


def table(training: Training) -> SignalTable | None:
    return for_everyone(training.item_totals)


def has_history(choices: Choices) -> Floats:
    """Where there are trends, a newcomer gets those alone."""
    return np.asarray((choices.cells.lengths() > 0) | (len(choices.scale["moments"]) == 0), np.float64)


# They never weigh 0, since they order the items that no other signal reaches.
SIGNALS = [
    Signal("popular", Kind.POPULAR, table, aims=("any",), usual=(0.15, 0.15), least=0.005),
    Signal(
        "popular so far",
        Kind.POPULAR,
        table,
        aims=TIMED_AIMS,
        usual=(0.1, 0.1),
        least=0.005,
        relevance=has_history,
    ),
]

"""What comes before what. One person's order may be another's in reverse, or may rule the reverse out."""

from operator import attrgetter

from simfuse.methods.learned_lists.signal_sums import SignalTable
from simfuse.methods.learned_lists.signals import follows, together
from simfuse.methods.learned_lists.tables import Signal, between_items
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind

_LINKS = 100


def table(training: Training) -> SignalTable | None:
    """The links of `follows.later`, turned round."""
    later = training.once(follows.later_if_ample)
    if later is None:
        return None
    links = later.links
    # The two ends of a link are divided by different powers of their totals, so those change places too.
    tilt = (training.item_totals + together.ITEM_DAMPING) ** (follows.SOURCE_POWER - follows.TARGET_POWER)
    links = links.with_values(links.values * tilt.repeat(links.lengths()) / tilt[links.columns])
    return between_items(links.where(together.strongest_to_each(links, _LINKS)).transposed())


SIGNALS = [
    Signal("precedes", Kind.SIMILAR_ITEM, table, attrgetter("latest"), ("next",), (0.03, 0.03), least=-1)
]

"""Items that the same people choose, whenever they do.

The link from i to j is the weight of the users who have both, over powers of the two items' totals. `cosine`
finds an item's close relatives, and `conditional` is near the chance of j given i, so it favours known items.
"""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from simfuse.arrays import sparse
from simfuse.arrays.draws import Hashes, uniform
from simfuse.arrays.product import Formula, Product, Side, top_products
from simfuse.arrays.sparse import Sparse
from simfuse.methods.learned_lists.signal_sums import SignalTable
from simfuse.methods.learned_lists.tables import TIMED_AIMS, Signal, between_items
from simfuse.methods.learned_lists.training import Training
from simfuse.methods.results import Kind
from simfuse.runtime.jit import Floats, Mask, Offsets

# Past these bounds a user's items and an item's users are sampled, which keeps the work linear in the data.
ITEMS_OF_A_USER, USERS_OF_AN_ITEM = 1000, 500
ITEM_DAMPING = 2  # users; a rare item is no perfect match for anything

_LINKS, _LINKS_OF_RARE, _RARE = 200, 30, 2  # an item with up to _RARE users keeps fewer links
_LINKS_IN_ALL, _FEWEST_LINKS = 10_000_000, 100
_LONG_TAIL = 50_000  # rare items
_TIE_BREAK = 1e-4
_WELL_KNOWN, _LONE_CHOICE = 5, 0.5  # users, and a share


class Powers(NamedTuple):
    """What a link is divided by: powers of the two items' totals, and of each shared user's length."""

    source: float
    target: float
    user: float


def cosine(training: Training) -> SignalTable | None:
    powers = Powers(source=0.6, target=0.55, user=0.5)
    return between_items(links_of(training, training.once(user_sides), powers, of_rare=True))


def cosine_if_ample(training: Training) -> SignalTable | None:
    return training.once(cosine) if training.is_ample else None


def conditional(training: Training) -> SignalTable | None:
    powers = Powers(source=0.8, target=0.2, user=0.8)
    return between_items(links_of(training, training.once(user_sides), powers))


class SampledSides(NamedTuple):
    """The two sides of the product, each sampled to its bound."""

    by_item: Sparse
    by_user: Sparse
    user_lengths: Offsets
    item_shares: Floats  # of each item's users, the share that `by_item` holds


def sides_of(training: Training, chosen: Sparse, user_hashes: Hashes) -> SampledSides:
    """The rows of `chosen` may be users, or anything else that holds items and has a hash."""
    lengths = chosen.lengths()
    item_shares = USERS_OF_AN_ITEM / np.maximum(chosen.column_counts(), USERS_OF_AN_ITEM)
    draws = uniform(user_hashes, "item's users").astype(np.float32)
    by_item = chosen.where(
        draws.repeat(lengths) <= item_shares.astype(np.float32)[chosen.columns]
    ).transposed()
    heavy = np.flatnonzero(lengths > ITEMS_OF_A_USER)
    entries, users = chosen.entries(heavy)[1], heavy.repeat(lengths[heavy])
    kept = np.ones(len(chosen.columns), bool)
    pair_hashes = user_hashes[users] ^ training.item_hashes[chosen.columns[entries]]
    kept[entries] = uniform(pair_hashes, "user's items") < ITEMS_OF_A_USER / lengths[users]
    return SampledSides(by_item, chosen.where(kept), lengths, item_shares)


def links_of(training: Training, sides: SampledSides, powers: Powers, of_rare: bool = False) -> Sparse:
    by_item = sides.by_item
    user_scale = (np.maximum(sides.user_lengths, 1) ** -powers.user).astype(np.float32)
    left = by_item.with_values(by_item.values * user_scale[by_item.columns])
    source_scale = (training.item_totals + ITEM_DAMPING) ** -powers.source / sides.item_shares
    return best_links(
        training,
        Side(left, source_scale),
        Side(sides.by_user, target_scale(training, powers.target)),
        of_rare=of_rare,
    )


def target_scale(training: Training, power: float, totals: Floats | None = None) -> Floats:
    """What the links to each item are multiplied by."""
    totals = training.item_totals if totals is None else totals
    scale = (totals + ITEM_DAMPING) ** -power * credit(training)
    if (
        len(totals) > _LINKS_OF_RARE
    ):  # a row may be cut, and the ids should settle its ties, not their positions
        scale *= 1 + _TIE_BREAK * uniform(training.item_hashes, "ties")
    return np.asarray(scale)


def credit(training: Training) -> Floats:
    """One person's choice is little to go on, and one rating is nothing once other items have several."""
    counts = training.once(_user_counts)
    well_rated = training.interactions.explicit and counts.max() >= _WELL_KNOWN
    return np.where(counts > 1, 1, 0 if well_rated else _LONE_CHOICE)


def best_links(
    training: Training, left: Side, right: Side, most: int = _LINKS, of_rare: bool = False
) -> Sparse:
    """Each item's strongest products with other items, best first.

    A very long tail of rare items takes most of the time, so only a table that is `of_rare` has links from it.
    """
    if not right.scale.all():
        right = Side(right.matrix.where((right.scale != 0)[right.matrix.columns]), right.scale)
    rare = training.once(_user_counts) <= _RARE
    of_common = _links_from(np.flatnonzero(~rare), left, right, min(most, _links_each(int((~rare).sum()))))
    if not rare.any() or (long_tail(training).any() and not of_rare):
        return of_common
    of_tail = _links_from(np.flatnonzero(rare), left, right, _LINKS_OF_RARE)
    starts = of_common.starts + of_tail.starts
    in_tail = rare.repeat(np.diff(starts))
    links = Sparse(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32), len(rare))
    for part, entries in (of_common, ~in_tail), (of_tail, in_tail):
        links.columns[entries], links.values[entries] = part.columns, part.values
    return links


def _links_each(common_items: int) -> int:
    """In a very large catalogue, more links would cost every list much and add little."""
    return int(np.clip(_LINKS_IN_ALL // max(common_items, 1), _FEWEST_LINKS, _LINKS))


def long_tail(training: Training) -> Mask:
    """Marks the rare items, if there are very many of them."""
    rare = training.once(_user_counts) <= _RARE
    return np.asarray(rare & (rare.sum() > _LONG_TAIL))


def _links_from(items: Offsets, left: Side, right: Side, most: int) -> Sparse:
    """The other items' rows are empty."""
    width = right.matrix.width
    if len(items) == 0:
        return sparse.empty(width, width)
    links = top_products(Product(left.take(items), right, Formula(), items.astype(np.int32)), most)
    lengths = np.zeros(width, np.int64)
    lengths[items] = links.lengths()
    return links._replace(starts=sparse.starts_of(lengths))


def most_links(user_counts: Offsets, tables: int) -> int:
    """At most how many links this many tables hold."""
    items, rare = len(user_counts), int(np.count_nonzero(user_counts <= _RARE))
    tables_of_rare = tables if rare <= _LONG_TAIL else tables // 2 + 1  # some leave a long tail out
    return (
        tables * (items - rare) * min(_links_each(items - rare), items)
        + tables_of_rare * rare * _LINKS_OF_RARE
    )


def strongest_links(links: Sparse, most: int | Offsets) -> Sparse:
    """The start of each row."""
    lengths = np.minimum(links.lengths(), most)
    starts = sparse.starts_of(lengths)
    entries = np.arange(starts[-1]) + (links.starts[:-1] - starts[:-1]).repeat(lengths)
    return Sparse(starts, links.columns[entries], links.values[entries], links.width)


def strongest_to_each(links: Sparse, most: int) -> Mask:
    """Marks the strongest entries of each column."""
    by_strength = np.argsort(-links.values)
    starts, order = sparse.group(links.columns[by_strength], links.width)
    kept = np.empty(len(order), bool)
    kept[by_strength[order]] = np.arange(len(order)) - starts[:-1].repeat(np.diff(starts)) < most
    return kept


def user_sides(training: Training) -> SampledSides:
    return sides_of(training, training.chosen, training.user_hashes)


def _user_counts(training: Training) -> Offsets:
    return training.cells.column_counts()


SIGNALS = [
    # It never weighs 0, so that a list stays personal even where held-out choices say little.
    Signal("cosine", Kind.SIMILAR_ITEM, cosine, attrgetter("whole"), least=0.01),
    Signal("conditional", Kind.SIMILAR_ITEM, conditional, attrgetter("whole")),
    Signal("cosine, recent", Kind.SIMILAR_ITEM, cosine, attrgetter("recent"), TIMED_AIMS, least=0.01),
    Signal("conditional, recent", Kind.SIMILAR_ITEM, conditional, attrgetter("recent"), TIMED_AIMS),
    # It may weigh less than 0: where order matters, what merely goes with the latest item is not next.
    Signal(
        "cosine, latest",
        Kind.SIMILAR_ITEM,
        cosine_if_ample,
        attrgetter("latest"),
        ("next",),
        (0.03, 0.03),
        least=-1,
    ),
]

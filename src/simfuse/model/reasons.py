"""Why an item has its place: the rows that sum to an answer, and the one row that a list shows as its reason."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from simfuse.arrays.sparse import empty
from simfuse.arrays.top_lists import Eligible
from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.methods.base import Target
from simfuse.methods.results import Kind, Source, Trace
from simfuse.model.lists import borrowing, repeat_lists
from simfuse.model.lists.list_options import ListKind, OptionError, RankBy
from simfuse.model.lists.listable_items import ListableItems
from simfuse.model.lists.listed import Listed
from simfuse.model.scorer import Scorer
from simfuse.model.sentences import Wording
from simfuse.runtime.executor import blocks_of
from simfuse.runtime.jit import Mask, Positions

_PAIRS_AT_ONCE = 250  # a pair can have thousands of rows
_LEAST_LIFT = 1.01  # an item that everyone has gives exactly 1
_PRAISE = 0.6  # a rating speaks for an item from this far up the scale: 4 of 5, but not 3

_NEEDS_LIFT = np.zeros(len(Kind), bool)
_NEEDS_LIFT[[Kind.SIMILAR_ITEM, Kind.JOINT]] = True
# A reason from the person's own history or neighbours beats one about everybody. The rest are no reasons.
_TIERS = np.zeros(len(Kind), np.int8)
_TIERS[[Kind.SIMILAR_ITEM, Kind.JOINT, Kind.FOLLOWS, Kind.REPEAT, Kind.SIMILAR_USER, Kind.SIMILAR_BOTH]] = 3
_TIERS[[Kind.ITEM_BIAS, Kind.POPULAR, Kind.TRENDING]] = 2
_TIERS[Kind.MODEL] = 1

_KIND_OF_SOURCE = np.full(len(Source), Kind.POPULAR, np.uint8)
_KIND_OF_SOURCE[[Source.TRENDING, Source.NEW_ITEM]] = Kind.TRENDING, Kind.BORROWED


class Explained(NamedTuple):
    trace: Trace
    sentences: list[str]
    reason: int | None = None  # of a score: the row that a list puts into words,
    why: str | None = None  # and those words


def explain(
    scorer: Scorer,
    table: ListableItems,
    histories: Histories,
    item: int,
    of: Target,
    kind: ListKind,
    unnamed: Collection[int],
) -> Explained:
    """One person's predicted rating of the item, or the score that it has in their list of this kind."""
    wording = Wording(table, histories, unnamed)
    if of == "prediction" and kind == "new":
        trace = account(scorer, histories, item if item < table.trained else -1, of)
        return Explained(trace, wording.explanation(trace, item))
    trace, source = _account_in_list(scorer, table, histories, item, kind)
    entry = Listed.of([1], np.array([item]), np.zeros(1), source)
    reason = list_reasons(scorer, table.ratings, histories, entry, kind)
    alike = trace.kind == reason.kind[0]
    same = alike & (trace.item == reason.item[0]) & (trace.user == reason.user[0])
    if source == Source.NEW_ITEM:
        same = trace.item == table.closest_lenders[item - table.trained]
    if not alike.any():  # such as "many people chose it", from a method that gives popularity no weight
        trace = Trace.join([trace, reason._replace(contribution=np.zeros(1))])
        same = np.append(alike, True)
    row = int(np.argmax(same if same.any() else alike))
    (why,) = wording.reasons(entry._replace(reasons=reason))
    return Explained(trace, wording.explanation(trace, item), row, why)


def account(scorer: Scorer, histories: Histories, item: int, of: Target) -> Trace:
    """The rows for one history and one item: the baseline first, then the largest contributions."""
    pair, items = np.zeros(1, np.int32), np.array([item], np.int32)
    trace = scorer.trace(histories, pair, items, of)
    filling = _KIND_OF_SOURCE[scorer.filling(histories.aim).source]
    if of == "score" and len(trace.pair) == 0:
        return Trace.of(pair, filling, _filling_score(scorer, histories, item), item=item)
    if of == "prediction":
        answer = scorer.estimate(histories, pair, items).value[0]
        if len(trace.pair) == 0:
            return Trace.of(pair, Kind.BASELINE if histories.explicit else filling, answer)
        excess = trace.contribution.sum() - answer
        if histories.explicit and answer in (scorer.summary.low, scorer.summary.high) and abs(excess) > 1e-9:
            trace = Trace.join([trace, Trace.of(pair, Kind.CLIP, -excess)])
    opening = trace.kind <= Kind.ITEM_BIAS
    closing = np.isin(trace.kind, [Kind.SHRINKAGE, Kind.CLIP, Kind.LIKING])
    size = np.where(opening | closing, trace.kind, -np.abs(trace.contribution))
    return trace.where(np.lexsort((trace.item, trace.user, size, closing, ~opening)))


def _filling_score(scorer: Scorer, histories: Histories, item: int) -> float:
    if item < 0:
        return 0.0
    width, seen = histories.cells.width, histories.seen
    banned = empty(1, width) if item in seen.columns else seen
    lists = scorer.lists(histories, Eligible(np.ones(width, bool), banned), width)
    filled = lists.filled()
    return float(lists.scores[filled][lists.items[filled] == item][0])


def _account_in_list(
    scorer: Scorer, table: ListableItems, histories: Histories, item: int, kind: ListKind
) -> tuple[Trace, Source]:
    pair = np.zeros(1, np.int32)
    if kind == "again":
        (cell,) = np.nonzero(histories.cells.columns == item)
        if len(cell) == 0:
            raise OptionError("kind", "is again, but they have not had this item, so it has no score there.")
        if not repeat_lists.learns_repeats(scorer, histories):
            amounts, _ = repeat_lists.had_before(histories.interactions)
            return Trace.of(pair, Kind.REPEAT, amounts[cell], item=item), Source.MODEL
    if item >= table.trained:
        if kind == "new" and table.closest_lenders[item - table.trained] >= 0:
            return borrowing.borrowed_trace(scorer, histories, table.lenders_of(item)), Source.NEW_ITEM
        item = -1
    if kind == "trending":
        shares, _, source = scorer.trending()
        return Trace.of(pair, _KIND_OF_SOURCE[source], shares[item] if item >= 0 else 0.0, item=item), source
    sources = scorer.scores(histories, pair, np.array([item], np.int32)).source
    assert sources is not None
    return account(scorer, histories, item, "score"), Source(sources[0])


def list_reasons(
    scorer: Scorer,
    ratings: Ratings,
    histories: Histories,
    listed: Listed,
    kind: ListKind,
    rank_by: RankBy = "score",
) -> Trace:
    """For each entry, the row that speaks most for it."""
    rows, items = listed.rows(), listed.items
    if kind == "again":
        return Trace.of(np.arange(len(items)), Kind.REPEAT, 0.0, item=items)
    (ranked,) = (listed.sources == Source.MODEL).nonzero()
    quick = None
    if rank_by == "score" and len(ranked):
        quick = scorer.method.strongest(scorer.learned, histories, rows[ranked], items[ranked])
    if quick is not None and len(ranked) == len(items) and _is_praise(scorer, quick).all():
        return quick  # the usual request
    reasons = Trace.of(np.arange(len(items)), _KIND_OF_SOURCE[listed.sources], 0.0, item=items)
    if quick is not None:
        fair = _is_praise(scorer, quick)
        _put(reasons, ranked, quick.where(fair))
        ranked = ranked[~fair]
    of: Target = "score" if rank_by == "score" else "prediction"
    for block in blocks_of(len(ranked), _PAIRS_AT_ONCE):
        entries = ranked[block]
        trace = scorer.trace(histories, rows[entries], items[entries], of)
        _put(reasons, entries, _strongest_rows(scorer, ratings, trace, items[entries]))
    return reasons


def _strongest_rows(scorer: Scorer, ratings: Ratings, trace: Trace, items: Positions) -> Trace:
    """Each pair's largest row of the best tier, if it has one that may be a reason."""
    trace = trace.where((trace.contribution > 0) & (_TIERS[trace.kind] > 0) & _is_praise(scorer, trace))
    trace = trace.where(np.lexsort((-trace.contribution, -_TIERS[trace.kind], trace.pair)))
    # Lift takes time to find, so a pair's other rows are checked only if its first has none.
    firsts = _first_rows(trace)
    lifting = _has_lift(scorer, ratings, firsts, items)
    others = trace.where(np.isin(trace.pair, firsts.pair[~lifting]))
    others = others.where(_has_lift(scorer, ratings, others, items))
    return Trace.join([firsts.where(lifting), _first_rows(others)])


def _first_rows(trace: Trace) -> Trace:
    return trace.where(np.flatnonzero(np.diff(trace.pair, prepend=-1)))


def _is_praise(scorer: Scorer, trace: Trace) -> Mask:
    """Whether each row cites a high rating, or none."""
    return ~(trace.rating < scorer.rating_at(_PRAISE))


def _has_lift(scorer: Scorer, ratings: Ratings, trace: Trace, items: Positions) -> Mask:
    """Whether those who have a row's item have the listed item more often than everyone does."""
    lifting = ~_NEEDS_LIFT[trace.kind]
    (checked,) = (~lifting).nonzero()
    if len(checked):
        credited, listed = trace.item[checked], items[trace.pair[checked]]
        both = scorer.item_space(ratings).index.overlaps(credited, listed)
        shares = scorer.summary.popularity
        lifting[checked] = both > _LEAST_LIFT * shares[credited] * shares[listed] * len(ratings.users)
    return lifting


def _put(reasons: Trace, entries: Positions, found: Trace) -> None:
    explained = entries[found.pair]
    for name in Trace._fields[1:]:
        getattr(reasons, name)[explained] = getattr(found, name)

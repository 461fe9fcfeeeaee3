"""One answer explained: its rows, each in words, and which of them a list gives as its reason."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from simfuse.data.interactions import Histories
from simfuse.methods.results import Kind, Source, Trace
from simfuse.model import reasons
from simfuse.model.lists import pools
from simfuse.model.lists.list_options import ListKind, OptionError
from simfuse.model.lists.listable_items import ListableItems
from simfuse.model.lists.listed import Listed
from simfuse.model.scorer import Scorer
from simfuse.model.sentences import Wording


class Explained(NamedTuple):
    trace: Trace
    sentences: list[str]
    reason: int | None = None  # of a score: the row that a list puts into words,
    why: str | None = None  # and those words


def explain_prediction(
    scorer: Scorer, table: ListableItems, histories: Histories, item: int, unnamed: Collection[int] = ()
) -> Explained:
    trace = reasons.account(scorer, histories, item if item < table.trained else -1, "prediction")
    return Explained(trace, Wording(table, histories, unnamed).explanation(trace, item))


def explain_score(
    scorer: Scorer,
    table: ListableItems,
    histories: Histories,
    item: int,
    kind: ListKind,
    unnamed: Collection[int] = (),
) -> Explained:
    """The score that the item has in this person's list of this kind."""
    trace, source = _score_rows(scorer, table, histories, item, kind)
    wording = Wording(table, histories, unnamed)
    entry = Listed.of(np.ones(1, np.int64), np.array([item]), np.zeros(1), source)
    reason = reasons.list_reasons(scorer, table.ratings, histories, entry, kind)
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


def _score_rows(
    scorer: Scorer, table: ListableItems, histories: Histories, item: int, kind: ListKind
) -> tuple[Trace, Source]:
    pair = np.zeros(1, np.int32)
    if kind == "again":
        (cell,) = np.nonzero(histories.cells.columns == item)
        if len(cell) == 0:
            raise OptionError("kind", "is again, but they have not had this item, so it has no score there.")
        if not pools.learns_repeats(scorer, histories):
            amounts, _ = pools.had_before(histories.interactions)
            return Trace.of(pair, Kind.REPEAT, amounts[cell], item=item), Source.MODEL
    if item >= table.trained:
        if kind == "new" and table.closest_lenders[item - table.trained] >= 0:
            lenders = table.new.lenders.take(np.array([item - table.trained]))
            return reasons.borrowed_account(scorer, histories, lenders), Source.NEW_ITEM
        item = -1
    if kind == "trending":
        source, share = (
            pools.trending_source(scorer.summary),
            scorer.summary.trending[item] if item >= 0 else 0.0,
        )
        return Trace.of(pair, reasons.KIND_OF_SOURCE[source], share, item=item), source
    sources = scorer.scores(histories, pair, np.array([item], np.int32)).source
    assert sources is not None
    return reasons.account(scorer, histories, item, "score"), Source(sources[0])

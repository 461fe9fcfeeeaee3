"""The lists that an evaluation scores: those that users would get, unless ids alone would decide them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from simfuse.arrays.top_lists import Eligible, Lists
from simfuse.data.interactions import Histories
from simfuse.evaluation.fold import Fold, Targets
from simfuse.evaluation.scorecard import RankedTargets
from simfuse.methods.base import Learned, Method
from simfuse.methods.neighbours.neighbour_method import NeighbourMethod
from simfuse.methods.results import Source
from simfuse.model.lists.list_options import ListOptions
from simfuse.model.lists.listed import Listed
from simfuse.model.lists.route import ListJob, make_lists, stream_lists
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import blocks_of, map_blocks
from simfuse.runtime.memory import require_memory

_BYTES_PER_PLACE = 60
_DEEPER = 16  # how much further each search for the end of a tie looks


@dataclass(frozen=True)
class _AlreadyRanked(Method):
    """Hands the route a ranking that was made together with other variants'."""

    def rank(self, learned: Learned, histories: Histories, eligible: Eligible, n: int) -> Lists:
        lists: Lists = learned["lists"]
        return lists


def ranked_targets(scorer: Scorer, fold: Fold, targets: Targets) -> RankedTargets | None:
    """One model's lists, if anyone gets one."""
    if len(targets.users) == 0:
        return None
    job = _job(scorer, fold, targets)
    return _ranked(job, Listed.join([listed for _, listed in stream_lists(job)]), fold, targets)


def variant_targets(scorer: Scorer, variants: Sequence[Method], fold: Fold) -> list[RankedTargets]:
    """Lists of new items from each of several methods that differ only in their `query_settings`."""
    job = _job(scorer, fold, fold.new, len(variants))
    blocks = blocks_of(len(job.histories), scorer.method.lists_per_block)
    by_variant = zip(*map_blocks(_list_variants, (job, variants), blocks, "Making lists"), strict=True)
    return [
        _ranked(job._replace(scorer=replace(scorer, method=variant)), Listed.join(parts), fold, fold.new)
        for variant, parts in zip(variants, by_variant, strict=True)
    ]


def _job(scorer: Scorer, fold: Fold, targets: Targets, variants: int = 1) -> ListJob:
    """For lists of twice the length, which shows whether a tie runs on past the last place."""
    train, test = fold.holdout.train, fold.test
    depth = min(2 * test.n, len(train.items))
    require_memory(len(targets.users) * depth * variants * _BYTES_PER_PLACE, f"Scoring lists of {test.n:,}")
    aim = test.aim if scorer.method.answers_aims else "any"
    histories = replace(fold.holdout.histories.take(targets.users), aim=aim)
    options = ListOptions(n=depth, include_seen=targets.include_seen, variety=test.variety)
    return ListJob.over_all_items(scorer, train, histories, options)


def _list_variants(shared: tuple[ListJob, Sequence[Method]], rows: slice) -> list[Listed]:
    job, variants = shared
    method, learned = job.scorer.method, job.scorer.learned
    if len(variants) == 1 or not isinstance(method, NeighbourMethod):
        return [make_lists(job, rows)]
    asked = job.histories.take(rows), job.eligible.take(rows), job.cut.stop
    rankings = method.rank_variants(variants, learned, *asked)  # type: ignore[arg-type]
    scorers = (replace(job.scorer, method=_AlreadyRanked(), learned={"lists": one}) for one in rankings)
    return [make_lists(job._replace(scorer=scorer), rows) for scorer in scorers]


def _ranked(job: ListJob, listed: Listed, fold: Fold, targets: Targets) -> RankedTargets:
    n = min(fold.test.n, job.cut.stop)
    lists, filled = np.full((len(targets.users), n), -1, np.int32), np.zeros((len(targets.users), n), bool)
    top = listed.between(0, n)
    lists[top.rows(), top.places()], filled[top.rows(), top.places()] = top.items, top.sources != Source.MODEL
    if not job.cut.variety:  # which sets an order of its own
        for row in _widely_tied(listed, n):
            drawn = _with_random_ties(job, row, n, fold.test.seed)
            lists[row, : len(drawn.items)] = drawn.items
            filled[row, : len(drawn.items)] = drawn.sources != Source.MODEL
    return RankedTargets(lists, fold.ranks(lists, targets), int(filled.sum()))


def _widely_tied(listed: Listed, n: int) -> list[int]:
    """The rows where one score runs through a whole list, or from its last place to twice as far."""
    rows = np.flatnonzero(listed.lengths() > 1)
    first, lengths, scores = listed.starts[rows], listed.lengths()[rows], listed.scores
    last_place = first + np.minimum(lengths, n) - 1
    past_the_end = (lengths > n) & (scores[last_place] == scores[first + lengths - 1])
    throughout = scores[first] == scores[np.maximum(last_place, first + 1)]
    tied: list[int] = rows[past_the_end | throughout].tolist()
    return tied


def _with_random_ties(job: ListJob, row: int, n: int, seed: int) -> Listed:
    """Ids often follow age or popularity, which a model must earn, so they may not settle a tie."""
    depth, width = n, len(job.eligible.allowed)
    while True:
        depth = min(depth * _DEEPER, width)
        pool = make_lists(job._replace(cut=job.cut._replace(stop=depth)), slice(row, row + 1))
        if len(pool.items) < depth or depth == width or pool.scores[n - 1] != pool.scores[-1]:
            break
    tie_breaks = np.random.default_rng([seed, row]).random(len(pool.items))
    return pool.one_list(np.lexsort((tie_breaks, -pool.scores))[:n])

"""The lists that an evaluation scores: those that users would get, unless ids alone would decide them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from simfuse.arrays.top_lists import Eligible, Lists
from simfuse.data.interactions import Histories
from simfuse.evaluation.fold import Fold, RankedTargets, Targets
from simfuse.methods.base import Learned, Method
from simfuse.methods.neighbours.neighbour_method import NeighbourMethod
from simfuse.methods.results import Source
from simfuse.model.lists.list_options import ListOptions
from simfuse.model.lists.listed import Listed
from simfuse.model.lists.route import ListJob, blocks_of_lists, make_lists
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import map_blocks
from simfuse.runtime.memory import require_memory

_BYTES_PER_PLACE = 60
_DEEPER = 16  # how much further each search for the end of a tie looks


@dataclass(frozen=True)
class _AlreadyRanked(Method):
    """Hands the route a ranking that was made together with other variants'."""

    def rank(self, learned: Learned, histories: Histories, eligible: Eligible, n: int) -> Lists:
        lists: Lists = learned["lists"]
        return lists


def ranked_targets(
    scorer: Scorer, variants: Sequence[Method], fold: Fold, targets: Targets
) -> list[RankedTargets]:
    """The lists of the scorer's method, or of several that differ from it only in their `query_settings`."""
    train, test = fold.holdout.train, fold.test
    depth = min(2 * test.n, len(train.items))  # which shows whether a tie runs on past the last place
    places = len(targets.users) * depth * len(variants)
    require_memory(places * _BYTES_PER_PLACE, f"Scoring lists of {test.n:,}")
    aim = test.aim if scorer.method.answers_aims else "any"
    histories = replace(fold.holdout.histories.take(targets.users), aim=aim)
    options = ListOptions(n=depth, include_seen=targets.include_seen, variety=test.variety)
    job = ListJob.over_all_items(scorer, train, histories, options)
    blocks = map_blocks(_list_variants, (job, variants), blocks_of_lists(job), "Making lists")
    return [
        _ranked(job._replace(scorer=replace(scorer, method=variant)), Listed.join(parts), fold, targets)
        for variant, parts in zip(variants, zip(*blocks, strict=True), strict=True)
    ]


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
    top = listed.between(0, n)
    if not job.cut.variety:  # which sets an order of its own
        for row in _widely_tied(listed, n):
            drawn, entries = _with_random_ties(job, row, n, fold.test.seed), slice(*top.starts[row : row + 2])
            top.items[entries], top.sources[entries] = drawn.items, drawn.sources
    ranked = fold.ranked(targets, top.rows(), top.places(), top.items, fold.test_positions[top.items])
    return ranked._replace(fallbacks=int((top.sources != Source.MODEL).sum()))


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

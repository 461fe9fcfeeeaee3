"""Judges two-sided lists on held-out answers, beside one-sided ranking."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from simfuse.data.options import flag
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError
from simfuse.evaluation.result import Result
from simfuse.matching.entries import Entries, read_answers
from simfuse.matching.groups import LEFT_OUT
from simfuse.matching.matcher import CANDIDATES, Matcher
from simfuse.matching.scale import Scale, answers_in
from simfuse.measures.metrics import auc, gini
from simfuse.measures.splits import at_random
from simfuse.methods import registry, settings
from simfuse.methods.base import Method
from simfuse.runtime.jit import Mask

# Each way to order a list: its options, and the column whose AUC stands for it.
_RANKINGS: dict[str, tuple[dict[str, Any], str | None]] = {
    "reciprocal": ({}, "score"),
    "balanced": ({"balance": True}, None),
    "one-sided": ({"rank_by": "forward"}, "forward"),
}
_PAIR = ["user", "item"]


def evaluate_matches(
    data: Any,
    models: Mapping[str, str | Method] | None = None,
    *,
    test: Any = None,
    n: int = 10,
    seed: int = 0,
    test_share: float = 0.2,
    candidates: int = CANDIDATES,
    **options: Any,
) -> Result:
    """A row for each model and ranking. The options are those of `Matcher.fit`.

    `auc` is for a mutual yes among the test pairs. `matches` counts the mutual ones in which a list of n offers
    one to the other, and `recall` is their share. `gini` is 0 when everyone is offered equally often.
    """
    for name in options.keys() & {"split", "folds", "cutoff", "given"}:
        if options.pop(name) != "random":
            raise SimfuseError(f"Matches are judged on a random split or on --test: leave out {flag(name)}.")
    entries = Entries.read(data, **options).aligned()
    if test is None:
        share = settings.checked("test_share", test_share, settings.Share)
        training, tested = _split(entries, share, settings.checked("seed", seed, settings.Size))
        how = f"a random {share:.0%} of the pairs, both directions together"
    elif entries.reverse is not None:
        raise SimfuseError("One test file cannot hold both sides' answers: with --reverse, leave out --test.")
    else:
        like = vars(entries.answers.options) | {"feedback": entries.answers.feedback, "items": None}
        like |= {"rating_col": None, "feedback": None} if options.get("rank_col") else {}
        training, tested = entries, read_answers(test, options.get("rank_col"), like)
        how = "the test file"
    pairs = _labelled(entries, tested, test is not None)
    matchers = {
        name: Matcher(model, candidates=candidates)
        for name, model in (models or {registry.DEFAULT: registry.DEFAULT}).items()
    }
    rows = [
        {"model": name} | row
        for name, matcher in matchers.items()
        for row in _judged(matcher.fit(training), pairs, n)
    ]
    note = f"Tested on {how}: {len(pairs):,} answers, of which {pairs['mutual'].sum():,} are in a mutual yes."
    return Result(pl.DataFrame(rows, schema_overrides={"auc": pl.Float64}), [*entries.notes, note])


def _split(entries: Entries, share: float, seed: int) -> tuple[Entries, Ratings]:
    answers, reverse = entries.answers, entries.reverse
    if reverse is None:
        held = at_random(answers, share, seed, mutual=True)
    else:
        ours, theirs = answers.interactions.events, reverse.interactions.events
        firsts, seconds = np.append(ours.rows(), theirs.columns), np.append(ours.columns, theirs.rows())
        pairs, numbers = np.unique(firsts.astype(np.int64) * ours.width + seconds, return_inverse=True)
        drawn = np.random.default_rng(seed).permutation(len(pairs))[numbers] < share * len(pairs)
        held, reverse = drawn[: len(ours.columns)], _only(reverse, ~drawn[len(ours.columns) :])
    if held.all() or not held.any():
        raise SimfuseError("This split leaves one side of it empty: use more data or another --test-share.")
    return replace(entries, answers=_only(answers, ~held), reverse=reverse), _only(answers, held)


def _only(ratings: Ratings, events: Mask) -> Ratings:
    return replace(ratings, interactions=ratings.interactions.where(events))


def _said(ratings: Ratings, scale: Scale) -> pl.DataFrame:
    answers = answers_in(ratings.interactions)
    answers = answers.where(~np.isnan(answers.values))
    ends = {"user": ratings.users.take(answers.rows()), "item": ratings.items.take(answers.columns)}
    return pl.DataFrame(ends).cast(pl.String).with_columns(yes=answers.values > scale.middle)


def _labelled(entries: Entries, tested: Ratings, separate: bool) -> pl.DataFrame:
    """The test pairs, and whether each is a yes that is returned anywhere in the data."""
    pairs = _said(tested, Scale.of(entries.answers))
    theirs = entries.answers if entries.reverse is None else entries.reverse
    replies = _said(theirs, Scale.of(theirs))
    replies = pl.concat([replies, pairs]).unique(_PAIR, keep="last") if separate else replies
    replies = replies.select(user="item", item="user", returned="yes")
    pairs = pairs.join(replies, on=_PAIR, how="left", maintain_order="left")
    pairs = pairs.select(*_PAIR, mutual=pl.col("yes") & pl.col("returned").fill_null(False))
    if not pairs["mutual"].any():
        raise SimfuseError("No test pair is a mutual yes: test on more pairs, with both people's answers.")
    return pairs


def _judged(matcher: Matcher, pairs: pl.DataFrame, n: int) -> list[dict[str, Any]]:
    def distinct(frame: pl.DataFrame) -> int:
        unordered = [pl.min_horizontal(_PAIR).alias("a"), pl.max_horizontal(_PAIR).alias("b")]
        return frame.select(unordered if matcher.sides.shared else _PAIR).n_unique()

    scored, mutual = matcher.score(pairs.select(_PAIR)), pairs.filter("mutual")
    people, rows = matcher.ratings.items, []
    for ranking, (options, column) in _RANKINGS.items():
        lists = matcher.match_all(n, **options)
        found = distinct(mutual.join(lists.select(_PAIR).cast(pl.String), on=_PAIR))
        exposure = np.bincount(people.locate(lists["item"]), minlength=len(people))
        area = auc(scored[column].to_numpy(), pairs["mutual"].to_numpy()) if column else np.nan
        rows.append(
            {
                "ranking": ranking,
                "auc": None if np.isnan(area) else area,
                "matches": found,
                "recall": found / distinct(mutual),
                "gini": gini(exposure[matcher.sides.others.pool != LEFT_OUT]),
            }
        )
    return rows

"""Judges two-sided lists on held-out answers, beside one-sided ranking."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, option
from simfuse.evaluation import verdict
from simfuse.evaluation.report import Evaluation
from simfuse.evaluation.split_plan import SplitPlan
from simfuse.matching.entries import Entries, read_answers
from simfuse.matching.groups import LEFT_OUT
from simfuse.matching.matcher import CANDIDATES, Matcher
from simfuse.matching.scale import Scale, answers_in
from simfuse.measures.metrics import auc, gini
from simfuse.measures.splits import draws, pair_keys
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
    data: Any, methods: dict[str, Method], n: int, chosen: dict[str, Any], fitting: dict[str, Any]
) -> Evaluation:
    """A row for each model and ranking. `chosen` are the options of `evaluate`, and `fitting` of `Matcher.fit`.

    `auc` is for a mutual yes among the test pairs. `matches` counts the mutual ones in which a list of n offers
    one to the other, and `recall` is their share. `gini` is 0 when everyone is offered equally often.
    """
    used = {"test", "test_share", "seed", *(["split"] if chosen.get("split") == "random" else [])}
    if unused := [name for name, value in chosen.items() if value is not None and name not in used]:
        raise SimfuseError(f"{option(unused[0])} plays no part with {option('task', 'match')}: leave it out.")
    candidates = fitting.pop("candidates", CANDIDATES)
    entries = Entries.read(data, **fitting).aligned()
    plan = SplitPlan(entries.answers, **{name: chosen[name] for name in used & chosen.keys()})
    if plan.test is None:
        training, tested = split_pairs(entries, plan.test_share, plan.seed)
        how = f"a random {plan.test_share:.0%} of the pairs, both directions together"
    elif entries.reverse is not None:
        raise SimfuseError(
            f"One test file cannot hold both sides' answers: with {option('reverse')}, leave out {option('test')}."
        )
    else:
        like = vars(entries.answers.options) | {"feedback": entries.answers.feedback, "items": None}
        like |= {"rating_col": None, "feedback": None} if fitting.get("rank_col") else {}
        training, tested = entries, read_answers(plan.test, fitting.get("rank_col"), like)
        how = "the test file"
    pairs = _labelled(entries, tested, separate=plan.test is not None)
    rows, offered = [], {}
    for name, method in methods.items():
        matcher = Matcher(method, candidates=candidates).fit(training)
        for ranking in _RANKINGS:
            label = f"{ranking} ranking" + (f" by {name}" if len(methods) > 1 else "")
            measures, offered[label] = _judged(matcher, ranking, pairs, n)
            rows.append({"model": name, "ranking": ranking} | measures)
    note = f"Tested on {how}: {len(pairs):,} answers, of which {pairs['mutual'].sum():,} are in a mutual yes."
    result = Evaluation(pl.DataFrame(rows, schema_overrides={"auc": pl.Float64}), [*entries.notes, note])
    result.gaps = verdict.gaps("recall", offered, plan.seed)
    one_sided = [label for label in offered if label.startswith("one-sided")]
    fairest = int(np.argmin(result["gini"].to_numpy()))
    result.verdict = [
        f"Matches: {verdict.winner(result.gaps, f'highest recall@{n}', one_sided)}",
        f"Exposure: {list(offered)[fairest]} is the most even, with a Gini index of {result['gini'][fairest]:.2f}.",
    ]
    return result


def split_pairs(entries: Entries, share: float, seed: int) -> tuple[Entries, Ratings]:
    """The training entries and the test answers, from aligned entries. A → B and B → A fall on one side."""
    answers, reverse = entries.answers, entries.reverse
    ours = answers.interactions.events
    if reverse is None:
        lower, higher = np.sort([ours.rows(), ours.columns], axis=0)
        held = draws(np.unique(pair_keys(lower, higher, ours.width), return_inverse=True)[1], seed) < share
    else:
        theirs = reverse.interactions.events
        firsts, seconds = np.append(ours.rows(), theirs.columns), np.append(ours.columns, theirs.rows())
        pairs, numbers = np.unique(pair_keys(firsts, seconds, ours.width), return_inverse=True)
        drawn = np.random.default_rng(seed).permutation(len(pairs))[numbers] < share * len(pairs)
        held, reverse = drawn[: len(ours.columns)], _only(reverse, ~drawn[len(ours.columns) :])
    if held.all() or not held.any():
        raise SimfuseError(
            f"This split leaves one side empty: use more data or another {option('test_share')}."
        )
    return replace(entries, answers=_only(answers, ~held), reverse=reverse), _only(answers, held)


def _only(ratings: Ratings, events: Mask) -> Ratings:
    return replace(ratings, interactions=ratings.interactions.where(events))


def _yes_or_no(ratings: Ratings, scale: Scale) -> pl.DataFrame:
    answers = answers_in(ratings.interactions)
    answers = answers.where(~np.isnan(answers.values))
    ends = {"user": ratings.users.take(answers.rows()), "item": ratings.items.take(answers.columns)}
    return pl.DataFrame(ends).cast(pl.String).with_columns(yes=answers.values > scale.middle)


def _labelled(entries: Entries, tested: Ratings, separate: bool) -> pl.DataFrame:
    """The test pairs, and whether each is a yes that is returned anywhere in the data."""
    pairs = _yes_or_no(tested, Scale.of(entries.answers))
    theirs = entries.answers if entries.reverse is None else entries.reverse
    replies = _yes_or_no(theirs, Scale.of(theirs))
    replies = pl.concat([replies, pairs]).unique(_PAIR, keep="last") if separate else replies
    replies = replies.select(user="item", item="user", returned="yes")
    pairs = pairs.join(replies, on=_PAIR, how="left", maintain_order="left")
    pairs = pairs.select(*_PAIR, mutual=pl.col("yes") & pl.col("returned").fill_null(False))
    if not pairs["mutual"].any():
        raise SimfuseError("No test pair is a mutual yes: test on more pairs, with both people's answers.")
    return pairs


def _judged(
    matcher: Matcher, ranking: str, pairs: pl.DataFrame, n: int
) -> tuple[dict[str, Any], pl.DataFrame]:
    """One ranking's measures, and for each mutual test pair a `score` that says whether it was offered."""
    options, column = _RANKINGS[ranking]
    lists, people = matcher.match_all(n, **options), matcher.ratings.items
    listed = lists.select(_PAIR).cast(pl.String).with_columns(score=True)
    offered = pairs.filter("mutual").join(listed, on=_PAIR, how="left")
    if matcher.sides.shared:  # A → B and B → A are one match
        offered = offered.with_columns(user=pl.min_horizontal(_PAIR), item=pl.max_horizontal(_PAIR))
    offered = offered.group_by(_PAIR).agg(pl.any("score")).sort(_PAIR)
    area = np.nan
    if column:
        area = auc(matcher.score(pairs.select(_PAIR))[column].to_numpy(), pairs["mutual"].to_numpy())
    exposure = np.bincount(people.locate(lists["item"]), minlength=len(people))
    measures = {
        "auc": None if np.isnan(area) else area,
        "matches": offered["score"].sum(),
        "recall": offered["score"].mean(),
        "gini": gini(exposure[matcher.sides.others.pool != LEFT_OUT]),
    }
    return measures, offered

"""One fold's questions, and the marking of answers to them. Every model sits the same exam."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError
from simfuse.evaluation.listing import Listing, make_lists
from simfuse.measures.metrics import list_metrics
from simfuse.measures.splits import Holdout
from simfuse.methods.base import Method
from simfuse.methods.settings import Count, Size, checked
from simfuse.model.scorer import Scorer
from simfuse.runtime.jit import Floats, Mask, Offsets, Positions

LIST_USERS = 2000


@dataclass(frozen=True)
class Rules:
    n: int
    relevant: float | None  # the lowest rating that is relevant; by default, from the training data
    list_users: int  # at most this many users get a list; 0 means all
    seed: int

    @classmethod
    def of(cls, ratings: Ratings, n: Any, relevant: Any, list_users: Any, seed: int) -> "Rules":
        if relevant is not None:
            if not ratings.explicit:
                raise SimfuseError("Every held-out click is relevant: leave out --relevant.")
            relevant, top = checked("--relevant", relevant, float), ratings.rated.values.max()
            if np.float32(relevant) > top:
                raise SimfuseError(f"No rating reaches --relevant {relevant:g}: the highest is {top:g}.")
        return cls(checked("-n", n, Count), relevant, checked("--list-users", list_users, Size), seed)


class Wanted(NamedTuple):
    """Who gets a list, and the test pairs that it should hold."""

    askers: Positions  # rows of the holdout's histories
    pairs: Offsets  # into the holdout's pairs
    rows: Offsets  # each pair's place in `askers`
    repeats: bool  # whether the users have these items already, so that lists include what they have seen
    candidates: int  # how many users there were to sample from


@dataclass(frozen=True, eq=False)
class Exam:
    holdout: Holdout
    rules: Rules

    @cached_property
    def threshold(self) -> float:
        """Unless it is set, the lowest training rating that reaches the training mean."""
        if self.rules.relevant is not None:
            return self.rules.relevant
        values = self.holdout.train.rated.values
        return float(str(values[values >= np.float32(values.mean(dtype=np.float64))].min()))

    @cached_property
    def seen(self) -> Mask:
        """The test pairs whose user has the item already."""
        holdout, cells = self.holdout, self.holdout.histories.cells
        keys = pair_keys(holdout.rows, holdout.items, cells.width)
        return np.isin(keys, pair_keys(cells.rows(), cells.columns, cells.width))

    @cached_property
    def cold(self) -> Mask:
        """The test pairs whose user or item is unknown."""
        return ~np.logical_and(self.holdout.history_lengths, self.holdout.item_counts)

    @cached_property
    def new(self) -> Wanted:
        good = self.holdout.values >= np.float32(self.threshold) if self.holdout.train.explicit else True
        return self._wanted(good & ~self.seen, repeats=False)

    @cached_property
    def repeats(self) -> Wanted:
        return self._wanted(self.seen & (not self.holdout.train.explicit), repeats=True)

    def lists(self, scorer: Scorer, variants: Sequence[Method], wanted: Wanted) -> list[Listing]:
        histories = self.holdout.histories.take(wanted.askers)
        return make_lists(scorer, variants, histories, self.rules.n, wanted.repeats, self.rules.seed)

    def ranks(self, listing: Listing, wanted: Wanted) -> Offsets:
        """Where each wanted pair is in its user's list, from 1, or 0 if it is not there."""
        width, items = len(self.holdout.train.items), self.holdout.items[wanted.pairs]
        known = np.flatnonzero(items >= 0)
        rows, places = np.nonzero(listing.items >= 0)
        keys = (
            pair_keys(rows, listing.items[rows, places], width),
            pair_keys(wanted.rows, items, width)[known],
        )
        _, listed, found = np.intersect1d(*keys, assume_unique=True, return_indices=True)
        ranks = np.zeros(len(items), np.int64)
        ranks[known[found]] = places[listed] + 1
        return ranks

    def marks(self, ranks: Offsets, wanted: Wanted) -> dict[str, Floats]:
        """Each list metric for each asker."""
        hit = ranks > 0
        return list_metrics(wanted.rows[hit], ranks[hit], np.bincount(wanted.rows), self.rules.n)

    def about_users(self, rows: Positions) -> pl.DataFrame:
        users = self.holdout.test.users.values.cast(pl.String).gather(rows)
        return pl.DataFrame({"user": users, "history": self.holdout.histories.cells.lengths()[rows]})

    def facts(self) -> dict[str, float]:
        """What `describe` tells of this fold."""
        holdout = self.holdout
        return {
            "train": len(holdout.train),
            "test": len(holdout.rows),
            "unrated": len(holdout.test) - len(holdout.rows),
            "cold": int(self.cold.sum()),
            "seen": int(self.seen.sum()),
            "users": len(holdout.test.users),
            "candidates": self.new.candidates,
            "askers": len(self.new.askers),
            "threshold": self.threshold if holdout.train.explicit else 0.0,
        }

    def _wanted(self, marked: Mask, repeats: bool) -> Wanted:
        rows, most = self.holdout.rows, self.rules.list_users
        askers = candidates = np.unique(rows[marked])
        if 0 < most < len(candidates):
            askers = np.sort(
                np.random.default_rng([self.rules.seed, 2]).choice(candidates, most, replace=False)
            )
        pairs = np.flatnonzero(marked & np.isin(rows, askers))
        return Wanted(askers, pairs, np.searchsorted(askers, rows[pairs]), repeats, len(candidates))


def pair_keys(rows: Any, items: Any, width: int) -> Offsets:
    """One number for each pair. An item may be -1."""
    keys: Offsets = rows.astype(np.int64) * (width + 1) + items + 1
    return keys


def describe(folds: list[dict[str, float]], rules: Rules, explicit: bool, with_lists: bool) -> list[str]:
    """Sentences that state what was asked, from each fold's `facts`."""
    mean = {name: round(sum(fold[name] for fold in folds) / len(folds)) for name in folds[0]}
    cold = sum(fold["cold"] for fold in folds) / sum(fold["test"] for fold in folds)
    notes = [
        f"{'Each fold has' if len(folds) > 1 else 'There are'} {mean['train']:,} training pairs and "
        f"{mean['test']:,} test pairs; {cold:.1%} of those have a cold user or item, and are scored too."
    ]
    if mean["unrated"]:
        notes.append(
            f"Another {mean['unrated']:,} held-out pairs are seen but not rated, so they have no answer."
        )
    if mean["seen"] and explicit:
        notes.append(
            f"{mean['seen']:,} test pairs are in the training data too, which can flatter MAE and RMSE; "
            "lists leave them out."
        )
    elif mean["seen"]:
        notes.append(
            f"{mean['seen']:,} test pairs are repeats: the repeat_ columns score those on lists that include seen "
            "items, and the other columns score new items."
        )
    if not with_lists:
        return notes
    lowest = " or ".join(f"{value:g}" for value in sorted({fold["threshold"] for fold in folds}))
    origin = " (the training mean and above; --relevant sets it)" if rules.relevant is None else ""
    rule = f"held-out ratings of {lowest} or more{origin}" if explicit else "every held-out item that is new"
    if not any(fold["askers"] for fold in folds):
        return [*notes, f"Relevant: {rule}. No user has such a test item, so no list is marked."]
    whom = f"all {mean['askers']:,} users"
    if mean["askers"] < mean["candidates"]:
        whom = f"a sample of {mean['askers']:,} (--list-users sets it) of the {mean['candidates']:,} users"
    others = mean["users"] - mean["candidates"]
    return [
        *notes,
        f"Relevant: {rule}.",
        f"Lists of {rules.n:,} are ranked over the whole catalogue, for {whom} with a relevant test item"
        + (f"; {others:,} without one are left out." if others else "."),
    ]

"""One fold of a split: who gets a list, what it should hold, and where those items came in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from simfuse.arrays.pairs import values_at
from simfuse.arrays.sparse import from_entries
from simfuse.data.interactions import Aim
from simfuse.data.ratings import as_written
from simfuse.errors import SimfuseError, option
from simfuse.evaluation.split_plan import SplitPlan
from simfuse.measures.metrics import list_metrics
from simfuse.measures.splits import Holdout, has_pairs
from simfuse.methods.settings import Count, Share, Size, checked
from simfuse.runtime.jit import Mask, Offsets, Positions

LIST_USERS = 2000

_AIMS = {"next": "the very next choice", "soon": "the coming weeks", "any": "whenever, ignoring time"}
_MOSTLY_NEWCOMERS = 0.9


@dataclass(frozen=True, kw_only=True)
class ListTest:
    """How every model's lists are asked for and scored."""

    n: int
    relevant: float | None  # the lowest rating that is relevant; by default, from the training data
    list_users: int  # at most this many users get a list; 0 means all
    aim: Aim
    variety: float
    seed: int

    @classmethod
    def of(
        cls, plan: SplitPlan, *, n: Any, relevant: Any, list_users: Any, aim: Any, variety: Any = 0.0
    ) -> ListTest:
        if relevant is not None:
            if not plan.ratings.explicit:
                raise SimfuseError(f"Every held-out click is relevant: leave out {option('relevant')}.")
            relevant, top = checked(option("relevant"), relevant, float), plan.ratings.rated.values.max()
            if np.float32(relevant) > top:
                raise SimfuseError(
                    f"No rating reaches {option('relevant', relevant)}: the highest is {top:g}."
                )
        return cls(
            n=checked(option("n"), n, Count),
            relevant=relevant,
            list_users=checked(option("list_users"), list_users, Size),
            aim=plan.aim() if aim is None else checked(option("aim"), aim, Aim),
            variety=checked(option("variety"), variety, Share),
            seed=plan.seed,
        )


class Targets(NamedTuple):
    """The users who get a list, and the test pairs that it should hold."""

    users: Positions  # rows of the holdout's histories
    pairs: Offsets  # into the holdout's pairs
    include_seen: bool
    candidates: int  # how many users there were to sample from


class RankedTargets(NamedTuple):
    targets: Targets
    lists: Positions  # a row for each user and a column for each place; -1 where it is empty
    ranks: Offsets  # of each target pair, from 1, or 0 if it is not listed
    fallbacks: int = 0  # how many places the model had no evidence for


@dataclass(frozen=True, eq=False)
class Fold:
    holdout: Holdout
    test: ListTest

    @cached_property
    def threshold(self) -> float:
        """Unless it is set, the lowest training rating that reaches the training mean."""
        if self.test.relevant is not None:
            return self.test.relevant
        values = self.holdout.train.rated.values
        lowest = values[values >= np.float32(values.mean(dtype=np.float64))].min()
        return as_written(lowest)

    @cached_property
    def seen(self) -> Mask:
        """The test pairs whose user has the item already."""
        return has_pairs(self.holdout.histories.seen, self.holdout.rows, self.holdout.items)

    @cached_property
    def users(self) -> pl.DataFrame:
        """Each test user's id, and how many items they are known to have."""
        ids = self.holdout.test.users.values.cast(pl.String)
        return pl.DataFrame({"user": ids, "history": self.holdout.histories.cells.lengths()})

    @cached_property
    def pairs(self) -> pl.DataFrame:
        """`users` for each test pair, and how many training users have its item."""
        return self.users[self.holdout.rows].with_columns(popularity=self.holdout.item_counts)

    @cached_property
    def cold(self) -> int:
        """How many test pairs have an unknown user or item."""
        return int(((self.pairs["history"] == 0) | (self.pairs["popularity"] == 0)).sum())

    @cached_property
    def new(self) -> Targets:
        """For lists of what the users have not had."""
        liked = self.holdout.values >= np.float32(self.threshold) if self.holdout.train.explicit else True
        return self._targets(liked & ~self.seen, include_seen=False)

    @cached_property
    def targets(self) -> list[Targets]:
        """The lists that are scored: `new`, and where there are repeats those that may hold seen items too."""
        targets = [self.new] if len(self.new.users) else []
        if self.seen.any() and not self.holdout.train.explicit:
            targets.append(self._targets(np.ones_like(self.seen), include_seen=True))
        return targets

    @cached_property
    def test_positions(self) -> Positions:
        """Each training item's position among the test items, or -1."""
        return self.holdout.test.items.locate(self.holdout.train.items.values)

    def ranked(
        self, targets: Targets, rows: Positions, places: Offsets, items: Positions, tested: Positions
    ) -> RankedTargets:
        """From the entries of the lists. `items` are positions in the training data, and `tested` in the test."""
        lists = np.full((len(targets.users), places.max(initial=0) + 1), -1, np.int32)
        lists[rows, places] = items
        test, known = self.holdout.test.rated, tested >= 0
        users = targets.users[rows[known]]
        listed, _ = from_entries(users, tested[known], places[known] + 1, test.height, test.width)
        wanted = self.holdout.rows[targets.pairs], test.columns[targets.pairs].astype(np.int32)
        ranks = np.nan_to_num(values_at(listed, *wanted)).astype(np.int64)
        return RankedTargets(targets, lists, ranks)

    def list_scores(self, pairs: Offsets, ranks: Offsets) -> pl.DataFrame:
        """A row of list metrics for each user who has one of these test pairs."""
        users, rows = np.unique(self.holdout.rows[pairs], return_inverse=True)
        hit = ranks > 0
        metrics = list_metrics(rows[hit], ranks[hit], np.bincount(rows), self.test.n)
        return self.users[users].with_columns(**metrics)

    def facts(self) -> dict[str, float]:
        """What `describe` tells of this fold."""
        holdout = self.holdout
        return {
            "train": len(holdout.train),
            "test": len(holdout.rows),
            "unrated": len(holdout.test) - len(holdout.rows),
            "cold": self.cold,
            "seen": int(self.seen.sum()),
            "users": len(holdout.test.users),
            "newcomers": int((self.users["history"] == 0).sum()),
            "candidates": self.new.candidates,
            "listed": len(self.new.users),
            "threshold": self.threshold if holdout.train.explicit else 0.0,
        }

    def _targets(self, relevant: Mask, include_seen: bool) -> Targets:
        rows, most = self.holdout.rows, self.test.list_users
        users = candidates = np.unique(rows[relevant])
        if 0 < most < len(candidates):
            random = np.random.default_rng([self.test.seed, 2])
            users = np.sort(random.choice(candidates, most, replace=False))
        return Targets(users, np.flatnonzero(relevant & np.isin(rows, users)), include_seen, len(candidates))


def describe(plan: SplitPlan, test: ListTest, folds: list[dict[str, float]], with_lists: bool) -> list[str]:
    """Sentences that state what was asked, from each fold's `facts`."""
    explicit = plan.ratings.explicit
    mean = {name: round(sum(fold[name] for fold in folds) / len(folds)) for name in folds[0]}
    cold = sum(fold["cold"] for fold in folds) / sum(fold["test"] for fold in folds)
    notes = [
        plan.describe(),
        f"{'On average a fold has' if len(folds) > 1 else 'There are'} {mean['train']:,} training pairs and "
        f"{mean['test']:,} test pairs; {cold:.1%} of those have a cold user or item, and are scored too.",
    ]
    if plan.split == "time" and plan.test is None and mean["newcomers"] > _MOSTLY_NEWCOMERS * mean["users"]:
        notes.append(
            f"Nearly all test users are newcomers; {option('split', 'leave-last-out')} tests personal lists."
        )
    if mean["unrated"]:
        notes.append(f"Another {mean['unrated']:,} held-out pairs are seen but not rated, so have no answer.")
    if mean["seen"] and explicit:
        notes.append(
            f"{mean['seen']:,} test pairs are in the training data too, which can flatter MAE and RMSE; "
            "lists leave them out."
        )
    elif mean["seen"]:
        notes.append(
            f"{mean['seen']:,} test pairs are repeats. On lists that include seen items, the repeat_ columns "
            "score those and all_ndcg scores every test pair; the other columns score new items."
        )
    if not with_lists:
        return notes
    notes.append(f"Aim: {test.aim} ({_AIMS[test.aim]}), for the models that take one.")
    if test.variety:
        notes.append(f"Each model's lists have a variety of {test.variety:g}.")
    lowest = " or ".join(f"{value:g}" for value in sorted({fold["threshold"] for fold in folds}))
    origin = f" (the training mean and above; {option('relevant')} sets it)" if test.relevant is None else ""
    rule = f"held-out ratings of {lowest} or more{origin}" if explicit else "every held-out item that is new"
    if not any(fold["listed"] for fold in folds):
        return [*notes, f"Relevant: {rule}. No user has such a test item, so no list is scored."]
    whom = f"all {mean['listed']:,} users"
    if mean["listed"] < mean["candidates"]:
        whom = f"a sample of {mean['listed']:,} ({option('list_users')} sets it) of the {mean['candidates']:,} users"
    others = mean["users"] - mean["candidates"]
    return [
        *notes,
        f"Relevant: {rule}.",
        f"Lists of {test.n:,} are ranked over the whole catalogue, for {whom} with a relevant test item"
        + (f"; {others:,} without one are left out." if others else "."),
    ]

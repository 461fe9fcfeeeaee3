"""The split that a user asks for: its options checked, its folds made, and a sentence that states it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import polars as pl

from simfuse.data.interactions import Aim
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError, option
from simfuse.io.export import exported
from simfuse.io.read import read_events
from simfuse.io.values import parse_times
from simfuse.io.write import write_table
from simfuse.measures import splits
from simfuse.measures.splits import Holdout
from simfuse.methods import fading
from simfuse.methods.settings import Between, Count, Size, checked
from simfuse.methods.trends import share_a_clock

SplitName = Literal["random", "k-fold", "time", "leave-last-out", "given"]

_TYPES = {
    "test": Any,
    "split": SplitName,
    "test_share": Annotated[float, Between(0.001, 0.999)],
    "folds": Annotated[int, Between(2, 100)],
    "cutoff": Any,
    "windows": Annotated[int, Between(1, 100)],
    "horizon": Any,
    "given": Count,
    "seed": Size,
}
_SPLIT_OF_OPTION = {
    "folds": "k-fold",
    "cutoff": "time",
    "windows": "time",
    "horizon": "time",
    "given": "given",
}


def split_options(**given: Any) -> dict[str, Any]:
    """The options of a `SplitPlan` that are set among a call's arguments, checked before any data is read."""
    chosen = [name for name in _TYPES if given.get(name) is not None]
    return {name: checked(option(name), given[name], _TYPES[name]) for name in chosen}


@dataclass(frozen=True, eq=False)
class SplitPlan:
    ratings: Ratings
    split: SplitName = "random"
    test_share: float = 0.2
    folds: int = 5
    cutoff: Any = None
    windows: int = 1
    horizon: Any = None
    given: int = 10
    seed: int = 0
    test: Any = None  # the user's own test data, in place of a split

    @classmethod
    def of(cls, ratings: Ratings, chosen: dict[str, Any], **defaults: Any) -> Self:
        """An option such as `folds` implies its split. With none, timed clicks are tested on their future."""
        implied = [_SPLIT_OF_OPTION[name] for name in chosen if name in _SPLIT_OF_OPTION]
        if implied:
            defaults["split"] = implied[0]
        elif not ratings.explicit and has_times(ratings):
            # Where a time only orders one user's events, there is no common moment to cut at.
            cuttable = share_a_clock(ratings) or "test_share" in chosen
            defaults["split"] = "time" if cuttable else "leave-last-out"
        elif "test_share" in chosen:
            defaults["split"] = "random"
        plan = cls(ratings, **defaults | chosen)
        if unused := chosen.keys() - plan._used_options():
            clash = option("test") if "test" in chosen else f"this {plan.split} split"
            raise SimfuseError(f"{option(min(unused))} plays no part with {clash}: leave it out.")
        return plan

    @property
    def fold_count(self) -> int:
        return self.folds if self.split == "k-fold" else self.windows

    def holdouts(self) -> Iterator[Holdout]:
        ratings = self.ratings
        if self.test is not None:
            yield Holdout(ratings, self._test_ratings)
        elif self.split == "given":
            count = max(1, round(self.test_share * len(ratings.users)))
            yield splits.given_n(ratings, splits.some_users(ratings, count, self.seed), self.given, self.seed)
        elif self.split == "k-fold":
            yield from (Holdout.of(ratings, held) for held in splits.in_folds(ratings, self.folds, self.seed))
        elif self.split == "time":
            times = splits.times_of(ratings)
            for start, end in pairwise(self._edges):
                later = times >= start  # an event without a time counts as old
                yield Holdout(ratings.subset(~later), ratings.subset(later & (times < end)))
        elif self.split == "leave-last-out":
            yield Holdout.of(ratings, splits.last_of_each(ratings))
        else:
            yield Holdout.of(ratings, splits.at_random(ratings, self.test_share, self.seed))

    def aim(self) -> Aim:
        """The question that this split tests."""
        if self.test is not None:
            return "soon" if _follows(self._test_ratings, self.ratings) else "any"
        aims: dict[str, Aim] = {"leave-last-out": "next", "time": "soon"}
        return aims.get(self.split, "any")

    def describe(self) -> str:
        if self.test is not None:
            return "Split: the test data as given."
        if self.split == "leave-last-out":
            return "Split: each user's latest step, one item or all that share its time, is held out."
        if self.split == "time" and self.windows > 1:
            spans = "; ".join(self._window_names())
            return f"Split: {self.windows} windows in time, each foreseen from all before it ({spans})."
        if self.split == "time":
            span = f"{self._spelt(self._edges[0])} on" if self.horizon is None else self._window_names()[0]
            return f"Split: everyone's events from {span} are held out."
        share = f"{100 * self.test_share:g}%"
        how = {
            "random": f"a random {share} of the pairs is held out",
            "k-fold": f"{self.folds} random folds, each held out in turn",
            "given": f"{share} of the users are unseen in training, and reveal {self.given} items each",
        }
        return f"Split: {how[self.split]} (seed {self.seed})."

    def _window_names(self) -> list[str]:
        """The first and last moment that each window of a split in time holds."""
        times = splits.times_of(self.ratings)
        held = (times[(times >= start) & (times < end)] for start, end in pairwise(self._edges))
        return [f"{self._spelt(window.min())} to {self._spelt(window.max())}" for window in held]

    def write(self, folder: Path) -> pl.DataFrame:
        """Write each side of each fold as a CSV file, and list the files."""
        sides = ["train", "test", *(["given"] if self.split == "given" else [])]
        endings = [f"-{fold + 1}" for fold in range(self.fold_count)] if self.fold_count > 1 else [""]
        paths = [{side: folder / f"{side}{ending}.csv" for side in sides} for ending in endings]
        if existing := [path for fold in paths for path in fold.values() if path.exists()]:
            raise SimfuseError(f"{existing[0]} exists: remove it, or choose another folder.")
        written = []
        for fold, holdout in zip(paths, self.holdouts(), strict=True):
            folder.mkdir(parents=True, exist_ok=True)
            for side, path in fold.items():
                part: Ratings = getattr(holdout, side)
                rows = write_table(_as_file(part, self.ratings), path)
                written.append((str(path), rows, len(part.users), len(part.items)))
        return pl.DataFrame(written, ["file", "rows", "users", "items"], orient="row")

    def _used_options(self) -> set[str]:
        if self.test is not None:
            return {"test", "seed"}
        used = {"split", "seed"} | {name for name, split in _SPLIT_OF_OPTION.items() if split == self.split}
        if self.split in ("random", "given", "time") and self.cutoff is None and self.horizon is None:
            used.add("test_share")
        return used

    @cached_property
    def _test_ratings(self) -> Ratings:
        train = self.ratings
        try:
            events, feedback = read_events(self.test, **vars(train.options) | {"feedback": train.feedback})
        except SimfuseError as error:
            raise SimfuseError(f"In the test data, which is read like the training data: {error}") from error
        if feedback != train.feedback:
            raise SimfuseError(
                f"Read the test data with feedback={train.feedback!r}, like the training data."
            )
        return train.with_events(events)

    @cached_property
    def _edges(self) -> list[float]:
        """The moment at which each window starts, and then the one before which the last window ends."""
        times = splits.times_of(self.ratings)
        if self.horizon is None:
            start = self._start()
            if not (times >= start).any():
                raise SimfuseError(
                    f"This split leaves nothing to test on: give an earlier {option('cutoff')}."
                )
            equal_shares = np.arange(1, self.windows) / self.windows
            edges = [start, *np.quantile(times[times >= start], equal_shares, method="higher"), np.inf]
        elif self.cutoff is None:
            # The clock's "now" is the latest event, apart from a few stray dates far ahead.
            length = self._window_length()
            end = np.nextafter(fading.learn_clock(self.ratings.interactions, length)["now"], np.inf)
            edges = list(end - length * np.arange(self.windows, -1, -1))
        else:
            edges = list(self._start() + self._window_length() * np.arange(self.windows + 1))
        if not (times < edges[0]).any():
            raise SimfuseError("This split leaves nothing to train on: no event comes before those held out.")
        if not all(((times >= start) & (times < end)).any() for start, end in pairwise(edges)):
            raise SimfuseError(
                f"A window holds no events: give fewer {option('windows')} or a longer {option('horizon')}."
            )
        return edges

    def _start(self) -> float:
        if self.cutoff is None:
            return splits.cutoff_for(self.ratings, self.test_share)
        refusal = SimfuseError(
            f"Write {option('cutoff')} as a date, such as 2024-06-30, not {self.cutoff!r}."
        )
        written = pl.Series([str(self.cutoff)])
        moment = parse_times(written, self.ratings.options.date_order, lambda *_: refusal)
        if moment[0] is None:
            raise refusal
        return float(moment[0])

    def _window_length(self) -> float:
        if not self.ratings.schema.dated:
            name = f"These times are only an order, so {option('horizon')} counts steps, and"
            return float(checked(name, self.horizon, Count))
        try:
            return fading.seconds_of(str(self.horizon)) or 0.0
        except SimfuseError:
            raise SimfuseError(
                f"Write {option('horizon')} like 14d, 12h or 2w, not {self.horizon!r}."
            ) from None

    def _spelt(self, moment: float) -> str:
        if not self.ratings.schema.dated:
            return f"time {moment:.15g}"
        return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S} UTC".removesuffix(" 00:00:00 UTC")


def has_times(ratings: Ratings) -> bool:
    """Whether some events are later than others."""
    times = ratings.interactions.times
    return times is not None and bool(np.fmin.reduce(times) < np.fmax.reduce(times))


def _follows(test: Ratings, train: Ratings) -> bool:
    """Whether each user's test events follow their training events. If all users are new, everyone's count."""
    test_times, train_times = test.interactions.times, train.interactions.times
    if test_times is None or train_times is None or not has_times(train):
        return False
    users = train.users.locate(test.users.values)[test.interactions.events.rows()]
    if (users < 0).all():
        return bool(np.nanmin(test_times) >= np.nanmax(train_times))
    latest = splits.latest_by_user(train, train_times)[users]
    return not (test_times < latest)[users >= 0].any()


def _as_file(part: Ratings, whole: Ratings) -> pl.DataFrame:
    """Events under the column names that are read back the same way."""
    if whole.interactions.kinds is not None:
        return exported(part)
    events = part.to_events()
    if "time" in events.columns and (events["time"] % 1 == 0).all():
        events = events.cast({"time": pl.Int64})
    if whole.explicit:
        unrated = whole.options.unrated
        ratings = events["value"].cast(pl.String).str.strip_suffix(".0")
        events = events.with_columns(ratings.fill_null(unrated[0]) if unrated else ratings)
        return events.rename({"value": "rating"})
    plain_clicks = (whole.interactions.events.values == 1).all()
    return events.drop("value") if plain_clicks else events.rename({"value": "strength"})

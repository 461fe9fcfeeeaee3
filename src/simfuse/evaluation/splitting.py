"""The split that a user asks for: its options checked, its folds made, and a sentence that states it."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import polars as pl

from simfuse.data.options import flag
from simfuse.data.ratings import Ratings
from simfuse.errors import SimfuseError
from simfuse.io.read import read_events
from simfuse.io.values import parse_times
from simfuse.io.write import write_table
from simfuse.measures import splits
from simfuse.measures.splits import Holdout
from simfuse.methods.settings import Between, Count, Size, checked

Kind = Literal["random", "k-fold", "time", "leave-last-out", "given"]

_TYPES = {
    "split": Kind,
    "test_share": Annotated[float, Between(0.001, 0.999)],
    "folds": Annotated[int, Between(2, 100)],
    "given": Count,
    "seed": Size,
}
_KIND_OF_OPTION: dict[str, Kind] = {"folds": "k-fold", "cutoff": "time", "given": "given"}


@dataclass(frozen=True)
class Splitting:
    split: Kind = "random"
    test_share: float = 0.2
    folds: int = 5
    cutoff: Any = None
    given: int = 10
    seed: int = 0
    test: Any = None  # the user's own test data, in place of a split

    @classmethod
    def take_from(cls, keywords: dict[str, Any]) -> dict[str, Any]:
        """Remove the options of a split from these keywords, and return those that are set, checked."""
        taken = {option.name: keywords.pop(option.name, None) for option in fields(cls)}
        return {
            name: checked(flag(name), value, _TYPES.get(name, Any))
            for name, value in taken.items()
            if value is not None
        }

    @classmethod
    def of(cls, ratings: Ratings, chosen: dict[str, Any], **defaults: Any) -> Self:
        """An option such as `folds` implies its split. With none, an event log is cut in time."""
        implied = [_KIND_OF_OPTION[name] for name in chosen if name in _KIND_OF_OPTION]
        if _is_event_log(ratings):
            defaults = {"split": "time"}
        elif "test_share" in chosen:
            defaults = {}
        if implied:
            defaults["split"] = implied[0]
        splitting = cls(**defaults | chosen)
        for name in sorted(chosen.keys() - splitting._used()):
            clash = "--test" if "test" in chosen else f"this {splitting.split} split"
            raise SimfuseError(f"{flag(name)} plays no part with {clash}: leave it out.")
        return splitting

    def holdouts(self, ratings: Ratings) -> Iterator[Holdout]:
        if self.test is not None:
            yield Holdout(ratings, _read_like(self.test, ratings))
        elif self.split == "given":
            count = max(1, round(self.test_share * len(ratings.users)))
            yield splits.given_n(ratings, splits.some_users(ratings, count, self.seed), self.given, self.seed)
        elif self.split == "k-fold":
            yield from (Holdout.of(ratings, held) for held in splits.in_folds(ratings, self.folds, self.seed))
        elif self.split == "time":
            yield Holdout.of(ratings, splits.from_time(ratings, self._moment(ratings)))
        elif self.split == "leave-last-out":
            yield Holdout.of(ratings, splits.last_of_each(ratings, self.seed))
        else:
            yield Holdout.of(ratings, splits.at_random(ratings, self.test_share, self.seed))

    def describe(self, ratings: Ratings) -> str:
        if self.test is not None:
            return "Split: the test data as given."
        if self.split == "time":
            return f"Split: everyone's events from {_spelt(self._moment(ratings))} on are held out."
        share = f"{100 * self.test_share:g}%"
        how = {
            "random": f"a random {share} of the pairs is held out",
            "k-fold": f"{self.folds} random folds, each held out in turn",
            "leave-last-out": "each user's latest item is held out",
            "given": f"{share} of the users are unseen in training, and reveal {self.given} items each",
        }
        return f"Split: {how[self.split]} (seed {self.seed})."

    def write(self, ratings: Ratings, folder: Path) -> pl.DataFrame:
        """Write each side of each fold as a CSV file, and list the files."""
        sides = ["train", "test", *(["given"] if self.split == "given" else [])]
        endings = [f"-{fold + 1}" for fold in range(self.folds)] if self.split == "k-fold" else [""]
        paths = [{side: folder / f"{side}{ending}.csv" for side in sides} for ending in endings]
        for path in (path for fold in paths for path in fold.values() if path.exists()):
            raise SimfuseError(f"{path} exists: remove it, or choose another folder.")
        written = []
        for fold, holdout in zip(paths, self.holdouts(ratings), strict=True):
            folder.mkdir(parents=True, exist_ok=True)
            for side, path in fold.items():
                part: Ratings = getattr(holdout, side)
                rows = write_table(_as_file(part, ratings), path)
                written.append((str(path), rows, len(part.users), len(part.items)))
        return pl.DataFrame(written, ["file", "rows", "users", "items"], orient="row")

    def _used(self) -> set[str]:
        if self.test is not None:
            return {"test", "seed"}
        by_share = self.split in ("random", "given", "time") and self.cutoff is None
        own = {name for name, kind in _KIND_OF_OPTION.items() if kind == self.split}
        return {"split", "seed"} | own | ({"test_share"} if by_share else set())

    def _moment(self, ratings: Ratings) -> float:
        if self.cutoff is None:
            return splits.cutoff_for(ratings, self.test_share)
        refusal = SimfuseError(f"Write --cutoff as a date, such as 2024-06-30, not {self.cutoff!r}.")
        moment = parse_times(pl.Series([str(self.cutoff)]), ratings.options.date_order, lambda *_: refusal)[0]
        if moment is None:
            raise refusal
        return float(moment)


def _is_event_log(ratings: Ratings) -> bool:
    """Timed clicks with repeats. Only a cut in time can ask for a repeat, as a random split keeps them together."""
    times = ratings.interactions.times
    repeats = len(ratings.interactions.events.values) > len(ratings)
    return (
        not ratings.explicit and repeats and times is not None and bool(np.nanmin(times) < np.nanmax(times))
    )


def _read_like(source: Any, train: Ratings) -> Ratings:
    try:
        events, feedback = read_events(source, **vars(train.options) | {"feedback": train.feedback})
    except SimfuseError as error:
        raise SimfuseError(f"In the test data, which is read like the training data: {error}") from error
    if feedback != train.feedback:
        raise SimfuseError(f"Read the test data with feedback={train.feedback!r}, like the training data.")
    return train.with_events(events)


def _as_file(part: Ratings, whole: Ratings) -> pl.DataFrame:
    """Events under the column names that are read back the same way."""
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


def _spelt(moment: float) -> str:
    is_date = 1e8 < moment < 1e10  # anything else counts steps or days
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S} UTC" if is_date else f"time {moment:g}"

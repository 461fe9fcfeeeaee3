"""One direction of a match: how much the people of one side want those of the other."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.arrays import sparse
from simfuse.arrays.pairs import values_at
from simfuse.arrays.sparse import Sparse
from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.io.values import as_written
from simfuse.matching.calibration import Calibration, fit_calibrated
from simfuse.matching.scale import Scale, Verdicts, answers_in
from simfuse.measures.splits import has_pairs
from simfuse.methods.base import Method
from simfuse.model import reasons
from simfuse.model.model import Model
from simfuse.model.model_file import Tree
from simfuse.model.people import People
from simfuse.model.result_frames import explanation_frame
from simfuse.model.scorer import Scorer
from simfuse.runtime.executor import blocks_by_cost, map_blocks
from simfuse.runtime.jit import Indices, Positions, Values

_LOWEST_GUESS = 1e-6  # above a stated no
_PAIRS_PER_BLOCK = 100_000
_HISTORY_COST = 100  # preparing one history takes about as long as this many pairs


class Preferences(NamedTuple):
    values: Values
    verdicts: Verdicts

    def take(self, pairs: slice | NDArray[Any]) -> Preferences:
        return Preferences(self.values[pairs], self.verdicts[pairs])


@dataclass(frozen=True, eq=False)
class Direction:
    """A model whose users answer and whose items are answered. A pair is `who[rows]` on `whom[columns]`."""

    model: Model
    scale: Scale
    calibration: Calibration

    @classmethod
    def fit(cls, method: Method, ratings: Ratings, cohorts: NDArray[Any]) -> Direction:
        scale = Scale.of(ratings)
        scorer, calibration = fit_calibrated(method, ratings, scale, cohorts)
        return cls(Model(scorer, ratings), scale, calibration)

    def to_tree(self) -> Tree:
        return self.model.to_tree() | {"scale": asdict(self.scale), "calibration": self.calibration._asdict()}

    @classmethod
    def from_tree(cls, tree: Tree) -> Direction:
        return cls(Model.from_tree(tree), Scale(**tree["scale"]), Calibration(**tree["calibration"]))

    def people(self, user: Any, history: Any = None, strict: bool = False) -> People:
        return _timeless(self.model.people(user, history, strict))

    def everyone(self) -> People:
        return _timeless(self.model.everyone())

    def people_at(self, positions: Positions) -> People:
        ids = self.model.ratings.users.take(positions)
        return People(ids, *self.model.recent.histories_of(ids, positions))

    def answers(self, who: People, rows: Positions, whom: People, columns: Positions) -> Values:
        """What was said of each pair, or NaN. Hiding someone says no."""
        items = whom.histories.own[columns]
        said = values_at(answers_in(who.histories.interactions), rows, items)
        if len(who.histories.hides.columns):
            said[has_pairs(who.histories.hides, rows, items)] = self.scale.low
        of_new_people = np.flatnonzero(items < 0)  # no history holds them yet
        if who.untrained and len(of_new_people):
            users, others = who.ids[rows[of_new_people]], whom.ids[columns[of_new_people]]
            pairs = pl.DataFrame({"user": users, "item": others}).cast(pl.String)
            latest = self.model.recent.frame().drop_nulls("value").unique(["user", "item"], keep="last")
            found = pairs.join(latest, ["user", "item"], "left", maintain_order="left")
            said[of_new_people] = found["value"].to_numpy()
        return said

    def admirers(self, whom: People) -> Sparse:
        """A row for each of these people, with everyone who has answered them, whatever the answer."""
        own, users = whom.histories.own, self.model.ratings.users
        known = np.flatnonzero(own >= 0)
        trained = self._by_subject.take(own[known])
        rows, speakers = known[trained.rows()], trained.columns.astype(np.int32)
        if self.model.recent.events:
            late = self.model.recent.frame().join(numbered(whom, "item"), on="item")
            rows, speakers = np.append(rows, late["row"]), np.append(speakers, users.locate(late["user"]))
        return pattern(rows, speakers, len(own), len(users))

    def preferences(self, who: People, rows: Positions, whom: People, columns: Positions) -> Preferences:
        """What was said, or else what is predicted. Pairs are grouped so that a history is prepared once."""
        said, items = self.answers(who, rows, whom, columns), whom.histories.own[columns]
        starts, order = sparse.group(rows, len(who.ids))
        blocks = blocks_by_cost(np.diff(starts) + _HISTORY_COST, _PAIRS_PER_BLOCK)
        job = _PreferenceJob(
            self.scale, self.calibration, self.model.scorer, who.histories, starts, order, items, said
        )
        found = Preferences(np.empty(len(rows), np.float32), np.empty(len(rows), np.int8))
        for block, part in zip(blocks, map_blocks(_prefer, job, blocks, "Scoring pairs"), strict=True):
            pairs = order[starts[block.start] : starts[block.stop]]
            found.values[pairs], found.verdicts[pairs] = part
        return found

    def explanation(self, who: People, whom: People) -> pl.DataFrame:
        """One person on one other. The contributions sum to the preference."""
        pair = np.zeros(1, np.int32)
        said = self.answers(who, pair, whom, pair)
        trace = reasons.account(self.model.scorer, who.histories, int(whom.histories.own[0]), "prediction")
        rows = explanation_frame(self.model.item_table, trace, who.ids).drop("title", strict=False)
        stated = not np.isnan(said[0])
        rows = rows.clear() if stated else rows
        preference = as_written(self.preferences(who, pair, whom, pair).values)
        last = {
            "kind": "stated" if stated else "calibration",
            "user": who.ids,
            "item": whom.ids,
            "rating": as_written(1 / said if self.scale.kind == "ranks" and 0 < said[0] < 1 else said),
            "contribution": preference - rows["contribution"].sum(),
        }
        return pl.concat([rows, pl.DataFrame(last)], how="diagonal_relaxed")

    @cached_property
    def _by_subject(self) -> Sparse:
        return self.model.ratings.interactions.seen.transposed()


def _timeless(people: People) -> People:
    """A match asks whether two people suit each other, whenever they answered."""
    people.histories.aim = "any"
    return people


def numbered(people: People, name: str) -> pl.DataFrame:
    """These people's ids as a text column of this name, beside their `row`."""
    return people.ids.cast(pl.String).to_frame(name).with_row_index("row")


def pattern(rows: NDArray[Any], columns: NDArray[Any], height: int, width: int) -> Sparse:
    """The distinct pairs as a matrix of ones. A column of -1 is left out."""
    keys = np.sort((rows.astype(np.int64) * width + columns)[columns >= 0])
    keys = keys[np.diff(keys, prepend=-1) > 0]
    starts = np.searchsorted(keys, np.arange(height + 1) * width).astype(np.int64)
    return Sparse(starts, (keys % width).astype(np.uint32), np.ones(len(keys), np.float32), width)


class _PreferenceJob(NamedTuple):
    scale: Scale
    calibration: Calibration
    scorer: Scorer
    histories: Histories
    starts: NDArray[np.int64]
    order: Indices
    items: Positions
    said: Values


def _prefer(job: _PreferenceJob, block: slice) -> Preferences:
    scale, histories, starts = job.scale, job.histories.take(block), job.starts[block.start : block.stop + 1]
    pairs = job.order[starts[0] : starts[-1]]
    rows = np.repeat(np.arange(len(histories), dtype=np.int32), np.diff(starts))
    said = job.said[pairs]
    values, verdicts = np.empty(len(pairs), np.float32), np.zeros(len(pairs), np.int8)
    silent = np.isnan(said)
    values[~silent], verdicts[~silent] = scale.stated(histories.rated, rows[~silent], said[~silent])
    if silent.any():
        rows, items = rows[silent], job.items[pairs[silent]]
        if scale.kind == "ratings":
            guesses = scale.standing(histories.rated, rows, job.scorer.estimate(histories, rows, items).value)
        else:
            guesses = job.calibration.chances(scale, job.scorer, histories, rows, items)
        values[silent] = _LOWEST_GUESS + guesses * (scale.highest_guess - 2 * _LOWEST_GUESS)
    return Preferences(values, verdicts)

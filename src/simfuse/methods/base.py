"""What a method is: frozen settings, and functions from arrays and histories to scores."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from simfuse.arrays.top_lists import Eligible, Lists, cut, empty_lists, join_lists
from simfuse.data.interactions import Histories
from simfuse.data.ratings import Ratings
from simfuse.methods import settings
from simfuse.methods.results import Estimates, Kind, Trace
from simfuse.methods.similar_items.item_space import ItemSpace, MeasuredItems
from simfuse.methods.similarity import Axis, Similarity
from simfuse.runtime.executor import blocks_of
from simfuse.runtime.jit import Floats, Positions

if TYPE_CHECKING:
    from simfuse.model.model import Model

Learned = dict[str, Any]  # arrays, Sparse matrices, numbers, and dicts of those
Target = Literal["prediction", "score"]

_PAIRS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Method:
    """Subclass this, and write `learn` and `rate`. The rest has working defaults.

    Pairs come as `rows` (into `histories`, ascending) and `items` (training positions).
    `learned` holds what `learn` returned.
    """

    lists_per_block: ClassVar[int] = 256
    answers_aims: ClassVar[bool] = False  # whether lists follow `histories.aim`
    own_lender_bonus: ClassVar[float] = 0.0  # added to the score that a new item borrows from one they liked

    def __new__(cls, *_: Any, **chosen: Any) -> Self:
        if cls.__init__ is not Method.__init__ and "__dataclass_fields__" not in cls.__dict__:
            return super().__new__(cls)  # a subclass with an __init__ of its own
        settings.check_names(cls, chosen)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        kind: type = type(self)
        for name, annotation in settings.annotations(kind).items():
            object.__setattr__(self, name, settings.checked(name, getattr(self, name), annotation))

    def fit(self, data: Any, *, threads: int | None = None, cluster: Any = None, **reading: Any) -> "Model":  # noqa: UP037
        """Learn from anything that `simfuse.read` takes."""
        from simfuse.model.model import fit_method

        return fit_method(self, data, threads, cluster, reading)

    def learn(self, ratings: Ratings) -> Learned:
        return {}

    def rate(
        self, learned: Learned, histories: Histories, rows: Positions, items: Positions
    ) -> Floats | Estimates:
        """Predicted ratings, unclipped; NaN where there is no evidence."""
        return np.full(len(rows), np.nan)

    def time_effects(
        self, learned: Learned, histories: Histories, rows: Positions, items: Positions, times: Floats
    ) -> Floats:
        """Two rows: what each pair's time adds to its rating, and what it multiplies its interval's width by.

        A time may be NaN, and an item -1.
        """
        return no_time_effects(len(rows))

    def score(self, learned: Learned, histories: Histories, rows: Positions, items: Positions) -> Floats:
        """What lists are ordered by, and the prediction on clicks; NaN where there is no evidence."""
        return self.rating_values(learned, histories, rows, items)

    def rank(self, learned: Learned, histories: Histories, eligible: Eligible, n: int) -> Lists:
        """Each history's n best items by `score`. A short list is filled from `popular` afterwards."""
        return rank_everything(self.score, learned, histories, eligible, n)

    def trace(
        self, learned: Learned, histories: Histories, rows: Positions, items: Positions, of: Target
    ) -> Trace:
        """The parts of `rate` or of `score`."""
        values = (self.score if of == "score" else self.rating_values)(learned, histories, rows, items)
        known = np.flatnonzero(~np.isnan(values))
        return Trace.of(known, Kind.MODEL, values[known])

    def strongest(
        self, learned: Learned, histories: Histories, rows: Positions, items: Positions
    ) -> Trace | None:
        """For each pair, the row of a list score's `trace` that speaks most for it, if there is a quick way."""
        return None

    def fall_back(
        self, learned: Learned, histories: Histories, rows: Positions, items: Positions
    ) -> Estimates | None:
        """Finite ratings for pairs without evidence, in place of the means. Here alone, an item may be -1."""
        return None

    def popularity(self, ratings: Ratings) -> Floats:
        """The share of users who have each item. Short lists are filled in this order."""
        return np.asarray(ratings.cells.column_counts() / max(len(ratings.users), 1))

    def measure(self, axis: Axis) -> Similarity:
        """The similarity that `similar` lists neighbours by."""
        return Similarity("cosine", shrinkage=10.0)

    def item_space(self, learned: Learned, ratings: Ratings) -> ItemSpace:
        """What finds an item's neighbours. By default they are those of `measure`."""
        return MeasuredItems(self.measure("items"), ratings)

    def memory(self, ratings: Ratings) -> int:
        """About how many bytes `learn` needs, beyond the ratings: so much a rating, an item and a user."""
        return 16 * len(ratings) + 96 * (len(ratings.items) + len(ratings.users))

    def rating_values(
        self, learned: Learned, histories: Histories, rows: Positions, items: Positions
    ) -> Floats:
        rated = self.rate(learned, histories, rows, items)
        return np.asarray(rated.value if isinstance(rated, Estimates) else rated, np.float64)


def no_time_effects(pairs: int) -> Floats:
    return np.array([np.zeros(pairs), np.ones(pairs)])


def rank_everything(
    score: Callable[[Learned, Histories, Positions, Positions], Floats],
    learned: Learned,
    histories: Histories,
    eligible: Eligible,
    n: int,
) -> Lists:
    """Lists from scoring every allowed item for every history."""
    width = len(eligible.allowed)
    allowed = np.flatnonzero(eligible.allowed).astype(np.int32)
    parts = []
    for block in blocks_of(len(histories), max(1, _PAIRS_AT_ONCE // width)):
        height = block.stop - block.start
        rows = np.repeat(np.arange(height, dtype=np.int32), len(allowed))
        scores = score(learned, histories.take(block), rows, np.tile(allowed, height))
        table = np.empty((height, width), np.float32)
        table[:, allowed] = np.reshape(scores, (height, len(allowed)))
        parts.append(empty_lists(height, n))
        cut(table, eligible.take(block), parts[-1])
    return join_lists(parts)

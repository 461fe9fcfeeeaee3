"""A block of lists as flat arrays: what a pool is drawn as, and what the route to a list gives."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simfuse.arrays.product import Nearest
from simfuse.arrays.sparse import starts_of
from simfuse.arrays.top_lists import Lists
from simfuse.methods.results import Source, Trace
from simfuse.runtime.jit import Floats, Offsets, Positions


class Listed(NamedTuple):
    """List r is the entries `starts[r]:starts[r + 1]`, first place first."""

    starts: Offsets
    items: Positions  # in the `ListableItems`
    scores: Floats
    sources: NDArray[np.uint8]
    predictions: Floats | None = None  # NaN where there is none yet
    last_had: Floats | None = None  # epoch seconds, in a list of what they have had
    overlaps: Positions | None = None  # how many users have both, in a list of similar items
    reasons: Trace | None = None  # a row for each entry, once the lists are cut

    @classmethod
    def of(cls, lengths: ArrayLike, items: NDArray[Any], scores: NDArray[Any], source: Source) -> Listed:
        starts, sources = starts_of(np.asarray(lengths)), np.full(len(items), source, np.uint8)
        return cls(starts, items.astype(np.int32), scores.astype(np.float64), sources)

    @classmethod
    def of_lists(cls, lists: Lists) -> Listed:
        """The filled places of a method's lists."""
        if len(lists.lengths) == 1:  # the usual request, for which nothing is copied
            length = lists.lengths.item()
            starts, filled = np.array([0, length]), (0, slice(length))
        else:
            starts, filled = starts_of(lists.lengths), lists.filled()  # type: ignore[assignment]
        items = lists.items[filled]
        predictions = lists.predictions[filled] if len(lists.predictions) else None
        sources = lists.sources[filled] if len(lists.sources) else np.zeros(len(items), np.uint8)
        return cls(starts, items, lists.scores[filled], sources, predictions)

    @classmethod
    def of_nearest(cls, nearest: Nearest) -> Listed:
        found, overlaps = nearest
        return cls.of(found.lengths(), found.columns, found.values, Source.MODEL)._replace(overlaps=overlaps)

    @classmethod
    def nothing(cls, lists: int) -> Listed:
        """So many empty lists."""
        empty = cls.of(np.zeros(lists, np.int64), np.empty(0), np.empty(0), Source.MODEL)
        return empty._replace(overlaps=np.empty(0, np.int32))

    @classmethod
    def join(cls, parts: Sequence[Listed]) -> Listed:
        """The lists of all the parts, one part after another."""
        if len(parts) == 1:
            return parts[0]
        lengths = np.concatenate([part.lengths() for part in parts])
        columns = zip(*(part[1:-1] for part in parts), strict=True)
        joined = [
            None if any(one is None for one in column) else np.concatenate(column) for column in columns
        ]
        return cls._make([starts_of(lengths), *joined, None])

    def lengths(self) -> Offsets:
        return self.starts[1:] - self.starts[:-1]

    def rows(self) -> Positions:
        """The list that each entry is in."""
        return np.arange(len(self.starts) - 1, dtype=np.int32).repeat(self.lengths())

    def places(self) -> Offsets:
        """Each entry's place in its list, from 0."""
        return np.arange(len(self.items)) - self.starts[:-1].repeat(self.lengths())

    def row(self, row: int) -> Listed:
        return self if len(self.starts) == 2 else self.one_list(np.arange(*self.starts[row : row + 2]))

    def one_list(self, entries: NDArray[Any]) -> Listed:
        """These entries, in this order, as a single list."""
        return self._taken(np.array([0, len(entries)]), entries)

    def merged(self, other: Listed) -> Listed:
        """Two single lists as one, by score. Of equal scores, this one's come first."""
        both = Listed.join([self, other])
        return both.one_list(np.argsort(-both.scores, kind="stable"))

    def between(self, first: int, stop: int) -> Listed:
        """The places from `first` up to `stop` of every list."""
        if len(self.starts) == 2:
            return self.one_list(np.arange(first, min(stop, len(self.items))))
        places = self.places()
        lengths = np.maximum(np.minimum(self.lengths(), stop) - first, 0)
        return self._taken(starts_of(lengths), (places >= first) & (places < stop))

    def _taken(self, starts: Offsets, entries: NDArray[Any]) -> Listed:
        columns = [None if column is None else column[entries] for column in self[1:-1]]
        return Listed._make([starts, *columns, None])

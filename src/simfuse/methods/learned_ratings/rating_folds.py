"""The ratings that are held out to learn the weights. Each draw depends on ids alone, never on positions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simfuse.arrays.draws import Hashes, pair_hashes, uniform
from simfuse.arrays.sparse import Sparse, starts_of
from simfuse.data.ratings import Ratings
from simfuse.methods.learned_ratings.pair_batch import PairBatch, pair_starts
from simfuse.methods.learned_ratings.residuals import from_latest
from simfuse.runtime.jit import Offsets, Values

_WANTED = 24_000  # held-out ratings
_FOLDS = 10
_FEWEST_USERS = 1000  # to hold ratings out from, however long their histories are
_MOST_FROM_ONE_USER = 1000
_CUT_LENGTHS = np.array([0, 1, 1, 2, 3, 4, 5, 7, 10, 14, 20])
_CUT_SHARE = 0.6


class RatingFold(NamedTuple):
    """One fold. Its ratings are asked with their users' other ratings, and some again from a cut history."""

    training: Sparse
    training_fading: Values
    entries: Offsets  # of the held-out ratings, among all the ratings
    batch: PairBatch
    about: Offsets  # for each pair of the batch, which of `entries` it is; the whole histories come first
    users: Offsets  # for each pair of the batch


def held_out_folds(ratings: Ratings, fading: Values, fades: bool) -> Iterator[RatingFold]:
    """A fold holds out a tenth of the ratings: on large data of some users only, on small data in turn.

    A faded rating is less likely to be held out, so that the weights suit the present.
    """
    rated, user_hashes, item_hashes = ratings.rated, ratings.users.hashes, ratings.items.hashes
    folds_wanted = _WANTED * _FOLDS / (fading.sum(dtype=np.float64) + 1)
    user_share = max(folds_wanted, _FEWEST_USERS / (rated.height + 1))
    users = np.flatnonzero(uniform(user_hashes, "rater") < user_share)
    entries, lengths = rated.entries(users)[1], rated.lengths()[users]
    hashes = pair_hashes(np.repeat(user_hashes[users], lengths), item_hashes[rated.columns[entries]])
    chances = fading[entries] * np.minimum(_MOST_FROM_ONE_USER / np.repeat(lengths, lengths), 1)
    drawn = uniform(hashes, "rating") < chances
    entries, hashes = entries[drawn], hashes[drawn]
    folds = (uniform(hashes, "fold") * max(_FOLDS, len(entries) // _WANTED)).astype(np.int64)
    for fold in range(min(_FOLDS, max(1, round(folds_wanted)))):
        held = entries[folds == fold]
        kept = np.ones(len(rated.values), bool)
        kept[held] = False
        training = rated.where(kept)
        training_fading = fading[kept] if fades else fading[len(held) :]  # all ones: spare the copy
        owners = rated.starts.searchsorted(held, "right") - 1
        again, cut_lengths, cut_entries = _cut_histories(training, owners, hashes[folds == fold], item_hashes)

        whole_users, rows = np.unique(owners, return_inverse=True)
        cells = np.append(training.entries(whole_users)[1], cut_entries)
        starts = starts_of(np.append(training.lengths()[whole_users], cut_lengths))
        histories = Sparse(starts, training.columns[cells], training.values[cells], training.width)
        about = np.append(np.arange(len(held)), again)
        batch = PairBatch(
            histories,
            from_latest(histories, training_fading[cells]),
            own=np.append(whole_users, owners[again]).astype(np.int32),
            hidden=np.empty(0, np.int32),
            pair_starts=pair_starts(
                np.append(rows, len(whole_users) + np.arange(len(again))), histories.height
            ),
            items=rated.columns[held[about]].astype(np.int32),
        )
        yield RatingFold(training, training_fading, held, batch, about, owners[about])


def _cut_histories(
    training: Sparse, owners: Offsets, hashes: Hashes, item_hashes: Hashes
) -> tuple[Offsets, Offsets, Offsets]:
    """Which held-out ratings are asked again, the length of each one's history, and those histories' entries."""
    lengths = _CUT_LENGTHS[(uniform(hashes, "length") * len(_CUT_LENGTHS)).astype(np.int64)]
    available = training.lengths()[owners]
    again = np.flatnonzero((lengths < available) & (uniform(hashes, "is cut") < _CUT_SHARE))
    lengths, available = lengths[again], available[again]

    # Each user's ratings are shuffled once, and a cut history is a run of them from a random start.
    users, rows = np.unique(owners[again], return_inverse=True)
    starts, entries = training.entries(users)
    row_of_entry = np.repeat(np.arange(len(users), dtype=np.uint64), np.diff(starts))
    half = np.uint64(32)
    shuffled = entries[np.argsort(row_of_entry << half | item_hashes[training.columns[entries]] >> half)]
    firsts = (uniform(hashes[again], "start") * available).astype(np.int64)
    history = np.repeat(np.arange(len(again)), lengths)
    steps = np.arange(len(history)) - starts_of(lengths)[history]
    places = (firsts[history] + steps) % available[history]
    return again, lengths, shuffled[starts[rows[history]] + places.astype(np.int64)]

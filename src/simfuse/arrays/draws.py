"""Samples that are drawn by the hashes of ids, so that neither row order nor other ids shift them."""

import numpy as np
from numpy.typing import NDArray

from simfuse.runtime.jit import Floats

Hashes = NDArray[np.uint64]

_ODD_MULTIPLIER, _HALF_THE_BITS = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


def uniform(hashes: Hashes, purpose: str) -> Floats:
    """A number from 0 to 1 for each hash, as if at random. Draws for different purposes are unrelated."""
    bits = hashes ^ np.uint64(int.from_bytes(purpose.encode()[:8]))
    for _ in range(2):
        bits *= _ODD_MULTIPLIER
        bits ^= bits >> _HALF_THE_BITS
    return np.asarray((bits >> _HALF_THE_BITS).astype(np.uint32) / 2.0**32)


def pair_hashes(users: Hashes, items: Hashes) -> Hashes:
    """The product keeps a pair apart from its mirror image, where users and items have the same ids."""
    return users * _ODD_MULTIPLIER + items

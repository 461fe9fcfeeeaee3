"""Checks and loops that turn a large file into a matrix quickly."""

import numpy as np
from numpy.typing import NDArray

from simfuse.kernels.jit import kernel


def has_padded_number(text: bytes, separator: str) -> bool:
    """Whether a field starts like 007, +7 or -0, whose spelling a parser of integers would lose."""
    return _count_padded(np.frombuffer(b"\n" + text, np.uint8), ord(separator)) > 0


@kernel
def _count_padded(text: NDArray[np.uint8], separator: int) -> int:
    found = np.uint8(0)
    for at in range(len(text) - 2):
        before, first, second = text[at], text[at + 1], text[at + 2]
        opens = (before == np.uint8(separator)) | (before == 10) | (before == 34) | (before == 32)
        padded = (first == 48) & (second >= 48) & (second <= 57)
        found |= np.uint8(opens & (padded | (first == 43) | ((first == 45) & (second == 48))))
    return np.int64(found)

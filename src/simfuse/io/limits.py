"""How large an input may be. docs/reading.md states the same figures."""

import polars as pl

from simfuse.errors import SimfuseError
from simfuse.runtime.memory import require_memory

ROWS = 2_000_000_000  # so that a row's number fits in 32 bits
COLUMNS = 100_000
SHEET_CELLS = 100_000_000
LINE_BYTES = 8 << 20
FIELD_CHARACTERS = 10_000  # of an id or a title
VALUE = 1e15  # either way from 0, so that sums of squares stay within float32
EXPANSION = 200  # times its compressed size, once a file has grown past FREE_EXPANSION_BYTES
FREE_EXPANSION_BYTES = 128 << 20
BYTES_PER_ROW = 24  # the least that reading takes


def check(name: str, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise SimfuseError(f"{name} is past the limit of {limit:,} {what}.")


def check_length(name: str, text: pl.Series, what: str) -> None:
    if (text.str.len_bytes() > FIELD_CHARACTERS).any():
        check(name, text.str.len_chars().fill_null(0).top_k(1)[0], FIELD_CHARACTERS, f"characters in {what}")


def check_memory(name: str, rows: float) -> None:
    require_memory(BYTES_PER_ROW * rows, f"Reading {name}")


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_EXPANSION_BYTES, EXPANSION * packed):
        raise SimfuseError(
            f"{name} expands past the limit of {EXPANSION} times its size; if you trust it, unpack it first."
        )

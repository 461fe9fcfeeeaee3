"""Splits delimited text into fields, and numbers the distinct ones without making a string of each.

On ten million rows, a library's parser alone takes as long as all of reading may.
"""

import numpy as np
from numpy.typing import NDArray

from simfuse.arrays.vectors import lowest_bit
from simfuse.runtime.jit import Floats, Indices, Mask, Whole, kernel

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]

_LINE_FEED, _SPACE, _QUOTE, _MINUS, _POINT, _ZERO = b'\n "-.0'
# Fields are stored in whole words, padded with carriage returns, which the text no longer holds.
_PADDING = np.uint64(0x0D0D0D0D0D0D0D0D)
_EVERY_BYTE = np.uint64(0x0101010101010101)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_ONE, _WORD, _HALF, _BATCH = np.uint64(1), np.uint64(8), np.uint64(32), np.uint64(256)


class Irregular(Exception):
    """The text needs a more forgiving reader."""


class Fields:
    """Where the fields of a block of whole lines are."""

    def __init__(self, block: bytes, separator: str, quoted: bool, width: int) -> None:
        self.text = np.frombuffer(block + bytes(64 + -len(block) % 64), np.uint8)
        self.words: Words = np.ndarray(len(block) + 1, "<u8", self.text, strides=1)  # one at every byte
        marks = (self.text == ord(separator)) | (self.text == _LINE_FEED)
        self.quoted = quoted and b'"' in block
        if self.quoted and not _unmark_quoted(self.text, len(block), marks):
            raise Irregular
        self.edges, firsts = np.empty((2, np.count_nonzero(marks) + 2), np.uint32)
        self.rows = _split(self.text, np.packbits(marks, bitorder="little").view("<u8"), self.edges, firsts)
        self.firsts = firsts[: self.rows + 1]
        if np.diff(self.firsts).max() > width:
            raise Irregular

    def parse_integers(self, column: int, codes: Indices) -> None:
        """A column of plain whole numbers of up to eight digits, each plus 1, and 0 where it is empty."""
        if not _parse_integers(self.words, self.edges, self.firsts, column, codes):
            raise Irregular

    def parse_decimals(self, column: int, numbers: Floats) -> None:
        """A column of plain decimals, NaN where it is empty."""
        if not _parse_decimals(self.text, self.edges, self.firsts, column, numbers):
            raise Irregular


class Dictionary:
    """The distinct fields of one column, numbered from 1 as they are met. An empty field is 0."""

    def __init__(self) -> None:
        self._slots = np.zeros(1 << 12, np.uint64)  # a hash table of (place in the pool, code)
        self._pool = np.empty(1 << 12, np.uint64)
        self._filled = np.zeros(2, np.uint64)  # codes given, and words in the pool

    def encode(self, fields: Fields, column: int, codes: Indices) -> None:
        row = 0
        if len(self._pool) < (needed := int(self._filled[1]) + len(fields.text) // 8 + fields.rows + 2):
            pool, self._pool = self._pool[: self._filled[1]], np.empty(2 * needed, np.uint64)
            self._pool[: len(pool)] = pool
        place = fields.words, fields.edges, fields.firsts, column
        while (row := _encode(*place, row, self._slots, self._pool, self._filled, codes)) < fields.rows:
            slots, self._slots = self._slots, np.zeros(4 * len(self._slots), np.uint64)
            _rehash(slots, self._pool, self._slots)

    def text(self) -> str:
        """The fields in the order of their codes, with carriage returns between them."""
        return str(self._pool[: self._filled[1]].data, "utf-8")


@kernel
def _unmark_quoted(text: Bytes, size: int, marks: Mask) -> bool:
    """Separators within quotes end no field. Returns whether every quoted field ends at its closing quote."""
    at = 0
    while at < size:
        if text[at] == _QUOTE:
            before = at - 1
            while before >= 0 and text[before] == _SPACE and not marks[before]:
                before -= 1
            if before < 0 or marks[before]:  # anywhere else, a quote is an ordinary character
                at += 1
                while at < size and (text[at] != _QUOTE or text[at + 1] == _QUOTE):
                    marks[at] = False
                    at += 2 if text[at] == _QUOTE else 1
                if at >= size or not marks[at + 1]:
                    return False
        at += 1
    return True


@kernel
def _split(text: Bytes, marks: Words, edges: Indices, firsts: Indices) -> int:
    """Field f is text[edges[f]:edges[f + 1] - 1], and row r starts with field firsts[r]. Counts the rows."""
    fields, rows = _ONE, _ONE
    edges[0] = firsts[0] = 0
    for word in range(len(marks)):
        bits = marks[word]
        while bits:
            at = np.uint64(64 * word + lowest_bit(np.int64(bits)))
            bits &= bits - _ONE
            edges[fields], firsts[rows] = at + _ONE, fields  # kept only at a line end, which spares a branch
            fields += _ONE
            rows += np.uint64(text[at] == _LINE_FEED)
    return int(np.int64(rows)) - 1


@kernel
def _bounds(edges: Indices, firsts: Indices, row: Whole, column: int) -> tuple[np.uint64, np.uint64]:
    field = np.uint64(firsts[row]) + np.uint64(column)
    if field >= firsts[row + _ONE]:
        return _ONE, _ONE
    return np.uint64(edges[field]), np.uint64(edges[field + _ONE]) - _ONE


@kernel
def _encode(
    words: Words,
    edges: Indices,
    firsts: Indices,
    column: int,
    first_row: int,
    slots: Words,
    pool: Words,
    filled: Words,
    codes: Indices,
) -> int:
    """Returns the row to go on from, which is short of the end if the table got too full."""
    mask = np.uint64(len(slots) - 1)
    heads, lasts, homes = (
        np.empty(_BATCH, np.uint64),
        np.empty(_BATCH, np.uint64),
        np.empty(_BATCH, np.uint64),
    )
    wholes, unsettled = np.empty(_BATCH, np.uint64), np.empty(_BATCH + 1, np.uint64)
    for batch in range(np.uint64(first_row), np.uint64(len(codes)), _BATCH):
        if 4 * (filled[0] + _BATCH) > mask:
            return int(np.int64(batch))
        size = min(_BATCH, np.uint64(len(codes)) - batch)
        for n in range(size):
            start, end = _bounds(edges, firsts, batch + n, column)
            head, mixed, wholes[n] = words[start], np.uint64(0), (end - start) // _WORD
            while start + _WORD <= end:
                mixed, start = _mix(mixed, words[start]), start + _WORD
            kept = (_ONE << (_WORD * (end - start))) - _ONE
            lasts[n] = (words[start] & kept) | (_PADDING & ~kept)
            heads[n], homes[n] = head if wholes[n] else lasts[n], _mix(mixed, lasts[n]) & mask
        # Most fields are short, known and in their home slot. Without a branch, their cache misses overlap.
        waiting = np.uint64(0)
        for n in range(size):
            entry = slots[homes[n]]
            place = entry >> _HALF
            same = (pool[place] == heads[n]) & (pool[place + min(wholes[n], _ONE)] == lasts[n])
            codes[batch + n], unsettled[waiting] = np.uint32(entry), n
            waiting += np.uint64((not same) | (wholes[n] > _ONE) | (not entry))
        for n in unsettled[:waiting]:
            start, _ = _bounds(edges, firsts, batch + n, column)
            slot, whole = homes[n], wholes[n]
            while slots[slot]:
                place, at = slots[slot] >> _HALF, np.uint64(0)
                while at < whole and pool[place + at] == words[start + _WORD * at]:
                    at += _ONE
                if at == whole and pool[place + at] == lasts[n]:
                    break
                slot = (slot + _ONE) & mask
            if not slots[slot] and (whole or lasts[n] != _PADDING):
                filled[0] += _ONE
                slots[slot] = (filled[1] << _HALF) | filled[0]
                for word in range(whole):
                    pool[filled[1] + word] = words[start + _WORD * word]
                pool[filled[1] + whole] = lasts[n]
                filled[1] += whole + _ONE
            codes[batch + n] = np.uint32(slots[slot])
    return len(codes)


@kernel
def _mix(mixed: np.uint64, word: np.uint64) -> np.uint64:
    product = (mixed ^ word ^ (word >> _HALF)) * _MIXER
    return product ^ (product >> _HALF)


@kernel
def _rehash(old: Words, pool: Words, slots: Words) -> None:
    mask, top_byte = np.uint64(len(slots) - 1), np.uint64(56)
    for entry in old:
        if entry:
            place = entry >> _HALF
            mixed = _mix(np.uint64(0), pool[place])
            while pool[place] >> top_byte != _PADDING >> top_byte:
                place += _ONE
                mixed = _mix(mixed, pool[place])
            while slots[mixed & mask]:
                mixed += _ONE
            slots[mixed & mask] = entry


@kernel
def _parse_integers(words: Words, edges: Indices, firsts: Indices, column: int, codes: Indices) -> bool:
    """Takes the eight bytes of a word at once, joining digits into pairs, then fours, then the number."""
    faults = np.uint64(0)
    for row in range(np.uint64(len(codes))):
        start, end = _bounds(edges, firsts, row, column)
        word, length = words[start] ^ (_EVERY_BYTE * np.uint64(_ZERO)), end - start
        padded = (length > _ONE) & (np.uint8(word) == 0)  # 007 is not the id 7
        word = word << (_WORD * (_WORD - min(length, _WORD))) if length else np.uint64(0)
        not_digits = (word | (word + _EVERY_BYTE * np.uint64(0x76))) & (_EVERY_BYTE * np.uint64(0x80))
        faults |= not_digits | np.uint64(padded | (length > _WORD))
        word = (word * np.uint64(10) + (word >> _WORD)) & np.uint64(0x00FF00FF00FF00FF)
        word = (word * np.uint64(100) + (word >> np.uint64(16))) & np.uint64(0x0000FFFF0000FFFF)
        codes[row] = np.uint32(word * np.uint64(10_000) + (word >> _HALF) + min(length, _ONE))
    return not faults


@kernel
def _parse_decimals(text: Bytes, edges: Indices, firsts: Indices, column: int, numbers: Floats) -> bool:
    for row in range(len(numbers)):
        start, end = _bounds(edges, firsts, np.uint64(row), column)
        negative = start < end and text[start] == _MINUS
        whole, scale, digits = np.uint64(0), 0.0, 0
        for at in range(start + np.uint64(negative), end):
            digit = np.uint64(text[at]) - np.uint64(_ZERO)
            if digit < np.uint64(10) and digits < 19:
                whole, scale, digits = whole * np.uint64(10) + digit, scale * 10, digits + 1
            elif text[at] == _POINT and not scale:
                scale = 1.0
            elif digit >= np.uint64(10) or not scale:
                return False
        numbers[row] = (-1.0 if negative else 1.0) * whole / max(scale, 1.0) if digits else np.nan
    return True

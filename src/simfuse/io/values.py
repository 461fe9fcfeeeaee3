"""Cells as text, as numbers in the ways that people write them, and as epoch seconds."""

import re
import uuid
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simfuse.data.coded import Complain
from simfuse.data.ids import id_text
from simfuse.errors import SimfuseError, option
from simfuse.io import limits

Row = list[str]

is_number = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?").fullmatch
is_date = re.compile(
    r"(?i)((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(\d{1,4}[-/. ](\d{1,2}|[a-z]{3,9})[-/. ]\d{2,4}(\b|T)"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]* +\d\d?(st|nd|rd|th)?,? (\d{4}\b|\d\d:))"
).match
_SHEET_DAY_ZERO = "1899-12-3[01] "  # the date that a workbook gives to a time of day
_MIDNIGHT = r"[ T]00:00(:00[.0]*)?Z?$"
is_clock_time = re.compile(
    rf"(?i)({_SHEET_DAY_ZERO})?([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)? ?([ap]m|z|utc|gmt|[-+][\d:]+)?"
).fullmatch
lacks_clock_time = re.compile(rf"[^:]*?($|{_MIDNIGHT})").match

EXACT_IN_A_FLOAT = 2**53
BLANKS = ["", "na", "n/a", "nan", "null", "none", "nat", "<na>", "#n/a", "\\n", "-", "–", "—", "?"]
ANSWERS = {"yes": "1", "y": "1", "true": "1", "like": "1", "liked": "1", "x": "1", "✓": "1"}
ANSWERS |= {"no": "0", "n": "0", "false": "0", "dislike": "0", "disliked": "0", "pass": "0"}
_GROUPED = r"^[-+]?[1-9]\d{0,2}(MARK\d{3})+(DECIMAL\d*)?$"
_CLOCKS = ("", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%.f%#z", " %H:%M%#z")
_DAYS = ("%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y")
# In turn, these make every spelling of a date "a-b-c clock", so that the few layouts above cover them all.
_RESPELLINGS = (
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
    (r"^([a-z]+ +\d\d?) (\d\d:.*) (\d{4})$", "$1 $3 $2"),  # the year last, as C writes it
    (r"^(\w+?)(?:st|nd|rd|th)?[-/., ]+(\w+?)(?:st|nd|rd|th)?[-/., ]+(\d+)[t, ]*", "$1-$2-$3 "),
    (r" ?(z|utc|gmt)$", ""),
    (r"(:\d\d[.\d]*) ([-+]\d)", "$1$2"),  # a space before the zone
    (r"^(\d\d?-\w+-)([0-6]\d) ", "${1}20$2 "),  # years of two digits
    (r"^(\d\d?-\w+-)(\d\d) ", "${1}19$2 "),
)
_SPREADSHEET_EPOCH = 25_569  # the day number of 1 January 1970
_SEQUENCES = (list, tuple, np.ndarray)
_UUID_BYTES = 16


def as_text(column: pl.Series) -> pl.Series:
    """Any column as text. A list becomes `Comedy|Drama`."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
        whole = column.cast(pl.Int64, strict=False)
        exact = ((whole == column) & (column.abs() < EXACT_IN_A_FLOAT)).fill_null(False)
        return whole.cast(pl.String).zip_with(exact, column.cast(pl.String))
    if column.dtype == pl.Binary:
        distinct = column.unique().drop_nulls()
        return column.replace_strict(
            distinct, text_column("", distinct), default=None, return_dtype=pl.String
        )
    if isinstance(column.dtype, pl.List) and column.dtype.inner == pl.String:
        return column.list.join("|")
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration):
        return text_column(column.name, column.to_list())
    return column.cast(pl.String)


def text_column(name: str, values: Iterable[Any]) -> pl.Series:
    """Python's values as text."""
    return pl.Series(name, [_cell_text(value) for value in values], pl.String)


def cell_column(name: str, values: Sequence[Any]) -> pl.Series:
    """Like `text_column`, but if any value is a list, each cell is a list of text."""
    if not any(issubclass(kind, _SEQUENCES) for kind in set(map(type, values))):
        return text_column(name, values)
    lists = [value if isinstance(value, _SEQUENCES) else [value] for value in values]
    return pl.Series(name, [[_cell_text(one) for one in cell] for cell in lists], pl.List(pl.String))


def _cell_text(value: Any) -> str | None:
    if value is None or type(value) is str:
        return value
    if isinstance(value, _SEQUENCES):
        return "|".join(filter(None, map(_cell_text, value)))
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
        if text.isprintable() and "\ufffd" not in text:
            return text
        return str(uuid.UUID(bytes=value)) if len(value) == _UUID_BYTES else value.hex()
    if type(value).__name__ == "NAType" or value != value:  # pandas' NA refuses to be compared
        return None
    if isinstance(value, float | np.floating) and abs(float(value)) >= EXACT_IN_A_FLOAT:
        return as_rounded(float(value))
    return id_text(value)


def as_rounded(number: float) -> str:
    """A float that is too large to hold every digit, in a form that is refused as an id."""
    return f"{number:.16e}"


def distinct_names(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def fold(column: pl.Series) -> pl.Series:
    """Text without its case, padding or full-width forms."""
    return as_text(column).str.normalize("NFKC").str.strip_chars().str.to_lowercase()


def parse_numbers(column: pl.Series, decimal: str | None, complain: Complain) -> pl.Series:
    """Float32, null where there is no value. Yes and no are 1 and 0."""
    plain = column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)
    column = column if plain else as_text(column)
    numbers = column.cast(pl.Float32, strict=False)
    unread = numbers.is_infinite()
    if not plain and (numbers.null_count() > column.null_count() or decimal == "comma"):
        written = column.unique().drop_nulls()
        text = fold(written).str.replace("−", "-", literal=True).replace(BLANKS, None)
        text = text.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-$1$2")  # as accountants write a minus
        if text.is_in(list(ANSWERS)).all():
            text = text.replace(ANSWERS)
        text = _with_decimal_point(text, decimal, lambda at, why: complain(_row_of(column, written[at]), why))
        parsed = text.cast(pl.Float32, strict=False).fill_null(float("inf")).set(text.is_null(), None)
        numbers = column.replace_strict(written, parsed, default=None, return_dtype=pl.Float32)
        unread = numbers.is_infinite()
    if unread.any():
        row = unread.arg_true()[0]
        raise complain(row, f"{_shown(column[row])} is not a number.")
    if (huge := ~numbers.is_nan() & (numbers.abs() > limits.VALUE)).any():
        row = huge.arg_true()[0]
        raise complain(row, f"{_shown(column[row])} is past the limit of {limits.VALUE:g} for a value.")
    return numbers.fill_nan(None) if numbers.is_nan().any() else numbers


def as_written(values: pl.Series | NDArray[Any]) -> pl.Series:
    """32-bit values as Float64, by way of text, so that 0.1 does not become 0.10000000149. NaN becomes null."""
    return pl.Series(values).fill_nan(None).cast(pl.Float32).cast(pl.String).cast(pl.Float64)


def _row_of(column: pl.Series, value: str) -> int:
    return int((column == value).arg_true()[0])


def _shown(value: object) -> str:
    return repr(str(value)[:60])


def _with_decimal_point(text: pl.Series, decimal: str | None, complain: Complain) -> pl.Series:
    def grouped(mark: str, point: str) -> pl.Series:
        return text.str.contains(_GROUPED.replace("MARK", f"[{mark}]").replace("DECIMAL", f"[{point}]"))

    text = text.str.replace_all(r"[ ']", "").zip_with(grouped(" '", ".,").fill_null(False), text)
    commas = text.str.contains(r"^[-+]?[\d.]*,[\d,.]+$")
    if decimal is None and commas.any():
        if (commas & ~grouped(",", ".")).any():
            decimal = "comma"
        elif not text.str.contains(r"\.\d|,.*,").any():
            at = commas.arg_true()[0]
            advice = f"give {option('decimal', 'comma')} or {option('decimal', 'point')}"
            raise complain(at, f"{text[at]!r} can be read two ways; {advice}.")
    mark, point = (".", ",") if decimal == "comma" else (",", ".")
    ungrouped = text.str.replace_all(mark, "", literal=True)
    text = ungrouped.zip_with(grouped(mark, point).fill_null(False), text)
    return text.str.replace(point, ".", literal=True)


def parse_times(column: pl.Series, order: str | None, complain: Complain) -> pl.Series:
    """Epoch seconds, null where there is no time. A time without a zone is taken as UTC."""
    if column.dtype in (pl.Datetime, pl.Date):
        return _seconds(column)
    if column.dtype.is_numeric():
        return _from_numbers(column.cast(pl.Float64))
    column = as_text(column)
    numbers = column.cast(pl.Float64, strict=False)
    if numbers.null_count() == column.null_count():
        return _from_numbers(numbers)
    written = column.unique(maintain_order=True).drop_nulls()
    text = fold(written).replace(BLANKS, None)

    def complain_of(at: int, why: str) -> SimfuseError:
        return complain(_row_of(column, written[at]), f"{_shown(written[at])} {why}")

    decimal = "comma" if text.str.contains(r"^[\d.]+,\d{1,2}$|^\d+(\.\d{3}){3,}$").any() else None
    numbers = _with_decimal_point(text, decimal, complain_of).cast(pl.Float64, strict=False)
    mostly_numbers = 2 * numbers.count() > text.count()
    times = _from_numbers(numbers) if mostly_numbers else _from_dates(text, order, complain_of)
    if (unread := times.is_null() & text.is_not_null()).any():
        advice = f"correct it, or leave the column out with {option('drop_col')}."
        raise complain_of(unread.arg_true()[0], f"is not a date or an epoch time; {advice}")
    return column.replace_strict(written, times, default=None, return_dtype=pl.Float64)


def parse_clock_times(column: pl.Series, complain: Complain) -> pl.Series:
    """Seconds from midnight UTC, and 0 where there is no time."""
    days = pl.repeat("1970-01-01", len(column), eager=True)
    advice = f"is not a time of day; correct it, or leave the column out with {option('drop_col')}."
    return parse_times(
        with_clock_times(days, column), None, lambda row, _: complain(row, f"{_shown(column[row])} {advice}")
    )


def with_clock_times(dates: pl.Series, clock_times: pl.Series) -> pl.Series:
    """Dates as text, each followed by its time of day if it has one."""
    days = dates.str.replace(_MIDNIGHT, "").str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
    clock_times = fold(clock_times).replace(BLANKS, None).str.replace(_SHEET_DAY_ZERO, "")
    return (days + " " + clock_times).fill_null(days)


def _seconds(moments: pl.Series) -> pl.Series:
    return moments.dt.epoch("us") / 1e6


def _from_numbers(numbers: pl.Series) -> pl.Series:
    if not numbers.is_finite().all():
        numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
    low, high = numbers.min(), numbers.max()
    if not isinstance(low, float) or not isinstance(high, float):
        return numbers
    if low >= 20_000 and high < 80_000:
        return ((numbers - _SPREADSHEET_EPOCH) * 86_400).round(3)
    for layout, scale in (("%Y%m%d", 1), ("%Y%m%d%H%M%S", 1e6)):
        if low >= 19_000_101 * scale and high < 21_000_101 * scale:
            days = numbers.cast(pl.Int64).cast(pl.String).str.to_datetime(layout, strict=False)
            if days.null_count() == numbers.null_count():
                return _seconds(days)
    for _ in ("nanoseconds", "microseconds", "milliseconds"):
        if high > 1e11:
            numbers, high = (numbers / 1000).zip_with((numbers > 1e11).fill_null(False), numbers), high / 1000
    return numbers


def _from_dates(text: pl.Series, order: str | None, complain: Complain) -> pl.Series:
    for pattern, replacement in _RESPELLINGS:
        text = text.str.replace(pattern, replacement)
    text = text.str.strip_chars()
    short = text.str.contains(r"^\d\d?-\d\d?-").fill_null(False)
    times = _in_layouts(text.set(short, None), _DAYS)
    if not short.any():
        return times
    orders = {"dmy": "%d-%m-%Y", "mdy": "%m-%d-%Y"}
    readings = [_in_layouts(text.set(~short, None), (orders[one],)) for one in ([order] if order else orders)]
    best, other = min(readings, key=pl.Series.null_count), readings[-1]
    if best is not other and best.null_count() == other.null_count() and (swapped := best != other).any():
        raise complain(
            swapped.arg_true()[0],
            f"could have its day or its month first; give {option('date_order', 'dmy')} or "
            f"{option('date_order', 'mdy')} when the data is first read, or write the year first.",
        )
    return times.fill_null(best)


def _in_layouts(text: pl.Series, days: tuple[str, ...]) -> pl.Series:
    times = pl.Series(dtype=pl.Float64).extend_constant(None, len(text))
    for layout in (day + clock for day in days for clock in _CLOCKS):
        if times.null_count() == text.null_count():
            break
        unread = text.set(times.is_not_null(), None)
        moments = unread.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
        times = times.fill_null(_seconds(moments))
    return times

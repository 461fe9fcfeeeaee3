"""Cells to ids: what spreadsheets, databases and floating point do to them, undone or refused."""

from decimal import Decimal

import polars as pl

from simfuse.data.coded import Coded
from simfuse.errors import SimfuseError
from simfuse.io import limits
from simfuse.io.values import EXACT_IN_A_FLOAT, as_rounded

_NO_ID = ["NULL", "null", "\\N", "NaN", "nan", "#N/A", "None", "<NA>"]
_PERHAPS_NO_ID = ["NA", "N/A", "n/a", "na", "-", "?", "undefined"]
_WHOLE_NUMBER = r"^\d+(\.0+)?$"
_EXPONENT_FORM = r"^\d([.,]\d+)?[eE]\+\d\d$|^\d\.\d{9,}[eE]\d\d$"
_EXACT_IN_FLOAT32 = 2**24
_SHORTENED_FROM = 10**11  # spreadsheets show numbers of 12 digits or more with an exponent
_MOST_DIGITS_SHOWN = 10
_MUCH_REPEATED = 5  # rows, at the least
_TIMES_THE_MEAN = 1.5


def clean_ids(column: pl.Series, name: str, typed_by_hand: bool, meant_as_text: bool) -> pl.Series:
    """From numbers or tidy text. `meant_as_text` keeps a cell such as 1.23E+15 as it stands."""
    if column.dtype.is_integer():
        return column
    if column.dtype.is_float():
        column = column.fill_nan(None)
        exact = _EXACT_IN_FLOAT32 if column.dtype == pl.Float32 else EXACT_IN_A_FLOAT
        if len(large := column.filter(column.abs() >= exact)):
            raise _rounded(name, as_rounded(large[0]))
        return column
    limits.check_length(name, column, "an id")
    if not column.str.contains(r"^[0-9]+$").all():
        column = _as_typed(column) if typed_by_hand else column
        column = _without_exponents(column, name, meant_as_text)
        if column.head(1).str.ends_with("0").all() and column.str.contains(r"^\d+,0+$").all():
            column = column.str.replace(",", ".", literal=True)
        absent = column.is_in(_NO_ID).fill_null(False)
        if absent.any() and _are_numbers(column.filter(~absent)):
            column = column.set(absent, None)  # among numbers, a database's NULL is no one
    return column


def without_placeholders(ids: Coded, people: bool) -> Coded:
    """`NA` may be a name. Much repeated among numbers it is nobody, and so is `NULL` among any people."""
    if ids.values.dtype != pl.String:
        return ids
    marked = ids.values.is_in(_PERHAPS_NO_ID + _NO_ID).fill_null(False)
    if marked.any() and not _are_numbers(ids.values.filter(~marked)):
        marked = ids.values.is_in(_NO_ID).fill_null(False) & people
    rows = ids.count(marked)
    if rows < _MUCH_REPEATED:
        return ids
    others = ids.values.filter(~marked).drop_nulls().n_unique()
    if rows * others <= _TIMES_THE_MEAN * ids.count(~marked & ids.values.is_not_null()):
        return ids
    return ids.map(lambda values: values.set(marked, None))


def would_change(ids: pl.Series) -> bool:
    """Whether reading any of these ids from a text file could tidy, refuse or drop it."""
    odd = ids.str.contains(rf'{_EXPONENT_FORM}|^\s|\s$|^="|^[０-９]+$|^\d+,0+$|\p{{M}}')
    return bool((odd | ids.is_in(_NO_ID + _PERHAPS_NO_ID)).any())


def _are_numbers(text: pl.Series) -> bool:
    return bool(text.str.contains(_WHOLE_NUMBER).all())


def _as_typed(text: pl.Series) -> pl.Series:
    if not text.str.contains("^[=０-９]").any():
        return text
    full_width = text.str.contains("^[０-９]+$").fill_null(False)  # as East Asian keyboards type
    text = text.str.normalize("NFKC").zip_with(full_width, text)
    return text.str.replace(r'^="(.*)"$', "$1").replace("", None)  # ="007" keeps its zeros in a spreadsheet


def _without_exponents(text: pl.Series, name: str, meant_as_text: bool) -> pl.Series:
    """`5.01e+02` is 501, while `9.78014E+12` has lost the digits that told ids apart."""
    written = text.filter(text.str.contains(_EXPONENT_FORM)).unique(maintain_order=True)
    if not len(written):
        return text
    among_numbers = not text.head(100).str.contains(r"[^\d.,eE+]").any()
    numbers = {}
    for cell in written:
        number = Decimal(cell.replace(",", "."))
        digits = len(number.as_tuple().digits)
        if digits <= _MOST_DIGITS_SHOWN and (not among_numbers or meant_as_text):
            continue
        if number >= EXACT_IN_A_FLOAT or (number >= _SHORTENED_FROM and digits <= number.adjusted()):
            raise _rounded(name, cell)
        if number == int(number):
            numbers[cell] = str(int(number))
    return text.replace(numbers)


def _rounded(name: str, cell: str) -> SimfuseError:
    return SimfuseError(
        f"{name} has the id {cell}, which a spreadsheet or a floating-point column has rounded; "
        "export it again with that column formatted as text."
    )

"""A sheet of an Excel or OpenDocument workbook."""

import io
import re
import zipfile
import zlib
from typing import Any

import polars as pl

from simfuse.errors import SimfuseError, did_you_mean, option
from simfuse.io import limits
from simfuse.io.formats.frames import Framed, refusing_damage
from simfuse.io.formats.input_file import InputFile
from simfuse.io.values import EXACT_IN_A_FLOAT, as_rounded

# A sheet's filled rows, and its filled cells past column Z or row 999,999. Its stated size may be absent or wrong.
_FAR_PLACES = re.compile(rb' r="([A-Z]{2,99}|[A-Z](?=\d{7})|)(\d+)"[^>/]*>', re.IGNORECASE)
_LONG_NUMBER = r"^\d{16,}$"  # spreadsheets keep 15 digits


def from_workbook(source: InputFile, sheet: str | None, top_rows: int) -> Framed:
    import fastexcel

    content = b"".join(source.blocks())
    with refusing_damage(source.name, fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error):
        if content.startswith(b"PK"):
            _check_sizes(source.name, zipfile.ZipFile(io.BytesIO(content)))
        book = fastexcel.read_excel(content)
        names = book.sheet_names
        if sheet is not None:
            numbered = {str(number): name for number, name in enumerate(names, 1)}
            if sheet not in names and sheet not in numbered:
                raise SimfuseError(f"{source.name} has no sheet {sheet!r}.{did_you_mean(sheet, names)}")
            names = [sheet if sheet in names else numbered[sheet]]
        sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names]
        tables = [one for one in sheets if one.width > 1 and one.height > 1 and one.visible == "visible"]
        if len(tables) > 1:
            choices = ", ".join(repr(one.name) for one in tables)
            raise SimfuseError(
                f"{source.name} has tables on the sheets {choices}; choose one with {option('sheet')}."
            )
        if not sheets:
            raise SimfuseError(f"{source.name} is damaged: it has no sheet.")
        chosen = (tables or sheets)[0]
        cells = _marking_rounded(chosen.to_polars(), book, chosen.name)
    return Framed(cells, source.name, top_rows, named=False, format="excel", sheet=chosen.name)


def _marking_rounded(cells: pl.DataFrame, book: Any, sheet: str) -> pl.DataFrame:
    """Numbers that have lost digits get an exponent, so that they still serve as times but never as ids."""
    suspects = [column for column in cells if column.str.contains(_LONG_NUMBER).any()]
    if not suspects:
        return cells
    # Read as booleans, numbers have a value and text has none.
    numeric = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="boolean").to_polars()
    for column in suspects:
        long = column.filter(column.str.contains(_LONG_NUMBER) & numeric[column.name].is_not_null()).unique()
        cut = long.str.ends_with("0").all()
        marked = {text: as_rounded(float(text)) for text in long if cut or int(text) > EXACT_IN_A_FLOAT}
        cells = cells.with_columns(column.replace(marked))
    return cells


def _check_sizes(name: str, workbook: zipfile.ZipFile) -> None:
    """The Excel reader allots the whole rectangle, so one stray cell far away would exhaust memory."""
    for part in workbook.namelist():
        if "worksheets/" in part and (places := _FAR_PLACES.findall(workbook.read(part))):
            used = (letters.upper() for letters, _ in places)
            last = max(used, key=lambda letters: (len(letters), letters)) or b"Z"
            columns = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(last)))
            rows = max(int(row) for _, row in places)
            what = f"cells in a sheet: one runs to {last.decode()}{rows}"
            limits.check(name, columns * rows, limits.SHEET_CELLS, what)

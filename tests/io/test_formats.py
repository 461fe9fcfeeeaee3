"""The same ratings, however they are stored."""

import bz2
import csv
import gzip
import io
import json
import lzma
import uuid
import zipfile
from compression import zstd
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from simfuse import SimfuseError, read
from simfuse.io import limits
from simfuse.io.formats import collect, delimited, frames, input_file

pytestmark = pytest.mark.usefixtures("either_size")

TEXT = "user,item,rating\nana,1,4.5\nbob,1,3\nbob,2,5\n"
ROWS = [("ana", 1, 4.5), ("bob", 1, 3.0), ("bob", 2, 5.0)]
FRAME = pl.DataFrame(ROWS, ["user", "item", "rating"], orient="row")


def rows(data, **options):
    return read(data, **options).to_events().rows()


def zipped(**members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def written(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


FILES = {
    "tabs": TEXT.replace(",", "\t"),
    "colons": TEXT.replace(",", "::"),
    "spaces": TEXT.replace(",", "  "),
    "padded": TEXT.replace(",", ", "),
    "decimal comma": TEXT.replace(",", ";").replace(".", ","),
    "no header": TEXT.partition("\n")[2],
    "old Mac": TEXT.replace("\n", "\r"),
    "no last line end": TEXT.strip(),
    "trailing separator": TEXT.replace("\n", ",\n"),
    "blank rows": "\n" + TEXT.replace("\nbob", "\n\n  \n,,\nbob") + "\n\n",
    "title": "Ratings, March\n\n" + TEXT,
    "padded title": "Ratings,,\n,,\n" + TEXT,
    "title and no header": "Ratings\n" + TEXT.partition("\n")[2],
    "comments": "# Who rated what, and how\n" + TEXT.partition("\n")[2],
    "sep line": "sep=|\n" + TEXT.replace(",", "|"),
    "total": TEXT + "Total,,12.5\n",
    "other names": TEXT.replace("user,item,rating", "Customer ID,MOVIE_ID,Stars"),
    "unknown names": TEXT.replace("user,item,rating", "fan,band,marks"),
    "pandas index": FRAME.to_pandas().to_csv(),
    "BOM": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "gzip": gzip.compress(TEXT.encode()),
    "bzip2": bz2.compress(TEXT.encode()),
    "xz": lzma.compress(TEXT.encode()),
    "Zstandard": zstd.compress(TEXT.encode()),
    "zip": zipped(ratings=TEXT),
    "Excel": written(FRAME.write_excel),
    "Parquet": written(FRAME.write_parquet),
    "Arrow": written(FRAME.write_ipc),
    "JSON": json.dumps(FRAME.to_dicts(), indent=2),
    "JSON Lines": FRAME.write_ndjson(),
    "JSON Lines with NaN": FRAME.write_ndjson() + '{"user": "cy", "item": 3, "rating": NaN}\n',
}


@pytest.mark.parametrize("kind", FILES)
def test_files(kind, file):
    assert rows(file(FILES[kind], "data [1]*.bin")) == ROWS


@pytest.mark.parametrize(
    "data",
    [
        FRAME,
        FRAME.lazy(),
        FRAME.with_columns(pl.col("user").cast(pl.Categorical), pl.col("item").cast(pl.Float64)),
        FRAME.to_arrow(),
        FRAME.to_pandas(),
        FRAME.to_pandas().set_index(["user", "item"]),
        pd.DataFrame(ROWS),
        pd.DataFrame({"user": ["ana", "bob", "bob"], "item": [1, "1", 2], "rating": [4.5, "3", 5]}),
        FRAME.to_dict(as_series=False),
        FRAME.to_dicts(),
        ROWS,
    ],
    ids=lambda data: type(data).__name__,
)
def test_frames(data):
    assert rows(data) == ROWS


def test_a_scipy_matrix_keeps_its_zeros_and_is_unchanged():
    matrix = scipy.sparse.csr_array((np.array([0, 4, 2], np.int8), ([0, 0, 49_999], [3, 1, 49_999])))
    before = matrix.copy()
    assert rows(matrix) == [(0, 1, 4), (0, 3, 0), (49_999, 49_999, 2)]
    assert np.array_equal(matrix.data, before.data) and np.array_equal(matrix.indices, before.indices)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FILES["gzip"])))
    assert rows("-") == ROWS


@pytest.mark.parametrize(
    ("name", "encoding"), [("José", "cp1252"), ("Иван", "cp1251"), ("田中太郎", "shift_jis")]
)
def test_one_accented_name_among_many_numbers(name, encoding, file):
    text = "user,item\n" + "".join(f"{n},{n * 7}\n" for n in range(500)) + f"{name},1\n"
    assert read(file(text.encode(encoding))).users.find(name) >= 0


def test_a_stated_encoding_is_used_or_refused(file):
    path = file("user,item\nZoë,1\n".encode("mac-roman"))
    assert rows(path, encoding="mac-roman") == [("Zoë", 1, 1)]
    for wrong in ("utf-8", "klingon", "zlib"):
        with pytest.raises(SimfuseError, match="--encoding"):
            read(path, encoding=wrong)


def test_odd_quotes(file):
    text = 'user,item\na,12" single\nb,7" single\nc,"say \\"hi\\""\nd,"Weird Al" live\ne,"two\nlines"\n'
    assert [item for _, item, _ in rows(file(text))] == [
        *('12" single', '7" single', 'say "hi"', '"Weird Al" live', "two\nlines")
    ]


def test_two_sheets_of_tables_need_a_choice(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Our ratings")
        FRAME.write_excel(book, "May", position="B3")
        FRAME.head(1).write_excel(book, "June")
    with pytest.raises(SimfuseError, match=r"'May', 'June'.*--sheet"):
        read(path)
    assert rows(path, sheet="May") == rows(path, sheet=2) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("user,item,rating\n", "no rows"),
        (TEXT + "cy,Up, Up,4\n", "line 5: there are 4 fields"),
        (TEXT + 'cy,"Up\ndee,1,2\n', "line 5: a quote"),
        (TEXT + "cy,1,great\n", "line 5, column 'rating': 'great'"),
        (TEXT.replace("ana", '"a\nna"') + "\ncy,1,inf\n", "line 7, column 'rating': 'inf'"),
        ("user,isbn\n1,9.78014E+12\n", "rounded"),
        (FILES["gzip"][:-12], "cut short"),
        (FILES["Parquet"][:-20], "cut short"),
        (FILES["Excel"][:-200], "cut short"),
        (FILES["JSON Lines"] + '{"user": \n', "line 4: bad JSON"),
        (zipped(a=TEXT, b=TEXT), "holds 2 files"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, "not text"),
        ("user,item\n" + "a" * 10_001 + ",1\n", "10,000 characters in an id"),
        ("1," * 100_001 + "\n", "100,000 columns"),
        (gzip.compress(b"a" * (9 << 20), 1), "bytes in a line"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_faults_are_named(content, message, file):
    with pytest.raises(SimfuseError, match=message):
        read(file(content))


def test_limits_on_rows_and_expansion(file, monkeypatch):
    packed = file(bz2.compress(b"1,2\n" * 50_000))
    with patch.object(limits, "ROWS", 40_000), pytest.raises(SimfuseError, match="40,000 rows"):
        read(packed)
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 100_000)
    with pytest.raises(SimfuseError, match="200 times"):
        read(packed)


def test_a_stray_cell_in_the_far_corner_is_refused(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["user", "item"])
        sheet.write("XFD1048576", "x")
    with pytest.raises(SimfuseError, match="XFD1048576"):
        read(path)


def test_a_missing_file_names_its_neighbour(file):
    with pytest.raises(SimfuseError, match=r"Did you mean .*ratings\.csv"):
        read(file(TEXT, "ratings.csv").with_name("rating.csv"))


ids = st.one_of(
    st.integers(0, 10**12).map(str),
    st.sampled_from(["007", "7", "NA", "9007199254740993", "-1", "+1"]),
    st.text("abé漢,;|\"'\n 01", min_size=1, max_size=20).map(lambda text: f"k{text}z"),
)


@settings(max_examples=80)
@given(
    ratings=st.dictionaries(
        st.tuples(ids, ids), st.sampled_from([-2, 0, 0.5, 2, 3.5, 5]), min_size=1, max_size=30
    ),
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    order=st.permutations(range(3)),
    decimal=st.sampled_from(".,"),
    title=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    pack=st.sampled_from([bytes, gzip.compress, bz2.compress, zstd.compress]),
    block=st.sampled_from([301, 1 << 20]),
)
def test_random_ratings_in_random_dialects_come_back(
    ratings, separator, line_end, quoting, order, decimal, title, encoding, pack, block
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\r\n", quoting=quoting)
    writer.writerows([["Our export"], []] * title)
    table = [("User", "item_id", "rating")]
    table += [(*pair, str(value).replace(".", decimal)) for pair, value in ratings.items()]
    writer.writerows([row[at] for at in order] for row in table)
    content = pack(text.getvalue().replace("\r\n", line_end).encode(encoding))
    with patch.object(input_file, "BLOCK_BYTES", block):
        assert {(str(user), str(item)): value for user, item, value in rows(io.BytesIO(content))} == ratings


def test_polars_reads_a_regular_file_alone(file, tiny_blocks):
    random = np.random.default_rng(0)
    users = [
        f"{'u' * (n % 23)}{n}" + '\n,"x' * (n % 5 == 0) for n in random.integers(3000, size=4000).tolist()
    ]
    frame = pl.DataFrame({"user": users, "item": range(4000), "rating": random.normal(size=4000).round(4)})
    frame = frame.with_columns(time=pl.from_epoch(1_700_000_000 + pl.col("item") * 3601))
    with patch.object(delimited.Delimited, "_fitted", side_effect=AssertionError):
        assert rows(file(frame.write_csv(line_terminator="\r\n"))) == rows(frame)


@pytest.mark.parametrize("late", ["007", "+7", "7a", " 7", "123456789", "99999999", "0", "7/", "7:", "é"])
def test_an_id_unlike_the_first_thousand_keeps_its_spelling(late, file):
    ratings = read(
        file("user,item\n" + "".join(f"{n},{n * 7919}\n" for n in range(1200)) + f"{late},1\n,2\n")
    )
    assert set(map(str, ratings.users.values)) == {*map(str, range(1200)), late.strip()}
    assert ratings.items.values.to_list() == [0, 1, *range(7919, 1200 * 7919, 7919)]


@pytest.mark.parametrize("odd", ['"quoted"', " padded ", "two\nlines", "old\rMac"])
def test_a_long_frame_keeps_its_text(odd):
    frame = pl.DataFrame(
        {"user": ["a", odd, None, ""], "item": pl.Series(list("xyzz"), dtype=pl.Categorical)}
    )
    assert set(rows(frame)) == {("a", "x", 1), (odd, "y", 1)}


@pytest.mark.parametrize(
    ("part", "old", "new", "problem"),
    [
        ("xl/worksheets/sheet1.xml", b'"B2"', b'"XFD999999"', "XFD999999"),
        ("xl/worksheets/sheet1.xml", b'<c r="B2"', b'<c r="B' + b"9" * 25 + b'"', "cells in a sheet"),
        ("xl/worksheets/sheet1.xml", b'<c r="B2"', b'<c r="ratingB2"', "cells in a sheet"),
        ("xl/workbook.xml", b"<sheet ", b"<sheer ", "no sheet"),
    ],
)
def test_a_damaged_workbook_is_refused(tmp_path, part, old, new, problem):
    pl.DataFrame({"user": [1], "item": [2]}).write_excel(whole := io.BytesIO())
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(tmp_path / "book.xlsx", "w") as book:
        for name in source.namelist():
            book.writestr(name, source.read(name).replace(old, new) if name == part else source.read(name))
    with pytest.raises(SimfuseError, match=problem):
        read(tmp_path / "book.xlsx")


def test_a_file_too_large_for_memory_is_refused_unread(file, monkeypatch):
    monkeypatch.setattr(limits, "BYTES_PER_ROW", 1e12)
    for data in file(TEXT), pl.DataFrame({"user": [1], "item": [2]}):
        with pytest.raises(SimfuseError, match=r"Reading .* needs about"):
            read(data)


LONG_IDS = [1234567890123456789, 1234567890123456790]


def test_ids_that_floating_point_has_rounded_are_refused(file):
    frame = pl.DataFrame({"user": LONG_IDS, "item": [1, 2]})
    floats = frame.cast(pl.Float64)
    workbook, text = (
        file(written(frame.write_excel), "book.xlsx"),
        file(floats.to_pandas().to_csv(index=False)),
    )
    for data in (workbook, text, floats, floats.to_pandas(), floats.rows(), floats.to_numpy()):
        with pytest.raises(SimfuseError, match="rounded"):
            read(data)
    assert read(file(written(frame.cast(pl.String).write_excel))).users.values.to_list() == LONG_IDS


def test_an_exact_whole_number_with_an_exponent_is_that_number(file):
    assert read(file("user,item\n99999,12e3\n1e+05,a\n")).to_events()["user"].to_list() == [99_999, 100_000]


def test_columns_of_unusual_types(file):
    frame = pd.DataFrame({"user": [1], "item": [2], "time": [pd.Timestamp("2024-03-15 23:30+05:30")]})
    frame["month"], frame["band"] = pd.Period("2024-03"), pd.cut(frame["item"], 2)
    stored = frame.astype({"band": "interval"})
    for data in (frame, file(written(stored.to_parquet), "data.gzip"), pa.table(stored)):
        assert rows(data) == [(1, 2, 1, 1710525600)]
    assert rows(frame, time_col="month") == [(1, 2, 1, 1709251200)]
    assert rows([*ROWS, ("cy", pd.NA, 1), ("cy", 1, pd.NA)]) == ROWS


def test_binary_ids_become_text(file):
    person = uuid.UUID(int=2**127 + 5)
    table = pa.table({"user": pa.array([person.bytes] * 2, pa.uuid()), "item": ["é".encode(), b"\x00\xff"]})
    pq.write_table(table, path := file(""))
    expected = [(str(person), "00ff", 1), (str(person), "é", 1)]
    assert rows(path) == rows(table) == rows(table.to_pylist()) == expected


def test_a_long_parquet_file_with_a_late_surprise(file, monkeypatch):
    monkeypatch.setattr(frames, "_BATCH_ROWS", 500)
    monkeypatch.setattr(collect, "_BATCH_ROWS", 500)
    frame = pl.DataFrame({"user": [*range(2000), -5, 2**40, *range(2000, 9000)], "item": 1})
    assert read(file(written(frame.write_parquet))).users.values.equals(frame["user"].sort())


def test_a_padded_rating_is_that_number(file):
    text = "user,item,rating\n" + "".join(f"u{n},x,{n % 5}\n" for n in range(1200))
    assert rows(file(text + "v,x,04\nw,x,+3\nz,x, 2\n"))[-3:] == [("v", "x", 4), ("w", "x", 3), ("z", "x", 2)]


def test_a_late_fault_is_located_past_blank_lines(file, tiny_blocks):
    text = "user,item\n" + "".join(f"{n},x\n" + "\n" * (n % 4) for n in range(1500))
    with pytest.raises(SimfuseError, match=f"line {len(text.splitlines()) + 1}: there are 3 fields"):
        read(file(text + "1,2,3\n"))

import json
import os
import zipfile

import polars as pl
import pytest

from simfuse import SimfuseError, read
from simfuse.io import write
from simfuse.io.table import read_table
from simfuse.io.write import atomic_path, write_table

TITLES = ["=1+1", "{=SUM(A1)}", "http://example.com", 'a,"b"\nc']
FRAME = pl.DataFrame({"user": [2**53 + 1, 2, 3, 4], "title": TITLES, "score": [4.1, 0.5, None, 2.5]})
FRAME = FRAME.with_columns(pl.col("score").cast(pl.Float32))


@pytest.mark.parametrize("suffix", ["csv", "TSV", "csv.gz", "json", "jsonl", "jsonl.gz", "parquet", "xlsx"])
def test_batches_come_back_exactly(suffix, tmp_path):
    path = tmp_path / f"out.{suffix}"
    assert write_table(iter([FRAME[:0], FRAME[:1], FRAME[1:]]), path) == 4
    assert read_table(path).rows() == FRAME.cast(pl.String).rows()
    assert list(tmp_path.iterdir()) == [path]


def test_text_stays_text_in_a_workbook(tmp_path):
    write_table([FRAME], tmp_path / "out.xlsx")
    sheet = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"=1+1" in sheet and b"<f" not in sheet and b"hyperlink" not in sheet


def test_an_empty_result_has_its_header(capfd):
    write_table([FRAME.clear()], None)
    assert capfd.readouterr().out == "user,title,score\n"
    write_table([FRAME.clear()], None, "json")
    assert json.loads(capfd.readouterr().out) == []


def test_a_failure_leaves_the_old_file(file, monkeypatch):
    path = file("old", "out.xlsx")
    monkeypatch.setattr(write, "_SHEET_ROWS", 4)
    with pytest.raises(SimfuseError, match="only 3 rows"):
        write_table([FRAME], path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


def test_permissions_are_normal_or_as_they_were(file, tmp_path):
    private = file("old")
    normal = private.stat().st_mode
    private.chmod(0o600)
    for path, mode in ((private, private.stat().st_mode), (tmp_path / "new", normal)):
        with atomic_path(path) as draft:
            draft.write_text("new")
        assert (path.read_text(), path.stat().st_mode) == ("new", mode)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with atomic_path(pipe) as path:
        assert path == pipe
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    ("name", "message"), [("out.docx", "csv, tsv"), ("no/out.csv", "folder"), (".", "folder")]
)
def test_bad_destinations(name, message, tmp_path):
    with pytest.raises(SimfuseError, match=message):
        write_table([FRAME], tmp_path / name)


@pytest.mark.parametrize("odd", ["1.23E+15", "1e+05", " 7 ", "null", "NA"])
@pytest.mark.parametrize("suffix", ["csv", "tsv.gz"])
def test_odd_ids_among_numbers_read_back(odd, suffix, tmp_path):
    frame = pl.DataFrame({"user": ["1"] + [odd] * 6, "item": range(7), "rating": 3.5})
    write_table(frame, path := tmp_path / f"out.{suffix}")
    assert sorted(read(path).to_events().rows()) == sorted(frame.rows())


def test_being_stopped_leaves_no_draft(tmp_path):
    def stopped():
        yield FRAME
        raise SystemExit(143)

    for name in ("out.csv", "out.parquet"):
        with pytest.raises(SystemExit):
            write_table(stopped(), tmp_path / name)
    assert list(tmp_path.iterdir()) == []

"""A folder, a glob or several paths as one table."""

import gzip
import os

import polars as pl
import pytest

from simfuse import SimfuseError, read
from simfuse.io.paths import source_files

ROWS = [("ana", 1, 4.0), ("bob", 1, 3.0), ("bob", 2, 5.0)]
FRAME = pl.DataFrame(ROWS, ["user", "item", "rating"], orient="row")


@pytest.fixture
def days(file, tmp_path):
    file("user,item,rating\nana,1,4\nbob,2,1\n", "day-2.csv")
    file(gzip.compress(b"Rating;User;Item\n3;bob;1\n5;bob;2\n"), "day-10.csv.gz")
    for name, content in (
        ("day-3.csv", ""),
        ("day-4.csv", "user,item,rating\n"),
        ("_SUCCESS", "ok"),
        (".crc", "x"),
    ):
        file(content, name)
    return tmp_path


def cells(source):
    ratings = read(source)
    users, items = ratings.users.take(ratings.cells.rows()), ratings.items.take(ratings.cells.columns)
    return list(zip(users, items, ratings.cells.values, strict=True))


def test_a_folder_a_glob_and_a_list_are_the_same_table(days, either_size):
    for source in (days, str(days / "day-*"), [days / "day-2.csv", str(days / "day-10.csv.gz")], [days]):
        assert cells(source) == ROWS


def test_a_file_counts_once_whatever_its_names(days):
    (days / "latest.csv").symlink_to(days / "day-2.csv")
    (days / "loop").symlink_to(days)
    os.link(days / "day-2.csv", days / "hard.csv")
    source = [days, str(days / "*.csv"), days / "day-2.csv"]
    assert (len(source_files(source)), read(source).reading["rows"]) == (4, 4)


def test_a_copy_counts_once_however_it_is_packed(days, file):
    before, content = read(days).to_events(), (days / "day-2.csv").read_bytes()
    file(content, "day-2 (1).csv")
    file(gzip.compress(content), "day-2.csv.gz")
    ratings = read(days)
    assert ratings.to_events().equals(before)
    assert sum("is a copy of" in note for note in ratings.reading["notes"]) == 2


def test_a_misspelt_option_gets_the_nearest(days):
    with pytest.raises(SimfuseError, match="Did you mean 'user_col'"):
        read(days, user_column="user")


@pytest.mark.parametrize("content", ["item,title\n1,Up\n", "user,item\nana,3\n", "cy,3,4\n"])
def test_files_that_disagree_are_named(content, days, file):
    file(content, "other.csv")
    with pytest.raises(SimfuseError, match=r"disagree.*day-2\.csv has.*other\.csv has"):
        read(days)


def test_a_bad_cell_is_located_in_its_file(days, file, either_size):
    file("user,item,rating\ncy,1,2\n\ncy,2,great\n", "day-11.csv")
    with pytest.raises(SimfuseError, match=r"day-11\.csv, line 4, column 'rating'"):
        read(days)


@pytest.mark.parametrize("column", ["user", "item", "rating"])
def test_partitions_get_their_columns_from_their_folders(column, tmp_path, either_size):
    for (value,), part in FRAME.partition_by(column, include_key=False, as_dict=True).items():
        (folder := tmp_path / f"{column}={value}").mkdir()
        part.write_parquet(folder / "0.parquet")
    assert cells(tmp_path) == cells(tmp_path / "**" / "*.parquet") == ROWS


def test_files_may_differ_in_their_types(tmp_path, either_size):
    FRAME[:1].with_columns(pl.col("item").cast(pl.Float64)).write_parquet(tmp_path / "a.parquet")
    FRAME[1:2].write_parquet(tmp_path / "b.parquet")
    FRAME[2:].write_csv(tmp_path / "c.csv")
    assert cells(tmp_path) == ROWS


def test_nothing_to_read(tmp_path):
    for source, message in ((tmp_path, "no files in"), (tmp_path / "*.csv", "No file matches")):
        with pytest.raises(SimfuseError, match=message):
            read(source)


def test_the_command_line_takes_several_paths(days, run):
    found = run("inspect", days / "day-2.csv", days / "day-10.csv.gz").frame
    assert found.select("ratings", "rows").rows() == [(3, 4)]

"""A date in one column, and its time of day in another."""

from datetime import UTC, date, datetime, time

import polars as pl
import pytest

import simfuse as sf
from simfuse.io.query_files import read_pairs
from simfuse.io.read import read_events

pytestmark = pytest.mark.usefixtures("either_size")

MIDNIGHT = datetime(2024, 3, 15, tzinfo=UTC).timestamp()
EVENING = MIDNIGHT + 18.5 * 3600


def times(source, **options):
    return read_events(source, **options)[0]["time"].to_list()


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("Date,Time", "2024-03-15,18:30:00"),
        ("Time,Date", "18:30,15/03/2024"),
        ("Order Date,Order Time", "3/15/2024,6:30 PM"),
        ("InvoiceDate,invoicetime", "3/15/2024,6:30pm"),
        ("date,Time (UTC)", "20240315,18:30:00.000Z"),
        ("date,time_of_day", "2024-03-15 00:00:00,20:30:00+02:00"),
        ("Datum,Uhrzeit", "15.03.2024,18:30"),
        ("Order Date,Delivery Time,Time,Order Time", "2024-03-15,09:00,10:00,18:30"),
    ],
)
def test_both_columns_count(names, cells, file):
    path = file(f"user,item,{names}\nana,x,{cells}\n")
    assert times(path) == read_pairs(path)["time"].to_list() == [EVENING]


@pytest.mark.parametrize("line", ["1,2,2024-03-15,18:30", "2024-03-15,18:30,1,2"])
def test_without_a_header_the_clock_follows_its_date(line, file):
    assert read_events(file(line))[0].rows() == [(1, 2, 1, EVENING)]


def test_typed_columns(tmp_path):
    frame = pl.DataFrame({"user": [1], "item": [2], "date": [date(2024, 3, 15)], "time": [time(18, 30)]})
    frame.write_excel(tmp_path / "book.xlsx")
    for source in (frame, frame.to_pandas(), frame.to_dicts(), tmp_path / "book.xlsx"):
        assert times(source) == [EVENING]


@pytest.mark.parametrize(
    ("names", "cells", "expected"),
    [
        ("date,duration", "2024-03-15,3:45", MIDNIGHT),
        ("date,lap time", "2024-03-15,3:45", MIDNIGHT),
        ("date,time", "2024-03-15,45:10", MIDNIGHT),
        ("date,time", "2024-03-15 18:30,18:30", EVENING),
    ],
)
def test_other_columns_with_colons_are_left_out(names, cells, expected, file):
    assert times(file(f"user,item,{names}\nana,x,{cells}\n")) == [expected]


def test_gaps_faults_and_options(file):
    text = "user,item,date,time\nana,x,2024-03-15,18:30\nana,y,2024-03-15,\nana,z,,18:30\n"
    assert times(file(text)) == times(file(text), time_col="date") == [EVENING, MIDNIGHT, None]
    assert times(file(text), drop_col="time") == [MIDNIGHT, MIDNIGHT, None]
    with pytest.raises(sf.SimfuseError, match="line 1005, column 'time': 'soon' is not a time of day"):
        sf.read(file(text + "bob,x,2024-03-15,9:00\n" * 1000 + "cy,x,2024-03-15,soon\n"))


def test_the_latest_rating_of_a_day_stands(file):
    header, rows = "user,item,rating,Date,Time\n", "{0},x,5,2024-03-15,18:30\n{0},x,2,2024-03-15,09:00\n"
    model = sf.fit(file(header + rows.format("ana") + "bob,y,3,2024-03-14,10:00\n"), model="bias")
    assert model.ratings.cells.values.tolist() == [5, 3]
    later = file(header + rows.format("cy"), "later.csv")
    plain = file("item,rating\nx,5\n", "plain.csv")
    assert model.recommend(history=later).equals(model.recommend(history=plain))
    model.update(later)
    assert model.refit().ratings.cells.values.tolist() == [5, 3, 5]

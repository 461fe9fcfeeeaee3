"""What the columns and their values are taken to mean."""

import json
from dataclasses import asdict
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from simfuse import SimfuseError, read
from simfuse.arrays import banded_sort, sparse
from simfuse.io.read import read_events

pytestmark = pytest.mark.usefixtures("either_size")


def cells(ratings):
    users, items = ratings.users.take(ratings.cells.rows()), ratings.items.take(ratings.cells.columns)
    return dict(zip(zip(users, items, strict=True), ratings.cells.values.tolist(), strict=True))


def column_of(values, header="user,item,rating\n"):
    return header + "".join(f"{n % 7},{n // 2},{value}\n" for n, value in enumerate(values))


def test_ids_are_their_text(file):
    ids = ["42", "007", "7", "NA", "9007199254740993", "9007199254740992"]
    ratings = read(file("user,item\n" + "".join(f"{one},17850.0\n" for one in ids)))
    assert ratings.users.values.to_list() == sorted(ids)
    assert ratings.items.values.to_list() == [17850]


def test_a_null_among_numeric_customers_is_no_one(file):
    ratings = read(file("customer,sku\n1,a\nNULL,b\n,c\n2,a\n"))
    assert cells(ratings) == {(1, "a"): 1, (2, "a"): 1}
    assert ratings.reading["skipped"] == {"no_user": 2}


def test_the_latest_rating_stands_or_else_the_later_row(file):
    timed = read(file("user,item,rating,date\nA,x,5,2024-03-05\nA,x,2,2024-03-04\n"))
    assert cells(timed) == cells(read(file("user,item,rating\nA,x,2\nA,x,5\n"))) == {("A", "x"): 5}
    assert timed.reading["merged"] == 1
    assert timed.reading["notes"] == ["Merged 1 repeat of a user and item: the latest rating stands."]


def test_an_empty_rating_is_skipped_and_counted(file):
    ratings = read(file("user,item,rating\nA,x,0\nA,y,4\nB,z,\nB,x,n/a\n\n"))
    assert cells(ratings) == {("A", "x"): 0, ("A", "y"): 4}
    assert (len(ratings.users), ratings.reading["rows"], ratings.reading["skipped"]) == (
        1,
        4,
        {"no_value": 2},
    )


def test_returns_cancel_purchases(file):
    ratings = read(file("Customer,Product,Qty\nA,x,2\nA,x,(2)\nA,y,3\nA,y,-1\nA,y,4\nB,x,-1\n"))
    assert (ratings.feedback, cells(ratings)) == ("implicit", {("A", "y"): 6})
    assert [ratings.reading[name] for name in ("merged", "returns", "cancelled")] == [3, 3, 2]


GEOMETRIC = np.random.default_rng(0).geometric(0.6, 300)
PLAYS = np.random.default_rng(0).lognormal(4, 1.5, 300).astype(int) + 1


@pytest.mark.parametrize(
    ("header", "values", "feedback"),
    [
        ("user,item,rating\n", [1, 1, 1], "implicit"),
        ("user,item,plays\n", [5, 4, 3], "implicit"),
        ("user,item,NumPlays\n", [5, 4, 3], "implicit"),
        ("user,item,my_rating\n", [5, 4, 3], "explicit"),
        ("user,item,weight\n", PLAYS, "implicit"),
        ("user,item,rating\n", PLAYS, "implicit"),
        ("user,item,rating\n", GEOMETRIC, "explicit"),
        ("", PLAYS, "implicit"),
        ("", GEOMETRIC, "implicit"),
        ("", [1, 2, 3, 4, 5] * 20, "explicit"),
        ("", range(100, -1, -1), "explicit"),
        ("", [*GEOMETRIC, -10, -1, -3], "explicit"),
        ("rater,rated,answer\n", ["yes", "No", "YES"], "explicit"),
        ("source,target,like\n", [1, 0, 1], "explicit"),
    ],
)
def test_ratings_or_strengths(header, values, feedback, file):
    assert read(file(column_of(values, header))).feedback == feedback


@pytest.mark.parametrize("header", ["user,item,rating\n", ""])
@pytest.mark.parametrize("marker", [99, -1, -999])
def test_a_marker_is_never_a_rating(marker, header, file):
    path = file(column_of([1, 2, 3, 4, 5, marker] * 10, header))
    with pytest.raises(SimfuseError, match=f"--missing {marker}.*--unrated {marker}"):
        read(path)
    assert len(read(path, missing=marker)) == 50
    seen = read(path, unrated=marker)
    assert (len(seen), len(seen.rated.values), seen.reading["unrated"]) == (60, 50, 10)


def test_markers_may_be_words(file):
    ratings = read(file(column_of([4, "Skipped", "seen", 2])), missing=["skipped"], unrated="seen")
    assert ratings.to_events()["value"].to_list() == [4, None, 2]


@pytest.mark.parametrize(
    ("written", "options", "expected"),
    [
        (['"4,5"', "3"], {}, [4.5, 3]),
        (['"1,200.5"', "3"], {}, [1200.5, 3]),
        (['"1.200,5"', "2.000"], {}, [1200.5, 2000]),
        (['"1,200"', "3"], {"decimal": "point"}, [1200, 3]),
        (['"1,200"', "3"], {"decimal": "comma"}, [1.2, 3]),
        ([" 4 ", "３", "1 200", "1e1"], {}, [4, 3, 1200, 10]),
    ],
)
def test_numbers(written, options, expected, file):
    events, _ = read_events(file(column_of(written, "user,item,qty\n")), **options)
    assert events["value"].to_list() == pytest.approx(expected)


MOMENT = datetime(2024, 3, 15, 18, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "written",
    [
        *(f"{MOMENT:.0f}" + zeros for zeros in ("", ".0", "000", "000000", "000000000")),
        *("2024-03-15 18:00:00", "2024-03-15T18:00:00.000Z", "2024-03-15T20:00:00+02:00", "2024/3/15 18:00"),
        *("15.03.2024 18:00", "3/15/24 6:00 PM", "15 Mar 2024 18:00", '"March 15th, 2024 18:00"'),
        *('"Fri, 15 Mar 2024 18:00:00 GMT"', "2024-03-15 13:00:00 -0500", "20240315180000", "45366.75"),
    ],
)
def test_times(written, file):
    events, _ = read_events(file(column_of([written, ""], "user,item,time\n")))
    assert events["time"].to_list() == [MOMENT, None]


def test_day_and_month_are_never_guessed(file):
    path = file(column_of(["01/02/2024", "03/02/2024"], "user,item,date\n"))
    with pytest.raises(SimfuseError, match=r"line 2, column 'date'.*--date-order"):
        read(path)
    assert read_events(path, date_order="dmy")[0]["time"].diff()[1] == 2 * 86_400
    settled = file(column_of(["01/02/2024", "13/02/2024"], "user,item,date\n"))
    assert read_events(settled)[0]["time"].diff()[1] == 12 * 86_400


EVENTS = "visitor,item,event,qty\nA,x,view,\nA,x,Buy,2\nA,y,view,\nA,y,ping,\nB,x,buy,1\nB,x,refund,1\n"


def test_event_weights(file):
    weights = {"view": 1, "buy": 5, "refund": -5, "ping": 0}
    ratings = read(file(EVENTS), event_col="event", event_weights=weights)
    assert cells(ratings) == {("A", "x"): 11, ("A", "y"): 1}
    assert ratings.options.event_weights == "view=1,buy=5,refund=-5,ping=0"
    assert json.loads(json.dumps([asdict(ratings.options), ratings.reading]))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("user,artist,track\nA,x,y\n", {}, "'artist' or 'track'; choose with --item-col"),
        ("user,item,marks\nA,x,4\nA,y,2\n", {}, "--rating-col"),
        ("user,item,age\nA,x,40\nB,y,23\n", {}, "--feedback implicit"),
        ("1,2,3,4,5\n1,3,3,4,5\n", {}, "--user-col and --item-col"),
        ("user,item\nA,x\n", {"item_col": "itme"}, "Did you mean 'item'"),
        ("user,item\nA,x\n", {"feedback": "stars"}, "explicit or implicit"),
        ("user,item\nA,x\n", {"feedback": "explicit"}, "--rating-col"),
        ("user,item,date\nA,x,soon\n", {}, "'soon' is not a date.*--drop-col"),
        ('user,item,qty\nA,x,"1,200"\n', {}, "--decimal"),
        (EVENTS, {"event_weights": "view=1,buy=5"}, "line 5.*'ping' has no weight"),
        (EVENTS, {"event_weights": "view"}, "like view=1"),
    ],
)
def test_doubt_names_the_option_that_settles_it(text, options, message, file):
    with pytest.raises(SimfuseError, match=message):
        read(file(text), **options)


@pytest.mark.parametrize(
    ("header", "user", "item"),
    [
        ("order_id,product,product_id,customer_id", "customer_id", "product_id"),
        ("Basket,SKU,Shop,Till", "Basket", "SKU"),
        ("note,mentee,mentor,term", "mentor", "mentee"),
        ("id,to,from,text", "from", "to"),
    ],
)
def test_columns_are_found_by_name(header, user, item, file):
    found = read(file(header + "\na,b,c,d\n")).reading["columns"]
    assert (found["user"], found["item"]) == (user, item)


def test_a_first_row_of_data_is_not_taken_for_a_header(file):
    assert len(read(file("ana,book\nbob,pen\n"))) == len(read(file("u1,034545104X\nu2,0155061224\n"))) == 2
    assert len(read(file("fan,band\nbob,Blur\n"), header=True)) == 1


def test_columns_by_number_leave_the_rest_in_order(file):
    events, _ = read_events(file("7\t1\t4\t881250949\n8\t1\t2\t881250950\n"), user_col=2, item_col=1)
    assert events.rows() == [(1, 7, 4, 881250949), (1, 8, 2, 881250950)]


SHEETS = [
    ",Alien,Heat\nana,5,3\nbob,,4\n",
    "user,Alien,Heat\nana,5,3\nbob,,4\n",
    'Class ratings,,,\n\nName,Alien,Heat,Average\nana,5,"3,0",4\nbob,?,4,4\nMean,5,3.5,\n',
]


@pytest.mark.parametrize("text", SHEETS)
def test_a_sheet(text, file):
    assert cells(read(file(text), wide="users")) == {
        ("ana", "Alien"): 5,
        ("ana", "Heat"): 3,
        ("bob", "Heat"): 4,
    }
    assert cells(read(file(text), wide="items"))["Heat", "bob"] == 4


@pytest.mark.parametrize(
    "text",
    [
        *SHEETS,
        ",10,20\n1,5,3\n2,4,4\n",
        "user,10,20\n1,5,3\n2,4,4\n",
        "Who,1,2\nana,5,3\nbob,4,4\ncy,1,2\n",
        "movie,user1,user2\nAlien,5,3\nHeat,4,4\n",
        "title,Ana,Bob\nAlien,5,3\nHeat,4,4\n",
        "name,Up,Stars\nana,5,3\nbob,4,4\n",
        "name,Alien,Heat\nana,x,\nbob,x,x\n",
        "5,3,4\n4,,2\n1,2,\n3,1,1\n",
        "5,3,4,1\n4,2,2,1\n",
    ],
)
def test_a_sheet_is_never_read_as_a_long_file(text, file):
    with pytest.raises(SimfuseError, match="--wide users or --wide items"):
        read(file(text))


def test_a_bare_matrix_is_numbered_from_one_and_a_count_column_is_refused(file):
    path = file("36,1.5,99,-3,2\n70,0,2,99,2\n36,99,99,4,2\n")
    with pytest.raises(SimfuseError, match="--drop-col 1"):
        read(path, wide="users", missing=99)
    found = cells(read(path, wide="users", missing=99, drop_col=1))
    assert (len(found), found[1, 1], found[2, 1], found[3, 3]) == (8, 1.5, 0, 4)


def test_a_pivoted_frame():
    frame = pd.DataFrame({10: [5, None], 20: [3, 4]}, index=["ana", "bob"])
    assert cells(read(frame, wide="users")) == {("ana", 10): 5, ("ana", 20): 3, ("bob", 20): 4}
    assert frame.index.tolist() == ["ana", "bob"]


def test_a_bad_cell_in_a_sheet_is_located(file):
    with pytest.raises(SimfuseError, match="line 3, column 'Heat': 'great'"):
        read(file(",Alien,Heat\nana,5,3\nbob,,great\n"), wide="users")


@pytest.mark.parametrize("timed", [True, False])
def test_sorting_in_bands_is_a_stable_sort(timed, monkeypatch):
    monkeypatch.setattr(banded_sort, "_FEW_ENTRIES", 0)
    monkeypatch.setattr(banded_sort, "_BAND_ENTRIES", 100)
    random = np.random.default_rng(0)
    rows, columns = random.integers(3, 130, 5000), random.integers(20, size=5000, dtype=np.int32)
    values = np.arange(5000.0)
    matrix, times = banded_sort.sort_entries(rows, columns, values, -values if timed else None, (140, 20), 2)
    order = np.lexsort((columns, rows))
    assert np.array_equal(matrix.starts, sparse.starts_of(np.bincount(rows, minlength=140)))
    assert np.array_equal(matrix.columns, columns[order]) and np.array_equal(matrix.values, order)
    assert np.array_equal(times, -order) if timed else times is None


def test_ratings_pass_through_and_take_titles():
    ratings = read(pl.DataFrame({"user": [1, 1], "item": [1, 2], "rating": [True, False]}))
    assert read(ratings) is ratings
    assert read(ratings, items={1: "Alien"}).catalogue.find_title("alien") == 1
    with pytest.raises(SimfuseError, match="--missing"):
        read(ratings, missing=0)


def test_a_value_that_would_overflow_is_refused(file):
    with pytest.raises(SimfuseError, match=r"line 3, column 'rating': '-3e38' is past the limit"):
        read(file("user,item,rating\na,x,1\nb,x,-3e38\n"))


def test_full_width_digits_are_the_same_id(file):
    assert cells(read(file("user,item\n12,a\n１２,b\n"))).keys() == {(12, "a"), (12, "b")}

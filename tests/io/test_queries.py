import numpy as np
import pandas as pd
import polars as pl
import pytest

from simfuse import SimfuseError, read
from simfuse.data.schema import Schema
from simfuse.io.query_files import read_exclusions, read_history_table, read_ids, read_pairs
from simfuse.io.table import read_table

pytestmark = pytest.mark.usefixtures("either_size")


@pytest.mark.parametrize(
    "text",
    [
        "2\t007\t5\t881250949\n2\t007\t3\t881250949\n1\tx\t3\t881250949\n",
        "movieId,extra,userId\n007,a,2.0\n\n007,b,2.0\nx,c,1.0\n",
        "band,fan\n007,2\n007,2\nx,1\n",
    ],
)
def test_pairs_keep_their_order_and_repeats(text, file):
    pairs = read_pairs(file(text), Schema({"user": "fan", "item": "band"}))
    assert pairs.select("user", "item").rows() == [(2, "007"), (2, "007"), (1, "x")]


def test_half_a_pair_is_an_error(file):
    with pytest.raises(SimfuseError, match="line 3, column 'item'"):
        read_pairs(file("user,item\n1,2\n3,\n"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ("item\n", []),
        ("3\n1\n", [3, 1]),
        ("Item ID\n3\n\n1", [3, 1]),
        ("title,movieId\nUp,3\n", [3]),
        ("Click\nRocky 2\n", ["Click", "Rocky 2"]),
        ("Rocky 2\nRocky 3\n", ["Rocky 2", "Rocky 3"]),
        ("NA\n7\n", ["NA", "7"]),
    ],
)
def test_ids_from_a_file(text, expected, file):
    assert read_ids(file(text), "item").to_list() == expected


@pytest.mark.parametrize(
    "ids",
    [
        [3, "1"],
        np.array([3, 1]),
        pd.Series([3.0, 1.0]),
        pl.Series(["3", "1"]),
        pl.DataFrame({"user": [3, 1]}),
    ],
)
def test_ids_from_python(ids):
    assert read_ids(ids, "user").to_list() == [3, 1]


def test_histories(file):
    ratings = read([(1, 1, 5), (1, 2, 3)], items={1: "Alien", 2: "Heat"})

    def rows(history):
        return read_history_table(history, ratings)[0].rows()

    expected = [("Alien", None), ("Heat", "4")]
    for text in (
        "Alien\nHeat,4\n",
        "rating;title\n;Alien\n4;Heat\n",
        "name,my_rating,year\nAlien,,1\nHeat,4,2\n",
    ):
        assert rows(file(text)) == expected
    assert rows(pd.Series({"Alien": None, "Heat": 4})) == expected
    assert (rows(np.array([2, 1])), rows(file(""))) == ([("2",), ("1",)], [])
    assert read_history_table(file("Alien\nUp\n"), ratings)[1] == ["Matched 1 of the 2 items in data.csv."]


def test_pairs_may_have_times(file):
    for pairs in (
        file("1,2,881250949\n"),
        [(1, 2, 881250949)],
        file("item,date,user\n2,1997-12-04 15:55:49,1\n", "b"),
    ):
        assert read_pairs(pairs).rows() == [(1, 2, 881250949)]


def test_exclusions_may_use_the_trained_names(file):
    schema = read(file("fan,band,marks\nana,Blur,4\nbob,Pulp,5\n")).schema
    assert read_exclusions(file("band,fan\nPulp,ana\n"), schema).rows() == [("ana", "Pulp")]


def test_exclusions(file):
    for pairs in (file("1,2\n"), file("item,user\n2,1\n", "named.csv"), [(1, 2)]):
        assert read_exclusions(pairs).to_dicts() == [{"user": 1, "item": 2}]
    for items in (file("2\n"), file("item,title\n2,Up\n", "named.csv"), {2}):
        assert read_exclusions(items).to_dicts() == [{"item": 2}]


@pytest.mark.parametrize("text", ["007,a\n\n8,\n", "Group;USER\na;007\n;8\n"])
def test_a_side_table(text, file):
    table = read_table(file(text), ("user", "group", "pool"))
    assert table.to_dicts() == [{"user": "007", "group": "a"}, {"user": "8", "group": None}]

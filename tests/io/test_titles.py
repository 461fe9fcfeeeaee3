"""Searching titles as people type them."""

import numpy as np
import polars as pl
import pytest

from simfuse.data.ids import Ids
from simfuse.data.titles import TitleIndex

# With how many people have each. The less popular come first, so that no test passes by the order of rows.
TITLES = {
    "Marx Brothers at Sea (1931)": 2,
    "Harry Porter's Farm (1980)": 1,
    "Wallets (2010)": 90,
    "Miles to Go: 3000 (2001)": 95,
    "Matrix Reloaded, The (2003)": 60,
    "Harry Potter and the Goblet of Fire (2005)": 50,
    "Harry Potter and the Philosopher's Stone (2001)": 100,
    "Matrix, The (1999)": 200,
    "WALL·E (2008)": 80,
    "300 (2007)": 70,
    "2001: A Space Odyssey (1968)": 10,
    "千と千尋の神隠し": 5,
    None: 500,
}


def search(text):
    titles = pl.Series(list(TITLES))
    index = TitleIndex(Ids(pl.Series(range(len(titles)))), titles)
    return titles.gather(index.search(text, 3, np.array(list(TITLES.values()), float))).to_list()


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("harry poter", "Harry Potter and the Philosopher's Stone (2001)"),
        ("potter", "Harry Potter and the Philosopher's Stone (2001)"),
        ("philosophers", "Harry Potter and the Philosopher's Stone (2001)"),
        ("potter 2005", "Harry Potter and the Goblet of Fire (2005)"),
        ("matrx", "Matrix, The (1999)"),
        ("the matrix movie", "Matrix, The (1999)"),
        ("walle", "WALL·E (2008)"),
        ("wall-e", "WALL·E (2008)"),
        ("300", "300 (2007)"),
        ("2001", "2001: A Space Odyssey (1968)"),
        ("神隠し", "千と千尋の神隠し"),
    ],
)
def test_the_obvious_title_comes_first(text, first):
    assert search(text)[0] == first


@pytest.mark.parametrize("text", ["", "  ", "(.*)", "zzzzqq"])
def test_nothing_is_found_for_nothing_like_a_title(text):
    assert search(text) == []

import polars as pl
import pytest

from simfuse import SimfuseError, read

RATINGS = [(1, 1, 5), (1, 2, 3)]
FILMS = """genres,title,movieId,year
Action|Sci-Fi,"Matrix, The (1999)",1,1999
Comedy|Romance,Amélie (2001),2,2001
Drama,Hamlet (1948),3,1948
Drama|Dark Comedy,Hamlet (1996),4,1996
Drama,Mr. Holland’s Opus (1995),5,1995
"""


@pytest.fixture
def catalogue(file):
    return read(RATINGS, items=file(FILMS)).catalogue


@pytest.mark.parametrize(
    "text",
    [
        "1::Heat, Part 1::Action|Crime\n2::Up::Family\n",
        "1|Heat, Part 1|01-Jan-1995||0\n2|Up|01-Jan-2009||1\n",
    ],
)
def test_titles_without_a_header(text, file):
    assert read(RATINGS, items=file(text)).catalogue.attributes["title"].to_list() == ["Heat, Part 1", "Up"]


def test_an_item_takes_its_most_frequent_title(file):
    log = "customer,sku,text\n1,a,damaged\n2,a,Mug\n,a,Mug\n3,a, Mug\n3,b,\n"
    catalogue = read(file(log), title_col="text").catalogue
    assert catalogue.column("title", pl.Series(["a", "b"])).to_list() == ["Mug", None]


def test_an_items_file_about_other_items_is_refused(file):
    with pytest.raises(SimfuseError, match="lists none of the items"):
        read(RATINGS, items=file("id,title\n8,Up\n9,Heat\n"))


@pytest.mark.parametrize(
    ("text", "item"),
    [
        ("Hamlet (1996)", 4),
        ("AMÉLIE (2001)", 2),
        ("the matrix", 1),
        ("Mr. Holland's Opus", 5),
        ("Amélie (1950)", None),
        ("", None),
    ],
)
def test_find_title(text, item, catalogue):
    assert catalogue.find_title(text) == item


def test_an_ambiguous_title_lists_the_candidates(catalogue):
    with pytest.raises(SimfuseError, match=r"3 for 'Hamlet \(1948\)', 4 for 'Hamlet \(1996\)'"):
        catalogue.find_title("hamlet")


@pytest.mark.parametrize(
    ("text", "items"), [("ham", [3, 4]), ("amelie", [2]), ("opus holl", [5]), ("The Matirx", [1]), (".*", [])]
)
def test_search(text, items, catalogue):
    assert catalogue.ids.take(catalogue.search(text, 2)).to_list() == items


def test_updated_keeps_what_is_not_given(catalogue):
    rows = pl.DataFrame({"item": ["2", "new"], "title": [None, "Up"], "stock": [3, 0]})
    updated = catalogue.updated(rows)
    assert (updated.find_title("Up"), updated.find_title("Amélie")) == ("new", "2")
    assert [updated.column(name, pl.Series(["2"]))[0] for name in ("stock", "year")] == ["3", "2001"]
    assert catalogue.find_title("Up") is None


def test_availability_is_never_the_title(file):
    catalogue = read(RATINGS, items=file("item,Available\n1,yes\n2,no\n")).catalogue
    assert (catalogue.has_titles, list(catalogue.available(pl.Series([1, 2])))) == (False, [True, False])


def test_the_ids_of_an_items_file_may_be_its_titles(file):
    items = file("film,genre\nAlien,Horror\n", "items.csv")
    catalogue = read([("ana", "Alien")], items=items, title_col="film").catalogue
    assert catalogue.frame().rows() == [("Alien", "Alien", "Horror")]

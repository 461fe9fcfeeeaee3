import json

import pytest

from simfuse import read

TEXT = "user;item;rating\nA;x;1\nA;x;5\nA;y;4\nB;x;3\nB;y;4\nC;z;4\nC;x;\n"


def test_json_is_one_object(run, file):
    found = json.loads(run("inspect", file(TEXT), "--format", "json").out)
    assert [found[name] for name in ("users", "items", "ratings", "mean", "feedback")] == [
        3,
        3,
        5,
        4,
        "explicit",
    ]
    assert found["sparsity"] == pytest.approx(4 / 9)
    assert found["overlap"] == pytest.approx({"mean": 2 / 3, "at_least_1": 1 / 3, "at_least_5": 0})
    assert [(bar["from"], bar["count"]) for bar in found["histogram"]] == [(3, 1), (4, 3), (5, 1)]
    assert (found["long_tail"]["top_20_percent"], found["cold_users"]) == (0.4, 1)
    assert (found["reading"]["merged"], found["reading"]["skipped"]) == (1, {"no_value": 1})


def test_a_pipe_gets_one_row_and_a_person_a_report(run, file):
    assert run("inspect", file(TEXT)).frame.select("users", "ratings", "merged").rows() == [(3, 5, 1)]
    report = run("inspect", file(TEXT), "--format", "table").out
    assert "separator ';'" in report and "Merged 1 repeat" in report and "5 ratings, 3 users" in report


def test_a_few_rows_are_shown_as_understood(run, file):
    path = file("Date,Action,Customer,SKU,Name\n15 Mar 2024,Buy,7,a,Mug\n16 Mar 2024,view,8,b,Bag\n")
    report = run("inspect", path, "--title-col", "Name", "--format", "table").out
    lines = [line.split() for line in report.splitlines()]
    assert ["rows", "user", "item", "title", "strength", "time", "event"] in lines
    assert ["7", "a", "Mug", "1", "2024-03-15T00:00:00Z", "buy"] in lines


@pytest.mark.parametrize("name", ["rating", "plays"])
def test_many_values_share_bars(name, run, file):
    text = f"user,item,{name}\n" + "".join(f"1,{n},{n}\n" for n in range(1, 101))
    bars = json.loads(run("inspect", file(text), "--format", "json").out)["histogram"]
    assert [bar["count"] for bar in bars] == ([10] * 10 if name == "rating" else [1, 2, 4, 8, 16, 32, 37])


JESTER = {"wide": "users", "drop_col": 1, "missing": 99}


@pytest.mark.parametrize(
    ("name", "options", "counts", "feedback"),
    [
        ("ml-100k/u.data", {}, (100_000, 943, 1682), "explicit"),
        ("ml-1m/train.csv.gz", {}, (899_942, 6040, 3692), "explicit"),
        ("ml-latest-small/ratings.csv", {}, (100_836, 610, 9724), "explicit"),
        ("movietweetings/ratings.dat", {}, (10_000, 3794, 3096), "explicit"),
        ("jester/jester-data-1.csv.gz", JESTER, (1_810_455, 24_983, 100), "explicit"),
        ("book-crossing/BX-Book-Ratings-slice.csv", {"unrated": 0}, (39_268, 4287, 29_248), "explicit"),
        ("epinions/ratings.tsv.gz", {}, (922_267, 22_164, 296_277), "explicit"),
        ("gowalla/train.csv.gz", {}, (810_128, 29_858, 40_981), "implicit"),
        ("online-retail/online-retail.csv.gz", {}, (541_909, 4372, 4070), "implicit"),
        ("speed-dating/train.csv", {}, (6696, 551, 551), "explicit"),
        ("bitcoin-otc/soc-sign-bitcoinotc.csv", {}, (35_592, 4814, 5858), "explicit"),
        ("spreadsheet/movie-row.csv", {"wide": "items"}, (1581, 25, 100), "explicit"),
    ],
)
def test_public_sets(name, options, counts, feedback, public_data):
    ratings = read(public_data / name, **options)
    items = ratings.reading.get("items_in_file", len(ratings.items))
    assert ((ratings.reading["rows"], len(ratings.users), items), ratings.feedback) == (counts, feedback)

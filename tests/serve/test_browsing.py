"""The routes that show the data."""

import pytest

from tests.samples import EXAMPLES


def found(http, **query):
    return [row["item"] for row in http.get("/items", params=query).json()["items"]]


def test_a_search_prefers_the_popular_and_a_title_to_an_id(start, films):
    http = start(films)
    first, *_, last = found(http, n=60)
    titles = {first: "Saga: The Second Part", last: "Saga II", "new": "7 (2007)"}
    http.put("/items", json=[{"item": item, "title": title} for item, title in titles.items()])
    assert found(http, search="saga") == [first, last]
    assert found(http, search="7")[:2] == ["new", "7"]
    assert found(http, search="19")[0] == "19"  # though every year starts with it
    assert found(http, item=["7", "Saga II", "new"]) == ["7", "new"]


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("harry poter", "Harry Potter and the Sorc"),
        ("matrx", "Matrix, The"),
        ("walle", "WALL·E"),
        ("300", "300 ("),
    ],
)
def test_searches_of_movielens(text, title, start, public_data):
    folder = public_data / "ml-latest-small"
    http = start(folder / "ratings.csv", model="popular", items=folder / "movies.csv")
    assert http.get("/items", params={"search": text}).json()["items"][0]["title"].startswith(title)


def test_a_history_has_the_latest_first_and_keeps_what_was_returned(start, tmp_path):
    lines = ["ann,tea,2,2026-01-01", "ann,mug,1,2026-01-02", "ann,tea,3,2026-01-03", "ann,mug,-1,2026-01-04"]
    (tmp_path / "orders.csv").write_text(
        "\n".join(["user,item,quantity,time", *lines, "bob,mug,1,2026-01-01"])
    )
    http = start(tmp_path / "orders.csv", model="popular")
    third, day = 1767398400, 86400
    rows = [{"item": "mug", "time": third + day}, {"item": "tea", "quantity": 5, "time": third}]
    assert http.get("/history?user=ann").json() == {"items": rows, "total": 2}
    assert http.get("/history?user=ann&offset=1").json() == {"items": rows[1:], "total": 2}
    assert http.get("/users/ann").json() == {"items": [{"item": "tea", "quantity": 5}]}
    assert http.get("/history?user=eve").status_code == 404


def test_pages_of_users_join_up_with_newcomers_and_without_the_deleted(start):
    http = start(EXAMPLES / "orders.csv", model="popular")
    first, second, *rest = http.get("/users?n=1000").json()["users"]
    http.delete(f"/users/{second}")
    http.post("/events", json=[{"user": user, "item": "P1"} for user in (first, "new")])
    pages = [
        http.get(f"/users?n=7&offset={offset}").json()["users"] for offset in range(0, len(rest) + 20, 7)
    ]
    assert [user for page in pages for user in page] == [first, *rest, "new"]


@pytest.mark.parametrize(
    ("ratings", "step"), [([1, 3, 5], 1), ([0.5, 4], 0.5), ([0, 25, 100], 25), ([-9.95, 0.87, 10], 0.01)]
)
def test_the_overview_has_the_datas_own_scale(ratings, step, start, tmp_path):
    lines = [f"user {place},item {place % 2},{rating}" for place, rating in enumerate(ratings)]
    (tmp_path / "ratings.csv").write_text("\n".join(["user,item,rating", *lines]))
    overview = start(tmp_path / "ratings.csv", model="popular").get("/overview").json()
    assert (overview["scale"], overview["step"]) == ([min(ratings), max(ratings)], step)
    assert not (overview["timed"] or overview["repeats"] or overview["aims"])

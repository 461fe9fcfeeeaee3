import json
import re

import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

import simfuse as sf
from simfuse.model.lists.list_options import ListOptions
from simfuse.serve import requests
from simfuse.serve.schemas import MOST_BODY_BYTES, MOST_IN_A_BATCH
from tests.samples import EXAMPLES, frame, random_users
from tests.serve.harness import holders_of


def listed(answer, column="item"):
    assert answer.status_code == 200, answer.text
    return [row[column] for row in answer.json()["items"]]


def texts(column):
    return column.cast(pl.String).to_list()


def test_answers_are_the_librarys(start, films):
    http, model = start(films), sf.load(films)
    for user in (42, "nobody", None):
        expected = model.recommend(user, 60)
        for extra in ({}, {"rank_by": "score"}, {"why": True}):  # each takes another path
            answer = http.get("/recommend", params={"n": 60, **extra} | ({"user": user} if user else {}))
            assert listed(answer) == texts(expected["item"])
            for column in ("score", "source", "title"):
                assert listed(answer, column) == expected[column].to_list()
    prediction = model.predict([(42, 7)])["prediction"][0]
    assert http.get("/predict?user=42&item=7").json()["prediction"] == prediction
    assert listed(http.post("/predict", json={"pairs": [{"user": 42, "item": 7}]}), "prediction") == [
        prediction
    ]
    assert http.get("/explain?user=42&item=7").json()["value"] == pytest.approx(prediction, abs=1e-4)
    assert listed(http.get("/similar?item=Alien&n=5")) == texts(model.similar_items(1, 5)["neighbour"])
    assert listed(http.get("/similar?user=42"), "user") == texts(model.similar_users(42)["neighbour"])


def test_a_history_in_any_form_with_filters(start, films):
    http, model = start(films), sf.load(films)
    expected = texts(model.recommend(history={1: 5, 2: 5})["item"])
    for history in ({"Alien": 5, "2": 5}, [1, "The Matrix"], [{"item": 1, "rating": 5}, {"item": "2"}]):
        assert listed(http.post("/recommend", json={"history": history})) == expected
    assert listed(http.get("/recommend?liked=1&liked=2")) == expected
    body = {"history": [1], "only": [1, 2, 3, 4, 30], "exclude": ["Aliens"], "where": {"genres": "Sci-Fi"}}
    assert sorted(listed(http.post("/recommend", json=body))) == ["2", "4"]
    assert listed(http.post("/recommend", json={"only": []})) == []
    assert listed(http.get("/recommend?where=genres=Sci-Fi&only=2&only=30")) == ["2"]


@pytest.mark.parametrize("user", ["42", "new/user é?"])
def test_the_next_request_reflects_an_event_as_python_does(start, films, user):
    http, model = start(films), sf.load(films)
    first = listed(http.get("/recommend", params={"user": user}))[0]
    events = [{"user": user, "item": first, "rating": 5, "id": 1}] * 2
    assert http.post("/events", json=events).json() == {"accepted": 1, "ignored": 1}
    assert http.post("/events", json=events).json() == {"accepted": 0, "ignored": 2}
    after = listed(http.get("/recommend", params={"user": user}))
    assert first not in after
    assert after == texts(model.update(events).recommend(user)["item"])


JSON = {"Content-Type": "application/json"}
GOOD = {"user": "ann", "item": 1, "rating": 4}


def test_bad_input_names_its_field_and_changes_nothing(start, films):
    http = start(films)
    refused = [
        (http.post("/events", json=[GOOD, GOOD | {"rating": 6}]), 422, "events[1].rating"),
        (http.post("/events", json=[GOOD | {"rating": "5"}]), 422, "events[0].rating"),
        (http.post("/events", json=[GOOD | {"time": "soon"}]), 422, "events[0].time"),
        (http.post("/events", json=[GOOD, {"item": 1}]), 422, "events[1].user"),
        (http.post("/events", json=[GOOD | {"stars": 1}]), 422, "events[0].stars"),
        (http.post("/events", json=[GOOD] * (MOST_IN_A_BATCH + 1)), 422, "body"),
        (http.post("/events", json=["x" * MOST_BODY_BYTES]), 413, "body"),
        (http.post("/events", content=iter([b" " * MOST_BODY_BYTES, b"[]"]), headers=JSON), 413, "body"),
        (http.post("/events", content="[]", headers={"Content-Type": "text/plain"}), 415, "Content-Type"),
        (http.get("/recommend?n=1001"), 422, "n"),
        (http.get("/recommend?usr=1"), 422, "usr"),
        (http.get("/recommend?user=nobody&strict=true"), 404, "user"),
        (http.get("/recommend?where=genre2=x"), 422, "where"),
        (http.post("/recommend", json={"history": {"1": 9}}), 422, "history[0].rating"),
        (http.get("/predict?user=1"), 422, "item"),
        (http.get("/predict?user=1&item=1&distribution=true"), 422, "distribution"),
        (http.get("/similar?item=Alein&strict=true"), 404, "item"),
        (http.get("/similar?user=nobody&strict=true"), 404, "user"),
        (http.get("/similar?user=1&variety=0.5"), 422, "variety"),
        (http.get("/match?user=1"), 409, "user"),
    ]
    for text, field in [
        ('[{"user": 1, "item": 1, "rating": NaN}]', "events[0].rating"),
        ('[{"user": "\\ud800", "item": 1}]', "events[0].user"),
        ("[{", "body"),
    ]:
        refused.append((http.post("/events", content=text, headers=JSON), 422, field))
    assert [(answer.status_code, answer.json()["field"]) for answer, *_ in refused] == [
        (status, field) for _, status, field in refused
    ]
    assert http.get("/health").json()["pending"] == 0


def test_items_are_found_changed_and_withheld_across_refits(start, films):
    http = start(films)
    assert listed(http.get("/items?search=matrx"))[0] == "2"
    best = listed(http.get("/recommend?user=42"))[0]
    changes = [
        {"item": best, "available": False},
        {"item": "new/1", "title": "Brand New", "year": 2027, "attributes": {"genres": ["Noir", "Drama"]}},
    ]
    assert http.put("/items", json=changes).status_code == 200
    http.post("/events", json=[GOOD | {"item": "new/1"}])
    assert listed(http.get("/recommend?user=42&where=genres=Noir")) == []
    http.refit()
    assert listed(http.get("/recommend?user=42&where=genres=Noir"), "title") == ["Brand New"]
    assert listed(http.get("/items?search=brand"), "attributes") == [{"genres": "Noir|Drama", "year": "2027"}]
    assert best not in listed(http.get("/recommend?user=42&n=100")) + listed(
        http.get("/similar?item=1&n=100")
    )
    http.put("/items", json=[{"item": best, "available": True}])
    assert best in listed(http.get("/recommend?user=42&n=100"))


def test_a_deleted_user_is_hidden_at_once_and_erased_by_the_refit(start, state, tmp_path):
    name = "secret/name"
    ratings = pl.read_csv(EXAMPLES / "films.csv").cast({"user": pl.String})
    ratings.with_columns(pl.col("user").replace("7", name)).write_csv(tmp_path / "data.csv")
    http = start(tmp_path / "data.csv", "sf2")
    for number in range(30):  # enough to spread over the database's pages
        batch = [
            {"user": user, "item": 1, "rating": 5, "id": f"{user}{number}"} for user in (name, *range(100))
        ]
        http.post("/events", json=batch)
    http.refit()
    friend = listed(http.get("/similar", params={"user": name}), "user")[0]
    questions = [f"/similar?user={friend}&n=1000", f"/explain?user={friend}&item=1", "/users?n=1000"]
    assert all(name in http.get(question).text for question in questions)

    assert http.delete(f"/users/{name}").json()["refitting"]
    assert not any(name in http.get(question).text for question in questions)
    assert http.get(f"/users/{name}").status_code == 404
    assert http.get("/recommend", params={"user": name}).json() == http.get("/recommend").json()
    assert holders_of(name, state)
    http.refit()
    assert holders_of(name, state) == []
    assert http.post("/events", json=batch[:1]).json()["accepted"] == 0  # a late retry brings nobody back


@pytest.mark.parametrize("value", [{"rating": 4}, {}])
def test_an_empty_start_learns_from_events(start, value):
    http = start()
    for question in ("/recommend?user=a", "/recommend?why=1", "/similar?item=x", "/similar?user=a", "/items"):
        assert listed(http.get(question)) == []
    assert http.get("/predict?user=a&item=x").json()["source"] in ("global-mean", "popular")
    assert http.get("/explain?user=a&item=x").status_code == 200
    pairs = [("a", "x"), ("b", "x"), ("b", "y")]
    http.post("/events", json=[{"user": user, "item": item} | value for user, item in pairs])
    assert http.get("/health").json()["feedback"] == ("explicit" if value else "implicit")
    assert listed(http.get("/recommend?user=a")) == []
    http.refit()
    assert listed(http.get("/recommend?user=a")) == ["y"]
    assert http.post("/events", json=[{"user": "a", "item": "z"} | value]).status_code == 200
    for user in "ab":
        http.delete(f"/users/{user}")
    http.refit()
    assert listed(http.get("/recommend")) == []


def test_flags_say_what_an_empty_start_cannot_know(start):
    http = start(scale=[1, 10], items=EXAMPLES / "film-titles.csv")
    assert http.post("/events", json=[GOOD | {"rating": 11}]).status_code == 422
    assert http.get("/predict?user=a&item=1").json()["prediction"] == 5.5
    assert listed(http.get("/items?search=aliens"))[0] == "3"


def test_a_matcher_matches_learns_and_forgets(start, state, tmp_path):
    likes = frame(random_users(0, 30, 30, values=(0, 1))).filter(pl.col("user") != pl.col("item"))
    likes = likes.with_columns(pl.format("person-{}!", axis).alias(axis) for axis in ("user", "item"))
    matcher = sf.Matcher().fit(likes)
    matcher.save(tmp_path / "matcher")
    http, asking = start(tmp_path / "matcher"), "/match?user=person-1!"
    first, second, *_ = expected = listed(http.get(asking))
    assert expected == matcher.match("person-1!")["item"].to_list()
    answers = [("person-1!", first), (first, "person-1!"), ("person-1!", second)]
    http.post("/events", json=[{"user": user, "item": item, "rating": 1} for user, item in answers])
    assert first in listed(http.get(asking + "&mutual=true"))
    assert first not in listed(http.get(asking))
    http.delete(f"/users/{first}")
    for question in (asking + "&mutual=true", "/users/person-1!", "/items?n=99", "/recommend?n=99"):
        assert first not in listed(http.get(question))
    http.refit()
    assert holders_of(first, state) == []
    assert second not in listed(http.get(asking))


def test_other_sites_and_other_names_are_refused(start, films):
    http = start(films)
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "http://localhost:9000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.example:8000", "Origin": "http://rebound.example:8000"},
        {"Host": "localhost.rebound.example"},
    ):
        answers = http.get("/recommend", headers=headers), http.post("/events", json=[GOOD], headers=headers)
        assert [answer.status_code for answer in answers] == [403, 403]
    assert http.get("/health").json()["pending"] == 0
    assert http.get("/recommend", headers={"Origin": "http://localhost:8000"}).status_code == 200
    assert http.get("/recommend", headers={"Host": "[::1]:8000"}).status_code == 200
    page = http.get("/", headers={"Sec-Fetch-Site": "cross-site"})  # a link to it
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]


def test_with_a_key_all_data_needs_it(start, films):
    http = start(films, key="sesame")
    for headers in ({}, {"Authorization": "Bearer sesam"}, {"Authorization": "Basic sesame"}):
        for method, path in [
            ("GET", "/recommend"),
            ("GET", "/metrics"),
            ("DELETE", "/users/1"),
            ("POST", "/refit"),
        ]:
            assert http.request(method, path, headers=headers).status_code == 401
    assert http.get("/health").json() == {"status": "ok"}
    headers = {"Authorization": "Bearer sesame", "Host": "films.example"}
    assert len(listed(http.get("/recommend", headers=headers))) == 10


def test_metrics_count_requests(start, films):
    http = start(films)
    for n in (1, 2, 0):
        http.get(f"/recommend?n={n}")
    families = text_string_to_metric_families(http.get("/metrics").text)
    values = {
        (sample.name, *sample.labels.values()): sample.value for one in families for sample in one.samples
    }
    assert values["simfuse_requests_total", "recommend", "2xx"] == 2
    assert values["simfuse_request_seconds_count", "recommend"] == 3
    assert values["simfuse_generation",] == 1


@pytest.mark.parametrize(
    "options",
    [
        {"context": ["Alien", "Heat"], "aim": "any"},
        {"where": ["genres!=Horror"], "max_per": ["genres=2"], "variety": 0.5, "offset": 2},
        {"kind": "again"},
        {"kind": "trending", "exclude": ["1"]},
    ],
)
def test_each_route_to_a_list_gives_the_librarys_and_explains_it(start, films, options):
    http, asked = start(films), {"user": "42", "why": True} | options
    expected = sf.load(films).recommend(**asked)
    padded = json.dumps(asked) + " " * 20_000  # too large for the quick route
    quick, full = http.get("/recommend", params=asked), http.post("/recommend", content=padded, headers=JSON)
    assert quick.json() == http.post("/recommend", json=asked).json() == full.json()
    assert listed(quick) == texts(expected["item"])
    assert listed(quick, "why") == expected["why"].to_list()
    situation = {name: asked[name] for name in asked.keys() & {"user", "context", "aim", "kind"}}
    for row in quick.json()["items"][:3]:
        explained = http.post("/explain", json=situation | {"item": row["item"], "of": "score"}).json()
        assert explained["value"] == pytest.approx(row["score"], rel=1e-4)
        (reason,) = (part for part in explained["rows"] if part.get("reason"))
        assert reason["text"] == explained["why"] == row["why"]


def test_a_request_has_every_option_of_a_list():
    for request in (requests.ListQuery, requests.ListBody):
        assert request.model_fields.keys() >= ListOptions.__dataclass_fields__.keys()


def test_notes_a_history_on_top_of_a_user_and_an_audience(start, films):
    http, model = start(films), sf.load(films)
    assert "Did you mean 'Comedy'?" in http.get("/recommend?where=genres=Comdy").json()["notes"][0]
    assert "no item is like" not in http.get("/similar?item=1&only=nothing").json()["notes"][-1]
    answer = http.post("/recommend", json={"user": 42, "history": {"Heat": 1}})
    assert listed(answer) == texts(model.recommend(42, history={"Heat": 1})["item"])
    assert listed(http.get("/audience?item=Heat&n=4"), "user") == texts(model.audience("Heat", 4)["user"])
    assert http.get("/recommend?kind=again&rank_by=rating").json()["field"] == "rank_by"


def test_an_item_that_was_just_put_can_be_shown(start, films):
    http = start(films)
    http.put("/items", json=[{"item": "new", "title": "Alien Returns", "genres": "Sci-Fi"}])
    assert listed(http.get("/similar?item=new&n=1")) == ["1"]
    assert listed(http.get("/recommend?user=42&only=new"), "source") == ["new-item"]
    assert len(listed(http.get("/audience?item=new"), "user")) == 10
    http.put("/items", json=[{"item": "new", "available": False}])
    assert listed(http.get("/recommend?user=42&only=new")) == []


@pytest.mark.parametrize("source", ["films", "clicks", None])
def test_the_examples_in_the_api_docs_run(start, films, source):
    http = start({"films": films, "clicks": EXAMPLES / "orders.csv"}.get(source))
    document = http.get("/openapi.json").json()
    for path in ("/recommend", "/similar", "/predict", "/explain"):
        schema = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]
        (example,) = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]["examples"]
        assert http.post(path, json=example).status_code == 200


def test_a_matchers_lists_keep_its_rules_and_hide_the_deleted(start, tmp_path):
    likes = frame(random_users(0, 30, 30, values=(0, 1))).filter(pl.col("user") % 2 != pl.col("item") % 2)
    likes = likes.with_columns(pl.format("p{}!", axis).alias(axis) for axis in ("user", "item"))
    groups = pl.DataFrame({"user": [f"p{one}!" for one in range(30)], "group": ["even", "odd"] * 15})
    sf.Matcher().fit(likes, groups=groups).save(tmp_path / "matcher")
    http, asking = start(tmp_path / "matcher"), "/recommend?user=p1!&n=99&why=true&include_seen=true"
    assert set() < set(listed(http.get(asking))) <= set(groups.filter(group="even")["user"])
    pair = http.get("/explain?user=p1!&item=p2!&of=match").json()
    assert pair["value"] == pytest.approx(
        sf.load(tmp_path / "matcher").score([("p1!", "p2!")])["score"][0], abs=1e-4
    )
    named = re.search(r"p\d+!", " ".join(listed(http.get(asking), "why")))[0]
    http.delete(f"/users/{named}")
    other = listed(http.get(asking))[0]
    for question in (asking, *(f"/explain?user=p1!&item={other}&of={of}" for of in ("score", "match"))):
        assert named not in http.get(question).text
    assert named not in http.get(f"/similar?item={named}x&strict=true").text.replace(f"{named}x", "")

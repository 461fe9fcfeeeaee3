"""The page, in Chromium. One real server has the films; other data is served in this process, behind a prefix."""

import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import simfuse as sf
from tests.samples import EXAMPLES
from tests.serve.harness import PATIENCE, Server

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
NO_NETWORK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
MARKUP = '<img src=x onerror="document.title=1"><b>Zardoz</b>'
KEY = "sesame"
PHONE = {"width": 360, "height": 740}
LISTED = "#shelves ol .name a"
# Safari 14 has none of these.
AS_OLDER_SAFARI = """
    delete Map.groupBy; delete Object.groupBy; delete Object.hasOwn; delete window.structuredClone;
    delete AbortSignal.timeout; delete Promise.withResolvers; delete URLSearchParams.prototype.size;
    for (const name of ["at", "findLast", "toSorted", "toReversed", "with"]) delete Array.prototype[name];
    delete String.prototype.at;
"""

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
expect.set_options(timeout=PATIENCE * 1000 / 10)


@pytest.fixture(scope="module")
def server(films, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("page") / "state", films, "--refit-after", 0, key=KEY) as server:
        changes = [
            {"item": 3, "title": MARKUP},
            {"item": 59, "title": "Twin (2000)"},
            {"item": 60, "title": "Twin (2000)"},
            {"item": "unrated", "title": "Unheard Of"},
        ]
        server.http.put("/items", json=changes).raise_for_status()
        yield server


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=NO_NETWORK, timeout=PATIENCE * 1000)


@pytest.fixture
def page(server, browser):
    """On a phone. It fails on a script error, on a request to anywhere else, and if it ends too wide."""
    page, faults = browser.new_page(viewport=PHONE), []
    page.set_default_timeout(PATIENCE * 1000 / 10)
    page.add_init_script(f"if (!location.pathname.endsWith('/docs')) {{ {AS_OLDER_SAFARI} }}")
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.route(
        lambda url: not url.startswith(server.url), lambda route: (faults.append(route), route.abort())
    )
    yield page
    width = page.evaluate("() => document.documentElement.scrollWidth")
    page.close()
    assert (faults, width) == ([], PHONE["width"])


@pytest.fixture
def visit(page, server):
    """Opens an address of the films' page, and gives the key."""

    def visit(address=""):
        page.goto(f"{server.url}/{address}")
        page.get_by_label("API key", exact=True).fill(KEY)
        page.keyboard.press("Enter")

    return visit


@pytest.fixture
def visit_behind_proxy(page, server):
    """Opens the page of an application in this process. An address without the prefix would meet the films' 401."""

    def visit(http, address=""):
        prefix = f"{server.url}/behind/proxy"

        def forward(route, request):
            path, headers = request.url.removeprefix(prefix), {"Content-Type": "application/json"}
            answer = http.request(request.method, path, content=request.post_data_buffer, headers=headers)
            route.fulfill(status=answer.status_code, headers=dict(answer.headers), body=answer.content)

        page.route(f"{prefix}/**", forward)
        page.goto(f"{prefix}/{address}")

    return visit


def titles(http, **question):
    """Of a list, as the page writes them."""
    rows = http.post("/recommend", json=question).json()["items"]
    return [f"{row['title']} #{row['item']}" if "Twin" in row["title"] else row["title"] for row in rows]


def rate(page, title, rating):
    page.get_by_label("Search by title").fill(title)
    row = page.locator(".offers > li", has_text=title).first
    row.get_by_role("radio", name=str(rating), exact=True).click()


def shares(panel):
    """Each factor of an explanation, and its percentage."""
    expect(panel.locator(".shares li").first).to_be_visible()
    labels = panel.locator(".shares li > span:first-child").all_inner_texts()
    figures = panel.locator(".shares b").all_inner_texts()
    return [
        (label, 0 if text == "<1%" else int(text[:-1])) for label, text in zip(labels, figures, strict=True)
    ]


def check_explanations(page, rows=3):
    for row in page.locator("#shelves ol > li").all()[:rows]:
        reason = row.locator(".name small").inner_text()
        row.get_by_role("button", name="Why").click()
        factors = shares(row)
        assert factors[0][0] == reason
        assert sum(share for _, share in factors) == 100


def test_rating_by_keyboard_changes_the_list_and_survives_a_reload(page, server, visit):
    visit()
    expect(page.locator(".offers > li")).to_have_count(8)
    page.get_by_label("Search by title").press_sequentially("zardoz")
    expect(page.locator(".offers a")).to_have_text([MARKUP])
    for key in ["Tab", "Tab"] + ["ArrowRight"] * 4:  # past the title, and along the scale
        page.keyboard.press(key)
    expect(page.get_by_role("radio", name="5")).to_be_focused()
    expected = titles(server.http, history={"3": 5})
    expect(page.locator(LISTED)).to_have_text(expected)
    expect(page.locator(".preview")).to_contain_text(expected[0])
    expect(page.locator(".preview")).to_be_in_viewport()

    page.reload()
    expect(page.get_by_role("radio", name="5")).to_be_checked()
    expect(page.locator(LISTED)).to_have_text(expected)
    page.locator(".why-button").first.press("Enter")
    expect(page.locator("#why")).to_contain_text(MARKUP)
    page.keyboard.press("Escape")
    expect(page.locator("#why")).to_have_count(0)
    expect(page.locator(".why-button").first).to_be_focused()
    assert page.locator("main img").count() == 0
    assert server.health()["pending"] == 0


def test_an_explanation_agrees_with_its_row_and_follows_ratings_on_a_slow_network(page, server, visit):
    visit()
    for title, rating in [("Alien (1979)", 5), ("The Godfather", 4), ("Toy Story", 1)]:
        rate(page, title, rating)
    expect(page.locator("#choices li")).to_have_count(4)
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    check_explanations(page)
    page.locator(".why-button").first.click()
    expect(page.locator("#why")).to_contain_text("Alien (1979) a 5")

    held = []
    page.route("**/explain", lambda route: held.append(route), times=1)
    with page.expect_request("**/explain"):
        rate(page, "Alien (1979)", 4)
    expect(page.locator("#why")).to_have_text("Loading…")
    rate(page, "Alien (1979)", 1)
    expect(page.locator("#why .shares").first).to_be_visible()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    latest = page.locator("#why").inner_text()
    with page.expect_request_finished(lambda request: request.url.endswith("/explain")):
        held[0].continue_()
    with page.expect_response("**/items?*"):  # by when the late answer has been read
        page.get_by_label("Search by title").fill("heat")
    assert page.locator("#why").inner_text() == latest
    assert not re.search(r"Alien \(1979\) a [45]", latest)


def test_shares_are_whole_and_keep_the_reason_apart_from_what_is_against_it(page, visit):
    visit()
    rows = [{"key": f"item {at}", "contribution": 1} for at in range(5)]
    rows += [{"key": "credited", "contribution": 1, "reason": True}, {"key": "credited", "contribution": -2}]
    script = """async (rows) => {
        const { factorsOf } = await import("./static/shares.js");
        const factors = factorsOf(rows, ({ key }) => ({ key, label: key, isItem: true }), (n) => `${n} others`);
        return factors.map(({ label, share, amount }) => [label, Math.sign(amount) * share]);
    }"""
    eighths = [
        ["credited", 13],
        ["credited", -25],
        ["item 0", 13],
        ["item 1", 12],
        ["item 2", 12],
        ["2 others", 25],
    ]
    assert page.evaluate(script, rows) == eighths


def test_the_address_holds_a_users_view_with_its_filters_and_pages(page, server, visit):
    visit("#user?id=42")
    expect(page.locator(LISTED)).to_have_text(titles(server.http, user=42))
    page.get_by_label("Variety").select_option("0.5")
    page.get_by_text("Filters").click()
    page.get_by_label("Comparison").select_option("is not")
    page.get_by_label("Value", exact=True).fill("Sci-Fi")
    page.keyboard.press("Enter")
    page.locator("#shelves").get_by_role("link", name="Next").click()
    question = {"user": 42, "variety": 0.5, "where": ["genres!=Sci-Fi"]}
    second_page = titles(server.http, offset=10, **question)
    expect(page.locator(LISTED)).to_have_text(second_page)
    page.reload()
    expect(page.locator(LISTED)).to_have_text(second_page)
    expect(page.get_by_label("Variety")).to_have_value("0.5")
    page.go_back()
    expect(page.locator(LISTED)).to_have_text(titles(server.http, **question))
    check_explanations(page, 1)

    page.get_by_label("User id").fill("7")
    page.keyboard.press("Enter")
    expect(page.locator(LISTED)).to_have_text(titles(server.http, **question | {"user": 7}))
    expect(page.locator("#why")).to_have_count(0)
    page.get_by_role("button", name="Remove genres is not Sci-Fi").click()
    page.get_by_role("link", name="Trending").click()
    expect(page.locator(LISTED)).to_have_text(titles(server.http, user=7, kind="trending", variety=0.5))
    expect(page.get_by_role("link", name="Again", exact=True)).to_have_count(0)
    page.goto(f"{server.url}/#user?id=..")
    expect(page.get_by_role("heading", name="No such user")).to_be_visible()


def test_a_users_whole_history_is_paged_from_the_latest(page, visit):
    events = sf.read(EXAMPLES / "films.csv").to_events()
    user = events["user"].mode().min()
    expected = events.filter(user=user).sort("time", descending=True)["item"].to_list()
    visit(f"#user?id={user}")
    found = []
    for first in range(1, len(expected) + 1, 12):
        if found:
            page.locator("#history").get_by_role("link", name="Next").click()
        expect(page.locator("#history .pager")).to_contain_text(re.compile(f"{first}–.* of {len(expected)}"))
        found += [link.get_attribute("href") for link in page.locator("#history .name a").all()]
    assert found == [f"#item?id={item}" for item in expected]


def test_an_item_has_neighbours_and_an_audience(page, server, visit):
    visit("#item?search=matrx")
    page.locator("#results a").first.click()
    expect(page.locator("#item h2")).to_have_text("The Matrix (1999)")
    neighbours = server.http.get("/similar?item=2").json()["items"]
    expect(page.locator("#neighbours a")).to_contain_text([row["title"] for row in neighbours])
    audience = server.http.get("/audience?item=2").json()["items"]
    expect(page.locator("#audience a")).to_have_text([f"User {row['user']}" for row in audience])
    page.locator("#audience button").first.click()
    assert sum(share for _, share in shares(page.locator("#why"))) == 100
    page.goto(f"{server.url}/#item?id=Matrix")
    expect(page.get_by_role("heading", name="No such item")).to_be_visible()


def test_twins_are_told_apart_and_an_item_without_data_says_so(page, visit):
    visit("#try?search=twin")
    expect(page.locator(".offers a")).to_have_count(2)
    assert sorted(page.locator(".offers a").all_inner_texts()) == ["Twin (2000) #59", "Twin (2000) #60"]
    rate(page, "Unheard Of", 5)
    expect(page.locator("#choices")).to_contain_text("Unheard Of · 5 · not used: nobody has had it yet")


def test_it_says_when_the_server_is_away_or_the_key_is_wrong_and_recovers(page, server):
    page.goto(server.url)
    key = page.get_by_label("API key", exact=True)
    key.fill("wröng ✓")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That key was not accepted.")
    page.context.set_offline(True)
    key.fill(KEY)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    expect(page.locator(".offers > li")).to_have_count(8)
    expect(page.locator(LISTED)).to_have_count(10)

    page.context.set_offline(True)
    item = page.locator(".offers a").last.get_attribute("href").partition("=")[2]
    page.get_by_role("radio", name="5").last.click()
    expect(page.get_by_role("alert")).to_be_in_viewport()
    page.context.set_offline(False)
    expect(page.locator(LISTED)).to_have_text(titles(server.http, history={item: 5}))
    expect(page.get_by_role("alert")).to_have_count(0)


def send_ratings(http, levels):
    chance = np.random.default_rng(0)
    pairs = [(user, item) for user in range(8) for item in "abcdef" if chance.random() < 0.8]
    events = [
        {"user": user, "item": item, "rating": levels[place % len(levels)]}
        for place, (user, item) in enumerate(pairs)
    ]
    http.post("/events", json=events).raise_for_status()
    http.refit()


def test_an_empty_server_is_watched_until_it_has_data_and_a_scale(page, start, visit_behind_proxy):
    http = start(model="item-knn")
    visit_behind_proxy(http)
    expect(page.get_by_role("heading", name="There is no data yet")).to_be_visible()
    send_ratings(http, [6, 8, 9, 10])
    expect(page.locator(".scale").first.locator("label")).to_have_text(["6", "7", "8", "9", "10"])
    page.get_by_role("radio", name="10").first.click()
    expect(page.locator(LISTED)).to_have_count(5)


def test_half_stars(page, start, visit_behind_proxy):
    http = start(model="item-knn")
    send_ratings(http, [0.5, 3, 4.5, 5])
    visit_behind_proxy(http)
    expect(page.locator(".scale").first.locator("label")).to_have_count(10)
    with page.expect_request(lambda request: '"rating":3.5' in (request.post_data or "")):
        page.get_by_role("radio", name="3.5").first.click()


def test_a_continuous_scale_has_a_middle_and_ends_that_the_server_takes(page, start, visit_behind_proxy):
    http = start(model="item-knn")
    send_ratings(http, [-9.95, 0.87, 4.22, 10])
    visit_behind_proxy(http)
    slider = page.get_by_role("slider").first
    slider.click()
    expect(page.locator("#choices button").first).to_contain_text(" · 0 ×")
    slider.press("Home")
    expect(page.locator("#choices button").first).to_contain_text(re.compile(r" · −9\.95? ×"))
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    expect(page.locator(LISTED)).to_have_count(5)


def test_a_shop_has_three_shelves_and_explains_them_in_shares(page, start, visit_behind_proxy):
    http = start(EXAMPLES / "orders.csv", title_col="Description")
    visit_behind_proxy(http, "#user?id=507")
    for shelf, kind in [("For you", "new"), ("Again", "again"), ("Trending", "trending")]:
        page.get_by_role("link", name=shelf, exact=True).click()
        expect(page.locator(LISTED)).to_have_text(titles(http, user=507, kind=kind))
        check_explanations(page, 2)
    page.get_by_role("link", name="Try it").click()
    page.get_by_label("Search by title").fill("spagetti")
    page.get_by_role("button", name="Choose Spaghetti").click()
    expect(page.locator(LISTED)).to_have_text(titles(http, history=["P1"]))


def test_a_matcher_shows_both_directions_mutual_pairs_and_why(page, start, visit_behind_proxy, tmp_path):
    chance = np.random.default_rng(0)
    pairs = [
        (one, other) for one in range(24) for other in range(24) if one != other and chance.random() < 0.5
    ]
    matcher = sf.Matcher().fit([(one, other, int((one + other) % 2 == 0)) for one, other in pairs])
    matcher.save(tmp_path / "matcher")
    visit_behind_proxy(start(tmp_path / "matcher"), "#match?id=2")
    matches = matcher.match(2)
    expect(page.locator("#matches .name a")).to_have_text([f"Person {other}" for other in matches["item"]])
    best = page.locator("#matches ol > li").first
    expect(best.locator(".directions b")).to_have_text(
        [f"{matches[way][0]:.0%}" for way in ("forward", "backward")]
    )
    mutual = [f"Person {other}" for other in matcher.mutual(2)["item"]]
    expect(page.locator("#mutual .name a")).to_have_text(mutual)
    assert mutual
    best.get_by_role("button").click()
    other = matches["item"][0]
    questions = [f"Does person 2 want person {other}?", f"Does person {other} want person 2?"]
    expect(page.locator("#why h3")).to_have_text(questions)
    guessed_directions = 1 if (other, 2) in pairs else 2
    assert sum(share for _, share in shares(page.locator("#why"))) == 100 * guessed_directions


def test_the_api_docs_load_without_a_network(page, server):
    page.goto(f"{server.url}/docs")
    expect(page.get_by_role("button", name="Authorize").first).to_be_visible()
    expect(page.locator("[data-path='/events']")).to_be_visible()

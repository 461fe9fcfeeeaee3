"""The page, in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.serve.harness import PATIENCE, Server

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = '<img src=x onerror="document.title=1"><b>Zardoz</b>'
KEY = "sesame"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
expect.set_options(timeout=PATIENCE * 1000 / 5)


@pytest.fixture(scope="module")
def server(films, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("page") / "state", films, key=KEY) as server:
        server.http.put("/items", json=[{"item": 3, "title": MARKUP}])
        yield server


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, timeout=PATIENCE * 1000)


@pytest.fixture
def page(server, browser):
    """At a phone's width. It fails on an error in the console, and on a request to anywhere else."""
    page, faults = browser.new_page(viewport={"width": 360, "height": 740}), []
    page.set_default_timeout(PATIENCE * 1000 / 5)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.route(
        lambda url: not url.startswith(server.url), lambda route: (faults.append(route), route.abort())
    )
    yield page
    page.close()
    assert faults == []


def unlock(page, url):
    page.goto(url)
    page.get_by_label("API key").fill(KEY)
    page.keyboard.press("Enter")


def test_rating_by_keyboard_changes_the_list_and_markup_stays_text(page, server):
    unlock(page, server.url)
    expect(page.locator("#list li")).to_have_count(8)
    page.get_by_label("Search titles").fill("zardoz")
    expect(page.locator("#found li a")).to_have_text([MARKUP])
    for key in ["Tab"] * 6 + ["Enter"]:  # past the title and four ratings, to the 5
        page.keyboard.press(key)
    expect(page.get_by_role("button", pressed=True)).to_be_focused()
    expected = server.http.post("/recommend", json={"history": {"3": 5}, "n": 8}).json()["items"]
    expect(page.locator("#list li a")).to_have_text([row["title"] for row in expected])
    expect(page.locator("#list")).to_contain_text(f"You gave {MARKUP} a 5")

    page.locator("#list button").first.press("Enter")
    explanation = server.http.post("/explain", json={"history": {"3": 5}, "item": expected[0]["item"]}).json()
    expect(page.locator("#why .target")).to_have_text(f"{explanation['value']:.2f}")
    expect(page.locator("#why td.items").first).to_have_text("5")
    expect(page.locator("#why thead")).to_contain_text(MARKUP)
    assert page.locator("main img").count() == 0
    assert page.title() == "simfuse"
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360
    assert server.health()["pending"] == 0


def test_browsing_a_user_and_an_items_neighbours(page, server):
    unlock(page, f"{server.url}/#browse?user=42")
    expected = server.http.get("/recommend?user=42&n=8").json()["items"]
    expect(page.locator("#user-view .ranked a")).to_have_text([row["title"] for row in expected])
    page.locator("#user-view .ranked a").first.click()
    neighbours = server.http.get("/similar", params={"item": expected[0]["item"]}).json()["items"]
    expect(page.locator("#item-view a")).to_have_text([row["title"] for row in neighbours])


def test_the_api_docs_load_without_a_network(page, server):
    page.goto(f"{server.url}/docs")
    expect(page.get_by_role("button", name="Authorize").first).to_be_visible()
    expect(page.locator("[data-path='/events']")).to_be_visible()

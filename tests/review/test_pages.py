"""Both kinds are reviewed in Chromium, by keyboard alone and by touch at a phone's width."""

import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect, sync_playwright

from calibrant.labels import read_dataset, train

MARKUP = "<img src=x onerror=alert(1)></script>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield (opened := playwright.chromium.launch(executable_path=shutil.which("chromium")))
        opened.close()


@pytest.fixture
def page(browser):
    """It fails the test if anything is logged, thrown or shown in a dialog."""
    opened, events = browser.new_page(), []
    expect.set_options(timeout=30_000)
    for kind in ("console", "pageerror", "dialog"):
        opened.on(kind, lambda event: events.append(event))
    yield opened
    opened.close()
    assert [event for event in events if "503" not in str(event)] == []


def verdicts(client):
    return {item.id: item.verdict for item in client.desk.store.items()}


def showing(page, id):
    expect(page.locator("#id")).to_have_text(id)
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_labels_by_keyboard(page, serving, label_model, documents, tmp_path):
    client = serving(label_model, tmp_path / "queue.db", spot_check=1)
    rows = [*documents[0][:3], {"id": MARKUP, "text": MARKUP}]
    lines = client.post("/predict", json=rows).json()
    page.goto(str(client.base_url))
    showing(page, "d0")
    assert page.inner_text(".text") == rows[0]["text"]
    assert 0 < len(page.locator("mark").all_inner_texts()) < len(rows[0]["text"].split())
    page.keyboard.press("Enter")

    showing(page, "d1")
    other = page.locator("#alternatives bdi").first.inner_text().split(" + ")
    page.keyboard.press("q")
    page.keyboard.press("Enter")
    showing(page, "d2")
    assert verdicts(client)["d1"] == sorted(set(other) - {"No label applies"})
    page.keyboard.press("u")
    showing(page, "d1")
    assert verdicts(client)["d1"] is None

    known = client.desk.predictor.card.details["labels"][-1]
    page.keyboard.type(f"0/{known[:-1].upper()}\n/{MARKUP}\n\n")
    showing(page, "d2")
    page.keyboard.press("s")
    showing(page, MARKUP)
    assert page.inner_text(".text") == MARKUP
    page.keyboard.type("0\n")
    expect(page.locator("#empty")).to_be_visible()
    expect(page.locator("#waiting")).to_have_text("1")
    expected = {"d0": sorted(lines[0]["labels"]), "d1": sorted([known, MARKUP]), "d2": None}
    assert verdicts(client) == expected | {MARKUP: []}


def test_graphs_by_keyboard_and_on_a_phone(page, serving, graph_model, scenes, tmp_path):
    client = serving(graph_model, tmp_path / "queue.db", spot_check=1)
    first, second = (len(x["relations"]) for x in client.post("/predict", json=scenes[:2]).json())
    page.goto(str(client.base_url))
    showing(page, "s0")
    assert page.locator(".asked").count() == 2
    expect(page.locator("#confirm")).to_be_disabled()
    page.keyboard.type("n" + "y" * (first - 1) + "\n")

    showing(page, "s1")
    page.set_viewport_size({"width": 360, "height": 700})
    assert fits(page)
    for place in range(second):
        page.locator("#triplets .wrong").nth(place).click()
    page.click("#confirm")
    expect(page.locator("#empty")).to_be_visible()
    assert verdicts(client) == {"s0": [False] + [True] * (first - 1), "s1": [False] * second}


def test_a_verdict_that_was_not_kept_stays_on_the_page(page, serving, label_model, tmp_path):
    client = serving(label_model, tmp_path / "queue.db", spot_check=1)
    client.post("/predict", json=[{"id": "long", "text": "x" * 500}])
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(str(client.base_url))
    showing(page, "long")
    (tmp_path / "queue.db").rename(tmp_path / "moved.db")
    page.click("#confirm")
    expect(page.locator("#trouble")).to_contain_text("moved")
    expect(page.locator("#item")).to_be_visible()
    assert fits(page)


def test_the_status_page_draws_the_evidence(page, serving, label_model, documents, tmp_path):
    (rows, truth), client = documents, serving(label_model, tmp_path / "queue.db", spot_check=1)
    client.post("/predict", json=rows[:300])
    client.post("/verdicts", json=[{"id": r["id"], "labels": truth[r["id"]]} for r in rows[:250]])
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{client.base_url}/overview")
    assert page.inner_text("h1") == "The promise holds."
    assert page.locator(".figures dd").all_inner_texts()[::2] == ["300", "50"]
    assert page.locator("svg.chart").count() == 5 and fits(page)


def test_a_label_models_photo_is_shown_upright(page, serving, tmp_path):
    lines, random = ["image,labels"], np.random.default_rng(0)
    for at in range(40):
        pixels = random.integers(0, 60, (30, 40, 3)) + 150 * (at % 2)
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{at}.png")
        lines.append(f"{at}.png,{'light' if at % 2 else 'dark'}")
    (table := tmp_path / "photos.csv").write_text("\n".join(lines))
    train(read_dataset(table, backbone="pixels"), "br").save(tmp_path / "model")
    (turned := Image.Exif())[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (1000, 500), "white").save(tmp_path / "new.jpg", exif=turned)
    client = serving(tmp_path / "model", tmp_path / "queue.db")
    (line,) = client.post("/predict", files={"image": (tmp_path / "new.jpg").read_bytes()}).json()
    page.set_viewport_size({"width": 375, "height": 667})
    page.goto(str(client.base_url))
    showing(page, line["id"])
    expect(page.locator("#content img")).to_have_js_property("naturalHeight", 1000)
    expect(page.get_by_role("button", name="light")).to_be_in_viewport()
    assert fits(page)

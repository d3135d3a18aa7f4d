import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from calibrant.calibration import by_class, certify_threshold
from calibrant.calibration.plots import plot_slices
from calibrant.promises import Outcomes
from calibrant.report import Audit, Section, write_report

NAMES = ["<script>alert(1)</script>", "$x$", "中文标签", r"$\broken{$"]


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    confidence = rng.random(3000)
    return confidence, rng.random(3000) < confidence, rng.choice(NAMES, 3000)


@pytest.fixture(scope="module")
def opened(rows, tmp_path_factory):
    """The report in Chromium, and all that it logged, threw, showed or requested."""
    path = tmp_path_factory.mktemp("report") / "page.html"
    audit = Audit(*rows, describe=lambda row: {"<b>": rows[2][row]})
    extra = [
        Section("Each class", draw=lambda ax: plot_slices(ax, by_class(*rows))),
        Section("Sorted", header=["Rows"], rows=[["1,200"], [""], ["9"], ["80"]], sortable=True),
    ]
    write_report(path, audit, "</title><img src=x>", extra=extra)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, events = browser.new_page(), []
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda sent: sent.url == path.as_uri() or events.append(sent))
        page.goto(path.as_uri())
        yield page, events
        browser.close()


def test_the_slider_shows_what_its_threshold_accepts(opened, rows):
    page, events = opened
    confidence, correct, _ = rows
    cut = certify_threshold(confidence, correct)
    assert page.inner_text("h1") == cut.verdict()
    assert page.inner_text("#accepted").endswith(f"({cut.accepted:,})")
    places = []
    for position in ("0", "137", page.get_attribute("#slider", "max")):
        page.locator("#slider").fill(position)
        accepted = confidence >= float(page.inner_text("#threshold"))
        for name, chosen in (("accepted", accepted), ("right", correct[accepted])):
            assert page.inner_text(f"#{name}") == f"{chosen.mean():.1%} ({chosen.sum():,})"
        places.append(float(page.get_attribute("#marker", "cx")))
    assert accepted.all()
    assert places == sorted(set(places))
    assert events == []


def test_users_text_stays_text(opened):
    page, events = opened
    assert set(NAMES) <= set(page.locator("td").all_inner_texts())
    assert set(NAMES) <= set(page.locator("svg text").all_text_contents())
    assert page.inner_text(".subject") == "</title><img src=x>"
    assert events == []


def test_a_phone_needs_no_sideways_scrolling(opened):
    page, _ = opened
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    tables = "[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)"
    assert page.evaluate(tables)


def test_a_table_sorts_by_value_with_empty_cells_last(opened):
    page, events = opened
    for expected in (["9", "80", "1,200", ""], ["1,200", "80", "9", ""]):
        page.click(".sortable button")
        assert page.locator(".sortable td").all_text_contents() == expected
    assert events == []


def test_rows_that_are_held_back_count_in_drift_as_they_did_in_certifying(rows):
    confidence, correct, _ = rows
    usual = np.arange(3000) % 4 == 0
    cut = Outcomes(confidence, correct, held_back=usual).certify(0.8)
    assert not Audit(confidence, correct, certificate=cut, held_back=usual).drift_finding()
    assert (
        "drifted" in Audit(confidence, correct, certificate=cut, held_back=~usual).drift_finding()
    )


def test_copies_do_not_narrow_the_margins(rows):
    alone = Audit(*(column[:400] for column in rows))
    copies = np.repeat(np.arange(400), 9)
    together = Audit(*(column[copies] for column in rows), groups=copies)
    for name in ("accuracy", "mse", "ece", "mece"):
        widths = [np.ptp(audit.intervals[name]) for audit in (alone, together)]
        assert widths[1] == pytest.approx(widths[0], rel=0.25)
    assert together.noise.limit == pytest.approx(alone.noise.limit, rel=0.2)


def test_a_broken_promise_is_the_verdict(rows):
    confidence, correct, _ = rows
    cut = certify_threshold(confidence, correct)
    assert Audit(confidence, correct, certificate=cut).verdict().startswith("Accepts")
    assert "does not hold" in Audit(confidence, correct[::-1], certificate=cut).verdict()
    assert "drifted" in Audit(confidence**3, correct, certificate=cut).drift_finding()


@pytest.mark.parametrize(
    ("change", "words"),
    [(lambda c: c, "no sign"), (np.sqrt, "is too sure"), (np.square, "is too modest")],
)
def test_the_finding_tells_noise_from_a_fault(change, words):
    confidence, luck = np.random.default_rng(1).random((2, 1000))
    assert words in Audit(change(confidence), luck < confidence).calibration_finding()


@pytest.mark.parametrize(("confidence", "correct"), [([1.0], [1]), ([0.0] * 50, [0] * 50)])
def test_degenerate_predictions_still_get_a_page(tmp_path, confidence, correct):
    write_report(tmp_path / "page.html", Audit(confidence, correct, ["a"] * len(correct)))
    assert "<h1>No rows can be accepted" in (tmp_path / "page.html").read_text()

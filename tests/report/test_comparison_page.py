import numpy as np
import pytest

from calibrant.comparison import ByPredicate, Column, Comparison, Presentation, Result
from calibrant.report import comparison as page

RECALL = Column("MR@100", "MR@100")
ACCURACY = Column("set_accuracy", "set accuracy", "%")


def compared(headline, **methods):
    return Comparison(Presentation("Methods", "", [headline], headline), methods)


def seeds(*recalls):
    nothing = np.zeros(0)
    by_predicate = ByPredicate(*[nothing] * 5)
    return [Result({"MR@100": r, "images": 9}, nothing, nothing, by_predicate) for r in recalls]


def rows(correct):
    return [Result({"set_accuracy": correct.mean()}, correct * 0.9, correct)]


@pytest.fixture
def text(tmp_path, monkeypatch):
    def write(comparison):
        page.write_comparison(tmp_path / "page.html", comparison, "A test")
        return (tmp_path / "page.html").read_text()

    monkeypatch.setattr(page, "figures", lambda _: [])
    return write


def test_seeds_give_a_mean_and_a_spread_and_counts_stay_counts():
    comparison = compared(RECALL, a=seeds(0.2, 0.4))
    comparison.failures["b"] = "failed"
    assert comparison.as_dict() == {
        "a": pytest.approx({"MR@100": 0.3, "MR@100_sd": 0.02**0.5, "images": 9}),
        "b": {"error": "failed"},
    }
    assert [t.rows for t in comparison.tables()] == [[["a", "30.0 ± 14.1"]], [["b", "failed"]]]


def test_a_lead_within_the_spread_of_the_seeds_could_be_chance(text):
    best, near, far = seeds(0.30, 0.31, 0.32), seeds(0.29, 0.30, 0.32), seeds(0.20, 0.21, 0.22)
    found = text(compared(RECALL, near=near, best=best, far=far))
    assert "best has the best MR@100: 31.0%" in found
    assert "Its lead over near could be chance" in found
    assert "beyond the spread" in text(compared(RECALL, best=best, far=far))
    assert "With one seed" in text(compared(RECALL, best=best[:1], far=far[:1]))


def test_a_lead_in_set_accuracy_is_judged_on_the_rows_that_differ(text):
    row = np.arange(200)
    best, within, apart = rows(row < 110), rows(row < 100), rows(row >= 100)
    found = text(compared(ACCURACY, best=best, within=within, apart=apart))
    assert "Its lead over apart could be chance" in found


def test_a_page_is_written_although_nothing_finished(text):
    comparison = compared(ACCURACY)
    comparison.failures["crf"] = "passed the time limit"
    assert all(words in text(comparison) for words in ("No method finished", "time limit"))

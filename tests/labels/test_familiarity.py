import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from calibrant.labels.familiarity import Familiarity
from calibrant.labels.features import Preparer, as_columns
from calibrant.store import read_model, write_model


def texts(rows, seed, subject=0):
    """All subjects share their commonest words, and each has its own rarer ones."""
    random = np.random.default_rng(seed)
    ranks = [random.zipf(1.3, random.integers(8, 40)) % 3000 for _ in range(rows)]
    return [" ".join(f"w{r}" if r < 8 else f"s{subject}x{r}" for r in row) for row in ranks]


def judge(X, groups=None):
    def checked(rows):
        columns = as_columns(rows)
        return rows if columns is None else columns

    preparer = Preparer.fit(checked(X))
    familiarity = Familiarity.fit(checked(X), preparer, groups)
    return lambda rows: familiarity.reasons(checked(rows), preparer)


def table(rows, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "text": texts(rows, seed),
            "plan": random.choice(["free", "pro"], rows),
            "coupon": random.choice(["", "spring"], rows),
            "amount": random.normal(100, 10, rows),
            "rating": np.where(random.random(rows) < 0.3, np.nan, random.random(rows)),
        }
    )


@pytest.mark.parametrize("rows", [300, 3000])
def test_ordinary_rows_pass_and_another_subject_does_not(rows):
    reasons = judge(texts(rows, 0))
    assert np.mean(reasons(texts(1000, 1)) != "") < 0.05
    assert np.mean(reasons(texts(1000, 2, subject=1)) == "unfamiliar") > (
        0.7 if rows > 300 else 0.4
    )


def test_junk():
    reasons = judge([f"{text} 404" for text in texts(300, 0)])
    assert set(reasons(["", " \n", "n/a", "NULL"])) == {"blank"}
    assert set(reasons(["qqq zzz", "καλημέρα σας", "こんにちは", "!!!", "404"])) == {"unfamiliar"}


def test_known_words_in_a_new_order_are_unfamiliar():
    random = np.random.default_rng(0)
    runs = [[f"w{at % 200}" for at in range(s, s + 15)] for s in random.integers(200, size=900)]
    reasons = judge([" ".join(run) for run in runs[:800]])
    assert set(reasons([" ".join(run) for run in runs[800:]])) == {""}
    assert set(reasons([" ".join(random.permutation(run)) for run in runs[800:]])) == {"unfamiliar"}


def test_one_new_name_is_no_reason_even_where_no_word_was_ever_new():
    random = np.random.default_rng(0)
    tickets = [" ".join(random.choice(list("abcdefghijklmnop"), 12)) for _ in range(600)]
    assert np.mean(judge(tickets[:500])([f"{text} Zoë" for text in tickets[500:]]) != "") < 0.05


def test_near_copies_do_not_make_the_cut_too_strict():
    threads = [f"{'re ' * reply}{text}" for text in texts(300, 0) for reply in range(4)]
    new = texts(500, 1)
    assert np.mean(judge(threads)(new) != "") > 0.3
    assert np.mean(judge(threads, np.arange(1200) // 4)(new) != "") < 0.05


def test_tables():
    reasons, new = judge(table(500, 0)), table(200, 1)
    assert np.mean(reasons(new) != "") < 0.05
    new = new[reasons(new) == ""]
    changes = {
        "missing plan": {"plan": None},
        "missing amount": {"amount": np.nan},
        "missing text": {"text": ""},
        "blank": {"text": "", "plan": "", "coupon": "", "amount": np.nan, "rating": np.nan},
        "": {"coupon": "", "rating": np.nan},
    }
    for reason, change in changes.items():
        assert set(reasons(new.assign(**change))) == {reason}
    assert set(reasons(new.assign(plan="enterprise"))) == {"unfamiliar"}
    assert set(reasons(new.assign(amount=new.amount * 100))) == {"unfamiliar"}


@pytest.mark.parametrize("draw", ["normal", "lognormal", "standard_cauchy"])
def test_measurements(draw):
    X = getattr(np.random.default_rng(0), draw)(size=(2400, 30))
    reasons = judge(X[:400])
    assert np.mean(reasons(X[400:]) != "") < 0.03
    assert set(reasons(X[400:410] + np.eye(30)[3] * 1e9)) == {"unfamiliar"}


def test_many_values_that_are_each_a_little_off():
    X = np.random.default_rng(0).normal(size=(500, 30))
    assert set(judge(X[:400])(np.sign(X[400:]) * 2.5)) == {"unfamiliar"}


def test_an_empty_bag_of_words_is_blank():
    X = sparse.random_array((300, 500), density=0.03, rng=0).tocsr()
    new = sparse.vstack([X[:2], sparse.csr_array((1, 500))], format="csr")
    assert judge(X)(new).tolist() == ["", "", "blank"]


def test_reasons_survive_saving_and_do_not_depend_on_the_batch(tmp_path):
    X, new = as_columns(table(200, 0)), as_columns(table(40, 1).assign(text=texts(40, 1, 1)))
    preparer = Preparer.fit(X)
    familiarity = Familiarity.fit(X, preparer)
    write_model(tmp_path / "kept", "labels", familiarity)
    kept = read_model(tmp_path / "kept")
    together = familiarity.reasons(new, preparer).tolist()
    assert len(set(together)) == 2
    assert [kept.reasons(new[[row]], preparer)[0] for row in range(40)] == together

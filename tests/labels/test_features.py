import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from calibrant.errors import DataError
from calibrant.labels import BRRerank
from calibrant.labels.features import Preparer, as_columns

SCRIPTS = {
    "Chinese": ("我的{}今天又坏了", "打印机", "手机"),
    "Thai": ("วันนี้{}เสียอีกแล้ว", "เครื่องพิมพ์", "โทรศัพท์"),
    "Hindi": ("मेरा {} फिर टूट गया", "प्रिंटर", "फ़ोन"),
    "Arabic": ("تعطلت {} مرة أخرى", "الطابعة", "السيارة"),
    "emoji": ("so {} today", "😀", "😡"),
}


def table(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "ID": np.arange(rows),
            "ticket": [f"T-{seed}-{row}" for row in range(rows)],
            "note": [
                f"{word} item {row}" for row, word in enumerate(random.choice(["late", "ok"], rows))
            ],
            "region": random.choice(["north", "south", None], rows),
            "amount": np.where(random.random(rows) < 0.1, np.nan, random.normal(5e6, 1e6, rows)),
        }
    )
    Y = np.column_stack(
        [frame.note.str.contains("late"), frame.region == "north", frame.amount > 6e6]
    )
    return frame, Y


@pytest.mark.parametrize("script", SCRIPTS)
def test_text_in_any_script(script):
    pattern, *words = SCRIPTS[script]
    texts = [f"{pattern.format(words[row % 2])} {row}" for row in range(60)]
    model = BRRerank().fit(texts, [[row % 2 + 5] for row in range(60)])
    assert model.predict(words) == [[5], [6]]


def test_case_and_unicode_form_do_not_matter_and_unknown_words_are_nothing():
    preparer = Preparer.fit(as_columns(["café au lait", "café noir", ""]))
    rows = preparer(as_columns(["café", "CAFE\u0301", "zzz", ""])).toarray()
    assert rows[0].any() and np.array_equal(rows[0], rows[1]) and not rows[2:].any()


def test_mixed_tables_with_gaps_are_prepared_and_ids_are_never_features():
    (train, Y), (test, truth) = table(600, 0), table(300, 1)
    model = BRRerank().fit(train, Y)
    kinds = model.preparer_.texts, model.preparer_.categories, model.preparer_.numbers
    assert list(map(list, kinds)) == [["note"], ["region"], ["amount"]]
    assert model.score(test, truth) > 0.9
    shuffled = test[["amount", "region", "note"]].assign(extra=1)
    assert np.array_equal(model.predict_proba(shuffled), model.predict_proba(test))
    with pytest.raises(DataError, match=r"lacks the columns.*amount"):
        model.predict(test.drop(columns="amount"))


@pytest.mark.parametrize("density", [0.05, 1])
def test_units_and_storage_of_numbers_do_not_matter(density):
    X = sparse.random_array((200, 80), density=density, rng=0).tocsr()
    rescaled = X.toarray() * np.geomspace(1e-6, 1e6, 80)
    expected = Preparer.fit(X)(X).toarray()
    assert Preparer.fit(rescaled)(rescaled).toarray() == pytest.approx(expected, abs=1e-6)


def test_an_encoder_knows_words_that_training_never_saw():
    words = {"animal": "dog cat horse cow sheep goat", "vehicle": "car bus truck train van taxi"}
    pairs = [
        (f"{a} {word}", [name])
        for name in words
        for word in words[name].split()
        for a in ("a", "my", "the")
    ]
    model = BRRerank(encoder="sentence-transformers/all-MiniLM-L6-v2").fit(
        *zip(*pairs, strict=True)
    )
    found = model.predict(["a donkey", "a lorry", "my rabbit", "my motorbike"])
    assert found == [["animal"], ["vehicle"], ["animal"], ["vehicle"]]

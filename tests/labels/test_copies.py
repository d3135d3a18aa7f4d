"""Groups are found on generated rows whose true groups are known."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.cluster import pair_confusion_matrix

from calibrant.labels.features import Preparer, as_columns
from calibrant.labels.sets import as_sets
from calibrant.labels.training_rows import TrainingRows

THREADS = 300


@pytest.fixture
def random():
    return np.random.default_rng(0)


def prose(random, words, vocabulary=3000):
    return " ".join(f"w{word}" for word in random.integers(vocabulary, size=words))


def remember(X, classes, named=None):
    X = as_columns(X) or X
    preparer = Preparer.fit(X, scale=False)
    memory, groups = TrainingRows.fit(X, as_sets(np.eye(3)[classes]), preparer, named)
    return groups, lambda new: memory.overlap(as_columns(new) or new, preparer, None).seen


def count(groups):
    return len(np.unique(groups))


def assert_found(groups, truth):
    (_, wrongly_joined), (missed, joined) = pair_confusion_matrix(truth, groups)
    assert missed <= 0.03 * joined and wrongly_joined <= 0.03 * joined


def swap_a_word(random, text):
    words = text.split()
    words[random.integers(len(words))] = "changed"
    return " ".join(words)


ALTERATIONS = {
    "forward": lambda random, text: f"FW: Re: {text.upper()}!",
    "quote": lambda random, text: f"{prose(random, 60)}\n> {text}",
    "number": lambda random, text: f"{random.integers(10**6)} {text} ({random.integers(99)})",
    "word": swap_a_word,
    "signature": lambda random, text: f"{text}\n--\n{prose(random, 8)}",
}


@pytest.mark.parametrize("vocabulary", [40, 3000])
@pytest.mark.parametrize("alter", ALTERATIONS.values(), ids=ALTERATIONS)
def test_altered_texts_are_one_group_and_are_known_again(random, alter, vocabulary):
    originals = [prose(random, 14, vocabulary) for _ in range(THREADS)]
    texts = originals + [alter(random, text) for text in originals * 2]
    groups, seen = remember(texts, np.tile(random.integers(3, size=THREADS), 3))
    assert_found(groups, np.tile(np.arange(THREADS), 3))
    assert seen([alter(random, text) for text in originals]).mean() > 0.97
    assert not seen([prose(random, 14, vocabulary) for _ in range(300)]).any()


def test_text_without_spaces(random):
    originals = ["".join(map(chr, random.integers(0x4E00, 0x5200, 20))) for _ in range(THREADS)]
    texts = originals + [f"回复：收到，谢谢。{text}" for text in originals]
    groups, _ = remember(texts, np.tile(random.integers(3, size=THREADS), 2))
    assert_found(groups, np.tile(np.arange(THREADS), 2))


@pytest.mark.parametrize("signatures", [1, 30])
def test_a_long_signature_joins_nothing_and_hides_nothing(random, signatures):
    endings = [prose(random, 80) for _ in range(signatures)]

    def signed(texts):
        return [f"{text} {random.choice(endings)}" for text in texts]

    bodies = [prose(random, 12) for _ in range(900)]
    groups, seen = remember([*signed(bodies), endings[0]], random.integers(3, size=901))
    assert count(groups) > 890
    assert seen(signed(prose(random, 12) for _ in range(200))).mean() < 0.02
    assert seen(signed(bodies)).mean() > 0.97


def test_one_huge_thread_is_one_group(random):
    ticket = prose(random, 20)
    thread = [ticket] + [f"{prose(random, 25)} > {ticket}" for _ in range(399)]
    classes = np.r_[np.zeros(400, int), random.integers(3, size=600)]
    groups, _ = remember(thread + [prose(random, 20) for _ in range(600)], classes)
    assert (count(groups[:400]), count(groups)) == (1, 601)


def test_overlapping_excerpts_do_not_chain_into_one_group(random):
    book = prose(random, 6020).split()
    excerpts = [" ".join(book[at : at + 20]) for at in range(0, 6000, 10)]
    assert 150 < count(remember(excerpts, random.integers(3, size=600))[0]) < 450


@pytest.mark.parametrize(
    ("vocabulary", "words"), [(4, 30), (4, 12), (5, 8), (8, 12), (30, 5), (20, 200)]
)
def test_few_words_for_each_class_do_not_make_it_a_group(random, vocabulary, words):
    classes = random.integers(3, size=1500)
    texts = [prose(random, words, vocabulary).replace("w", "xyz"[c]) for c in classes]
    assert count(remember(texts, classes)[0]) > 0.8 * len(set(texts))


def test_a_whole_input_space_is_independent_rows(random):
    table = {"size": random.choice(["S", "M", "L"], 600), "floor": random.integers(4, size=600)}
    phrases = random.choice(["reset my password", "late parcel", "refund", "error 404"], 600)
    for X in (table, list(phrases)):
        groups, seen = remember(X, random.integers(3, size=600))
        assert count(groups) == 600 and not seen(X).any()


def test_stock_phrases_are_independent_unless_long_texts_are_copied_too(random):
    texts = [prose(random, 12) for _ in range(1000)]
    for copied, groups in ((0, 5), (200, 1)):
        rows = ["thank you"] * 5 + texts + texts[:copied]
        assert count(remember(rows, random.integers(3, size=len(rows)))[0][:5]) == groups


def test_few_long_rows_repeated_are_copies(random):
    classes = np.tile(random.integers(3, size=30), 20)
    for X in ([prose(random, 9) for _ in range(30)] * 20, np.tile(random.random((30, 2)), (20, 1))):
        assert count(remember(X, classes)[0]) == 30


def test_near_equal_numbers_and_sparse_rows(random):
    classes, truth = np.tile(random.integers(3, size=THREADS), 2), np.tile(np.arange(THREADS), 2)
    dense = np.tile(random.normal(1000, 5, (THREADS, 40)), (2, 1))
    assert_found(remember(dense + random.normal(0, 0.03, dense.shape), classes)[0], truth)
    counts = np.tile(random.random((THREADS, 2000)) < 0.03, (2, 1))
    thinned = sparse.csr_array(counts & (random.random(counts.shape) > 0.02), dtype=float)
    assert_found(remember(thinned, classes)[0], truth)


@pytest.mark.parametrize("width", [1, 3, 12, 100])
def test_tight_classes_of_numbers_stay_apart(random, width):
    classes = random.integers(3, size=1500)
    X = random.normal(0, 5, (3, width))[classes] + random.normal(size=(1500, width))
    assert count(remember(X, classes)[0]) > 1480


def test_named_groups_join_copies_but_a_stock_phrase_does_not_chain_them(random):
    texts, customers = [prose(random, 12) for _ in range(400)], np.arange(400) // 4
    texts[5] = f"Re: {texts[0]}"
    texts[40::4] = ["many thanks for all your kind help today"] * 90
    names = customers.astype(str).astype(object)
    names[8:12] = ""
    groups, _ = remember(texts, random.integers(3, size=400), names)
    assert (count(groups[:8]), count(groups[8:12]), count(groups[40:])) == (1, 4, 90)

"""Names and single words as evidence, with a stand-in encoder that knows each word's topic."""

import zlib

import numpy as np
import pytest

from calibrant import load
from calibrant.labels import BRRerank, explain
from calibrant.pretrained.encoder import Encoder
from calibrant.pretrained.recipes import Recipe

TOPICS = 30
LETTERS = list("abcdefghijklmnopqrstuvwxyz")


class World:
    """Every word is new and spelt at random, so only the encoder can tell what it means."""

    def __init__(self):
        self.random, self.topic_of = np.random.default_rng(0), {}

    def word(self, topic=None):
        word = "".join(self.random.choice(LETTERS, 9))
        self.topic_of[word] = topic
        return word

    def rows(self, count, fillers):
        topics = np.arange(count) % TOPICS
        texts = [" ".join([self.word(t), *(self.word() for _ in range(fillers))]) for t in topics]
        return texts, np.eye(TOPICS, dtype=int)[topics]

    def vector(self, word):
        if (topic := self.topic_of.get(word)) is not None:
            return np.eye(64)[topic]
        return np.random.default_rng(zlib.crc32(word.encode())).normal(0, 1 / 8, 64)

    def embed(self, texts):
        sums = np.array([sum(map(self.vector, text.split() or [""])) for text in texts or [""]])
        return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype("f")[: len(texts)]


@pytest.fixture
def world(monkeypatch):
    world = World()
    monkeypatch.setattr(Encoder, "named", lambda name: Encoder(name, Recipe()))
    monkeypatch.setattr(Encoder, "current_fingerprint", lambda self: "")
    monkeypatch.setattr(Encoder, "embed", lambda self, texts: world.embed(texts))
    return world


def accuracy(known, new, names):
    return BRRerank(encoder="stand-in").fit(*known, names).score(*new)


def without_experts(monkeypatch):
    monkeypatch.setattr("calibrant.labels.rerank.estimators.train_meanings", lambda *_: [])


def test_names_help_labels_of_two_rows_and_codes_do_no_harm(world, monkeypatch):
    known, new = world.rows(2 * TOPICS, 12), world.rows(300, 12)
    codes = [f"C{topic}" for topic in range(TOPICS)]
    by_name = accuracy(known, new, [world.word(topic) for topic in range(TOPICS)])
    by_code = accuracy(known, new, codes)
    without_experts(monkeypatch)
    assert by_name - 0.1 > by_code > accuracy(known, new, codes) - 0.02


def test_one_telling_word_is_found_in_a_long_text(world, monkeypatch):
    known, new = world.rows(5 * TOPICS, 30), world.rows(150, 30)
    found = accuracy(known, new, None)
    without_experts(monkeypatch)
    assert found > accuracy(known, new, None) + 0.2


def test_the_explanation_finds_a_telling_word_that_training_never_saw(world):
    model = BRRerank(encoder="stand-in").fit(*world.rows(5 * TOPICS, 20))
    words = [text.split() for text in world.rows(TOPICS, 20)[0]]
    found = explain(model, [" ".join(np.roll(own, 12)) for own in words])
    right = [why[t][0] == words[t][0] for t, why in enumerate(found) if t in why]
    assert len(right) > TOPICS / 2
    assert all(right)


def test_a_saved_model_gives_each_row_its_own_answer(world, tmp_path):
    model = BRRerank(encoder="stand-in").fit(*world.rows(2 * TOPICS, 3))
    model.save(tmp_path / "model")
    texts, loaded = [*world.rows(4, 3)[0], "", "1 2"], load(tmp_path / "model")
    alone = np.vstack([loaded.predict_proba([text]) for text in texts])
    assert alone == pytest.approx(model.predict_proba(texts), abs=1e-4)

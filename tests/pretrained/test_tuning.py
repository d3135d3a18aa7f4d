"""Fine-tuning, with a tiny network whose tokens are letters."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers as hf
from scipy import sparse
from sklearn.metrics import roc_auc_score

from calibrant import load
from calibrant.errors import CalibrantWarning, SettingError
from calibrant.labels import BRRerank
from calibrant.labels.features import Preparer, as_columns
from calibrant.labels.scorers import tuned
from calibrant.labels.scorers.experts import Lesson
from calibrant.pretrained.cache import Cache
from calibrant.pretrained.encoder import Encoder
from calibrant.pretrained.networks.encoder import EncoderNetwork
from calibrant.pretrained.sources import Source
from calibrant.pretrained.tuning import runs
from calibrant.pretrained.tuning.batches import plan_batches
from calibrant.pretrained.tuning.tuner import Heads, Tuner
from calibrant.review.desk import Desk
from calibrant.tables import read_table, write_table

LETTERS = list("abcdefghijklmnopqrstuvwxyz")


def words(rows, seed=0):
    """A text's labels are those of q, x and z that occur in it. No two share a word."""
    random = np.random.default_rng(seed)
    texts = ["w" + "".join(random.choice(LETTERS, random.integers(9, 13))) for _ in range(rows)]
    return texts, np.array([[letter in text for letter in "qxz"] for text in texts], np.int8)


def written(file, rows):
    texts, Y = words(rows)
    with write_table(file, ["text", "labels"]) as write:
        write({"text": texts, "labels": [["has_q" if row[0] else "plain"] for row in Y]})
    return file


def lesson(texts, Y, stages=None):
    X, folds = as_columns(texts), np.arange(len(texts)) % 5
    return Lesson(X, sparse.csr_array(Y), Preparer.fit(X), [], folds, folds == 0, 0, 1, stages)


@pytest.fixture
def one_run(monkeypatch):
    monkeypatch.setattr(tuned, "MANY_ROWS", 10)
    monkeypatch.setattr("calibrant.labels.rerank.estimators.MANY_ROWS", 10)


def test_it_learns_what_words_and_the_frozen_encoder_miss(make_encoder, one_run, tmp_path):
    (texts, Y), (new, truth) = words(1600), words(400, 1)
    name = make_encoder(intermediate_size=128, initializer_range=0.2)
    model = BRRerank(encoder=name, finetune=True).fit(texts, Y)
    frozen = BRRerank(encoder=name).fit(texts, Y)
    assert model.score(new, truth) > max(frozen.score(new, truth) + 0.1, 0.8)

    model.save(tmp_path / "model")
    before = model.predict_proba(new)
    assert Cache().clear() == 0
    assert np.array_equal(load(tmp_path / "model").predict_proba(new), before)
    assert model.predict_proba(new[7:8])[0] == pytest.approx(before[7], abs=0.01)
    make_encoder(seed=1)
    with pytest.raises(SettingError, match="other weights"):
        model.predict(new)


@pytest.mark.parametrize("many_rows", [10, 1000])
def test_log_odds_owe_nothing_to_their_own_rows_labels(make_encoder, monkeypatch, many_rows):
    monkeypatch.setattr(tuned, "MANY_ROWS", many_rows)
    encoder, (texts, Y) = Encoder.named(make_encoder()), words(60)
    first = tuned.fine_tune(encoder, lesson(texts, Y)).log_odds
    Y[::5] = 1 - Y[::5]
    second = tuned.fine_tune(encoder, lesson(texts, Y)).log_odds
    if many_rows > len(texts):
        assert not np.allclose(first[1::5], second[1::5])
        first, second = first[::5], second[::5]
    assert first.shape == (12, 3)
    assert np.array_equal(first, second)


def test_the_mean_of_short_runs_is_as_good_as_they_are(make_encoder):
    (texts, Y), (new, truth) = words(300), words(300, 1)
    taught = lesson(texts, Y)
    expert, log_odds = tuned.fine_tune(Encoder.named(make_encoder()), taught)
    on_new = roc_auc_score(truth, expert(as_columns(new), taught.preparer))
    assert on_new + 0.03 > roc_auc_score(Y, log_odds) > 0.75


def test_a_stopped_training_goes_on_to_the_same_end(make_encoder, monkeypatch):
    monkeypatch.setattr(runs, "_SECONDS_BETWEEN_SAVES", 0)
    encoder, (texts, Y), seen = Encoder.named(make_encoder()), words(40), []
    unbroken = tuned.fine_tune(encoder, lesson(texts, Y))
    Cache().clear()

    def progress(done, total):
        seen.append(done / total)
        if len(seen) == 13:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tuned.fine_tune(encoder, lesson(texts, Y, lambda title: progress))
    resumed = tuned.fine_tune(encoder, lesson(texts, Y, lambda title: progress))
    assert seen == sorted(seen)
    assert 0.4 < seen[12] == seen[13] < seen[-1] == 1
    assert np.array_equal(resumed.log_odds, unbroken.log_odds)
    assert resumed.expert.encoder.tuned.digest() == unbroken.expert.encoder.tuned.digest()


def test_it_trains_where_no_checkpoint_can_be_written(make_encoder, cache_folder, one_run):
    cache_folder.write_text("a file is in the way")
    with pytest.warns(CalibrantWarning) as caught:
        tuned.fine_tune(Encoder.named(make_encoder()), lesson(*words(20)))
    assert sum("resumed" in str(warning.message) for warning in caught) == 1


def test_a_step_in_pieces_has_the_gradient_of_each_text_alone(make_encoder):
    encoder = Encoder.named(make_encoder())
    network = EncoderNetwork(
        Source.find(encoder.name), replace(encoder.recipe, full_precision=True)
    )
    network.tokens_at_once = 12
    texts, Y = words(5)
    tokens = sorted(network.tokens(texts), key=len, reverse=True)
    by_text, detectors = torch.randn(16, 3), torch.randn(16, 2)
    tuner = Tuner(network, Heads(by_text.numpy(), np.zeros(3), detectors.numpy(), np.array([0, 2])))
    tuner.step(tokens, Y, 0.5)

    peer = hf.AutoModel.from_pretrained(encoder.name)
    for ids, truth in zip(tokens, torch.tensor(Y), strict=True):
        states = peer(torch.tensor([ids])).last_hidden_state[0]
        logits = states.mean(0) / states.mean(0).norm() @ by_text
        logits[::2] += ((states @ detectors).exp().sum(0) / len(ids) ** 0.5).log()
        ((logits.exp().log1p() - logits * truth).sum() / 5).backward()
    weights = [peer.get_parameter(name) for name in network.tunable()]
    torch.nn.utils.clip_grad_norm_(weights, 1)
    for ours, theirs in zip(tuner.gradients, weights, strict=True):
        assert ours.numpy() == pytest.approx(theirs.grad.numpy(), abs=1e-5)


def test_labels_without_a_detector_are_learned_and_scored(make_encoder, one_run, monkeypatch):
    monkeypatch.setattr(runs, "_MOST_DETECTORS", 1)
    texts, Y = words(600)
    taught = lesson(texts, Y)
    expert, log_odds = tuned.fine_tune(Encoder.named(make_encoder()), taught)
    assert expert.detected.tolist() == [Y.sum(axis=0).argmax()]
    assert expert(taught.X[::5], taught.preparer) == pytest.approx(log_odds, abs=0.15)
    assert min(roc_auc_score(Y[::5], log_odds, average=None)) > 0.7


@pytest.mark.parametrize("kind", ["roberta", "mpnet", "t5"])
def test_other_kinds_of_network(make_encoder, one_run, kind):
    taught = lesson(*words(30))
    expert, log_odds = tuned.fine_tune(Encoder.named(make_encoder(kind)), taught)
    assert expert(taught.X[::5], taught.preparer) == pytest.approx(log_odds, abs=0.05)


def test_each_pass_reads_each_row_and_the_last_steps_read_it_whole():
    tokens = [list(range(length)) for length in range(3, 303)]
    plan = plan_batches(tokens, np.arange(100, 300), 3, [0])
    assert np.bincount(np.concatenate([b.rows for b in plan])).tolist() == [0] * 100 + [3] * 200
    for batch in plan:
        for row, read, length in zip(batch.rows, batch.read(tokens), batch.lengths, strict=True):
            assert len(set(read)) == len(read) == length
            assert (read[:30], read[-1]) == (tokens[row][:30], tokens[row][-1])
    assert max(plan[0].lengths) < 150
    assert plan[-1].read(tokens) == [tokens[row] for row in plan[-1].rows]


def test_the_command_certifies_and_holds_back_unfamiliar_rows(cli, make_encoder, tmp_path):
    file, model, out = written(tmp_path / "rows.csv", 250), tmp_path / "model", tmp_path / "out.csv"
    options = ["--encoder", make_encoder(), "--finetune", "--accuracy", "0.5"]
    assert cli("labels", "train", file, "--out", model, *options).status == 0
    assert load(model).panel_.experts[-1].encoder.tuned
    file.write_text("text\nwabcdefghij\nn/a\n")
    assert cli("labels", "predict", model, file, "--out", out).status == 0
    assert read_table(out).texts("decision") == ["accept", "review"]


def test_a_request_leaves_no_embedding_behind(make_encoder, tmp_path):
    (texts, Y), file = words(40), tmp_path / "model"
    names = ["q", "x", "z"]
    BRRerank(encoder=make_encoder(), finetune=True, min_labels=1).fit(texts, Y, names).save(file)
    text = f"wabcdefghij {texts[0]}"
    before = Cache().usage()
    ((answer,),) = Desk(file).predict([[{"text": text}]])
    assert sum(usage.entries for usage in Cache().usage()) == sum(u.entries for u in before)
    assert answer["confidence"] == pytest.approx(load(file).predict_sets([text])[1][0], abs=0.01)


def test_it_needs_text():
    with pytest.raises(SettingError, match="needs a text column"):
        BRRerank(finetune=True).fit(np.eye(12), np.eye(12, dtype=int))


def test_compare_adds_a_row_for_each_option(cli, make_encoder, tmp_path, monkeypatch):
    @contextmanager
    def in_this_process():
        yield lambda time_limit, call, *arguments: call(*arguments)

    monkeypatch.setattr("calibrant.labels.comparison._worker", in_this_process)
    monkeypatch.setattr("calibrant.labels.comparison.SET_CALIBRATORS", [])
    file = written(tmp_path / "rows.csv", 60)
    options = ["--methods", "svm", "--encoder", make_encoder(), "--finetune", "--json"]
    found = cli("labels", "compare", file, file, *options).json
    assert found.keys() == {"svm", "rerank+encoder", "rerank+finetune"}
    assert "tuning" in {usage.kind for usage in Cache().usage()}

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers as hf

from calibrant import load
from calibrant.datasets import make_documents
from calibrant.errors import CalibrantWarning, SettingError
from calibrant.labels import BRRerank, train
from calibrant.pretrained.encoder import Encoder

TEXTS = ["a cat", "", "the quick brown fox " * 40, "dogs bark", "a cat"]


def exact(name):
    encoder = Encoder.named(name)
    return replace(encoder, recipe=replace(encoder.recipe, full_precision=True))


def by_hand(name, pool=lambda states: states.mean(0), prompt="", length=512, kind=hf.AutoModel):
    """Each text alone, with no padding."""
    tokenizer, network = hf.AutoTokenizer.from_pretrained(name), kind.from_pretrained(name)
    rows = []
    for text in TEXTS:
        ids = tokenizer(prompt + text, truncation=True, max_length=length)["input_ids"]
        rows.append(pool(network(torch.tensor([ids])).last_hidden_state[0]))
    return pytest.approx(
        torch.nn.functional.normalize(torch.stack(rows)).detach().numpy(), abs=1e-5
    )


@pytest.mark.parametrize(
    ("settings", "pool"),
    [
        ({}, lambda s: s.mean(0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda s: s[0]),
        ({"pooling_mode_lasttoken": True}, lambda s: s[-1]),
        ({"pooling_mode": "weightedmean"}, lambda s: torch.arange(1.0, len(s) + 1) @ s),
        (
            {"pooling_mode": ["max", "mean_sqrt_len_tokens"]},
            lambda s: torch.cat([s.amax(0), s.sum(0) / len(s) ** 0.5]),
        ),
    ],
)
def test_pooling_and_length_are_the_makers(make_encoder, settings, pool):
    files = {"1_Pooling/config.json": settings, "sentence_bert_config.json": {"max_seq_length": 30}}
    name = make_encoder(files=files)
    assert exact(name).embed(TEXTS) == by_hand(name, pool, length=30)


def test_prompts(make_encoder):
    name = make_encoder(name="e5-small-v2")
    assert exact(name).embed(TEXTS) == by_hand(name, prompt="query: ")
    prompts = {"prompts": {"a": "ab ", "b": "c "}, "default_prompt_name": "a"}
    files = {"config_sentence_transformers.json": prompts}
    name = make_encoder(files=files | {"1_Pooling/config.json": {"include_prompt": False}})
    assert exact(name).embed(TEXTS) == by_hand(name, lambda s: s[3:].mean(0), "ab ")


def test_t5_with_a_dense_layer(make_encoder):
    modules = [{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}]
    dense = {"in_features": 16, "out_features": 4, "bias": False}
    name = make_encoder("t5", files={"modules.json": modules, "2_Dense/config.json": dense})
    weights = torch.randn(4, 16)
    safetensors.torch.save_file({"linear.weight": weights}, f"{name}/2_Dense/model.safetensors")
    expected = by_hand(name, lambda s: (weights @ s.mean(0)).tanh(), kind=hf.T5EncoderModel)
    assert exact(name).embed(TEXTS) == expected


@pytest.mark.parametrize(("kind", "length"), [("bert", 21), ("roberta", 19)])
def test_a_short_table_of_positions(make_encoder, kind, length):
    name = make_encoder(kind, max_position_embeddings=21)
    assert exact(name).embed(TEXTS) == by_hand(name, length=length)


def test_a_row_does_not_depend_on_its_batch(make_encoder, cache_folder):
    encoder = Encoder.named(make_encoder())
    texts = [*TEXTS, "a dog", "one \ud83d", "b cow"]
    together = encoder.embed(texts)
    shutil.rmtree(cache_folder)
    alone = np.vstack([encoder.embed([text]) for text in texts])
    assert together == pytest.approx(alone, abs=1e-3)
    assert encoder.embed([]).shape == (0, 16)


@pytest.mark.parametrize("kind", ["bert", "roberta", "mpnet"])
def test_bfloat16_on_a_cpu_differs_only_by_rounding(make_encoder, monkeypatch, kind):
    monkeypatch.setattr("calibrant.pretrained.networks.encoder.has_bfloat16", lambda device: True)
    name = make_encoder(kind, initializer_range=0.3)
    texts = [
        *TEXTS,
        "a dogs",
        *(f"{letter}bcdefghi " * 25 + "j" * n for n, letter in enumerate("abc")),
    ]
    assert Encoder.named(name).embed(texts) == pytest.approx(exact(name).embed(texts), abs=0.02)


def test_what_is_cached_needs_no_network(make_encoder, monkeypatch):
    name = make_encoder()
    first = Encoder.named(name).embed(TEXTS)
    monkeypatch.delattr("calibrant.pretrained.networks.encoder.load_encoder")
    assert np.array_equal(Encoder.named(name).embed(TEXTS[::-1]), first[::-1])


def test_texts_are_embedded_where_no_cache_can_be_written(make_encoder, cache_folder):
    cache_folder.write_text("a file is in the way")
    name = make_encoder()
    with pytest.warns(CalibrantWarning, match="CALIBRANT_CACHE"):
        assert exact(name).embed(TEXTS) == by_hand(name)


def test_equal_weights_have_one_fingerprint_wherever_they_lie(make_encoder, tmp_path):
    name, copy = make_encoder(), str(tmp_path / "copy")
    network = hf.BertModel.from_pretrained(name, add_pooling_layer=False)
    network.save_pretrained(copy, max_shard_size="10KB")
    hf.AutoTokenizer.from_pretrained(name).save_pretrained(copy)
    assert Encoder.named(copy).fingerprint == Encoder.named(name).fingerprint
    words = Path(copy, "tokenizer.json")
    words.write_text(words.read_text().replace('"##z"', '"##zz"'))
    assert Encoder.named(copy).fingerprint != Encoder.named(name).fingerprint


def test_a_model_refuses_other_weights_under_its_encoders_name(make_encoder, tmp_path):
    texts = [f"{word} {number}" for word in ("cat", "bus") for number in range(10)]
    model = BRRerank(encoder=make_encoder()).fit(texts, [[text[:3]] for text in texts])
    model.save(tmp_path / "model.calibrant")
    make_encoder(seed=1)
    for user in (model, load(tmp_path / "model.calibrant")):
        with pytest.raises(SettingError, match="other weights"):
            user.predict(texts)
    make_encoder(seed=0)
    assert load(tmp_path / "model.calibrant").predict(["cat 3"]) == [["cat"]]


@pytest.mark.parametrize("fault", ["weights", "tokenizer", "cut", "no such folder"])
def test_an_incomplete_folder_is_refused(make_encoder, fault):
    folder = Path(make_encoder())
    file = folder / "model.safetensors"
    if fault == "weights":
        weights = safetensors.torch.load(file.read_bytes())
        safetensors.torch.save_file({k: v for k, v in weights.items() if "query" not in k}, file)
    elif fault == "tokenizer":
        for part in ("tokenizer.json", "vocab.txt"):
            (folder / part).unlink()
    elif fault == "cut":
        file.write_bytes(file.read_bytes()[:100])
    else:
        shutil.rmtree(folder)
    with pytest.raises(SettingError, match="Cannot load the encoder"):
        Encoder.named(str(folder))


def test_other_weights_leave_a_model_without_its_promises(make_encoder, tmp_path):
    model = train(
        make_documents(400, 0, labels=3), accuracy=0.2, recall=0.5, encoder=make_encoder()
    )
    model.save(tmp_path / "model.calibrant")
    assert [promise.certificate.certified for promise in model.promises] == [True, True]
    make_encoder(seed=1)
    for user in (model, load(tmp_path / "model.calibrant")):
        assert user.promises == []
        with pytest.warns(CalibrantWarning, match="void, since the encoder's weights changed"):
            user.warn_if_void()
        with pytest.raises(SettingError, match="other weights"):
            user.certify(make_documents(50, 1, labels=3), 0.3)
    make_encoder(seed=0)
    assert len(load(tmp_path / "model.calibrant").promises) == 2

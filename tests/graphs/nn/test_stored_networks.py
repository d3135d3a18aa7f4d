from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
import torch

from calibrant import load
from calibrant.datasets import make_scenes
from calibrant.errors import ModelFileError
from calibrant.graphs.data.scenes import Scenes
from calibrant.graphs.models import Ensemble, build_network
from calibrant.graphs.nn.constants import Constants
from calibrant.graphs.nn.inference import answer
from calibrant.graphs.nn.schema import Schema
from calibrant.graphs.settings import Settings
from calibrant.store import digest, migrations, read_model, write_model
from calibrant.store.archive import read_tree, write_tree

KEPT = Path(__file__).parents[1] / "learning/kept"

# Another value for each constant, and the settings of a network that uses it.
OTHER_CONSTANTS = {
    "geometry_width": (32, {}),
    "geometry_slope": (0.5, {}),
    "region_cells": (3, {}),
    "count_floor": (0.1, {"frequency_bias": "table"}),
    "signed_trust": (True, {"frequency_bias": "learned"}),
    "repeat_overlap": (0.0, {"task": "sgdet", "detector": "found.jsonl"}),
    "most_pairs": (5, {"model": "bgnn"}),
    "attention_heads": (2, {"model": "transformer"}),
    "senders": (3, {"model": "bgnn"}),
    "doubt": (0.4, {"model": "bgnn"}),
    "wide_from": (16, {"model": "bgnn"}),
    "narrow_rounds": ((1, 1), {"model": "bgnn"}),
    "wide_rounds": ((1, 1), {"model": "bgnn", "width": 512}),
    "near": (0.9, {"model": "runet"}),
    "far": (2.0, {"model": "runet"}),
}


@pytest.mark.parametrize("name", [field.name for field in fields(Constants)])
def test_a_stored_network_goes_by_its_own_constants(name, tmp_path):
    value, given = OTHER_CONSTANTS[name]
    settings, data = Settings.of({"width": 16, "pair_width": 16}, given), make_scenes(2, seed=0)
    maps = np.random.default_rng(0).normal(size=(2, 4, 4, 3))
    scenes = Scenes.of(data.graphs, len(data.classes), maps)
    usual = Schema(len(data.classes), 5, 3, torch.tensor([[0, 1, 2, 7]]))
    probs = []
    for schema in (usual, replace(usual, constants=Constants(**{name: value}))):
        torch.manual_seed(0)
        networks = Ensemble(settings, [build_network(settings, schema)])
        for key, weight in networks[0].state_dict().items():
            if key.endswith("trust.bias"):
                weight.neg_()
        probs.append(answer(networks, scenes)[0].probs)
    write_model(tmp_path / "model", "graphs", networks)
    assert np.array_equal(answer(read_model(tmp_path / "model"), scenes)[0].probs, probs[1])
    assert not np.allclose(*probs, atol=1e-5, rtol=0)


def test_a_migrated_model_has_the_fingerprint_that_its_file_gave():
    path = KEPT / "default.calibrant"
    assert digest(load(path).networks) == digest(read_tree(path)["networks"])


def change(keys, how):
    def edit(node):
        for key in keys[:-1]:
            node = node[key]
        if how is None:
            del node[keys[-1]]
        else:
            node[keys[-1]] = how(node[keys[-1]])

    return edit


SEEDS, COUNTS = ("weights", 1, "head.seeds"), ("schema", "counts")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (change(SEEDS, lambda w: w[:-1]), r"head\.seeds is torch\.float32 \(\d+, 8\), not"),
        (change(SEEDS, lambda w: w.astype(np.int32)), r"head\.seeds is torch\.int32"),
        (change(SEEDS, lambda w: w * np.nan), r"head\.seeds is not finite"),
        (change(SEEDS, None), r"lack or add head\.seeds"),
        (change(("weights",), lambda w: w[:1]), "not as many"),
        (change(COUNTS, lambda c: c + np.array([0, 0, 99, 0])), "out of range"),
        (change(COUNTS, lambda c: c + np.array([999, 0, 0, 0])), "out of range"),
        (change(COUNTS, lambda c: c[::-1]), "no sorted table"),
        (change(("schema", "words"), lambda w: w[1:]), "words"),
        (change(("schema", "classes"), lambda _: 10**10), "sizes exceed"),
        (change(("schema", "constants", "senders"), None), "lacks 'senders'"),
        (change(("settings", "dropout"), None), "settings are missing"),
        (change(("settings", "head"), lambda _: "round"), "head cannot be 'round'"),
        (change(("settings", "model"), lambda _: "mine"), "'mine network'.*plug-in"),
    ],
)
def test_damaged_networks_are_refused(edit, message, tmp_path):
    tree = read_tree(KEPT / "default.calibrant")
    edit(tree["networks"])
    write_tree(tmp_path / "model", "graphs", tree)
    with pytest.raises(ModelFileError, match=message):
        load(tmp_path / "model")


def test_a_first_release_file_that_lost_counts_is_refused(monkeypatch):
    upgrade = migrations.upgrade

    def after_loss(tree):
        monkeypatch.undo()
        tree["schema"]["counts"] = tree["schema"]["counts"][::2]
        return upgrade(tree)

    monkeypatch.setattr(migrations, "upgrade", after_loss)
    with pytest.raises(ModelFileError, match="training counts differ"):
        load(KEPT / "default.calibrant")

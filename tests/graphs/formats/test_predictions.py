import json
import os
import pickle
from collections import OrderedDict
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from calibrant.datasets import make_scenes, true_scene_probabilities
from calibrant.errors import CalibrantWarning, DataError
from calibrant.graphs import (
    GraphPrediction,
    Predictions,
    evaluate,
    read_graphs,
    read_predictions,
    write_predictions,
)
from calibrant.graphs.formats import prediction_hdf5, sgbench
from calibrant.graphs.held_out.evaluating import evaluate_paired
from calibrant.graphs.held_out.paired import PairedPredictions

DATA = make_scenes(30)
GUESSES = [true_scene_probabilities(graph) for graph in DATA]


def held(guesses, names=DATA):
    return Predictions(lambda: iter(guesses), names.classes, names.predicates)


def scored(predictions, truth=DATA, **options):
    return evaluate_paired(PairedPredictions.of_file(predictions, truth, **options)).metrics


@pytest.mark.parametrize("block", [1, 100, 20_000])
def test_hdf5_round_trip(tmp_path, monkeypatch, block):
    monkeypatch.setattr(prediction_hdf5, "_BLOCK_PAIRS", block)
    empty = GraphPrediction([], [], [], [], [], image="é.jpg", size=(3, 4))
    guesses = [guess.decided() for guess in (empty, *GUESSES, empty)]
    write_predictions(tmp_path / "a.h5", replace(held(guesses), task="sgcls"))
    back = read_predictions(tmp_path / "a.h5")
    assert (back.classes, back.predicates, back.task) == (DATA.classes, DATA.predicates, "sgcls")
    for found, guess in zip(back, guesses, strict=True):
        assert all(
            np.array_equal(np.ravel(getattr(found, key)), np.ravel(value))
            for key, value in vars(guess).items()
        )


def test_json_lines_keep_recall_and_calibration(tmp_path):
    write_predictions(tmp_path / "a.jsonl", held(GUESSES))
    found, expected = scored(read_predictions(tmp_path / "a.jsonl")), evaluate(DATA, GUESSES)
    assert "ece" in found
    assert "ngR@20" not in found
    assert found == pytest.approx({key: expected[key] for key in found})


def test_a_second_predicate_for_a_pair_earns_nothing(sample):
    truth = sample("jsonl")
    record = json.loads(truth.read_text())
    right = record["relations"][0]
    record["relations"] = [right | {"score": 0.3}, right | {"predicate": "on", "score": 0.4}]
    (path := truth.with_name("guess.jsonl")).write_text(json.dumps(record))
    assert scored(read_predictions(path), read_graphs(truth))["R@100"] == 0


def test_names_pair_up_images_classes_and_predicates():
    truth = DATA.take(range(29, -1, -1)).with_vocabulary(DATA.classes[::-1], DATA.predicates[::-1])
    moved = [
        replace(g, image=f"C:\\x\\{g.image}", boxes=g.boxes * 2, size=(1280, 960)) for g in GUESSES
    ]
    assert scored(held(moved), truth) == pytest.approx(evaluate(DATA, GUESSES))


def test_one_file_name_in_two_folders():
    truth = DATA.take([0, 1])
    truth.graphs = [replace(g, image=f"{side}/1.jpg") for g, side in zip(truth, "ab", strict=True)]
    guesses = [replace(GUESSES[1], image="all/b/1.jpg"), replace(GUESSES[0], image="all/a/1.jpg")]
    assert scored(held(guesses), truth) == pytest.approx(evaluate(truth, GUESSES[:2]))


def test_missing_repeated_and_unnamed_images():
    with pytest.warns(CalibrantWarning, match="15 annotated images are missing"):
        half = scored(held(GUESSES[:15]))
    assert half["R@100"] == pytest.approx(evaluate(DATA.graphs[:15], GUESSES[:15])["R@100"] / 2)
    with pytest.raises(DataError, match="has it twice"):
        scored(held(GUESSES + GUESSES[:1]))
    with pytest.raises(DataError, match="none of the images"):
        scored(held(GUESSES), make_scenes(3, seed=1))
    with pytest.raises(DataError, match="pair up by position"):
        scored(held([replace(guess, image=None) for guess in GUESSES[:15]]))


def test_the_task_is_seen_from_the_objects():
    relabelled = [replace(guess, labels=guess.labels[::-1]) for guess in GUESSES]
    shifted = [replace(guess, boxes=guess.boxes + 5) for guess in GUESSES]
    tasks = [
        PairedPredictions.of_file(held(g), DATA).origin.task for g in (GUESSES, relabelled, shifted)
    ]
    assert tasks == ["predcls", "sgcls", "sgdet"]
    with pytest.raises(DataError, match="Use --task sgdet"):
        scored(held(shifted), task="predcls")


@pytest.mark.parametrize("name", ["dump", "legacy_dump", "custom"])
def test_toolkit_dumps(sample, name):
    found = scored(read_predictions(sample(name)), read_graphs(sample("jsonl")))
    assert (found["R@20"], found["mR@20"], found["ece"]) == pytest.approx((1, 0.5, 0.25))


def test_a_dump_with_its_own_truth_needs_no_names(sample):
    path = sample("dump")
    path.with_name("VG-SGG-dicts.json").unlink()
    assert scored(read_predictions(path), read_graphs(path))["R@20"] == 1
    with pytest.raises(DataError, match="no name in common"):
        scored(read_predictions(path), read_graphs(sample("jsonl")))


def test_pickled_code_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "a.pytorch").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(DataError, match="mkdir"):
        read_predictions(tmp_path / "a.pytorch")
    assert not (tmp_path / "ran").exists()


def test_sgbench_submissions_use_the_ids_of_the_truth(sample, tmp_path):
    sgbench.write(tmp_path / "s.json", read_predictions(sample("dump")), read_graphs(sample("psg")))
    (image,) = json.loads((tmp_path / "s.json").read_text())["images"]
    assert (image["id"], image["categories"], image["triplets"]) == ("107", [0, 1], [[0, 1, 1]])
    assert image["ng_triplets"] == [[0, 1, 1], [0, 1, 0]]
    assert image["annotation"][0] == {"bbox": image["bboxes"][0], "category": 0}


def test_a_real_dump_reads_as_torch_reads_it(real_data):
    import torch

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            return {
                "BoxList": type("BoxList", (), {}),
                "OrderedDict": OrderedDict,
                "_rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
            }[name]

    # Torch's own safe reader no longer takes this old format.
    reader = SimpleNamespace(__name__="reader", Unpickler=Unpickler, load=pickle.load)
    path = real_data / "graphs/dialects/custom_prediction.pytorch"
    expected = torch.load(path, pickle_module=reader, weights_only=False)
    predictions = read_predictions(path)
    assert (len(predictions.classes), predictions.predicates[30]) == (150, "on")
    for found, other in zip(predictions, expected, strict=True):
        assert np.array_equal(found.boxes, other.bbox)
        assert np.array_equal(found.labels + 1, other.extra_fields["pred_labels"])
        assert np.array_equal(found.predicate_probs, other.extra_fields["pred_rel_scores"][:, 1:])


@pytest.mark.parametrize("name", ["a.jsonl", "a.h5"])
def test_both_confidences_and_decisions_come_back(tmp_path, name):
    guess = GUESSES[0].ranked(2)
    guess = replace(guess, predicate_confidence=[0.9, 0.8], confidence=[0.5, 0.1], accepted=[1, 0])
    write_predictions(tmp_path / name, held([guess]))
    (found,) = read_predictions(tmp_path / name)
    assert found.predicate_confidence.tolist() == [0.9, 0.8]
    assert (found.confidence.tolist(), found.accepted.tolist()) == ([0.5, 0.1], [True, False])


def line_with(tmp_path, format=None, **chances):
    objects = [{"label": "dog", "box": [0, 0, 5, 5]}] * 2
    relation = {"subject": 0, "predicate": "near", "object": 1, "score": 1, **chances}
    line = {"width": 9, "height": 9, "objects": objects, "relations": [relation]}
    (tmp_path / "a.jsonl").write_text(json.dumps(line | {"calibrant_format": format}))
    (found,) = read_predictions(tmp_path / "a.jsonl")
    return [v if v is None else v[0] for v in (found.predicate_confidence, found.confidence)]


def test_confidence_is_read_as_its_format_meant_it(tmp_path):
    assert line_with(tmp_path, confidence=0.9) == [0.9, None]
    assert line_with(tmp_path, confidence=0.9, match_probability=0.4) == [0.9, 0.4]
    assert line_with(tmp_path, 2, confidence=0.4) == [None, 0.4]
    assert line_with(tmp_path, confidence=0.4, predicate_confidence=0.9) == [0.9, 0.4]
    with pytest.raises(DataError, match=r"line 1.*Upgrade Calibrant"):
        line_with(tmp_path, 3, confidence=0.4)

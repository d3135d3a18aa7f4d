"""A graph model's confidence and promise through their life, on generated scenes."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

from calibrant import load
from calibrant.datasets import make_scenes
from calibrant.errors import CalibrantWarning, DataError
from calibrant.graphs import predictor, read_graphs, write_graphs
from calibrant.graphs.predicting import predict_file
from calibrant.graphs.training import train
from calibrant.store import digest

TRAIN, VAL, HELD, NEW = (make_scenes(150, seed) for seed in range(4))
FEW = NEW.take(range(20))

pytestmark = pytest.mark.filterwarnings("ignore::calibrant.errors.CalibrantWarning")


@pytest.fixture(scope="module")
def certified():
    model = train(TRAIN, VAL, epochs=12, members=1)
    assert model.certify(HELD, 0.4).certificate.certified
    return model


@pytest.fixture
def model(certified):
    return deepcopy(certified)


def changed(data, change):
    return replace(data, graphs=[change(graph) for graph in data])


def relabelled(data):
    """The same scenes, from people who call every relation something else."""
    return replace(data, predicates=data.predicates[::-1])


def jittered(graph, random=np.random.default_rng(0)):  # noqa: B008
    return replace(graph, boxes=graph.boxes + random.uniform(-3, 3, graph.boxes.shape), image=None)


def scored(data):
    return changed(data, lambda graph: replace(graph, label_scores=np.full(len(graph.boxes), 0.9)))


def accepted(model, **options):
    found = [guess.accepted for guess in model.predict(FEW, **options)]
    return None if found[0] is None else int(np.concatenate(found).sum())


@pytest.mark.parametrize("data", [HELD, VAL], ids=["new images", "the calibrator's own"])
def test_a_failed_attempt_changes_nothing(model, data):
    before = digest(model)
    attempt = model.certify(data, 0.999)
    assert (attempt.certificate.certified, attempt.kept) == (False, True)
    assert digest(model) == before


def test_a_failed_attempt_at_another_balance_leaves_the_promise(model):
    before = accepted(model)
    model.certify(VAL, 0.999, balance=0.1)
    assert accepted(model) == before > 0
    assert accepted(model, balance=0.1) == 0


@pytest.mark.parametrize("data", [NEW, VAL], ids=["new images", "the calibrator's own"])
def test_disproving_images_show_in_evaluate_and_withdraw_the_promise(model, data):
    assert model.evaluate(data).metrics["promise_broken"] == 0
    result = model.evaluate(relabelled(data))
    assert result.metrics["promise_broken"] == 1
    assert "does not hold" in result.notes()[-1]
    assert accepted(model) > 0
    assert model.certify(relabelled(data), 0.4).withdrawn
    assert accepted(model) == 0


def test_training_images_cannot_hide_a_broken_promise(model):
    few = relabelled(NEW).with_vocabulary(NEW.classes, NEW.predicates).graphs[:15]
    assert model.evaluate(replace(TRAIN, graphs=[*TRAIN, *few])).metrics["promise_broken"] == 1


def test_near_copies_of_training_images_are_left_out(model):
    with pytest.raises(DataError, match="trained on these images"):
        model.certify(changed(TRAIN, jittered), 0.4)
    clean = model.certify(HELD, 0.4).certificate
    mixed = replace(HELD, graphs=[*HELD, *map(jittered, TRAIN.graphs[:50])])
    found = model.certify(mixed, 0.4).certificate
    assert (found.rows, found.threshold) == (clean.rows, clean.threshold)


def test_copies_of_a_few_images_prove_no_more_than_the_few(model):
    assert model.certify(NEW.take(range(120)), 0.4).certificate.certified
    copies = changed(NEW.take([*range(4)] * 30), jittered)
    assert not model.certify(copies, 0.4).certificate.certified


def test_a_models_own_output_cannot_certify_it(model, tmp_path):
    write_graphs(tmp_path / "new.jsonl", NEW)
    predict_file(model, tmp_path / "new.jsonl", tmp_path / "out.jsonl")
    with pytest.raises(DataError, match="own output"):
        model.certify(read_graphs(tmp_path / "out.jsonl"), 0.9)


def test_a_new_calibrator_or_other_weights_void_the_promise(model):
    other = deepcopy(model)
    next(other.networks[0].parameters()).data += 0.01
    assert accepted(other) is None
    with pytest.warns(CalibrantWarning, match="voids the promise"):
        model.calibrate(NEW)
    assert accepted(model) is None
    assert "the calibrator changed" in model.evaluate(NEW).what_is_missing()


def test_other_weights_under_a_detectors_name_lose_confidence_and_promise(
    model, tmp_path, monkeypatch
):
    write_graphs(found := tmp_path / "found.jsonl", scored(replace(NEW, graphs=[*HELD, *NEW])))
    monkeypatch.setattr(predictor, "detector_fingerprint", lambda source: "first")
    model.calibrate(HELD, detector=found)
    assert model.certify(NEW, 0.3, detector=found).certificate.certified
    model.save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert accepted(model, detector=found) > 0
    assert accepted(model, detector=found, class_map={"dog": "horse"}) is None
    monkeypatch.setattr(predictor, "detector_fingerprint", lambda source: "second")
    guess = next(model.predict(FEW, detector=found))
    assert guess.confidence is guess.accepted is None
    assert accepted(model) > 0


def test_scored_objects_get_no_confidence_until_it_is_calibrated_for_them(model):
    guess = next(model.predict(scored(FEW)))
    assert guess.confidence is guess.accepted is None
    assert len(guess.predicate_confidence) == len(guess.pairs) > 0


def test_no_option_changes_the_model(model):
    before = digest(model)
    assert accepted(model, rel_nms=True) is accepted(model, balance=1) is None
    model.evaluate(FEW, 0.2, rel_nms=True, curve=[0, 1])
    assert digest(model) == before

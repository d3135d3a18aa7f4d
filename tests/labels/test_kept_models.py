"""Model files from the first release must load and predict alike in every later one.

Never remake the files in `kept/`. To add one for a new method, run this file.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest

from calibrant import load
from calibrant.labels import predict_file, read_dataset, train
from calibrant.labels.methods import METHODS
from calibrant.store.building import declaration_of
from calibrant.tables import read_table

KEPT = Path(__file__).with_name("kept")
TABLES = {"scores": "scores.csv", "rerank-dense": "scores.csv"}
CASES = [*METHODS, "rerank-dense"]


def table_of(name):
    return KEPT / TABLES.get(name, "mixed.csv")


def answers(name, out):
    predict_file(load(KEPT / f"{name}.calibrant"), table_of(name), out)
    found = read_table(out)
    said = [found.texts(column) for column in ("labels", "decision")]
    return {"said": np.array(said), "confidence": found.numbers("confidence")}


@pytest.mark.parametrize("name", CASES)
def test_a_kept_model_predicts_what_it_did(name, tmp_path):
    found = answers(name, tmp_path / "out.csv")
    with np.load(KEPT / f"{name}.npz") as expected:
        assert found["confidence"] == pytest.approx(expected["confidence"], abs=1e-4)
        assert found["said"][0].tolist() == expected["said"][0].tolist()
        # One of these rows set the threshold, so the last bit of its confidence decides it.
        threshold = load(KEPT / f"{name}.calibrant").certificate_.threshold
        on_the_edge = (expected["confidence"] == threshold) & (found["confidence"] != threshold)
        assert np.all((found["said"][1] == expected["said"][1]) | on_the_edge)


@pytest.mark.parametrize("name", CASES)
def test_using_a_kept_model_leaves_its_promise(name, tmp_path):
    model = load(KEPT / f"{name}.calibrant").with_settings(n_jobs=2)
    assert model.__getstate__().keys() <= declaration_of(type(model)).keys()
    model.evaluate(read_dataset(table_of(name), like=model, blank="none")[:5])
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").promise and pickle.loads(pickle.dumps(model)).promise


if __name__ == "__main__":
    from tempfile import TemporaryDirectory

    for name in CASES:
        if not (KEPT / f"{name}.calibrant").exists():
            model = train(read_dataset(table_of(name)), name.partition("-")[0], 0.3, n_jobs=1)
            model.save(KEPT / f"{name}.calibrant")
            with TemporaryDirectory() as folder:
                np.savez_compressed(KEPT / f"{name}.npz", **answers(name, Path(folder, "out.csv")))

"""Model files from the first release must load and predict alike in every later one.

Never remake the files in `kept/`. To add one for a new model, add a case and run this file.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from calibrant import load
from calibrant.datasets import make_scenes
from calibrant.graphs import read_graphs, write_graphs
from calibrant.graphs.training import train

KEPT = Path(__file__).with_name("kept")
SCENES = KEPT / "scenes.jsonl"
PIXELS = {"backbone": "own", "members": 1}
CASES = {
    "default": {"members": 2},
    "motifs": {"method": "coc", "task": "sgdet", "detector": "found.jsonl", **PIXELS},
    "vctree": {"model": "vctree", "method": "la", "task": "sgcls", **PIXELS},
    "transformer": {"model": "transformer", "method": "temperature"},
    "frequency": {"model": "frequency", "method": "inf"},
    "penet": {"model": "penet", "method": "ce"},
    "bgnn": {"model": "bgnn", "method": "ce"},
    "runet": {"model": "runet", "method": "ce"},
}


def write_maps(data, folder):
    for index, graph in enumerate(data):
        np.save(
            Path(folder, Path(graph.image).stem), np.sin(np.arange(48) + index).reshape(4, 4, 3)
        )


def answers(name, folder):
    data, model = read_graphs(SCENES), load(KEPT / f"{name}.calibrant")
    write_maps(data, folder)
    found = list(model.predict(data, detector=model.detector and SCENES, features=folder))
    fields = ("labels", "predicate_probs", "predicates", "scores", "confidence")
    names = {field: field for field in fields} | {"confidence": "predicate_confidence"}
    return {old: np.concatenate([getattr(one, new) for one in found]) for old, new in names.items()}


@pytest.mark.parametrize("name", CASES)
def test_a_kept_model_predicts_what_it_did(name, tmp_path):
    with np.load(KEPT / f"{name}.npz") as expected:
        for field, values in answers(name, tmp_path).items():
            np.testing.assert_allclose(values, expected[field], atol=1e-4, err_msg=field)


if __name__ == "__main__":
    from contextlib import chdir

    data = make_scenes(60, seed=0)
    for index, graph in enumerate(data):
        graph.image = f"{index}.png"
    if not SCENES.exists():
        write_graphs(SCENES, data.take(range(2)))
    for name, settings in CASES.items():
        if not (KEPT / f"{name}.calibrant").exists():
            with TemporaryDirectory() as folder, chdir(folder):
                write_maps(data, folder)
                write_graphs("found.jsonl", data)
                sizes = {"width": 16, "pair_width": 16, "embedding_width": 16, "epochs": 10}
                model = train(data, features=folder, **sizes, **settings)
                model.save(KEPT / f"{name}.calibrant")
                np.savez_compressed(KEPT / f"{name}.npz", **answers(name, folder))

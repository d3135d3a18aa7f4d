"""What a command does not import, and that putting an import off changes nothing else."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from calibrant.arrays import kernel, light_kernel
from calibrant.datasets import make_documents, make_scenes
from calibrant.graphs import training, write_graphs
from calibrant.graphs.data.boxes import identities
from calibrant.labels import train
from calibrant.startup import postponing

NEVER = ("h5py", "jinja2", "lightgbm", "matplotlib", "pandas", "scipy.stats", "sqlalchemy")
COMMAND = """
import atexit, sys
from calibrant.cli.app import main

atexit.register(lambda: print(*sys.modules))
main()
"""


def imported_by(*words):
    command = [sys.executable, "-c", COMMAND, *words]
    return set(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split())


def test_help_needs_no_arrays():
    imported = imported_by("labels", "--help")
    assert "typer" in imported
    assert "numpy" not in imported


def test_a_label_model_imports_only_its_own_method(tmp_path):
    train(make_documents(400, 0, labels=4), accuracy=0.3).save(tmp_path / "model")
    (rows := tmp_path / "rows.csv").write_text("text\nsome words\n")
    imported = imported_by("labels", "predict", tmp_path / "model", rows, "--out", f"{rows}.csv")
    assert {"sklearn.base", "calibrant.labels.rerank"} <= imported
    training_only = "calibrant.labels.baselines", "scipy.optimize", "sklearn.linear_model"
    assert not imported & {*NEVER, *training_only, "calibrant.graphs", "torch"}


def test_one_scene_needs_no_compiler_and_only_the_core_of_torch(tmp_path):
    training.train(make_scenes(30, 0), epochs=1).save(tmp_path / "model")
    write_graphs(scene := tmp_path / "scene.jsonl", make_scenes(1, 1))
    out = tmp_path / "out.jsonl"
    imported = imported_by("graphs", "predict", tmp_path / "model", scene, "--out", out)
    assert "torch" in imported
    heavy = "accelerate", "torch._dynamo", "torchvision", "transformers", "numba", "scipy.sparse"
    assert not imported & {*NEVER, *heavy, "calibrant.labels", "sklearn"}


def test_scikit_learn_still_reaches_what_was_put_off():
    program = """
from calibrant.labels import BRRerank
from sklearn.base import BaseEstimator, is_classifier
from sklearn.impute import SimpleImputer
import pandas

assert isinstance(BRRerank(), BaseEstimator) and is_classifier(BRRerank())
imputer = SimpleImputer(strategy="most_frequent").set_output(transform="pandas")
assert imputer.fit_transform(pandas.DataFrame({"a": [3, 3, 1, None]})).a.tolist() == [3, 3, 1, 3]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_postponed_module_runs_at_its_first_use(tmp_path, monkeypatch):
    (tmp_path / "put_off.py").write_text("value = 7")
    monkeypatch.syspath_prepend(tmp_path)
    with postponing("put_off", "not_installed"):
        import put_off

        with pytest.raises(ImportError):
            import not_installed  # noqa: F401
    assert "put_off" not in sys.modules
    assert put_off.value == 7
    assert Path(sys.modules.pop("put_off").__file__).parent == tmp_path


def test_a_light_kernel_gives_the_same_result_before_and_after_it_is_compiled():
    corners = np.random.default_rng(0).integers(0, 6, (80, 2))
    boxes = np.hstack([corners, corners + corners[::-1] - 1]).astype(np.float32)
    labels = np.arange(80) % 2
    found = light_kernel(identities.__wrapped__)(boxes, labels)
    assert 1 < len(set(found)) < 80
    assert np.array_equal(found, kernel(identities.__wrapped__)(boxes, labels))


def test_a_process_that_has_trained_ends_quietly():
    code = (
        "from calibrant.startup import spare_modules_from_collection as spare; spare();"
        "import torch; torch.optim.AdamW([torch.zeros(1)])"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")

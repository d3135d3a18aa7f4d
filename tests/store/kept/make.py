"""How the files here were made, from generated data, by the first release. Never run it again.

Each `.npz` and `.csv` beside a model holds what that release answered, under its names.
"""

import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import transformers
from plug_in import Commonest
from scipy import sparse

from calibrant import calibration, labels, load
from calibrant.cli.app import main
from calibrant.datasets import make_scenes, render_scenes
from calibrant.graphs import read_graphs, write_graphs
from calibrant.graphs.training import train

KEPT = Path(__file__).resolve().parent
WORDS = {"a": "ant ape asp auk", "b": "bat bee boa bug", "c": "cat cod cow cub"}
FILLERS = ["the", "one", "was", "near", "here", "old", "new", "big", "saw", "and"]
SMALL = {"width": 16, "pair_width": 16, "embedding_width": 16, "members": 1, "epochs": 12}
TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
random = np.random.default_rng(0)


def run(words):
    try:
        main(words.split())
    except SystemExit as stopped:
        assert not stopped.code, words


def keep(*names):
    for name in names:
        assert not (KEPT / name).exists(), name
        (shutil.copytree if Path(name).is_dir() else shutil.copy)(name, KEPT / name)


def calibrators():
    scores, logits = random.random(300), random.normal(size=(300, 3))
    correct, classes = random.random(300) < scores**2, random.choice(["x", "y", "z"], 300)
    truth = (2 * logits + random.gumbel(size=(300, 3))).argmax(1)
    cases = {
        "isotonic": (calibration.IsotonicCalibrator(), [scores, correct], [scores]),
        "platt": (calibration.PlattCalibrator(), [scores, correct], [scores]),
        "beta": (calibration.BetaCalibrator(), [scores, correct], [scores]),
        "classwise": (
            calibration.ClasswiseCalibrator(),
            [scores, correct, classes],
            [scores, classes],
        ),
        "temperature": (calibration.TemperatureCalibrator(), [logits, truth], [logits]),
        "boosted": (calibration.BoostedCalibrator(max_trees=5), [logits, truth == 0], [logits]),
    }
    for name, (calibrator, fitted_on, given) in cases.items():
        calibrator.fit(*fitted_on).save(f"{name}.calibrant")
        given = [column[:20] for column in given]
        np.savez_compressed(f"{name}.npz", *given, confidence=calibrator.predict(*given))
        keep(f"{name}.calibrant", f"{name}.npz")


def write_notes(name, rows):
    lines = ["text,labels"]
    for _ in range(rows):
        present = [label for label in WORDS if random.random() < 0.4] or ["a"]
        words = [random.choice(WORDS[k].split()) for k in present if random.random() < 0.8]
        words += list(random.choice(FILLERS, 6))
        lines.append(f"{' '.join(random.permutation(words))},{'|'.join(present)}")
    Path(name).write_text("\n".join(lines) + "\n")


def label_models():
    for name, rows in {"train.csv": 150, "held.csv": 400, "notes.csv": 40}.items():
        write_notes(name, rows)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLERS]
    tokens += " ".join(WORDS.values()).split()
    vocabulary = {token: index for index, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained("encoder")
    config = transformers.BertConfig(vocab_size=len(tokens), max_position_embeddings=256, **TINY)
    transformers.BertModel(config).save_pretrained("encoder")
    keep("encoder", "notes.csv")
    cases = {
        "labels-certified": ("rerank", 0.8, {}),
        "labels-encoder": ("rerank", 0.8, {"encoder": "encoder"}),
        "labels-uncertifiable": ("br", 0.999, {}),
        "labels-f1": ("rerank", None, {"decode": "f1", "min_labels": 1, "max_labels": 2}),
    }
    for kind in ("uncalibrated", "isotonic", "cardinality", "tree"):
        cases[f"labels-poster-{kind}"] = "poster", None, {"calibrator": kind}
    for name, (method, accuracy, settings) in cases.items():
        model = labels.train(labels.read_dataset("train.csv"), method, n_jobs=1, **settings)
        if accuracy:
            labels.certify(model, labels.read_dataset("held.csv", like=model), accuracy)
        model.save(f"{name}.calibrant")
        labels.predict_file(model, "notes.csv", f"{name}.csv")
        keep(f"{name}.calibrant", f"{name}.csv")


def estimators():
    X = random.normal(size=(80, 6)) * (random.random((80, 6)) < 0.5)
    Y = (X[:, :3] + random.normal(size=(80, 3)) / 2 > 0.2).astype(int)
    cases = {
        "matrix-sparse": (labels.BRRerank(), sparse.csr_array(X), Y),
        "matrix-classes": (labels.BinaryRelevance(scale=False), X, X[:, :3].argmax(1)),
        "matrix-plug-in": (Commonest(), X, Y),
    }
    for name, (model, rows, y) in cases.items():
        model.fit(rows, y).save(f"{name}.calibrant")
        said, confidence = model.predict_with_confidence(X[:20])
        np.savez_compressed(f"{name}.npz", X=X[:20], said=said, confidence=confidence)
        keep(f"{name}.calibrant", f"{name}.npz")


def keep_answers(name, model, data, **options):
    found = list(load(f"{model}.calibrant").predict(read_graphs(data), **options))
    fields = "labels predicate_probs predicates scores confidence match_probability accepted"
    given = [field for field in fields.split() if getattr(found[0], field) is not None]
    arrays = {field: np.concatenate([getattr(one, field) for one in found]) for field in given}
    np.savez_compressed(f"{name}.npz", **arrays)
    keep(f"{name}.npz")


def graph_models():
    parts = {"train": 150, "val": 100, "held": 200, "scenes": 4}
    data = {name: make_scenes(size, seed) for seed, (name, size) in enumerate(parts.items())}
    for name, part in data.items():
        write_graphs(f"{name}.jsonl", part)
    found = [
        replace(graph, boxes=graph.boxes + 4, label_scores=np.full(len(graph.boxes), 0.9))
        for part in data.values()
        for graph in part
    ]
    write_graphs("found.jsonl", replace(data["train"], graphs=found))
    train(data["train"], data["val"], **SMALL).save("graphs-certified.calibrant")
    run("graphs certify graphs-certified.calibrant held.jsonl --accuracy 0.4")
    run("graphs calibrate graphs-certified.calibrant val.jsonl --detector found.jsonl")
    model = train(data["train"], data["val"], task="sgdet", detector="found.jsonl", **SMALL)
    model.save("graphs-sgdet.calibrant")
    run("graphs certify graphs-sgdet.calibrant held.jsonl --accuracy 0.3 --balance 0.5")

    run("graphs predict graphs-certified.calibrant val.jsonl --out val.h5 --balance 0")
    run("graphs calibrate val.h5 val.jsonl --train train.jsonl --out system.calibrant")
    for name in ("predictions.jsonl", "predictions.h5"):
        run(f"graphs predict graphs-certified.calibrant scenes.jsonl --out {name}")
    run("graphs convert predictions.h5 --calibrator system.calibrant --out system.jsonl")
    write_graphs("found.jsonl", replace(data["train"], graphs=found[-4:]))
    keep("graphs-certified.calibrant", "graphs-sgdet.calibrant", "scenes.jsonl", "found.jsonl")
    keep("system.calibrant", "system.jsonl", "predictions.jsonl", "predictions.h5")
    keep_answers("graphs-certified", "graphs-certified", "scenes.jsonl")
    keep_answers("graphs-detected", "graphs-certified", "scenes.jsonl", detector="found.jsonl")
    keep_answers("graphs-sgdet", "graphs-sgdet", "scenes.jsonl", balance=0.5)


def photo_models():
    config = transformers.ViTConfig(image_size=32, patch_size=8, **TINY)
    transformers.ViTModel(config).save_pretrained("backbone")
    transformers.ViTImageProcessor().save_pretrained("backbone")
    data = render_scenes("train", 60)
    render_scenes("photos", 2, seed=1)
    keep("backbone", "photos")
    for backbone, side in {"pixels": 56, "backbone": 32}.items():
        name = f"graphs-{backbone}"
        train(data, backbone=backbone, image_side=side, **SMALL).save(f"{name}.calibrant")
        keep(f"{name}.calibrant")
        keep_answers(name, name, "photos/scenes-1.jsonl")


if __name__ == "__main__":
    torch.manual_seed(0)
    for make in (calibrators, label_models, estimators, graph_models, photo_models):
        with TemporaryDirectory() as folder, chdir(folder):
            make()

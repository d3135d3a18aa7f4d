"""The work that `everything.py` times, in Python, with the command that does the same.

Each job first writes its inputs, of `scale` times the small size, and yields the models to serve.
Then it yields a name and a command after each step.
"""

import string
from pathlib import Path
from typing import NamedTuple

import numpy as np
from labels_scale import long_tailed

from calibrant import datasets, graphs, labels, load, report
from calibrant.graphs import comparison, training
from calibrant.graphs.held_out.certifying import calibrate
from calibrant.graphs.held_out.evaluating import evaluate_paired
from calibrant.graphs.held_out.paired import PairedPredictions
from calibrant.graphs.predicting import predict_file
from calibrant.graphs.settings import Settings
from calibrant.labels.by_label import write_label_figures
from calibrant.labels.comparison import compare
from calibrant.labels.targets import decode_names
from calibrant.report.label_sets import write_label_report
from calibrant.review.exchange import export_items, import_verdicts
from calibrant.review.labels.predictor import ServedLabelModel
from calibrant.review.status import status_of
from calibrant.review.store import Store
from calibrant.review.updating import update_file
from calibrant.tables import write_table


class Served(NamedTuple):
    name: str
    model: str
    rows: str  # A file of JSON Lines, or a folder of photos.
    batch: int


def write_columns(path, **columns):
    with write_table(path, list(columns)) as write:
        write(columns)


def write_texts(train, test):
    for name, data in (("train", train), ("test", test)):
        ids = [f"{name}-{row}" for row in range(len(data))]
        texts, sets = data.X.values["text"], decode_names(data.Y, data.label_names)
        write_columns(f"{name}.csv", id=ids, text=texts, labels=sets)
    write_columns("rows.jsonl", id=ids, text=texts)
    write_columns("verdicts.csv", id=ids, labels=sets)


def documents(rows):
    return (datasets.make_documents(rows, seed, labels=20, words=2000) for seed in (100, 101))


def train(model, method="rerank", **settings):
    data = labels.read_dataset("train.csv", backbone=settings.get("backbone"))
    labels.train(data, method, **settings).save(model)


def predict(model, source="test.csv", **options):
    labels.predict_file(load(model), source, "out.csv", **options)


def with_test_rows(model):
    return (model := load(model)), labels.read_dataset("test.csv", like=model)


def audit(scale):
    confidence, chance = np.random.default_rng(0).random((2, 10_000 * scale))
    write_columns("marked.csv", confidence=confidence, correct=(chance < confidence).astype(int))
    yield []
    report.write_report("a.html", report.read_audit("marked.csv"), "")
    yield "audit, with report", "audit marked.csv --report a.html"


def label_sets(scale):
    write_texts(*documents(200 * scale))
    yield [Served("label sets, with promises", "tags", "rows.jsonl", 1000)]
    train("plain")
    yield "labels train", "labels train train.csv --out plain"
    train("sure", accuracy=0.7)
    yield "… with a promise", "labels train train.csv --out sure --accuracy 0.7"
    command = "labels predict plain test.csv --out out.csv"
    predict("plain")
    yield "labels predict", command
    predict("plain", top=3, probabilities=True)
    yield "… three sets and probabilities", f"{command} --top 3 --probabilities"
    predict("plain", explain=True)
    yield "… explained", f"{command} --explain"
    model, test = with_test_rows("plain")
    write_label_report("a.html", model, test, result := model.evaluate(test), "")
    write_label_figures("by.csv", test, result)
    yield (
        "labels evaluate, with reports",
        ("labels evaluate plain test.csv --report a.html --by-label by.csv"),
    )
    model, test = with_test_rows("plain")
    model.certify(test, 0.7, precision=0.8, recall=0.8)
    model.save("tags")
    yield (
        "labels certify, sets and tags",
        ("labels certify plain test.csv --out tags --accuracy 0.7 --precision 0.8 --recall 0.8"),
    )
    predict("tags")
    yield "labels predict, with promises", "labels predict tags test.csv --out out.csv"
    write_columns("wrong.csv", **labels.check_labels(labels.read_dataset("train.csv")))
    yield "labels check", "labels check train.csv --out wrong.csv"
    known = labels.read_dataset("train.csv")
    compare(known, labels.read_dataset("test.csv", like=known), ["br", "svm"])
    yield "labels compare, br and svm", "labels compare train.csv test.csv --methods br,svm"
    yield from review()


def review():
    """Every row goes to a person, who answers."""
    with Store("queue.db", 1) as store:
        predict("sure", queue=ServedLabelModel(load("sure"), "sure").queue_in(store))
        yield (
            "labels predict, into a queue",
            ("labels predict sure test.csv --out out.csv --store queue.db --spot-check 1"),
        )
        export_items(store, "items.csv")
        yield "review export", "review export queue.db --out items.csv"
        import_verdicts(store, "verdicts.csv")
        yield "review import", "review import queue.db verdicts.csv"
        status_of(store)
        yield "review status", "review status queue.db"
        update_file(store, "sure", "better", "train.csv")
        yield "review update", "review update queue.db sure --out better --train train.csv"


def many_labels(scale):
    rows = 1000 + 100 * scale
    data = long_tailed(2 * rows, 2000 + 50 * scale)
    write_texts(data[:rows], data[rows:])
    yield [Served("many labels", "model", "rows.jsonl", 1000)]
    train("model")
    yield "labels train, many labels", "labels train train.csv --out model"
    predict("model")
    yield "labels predict, many labels", "labels predict model test.csv --out out.csv"


def pretrained_text(scale):
    """The network is tiny and random, so this times all but the network."""
    import transformers

    Path("tiny").mkdir()
    tokens = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase]
    Path("tiny/vocab.txt").write_text("\n".join(tokens + [f"##{t}" for t in tokens[5:]]))
    transformers.BertTokenizer.from_pretrained("tiny").save_pretrained("tiny")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=64, intermediate_size=16, pad_token_id=1, **sizes)
    transformers.BertModel(config).save_pretrained("tiny")
    write_texts(*documents(100 + 30 * scale))
    yield [Served("label sets, encoder", "frozen", "rows.jsonl", 1000)]
    command = "labels train train.csv --encoder tiny"
    train("frozen", encoder="tiny")
    yield "labels train, encoder", f"{command} --out frozen"
    predict("frozen")
    yield "labels predict, encoder", "labels predict frozen test.csv --out out.csv"
    train("tuned", encoder="tiny", finetune=True)
    yield "labels train, fine-tuned", f"{command} --finetune --out tuned"


def photos(scale):
    """The backbone only counts colours, so this times all but the network."""
    scenes = datasets.render_scenes("known", 40 + 4 * scale, 0)
    datasets.render_scenes("new", 10 + 2 * scale, 1)
    write_columns(
        "train.csv",
        image=[f"known/{graph.image}" for graph in scenes],
        labels=[[scenes.classes[label] for label in set(graph.labels)] for graph in scenes],
    )
    Path("short.toml").write_text("detector_epochs = 1\nepochs = 1")
    yield [Served("tags for photos", "tags", "new", 32), Served("photo graphs", "sgdet", "new", 32)]
    train("tags", backbone="pixels")
    yield "labels train, photos", "labels train train.csv --out tags --backbone pixels"
    predict("tags", "new")
    yield "labels predict, photos", "labels predict tags new --out out.csv"
    settings = {"task": "sgdet", "backbone": "pixels", "detector_epochs": 1, "epochs": 1}
    training.train(graphs.read_graphs("known/scenes-0.jsonl"), **settings).save("sgdet")
    yield (
        "graphs train, with a detector",
        (
            "graphs train known/scenes-0.jsonl --out sgdet --task sgdet --backbone pixels "
            "--settings short.toml"
        ),
    )
    predict_file(load("sgdet"), "new", "out.jsonl")
    yield "graphs predict, photos", "graphs predict sgdet new --out out.jsonl"


def scene_graphs(scale):
    def scenes():
        return map(graphs.read_graphs, ["train.jsonl", "test.jsonl"])

    def saved():
        known, test = scenes()
        return PairedPredictions.of_file(graphs.read_predictions("all.h5"), test, train=known)

    for seed, name in enumerate(["train", "test"], 100):
        graphs.write_graphs(f"{name}.jsonl", datasets.make_scenes(20 * scale, seed))
    yield [Served("graphs of boxes", "model", "test.jsonl", 100)]
    training.train(graphs.read_graphs("train.jsonl"), epochs=1).save("model")
    yield "graphs train, 1 epoch", "graphs train train.jsonl --out model --epochs 1"
    predict_file(load("model"), "test.jsonl", "all.h5")
    yield "graphs predict", "graphs predict model test.jsonl --out all.h5"
    evaluate_paired(saved())
    yield "graphs evaluate, of predictions", "graphs evaluate all.h5 test.jsonl --train train.jsonl"
    calibrate(saved())
    yield "graphs calibrate", "graphs calibrate all.h5 test.jsonl --train train.jsonl --out a"
    load("model").certify(graphs.read_graphs("test.jsonl"), 0.5)
    yield "graphs certify", "graphs certify model test.jsonl --accuracy 0.5 --out sure"
    comparison.compare(*scenes(), comparison.by_method(Settings(epochs=1), ["ce", "la"]))
    yield "graphs compare", "graphs compare train.jsonl test.jsonl --methods ce,la --epochs 1"
    graphs.write_graphs("coco.json", graphs.read_graphs("train.jsonl"))
    yield "graphs convert, to COCO", "graphs convert train.jsonl --out coco.json"

"""Other packages' methods on the command line, and results as files."""

import csv
import sys

import numpy as np
import pytest

from calibrant.comparison import Column, Comparison, Presentation, Result
from calibrant.datasets import make_scenes, true_scene_probabilities
from calibrant.graphs import Predictions, write_graphs, write_predictions
from calibrant.report.comparison_tables import write_comparison_table
from calibrant.store import registry

PACKAGE = {
    "lab-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: lab\nVersion: 1\n",
    "lab-1.dist-info/entry_points.txt": """
[calibrant.label_methods]
ours = lab_labels:Ours
[calibrant.graph_methods]
plain = lab_graphs:PLAIN
broken = lab_missing:METHOD
[calibrant.graph_models]
attending = lab_graphs:Attending
""",
    "lab_labels.py": """
from calibrant.labels import BinaryRelevance
from calibrant.store import storable

@storable("lab-ours")
class Ours(BinaryRelevance):
    pass
""",
    "lab_graphs.py": """
from calibrant.graphs.learning.study import Method
from calibrant.graphs.nn.contexts.transformer import Transformer

PLAIN = Method({"width": 16, "pair_width": 16})

class Attending(Transformer):
    pass
""",
}


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    """Install a package with plug-ins, and work beside it."""
    (tmp_path / "lab-1.dist-info").mkdir()
    for name, text in PACKAGE.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    write_graphs("scenes.jsonl", make_scenes(20))
    yield
    forget()


def forget():
    sys.modules.pop("lab_labels", None)
    registry._NAMES.pop(registry._CLASSES.pop("lab-ours", None), None)


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_label_method_trains_and_its_stored_type_loads(cli, tmp_path):
    rows = [f"{index % 7},{'high' if index % 7 > 3 else 'low'}\n" for index in range(60)]
    (tmp_path / "rows.csv").write_text("size,labels\n" + "".join(rows))
    run = cli("labels", "train", "rows.csv", "--method", "ours", "--use", "size", "--out", "model")
    assert run.status == 0, run.err
    forget()
    assert cli("labels", "evaluate", "model", "rows.csv", "--json").json["set_accuracy"] > 0.8
    assert "ours" in cli("labels", "train", "rows.csv", "--method", "x", "--out", "model").err


def test_a_graph_method_and_model_train_load_and_are_compared(cli, tmp_path):
    def graphs(words):
        return cli("graphs", *words.split())

    options = "--model attending --epochs 1"
    assert graphs(f"train scenes.jsonl --method plain {options} --out model").status == 0
    recall = graphs("evaluate model scenes.jsonl --json").json["R@20"]
    for _ in range(2):  # Its own table may be replaced.
        run = graphs(f"compare scenes.jsonl scenes.jsonl --methods plain {options} --table t.csv")
        assert run.status == 0, run.err
    (row,) = rows_of(tmp_path / "t.csv")
    assert (row["method"], float(row["R@20"])) == ("plain", pytest.approx(recall))
    assert "lab_missing" in graphs("train scenes.jsonl --method broken --out other").err


def test_names_stay_text_in_a_comparisons_tables(tmp_path):
    column = Column("f1", "F1", "%")
    results = [Result({"f1": f1}, np.ones(1), np.ones(1, bool)) for f1 in (0.25, 0.75)]
    methods, failures = {"=a_b": results}, {"[c]": "\\input{x} &\n\n5%"}
    comparison = Comparison(Presentation("Methods", "", [column], column), methods, failures)
    for name in ("t.tex", "t.csv"):
        write_comparison_table(tmp_path / name, comparison)
    lines = (tmp_path / "t.tex").read_text().splitlines()
    assert r"=a\_b & 50.0\% $\pm$ 35.4\% \\" in lines
    assert r"{[}c] & \textbackslash{}input\{x\} \&  5\% \\" in lines
    found = [(row["method"], row["f1"], row["error"]) for row in rows_of(tmp_path / "t.csv")]
    assert found == [("'=a_b", "0.5", ""), ("[c]", "", failures["[c]"])]


def test_each_predicates_recall_is_written_and_averages_to_the_mean_recall(cli, tmp_path):
    data = make_scenes(20)
    found = [true_scene_probabilities(graph) for graph in data]
    write_predictions("all.h5", Predictions(found.__iter__, data.classes, data.predicates))
    command = "graphs", "evaluate", "all.h5", "scenes.jsonl", "--json", "--by-predicate"
    for _ in range(2):
        metrics = cli(*command, "each.csv").json
    rows = rows_of(tmp_path / "each.csv")
    assert np.mean([float(row["R@20"] or 0) for row in rows]) == pytest.approx(metrics["mR@20"])
    counts = np.bincount(np.concatenate([graph.relations[:, 2] for graph in data]))
    assert {row["predicate"]: int(row["annotations"]) for row in rows}["on"] == counts[
        data.predicates.index("on")
    ]
    (tmp_path / "mine.csv").write_text("predicate,note\non,common\n")
    assert "so it is kept" in cli(*command, "mine.csv").err

"""Another model's scores, in each of the ways that models write them."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from calibrant.errors import DataError
from calibrant.labels import read_dataset, train
from calibrant.labels.formats import read_batches

NAMES = ["ash", "elm", "fir"]
CHANCES = np.random.default_rng(0).uniform(0.01, 0.99, (60, 3)).round(3)
SETS = [[name for name, p in zip(NAMES, row, strict=True) if p > 0.5] for row in CHANCES]
TOP_TWO = np.where(CHANCES.min(axis=1, keepdims=True) < CHANCES, CHANCES, 0)

WAYS = {
    "columns": lambda s: {f"p_{name}": s.get(name) for name in NAMES},
    "mapping": lambda s: {"scores": json.dumps(s)},
    "pipeline": lambda s: {"output": str([{"label": n, "score": p} for n, p in s.items()])},
    "zero-shot": lambda s: {"output": str({"labels": list(s), "scores": list(s.values())})},
    "pairs": lambda s: {"output": str(list(s.items()))},
    "joined": lambda s: {"output": "|".join(f"{name}:{p}" for name, p in s.items())},
    "two lists": lambda s: {"top_labels": list(s), "top_scores": list(s.values())},
    "ranks": lambda s: {
        f"{key}_{rank}": value
        for rank, pair in enumerate(s.items(), 1)
        for key, value in zip(("pred", "score"), pair, strict=True)
    },
}


def saved(path, way, scores, listed):
    rows = [
        {"labels": names} | WAYS[way]({n: p for n, p, on in zip(NAMES, *row, strict=True) if on})
        for names, *row in zip(SETS, scores.tolist(), listed, strict=True)
    ]
    pd.DataFrame(rows).to_csv(path, index=False)
    return path


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("scale", "convert", "expected"),
    [
        ("probabilities", np.array, TOP_TWO),
        ("logits", logit, CHANCES),
        ("log-probabilities", np.log, TOP_TWO),
    ],
)
def test_every_way_gives_the_same_probabilities(tmp_path, way, scale, convert, expected):
    path = saved(tmp_path / "a.csv", way, convert(CHANCES), expected > 0)
    data = read_dataset(path, scores=scale)
    for found in (data, next(read_batches(path, data))):
        columns = [found.X.values[f"p_{name}"] for name in NAMES]
        assert np.column_stack(columns) == pytest.approx(expected)


def test_the_model_remembers_the_scale_and_the_hint_leads_there(cli, tmp_path):
    path = saved(tmp_path / "a.csv", "mapping", logit(CHANCES), CHANCES > 0)
    command = "labels", "train", path, "--method", "scores", "--out", tmp_path / "model"
    assert "--scores logits" in cli(*command).err
    assert cli(*command, "--scores", "logits").status == 0
    assert cli("labels", "evaluate", tmp_path / "model", path, "--json").json["set_accuracy"] > 0.8


@pytest.mark.filterwarnings("ignore:No row has")
def test_a_column_of_confidences_hides_no_score():
    frame = pd.DataFrame(CHANCES, columns=[f"p_{name}" for name in NAMES])
    model = train(frame.assign(labels=SETS, p_yew=0.01, confidence=0.5), "scores")
    assert model.classes_.tolist() == [*NAMES, "yew"]


def test_scores_under_other_names_are_not_taken_for_zeros():
    with pytest.raises(DataError, match="'LABEL_0' and the like, but none for a label such as 'a'"):
        read_dataset([{"labels": "a", "scores": {"LABEL_0": 0.9}}], scores="probabilities")

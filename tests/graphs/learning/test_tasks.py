"""Every model and every method, from pictures to a saved model's metrics, in every task."""

from dataclasses import replace

import numpy as np
import pytest

from calibrant import load
from calibrant.datasets.rendered import PIXEL_PREDICATES, render_scenes
from calibrant.errors import DataError
from calibrant.graphs import TASKS, Evaluator, SceneGraph, evaluate, write_graphs
from calibrant.graphs.comparison import by_method, compare
from calibrant.graphs.methods import METHODS
from calibrant.graphs.models import MODELS
from calibrant.graphs.settings import Settings
from calibrant.graphs.training import train

PIXELS = {"backbone": "pixels", "image_side": 112}
QUICK = PIXELS | {"batch_size": 18, "members": 1}
SMALL = PIXELS | {"width": 16, "pair_width": 32, "epochs": 1, "batch_size": 12, "members": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rendered")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CALIBRANT_CACHE", str(folder / "cache"))
        yield folder


@pytest.fixture(scope="module")
def rendered(folder):
    return render_scenes(folder, 300, seed=0), render_scenes(folder, 60, seed=1)


@pytest.fixture(scope="module")
def detections(folder, rendered):
    """A detector of one class, which finds every object nearly, and one that is not there."""
    rng, graphs = np.random.default_rng(0), []
    for graph in [*rendered[0], *rendered[1]]:
        boxes = np.vstack([graph.boxes + rng.uniform(-1, 1, graph.boxes.shape), [0, 0, 12, 12]])
        scores = rng.uniform(0.5, 1, len(boxes))
        graphs.append(SceneGraph(boxes, [0] * len(boxes), [], graph.size, graph.image, scores))
    write_graphs(
        path := folder / "found.jsonl", replace(rendered[0], graphs=graphs, classes=["thing"])
    )
    return str(path)


CASES = [("motifs", method) for method in METHODS]
CASES += [(m, k) for m in MODELS for k in ("ce", "coc") if m not in ("motifs", "frequency")]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("model", "method"), [*CASES, ("frequency", "ce")])
def test_trains_saves_loads_and_predicts(folder, rendered, detections, model, method, task):
    data, test = rendered[0].take(range(26)), rendered[1].take(range(3))
    settings = Settings(model=model, method=method, task=task, detector=detections, **SMALL)
    trained = train(data, settings=settings, checkpoints=folder / "runs")
    trained.save(folder / "model")
    predictions = list(trained.predict(test))
    for before, after in zip(predictions, load(folder / "model").predict(test), strict=True):
        for name in (
            "labels",
            "predicate_probs",
            "predicates",
            "scores",
            "predicate_confidence",
            "confidence",
        ):
            np.testing.assert_array_equal(getattr(before, name), getattr(after, name))
    recall = evaluate(test, predictions, task)["ngR@100"]
    assert recall > 0 if task == "predcls" else recall >= 0


def test_pixels_lift_the_predicates_that_only_they_show(rendered):
    data, test = rendered
    hidden = [data.predicates.index(name) for name in PIXEL_PREDICATES]
    blind, seeing = (
        Evaluator()
        .add_all(test, train(data, pixels=pixels, epochs=12, **QUICK).predict(test))
        .predicate_recalls()[hidden]
        for pixels in (False, True)
    )
    assert blind.mean() < 0.45
    assert seeing.min() > 0.8


@pytest.mark.parametrize("task", ["sgcls", "sgdet"])
def test_objects_are_labelled_from_pixels(rendered, detections, task):
    settings = Settings(task=task, detector=detections, epochs=6, **QUICK)
    ((result,),) = compare(*rendered, by_method(settings, ["coc-plus"])).values()
    assert result.metrics["R@100"] > 0.7


def test_an_unreadable_photo_is_named_before_training(folder, rendered):
    (folder / "torn.png").write_bytes((folder / rendered[0][0].image).read_bytes()[:200])
    graphs = [*rendered[0].graphs[:9], replace(rendered[0][0], image="torn.png")]
    with pytest.raises(DataError, match=r"scenes-0\.jsonl: image torn\.png"):
        train(replace(rendered[0], graphs=graphs), **SMALL)

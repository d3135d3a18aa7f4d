"""A model that learns its own detector, on rendered scenes and colour histograms."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from calibrant import load
from calibrant.datasets import render_scenes
from calibrant.errors import ModelFileError, SettingError
from calibrant.graphs import SceneGraph, write_graphs
from calibrant.graphs.data.scenes import Scenes
from calibrant.graphs.decisions.balance import predicate_utilities, suited_added_count
from calibrant.graphs.learning.detection import fitting
from calibrant.graphs.learning.detection.mistakes import Mistakes
from calibrant.graphs.learning.detection.muon import orthogonal
from calibrant.graphs.learning.detection.views import draw_views
from calibrant.graphs.settings import Settings
from calibrant.graphs.training import train
from calibrant.graphs.vision.features import FeatureSpec, open_features
from calibrant.graphs.vision.learned_detector import LearnedDetector
from calibrant.store import digest

TINY = {"task": "sgdet", "backbone": "pixels", "image_side": 168, "members": 1}


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rendered")
    return render_scenes(folder, 80, seed=0), render_scenes(folder, 20, seed=1)


@pytest.fixture(scope="module")
def model(rendered):
    return train(rendered[0], detector_epochs=20, epochs=30, batch_size=18, **TINY)


def without_photos(data, **changes):
    graphs = [replace(graph, image=f"gone-{graph.image}") for graph in data]
    return replace(data, graphs=graphs, **changes)


def test_it_finds_the_objects_and_relations_of_new_scenes(model, rendered):
    metrics = model.evaluate(rendered[1]).metrics
    assert metrics["mAP@50"] > 0.85
    assert metrics["R@100"] > 0.5


def test_a_saved_model_takes_bare_photos_and_gives_confidences(model, rendered, cli, tmp_path):
    model.save(tmp_path / "model")
    photo = rendered[1].image_path(rendered[1][0])
    assert (
        cli("graphs", "predict", tmp_path / "model", photo, "--out", tmp_path / "a.jsonl").status
        == 0
    )
    (graph,) = model.predict_photos([photo])
    assert graph.record["relations"] == json.loads((tmp_path / "a.jsonl").read_text())["relations"]
    assert 0 < graph.triplets[0].confidence < 1


def test_another_detector_gets_no_confidence(model, rendered, tmp_path):
    graphs = [replace(graph, label_scores=[0.9] * len(graph.boxes)) for graph in rendered[1]]
    write_graphs(tmp_path / "found.jsonl", replace(rendered[1], graphs=graphs))
    first = next(model.predict(rendered[1], detector=tmp_path / "found.jsonl"))
    assert np.array_equal(first.boxes, graphs[0].boxes)
    assert first.confidence is None


@pytest.mark.parametrize("fault", [{"width": 64}, {"sizes": ()}, {"weights": {}}, {"classes": 4}])
def test_a_damaged_detector_is_refused(model, fault, tmp_path):
    damaged = replace(model, learned_detector=replace(model.learned_detector, **fault))
    with pytest.raises(ModelFileError):
        damaged.save(tmp_path / "model")
        load(tmp_path / "model")


def test_a_second_file_without_photos_teaches_its_predicates(rendered, cli, tmp_path):
    renamed = [f"also {name}" for name in rendered[1].predicates]
    write_graphs(tmp_path / "more.jsonl", without_photos(rendered[1], predicates=renamed))
    write_graphs(tmp_path / "few.jsonl", rendered[0].take(range(10)))
    settings = TINY | {"epochs": 1, "detector_epochs": 1}
    (tmp_path / "s.toml").write_text("\n".join(f"{k} = {v!r}" for k, v in settings.items()))
    files = tmp_path / "few.jsonl", tmp_path / "more.jsonl"
    run = cli("graphs", "train", *files, "--settings", tmp_path / "s.toml", "--out", tmp_path / "m")
    assert "20 of 30 images have no photo" in run.err
    model = load(tmp_path / "m")
    learned = model.counts.predicate_counts[model.predicates.index("also on")]
    assert learned == sum((graph.relations[:, 2] == 0).sum() for graph in rendered[1])


def test_it_cannot_be_learned_without_photos(rendered):
    with pytest.raises(SettingError, match="needs photos for its detector"):
        train(without_photos(rendered[1]), **TINY)
    with pytest.raises(SettingError, match="Drop --no-pixels"):
        train(rendered[1], pixels=False, **TINY)


def test_a_killed_run_goes_on_to_the_same_detector(rendered, tmp_path, monkeypatch):
    data = rendered[1]
    scenes = Scenes.of(data.graphs, 5, open_features(data, FeatureSpec("pixels", 56)))
    settings, steps = Settings(detector_epochs=2), []
    monkeypatch.setattr(fitting, "_CHECKPOINT_STEPS", 2)

    def killed(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fitting.learn_detector(scenes, settings, tmp_path, killed)
    resumed = fitting.learn_detector(scenes, settings, tmp_path, lambda done, _: steps.append(done))
    assert steps == [3, 4, 5]
    assert digest(resumed) == digest(fitting.learn_detector(scenes, settings, None, max))


def test_a_views_box_covers_just_the_cells_of_its_object():
    marked = np.zeros((12, 20, 1), np.float16)
    marked[3:8, 4:10] = 1
    scenes = Scenes.of([SceneGraph([[4, 3, 10, 8]], [0], [], (20, 12))], 1, [marked])
    boxes = set()
    for seed in range(30):
        views = draw_views(scenes, np.random.default_rng(seed))
        boxes.add(box := tuple(views.boxes[0, 0].round().int().tolist()))
        expected = torch.zeros_like(views.maps[0])
        expected[box[1] : box[3], box[0] : box[2]] = 1
        assert torch.equal(views.maps[0], expected) or (not any(box) and views.maps.sum() < 20)
    assert len(boxes) > 15


def test_a_stray_part_does_not_borrow_the_score_of_its_whole():
    whole, between, part = [0, 0, 1, 1], [0, 0, 1, 0.5], [0, 0, 1, 0.25]
    boxes, scores = torch.tensor([whole, between, part] * 2), torch.tensor([0.9, 0.8, 0.1] * 2)
    labels, views = torch.zeros(6, dtype=torch.int64), torch.arange(6) // 3
    found = LearnedDetector(1, 1).merged(boxes, scores, labels, views)
    assert found[:, 4].tolist() == pytest.approx([0.9, 0.1])


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_muons_steps_keep_their_directions_and_even_out_their_sizes(shape):
    step = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 5
    left, _, right = torch.linalg.svd(step, full_matrices=False)
    assert torch.allclose(left.T @ orthogonal(step) @ right.T, 0.92 * torch.eye(8), atol=0.25)


def test_more_of_the_same_data_does_not_change_what_a_rare_predicate_is_worth():
    def worth(counts):
        return predicate_utilities(counts, 0.55, suited_added_count(counts, "sgdet"))

    counts = np.array([900, 90, 9, 1])
    assert worth(10 * counts) == pytest.approx(worth(counts))
    assert worth(counts)[-1] > 5 * worth(counts)[0]


def test_true_boxes_get_the_errors_of_detections_that_found_their_object():
    truth = SceneGraph([[0, 0, 99, 99]], [0], [], (200, 200))
    found = SceneGraph([[0, 0, 90, 90], [10, 0, 99, 119]], [1, 0], [], (200, 200))
    scenes = Scenes.of([SceneGraph([[20, 20, 40, 70]] * 30, [0] * 30, [], (100, 100))], 2)
    moved = Mistakes.of([truth], [found])(scenes, np.random.default_rng(0))
    kinds = np.unique((100 * moved.boxes).round(), axis=0)
    assert kinds.tolist() == [[20, 20, 40, 70], [22, 20, 40, 80]]

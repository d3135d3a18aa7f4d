import json
from dataclasses import replace

import numpy as np
import pytest

from calibrant.datasets import make_scenes
from calibrant.errors import DataError, SettingError
from calibrant.graphs import SceneGraph, read_graphs, write_graphs
from calibrant.graphs.data.boxes import box_iou
from calibrant.graphs.vision.class_names import map_class_names
from calibrant.graphs.vision.detectors import detect, detector_name


def test_class_names():
    classes = ["Person", "sofa", "table", "dog", "screen"]
    names = ["person", "couch", "dining_table", "hot dog", "laptop"]
    assert map_class_names(names, classes) == [0, 1, 2, None, None]
    assert map_class_names(names, classes, {"Laptop": "screen"})[4] == 4
    with pytest.raises(SettingError, match="no class 'pc'"):
        map_class_names(names, classes, {"laptop": "pc"})


@pytest.mark.parametrize("name", ["found.jsonl", "found.json"])
def test_a_detections_file_is_scaled_mapped_and_thinned(tmp_path, name):
    data = make_scenes(2)
    boxes = [[5, 5, 50, 50], [6, 5, 50, 50], [100, 100, 200, 200], [0, 0, 9, 9]]
    found = SceneGraph(boxes, [0, 0, 1, 0], [], (320, 240), data[0].image, [0.6, 0.5, 0.9, 0.01])
    nothing = SceneGraph([], [], [], (320, 240), data[1].image)
    write_graphs(tmp_path / name, replace(data, graphs=[nothing, found], classes=["bike", "kite"]))
    result = detect(data, tmp_path / name)
    assert [result.classes[label] for label in result[0].labels] == ["kite", "bicycle"]
    assert result.classes[:12] == data.classes
    assert result[0].boxes.tolist() == [[200, 200, 400, 400], [10, 10, 100, 100]]
    assert len(result[1].boxes) == 0
    with pytest.raises(DataError, match=r"scene-0-2\.png"):
        detect(make_scenes(3), tmp_path / name)


def test_a_detections_file_may_name_its_detector(tmp_path):
    line = {"width": 9, "height": 9, "objects": []}
    for record, name in ((line, "a detections file"), (line | {"detector": "yolo"}, "yolo")):
        (tmp_path / "found.jsonl").write_text(json.dumps(record))
        assert detector_name(tmp_path / "found.jsonl") == name


def test_coco_results_for_a_converted_file(tmp_path):
    data = make_scenes(3)
    write_graphs(tmp_path / "coco.json", data)
    annotations = json.loads((tmp_path / "coco.json").read_text())["annotations"]
    (tmp_path / "results.json").write_text(json.dumps([annotations[-1] | {"score": 0.7}]))
    (graph,) = detect(data.take([2]), tmp_path / "results.json")
    assert np.array_equal(graph.boxes, data[2].boxes[-1:])
    assert graph.labels == data[2].labels[-1]
    with pytest.raises(DataError, match="none of its image ids"):
        detect(make_scenes(3, seed=1), tmp_path / "results.json")


def test_coco_results_use_the_ids_of_the_users_own_file(tmp_path):
    box = {"id": 1, "image_id": 1, "category_id": 7, "bbox": [1, 2, 30, 40]}
    images = [{"id": n + 1, "file_name": f"{n}.jpg", "width": 99, "height": 99} for n in range(2)]
    categories = [{"id": 0, "name": "cup"}, {"id": 7, "name": "dog"}, {"id": 9, "name": "hat"}]
    own = {"images": images, "categories": categories, "annotations": [box]}
    (tmp_path / "own.json").write_text(json.dumps(own))
    (tmp_path / "results.json").write_text(json.dumps([box | {"score": 0.7}]))
    write_graphs(tmp_path / "again.json", data := read_graphs(tmp_path / "own.json"))
    first, second = detect(data, tmp_path / "results.json")
    assert ([data.classes[label] for label in first.labels], len(second.boxes)) == (["dog"], 0)
    assert json.loads((tmp_path / "again.json").read_text())["annotations"][0].items() > box.items()


def test_detr_finds_an_annotated_bench(real_data, tmp_path):
    data = read_graphs(real_data / "graphs/photos/test.jsonl").take([0])
    (graph,) = detect(data, "facebook/detr-resnet-50", cache=tmp_path)
    bench = data.classes.index("bench")
    benches = graph.boxes[graph.labels == bench], data[0].boxes[data[0].labels == bench]
    assert box_iou(*benches).max() > 0.5

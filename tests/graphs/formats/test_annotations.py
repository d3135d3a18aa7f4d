import gzip
import json
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrant.datasets import render_scenes
from calibrant.errors import CalibrantWarning, DataError, SettingError
from calibrant.graphs import GraphDataset, SceneGraph, read_graphs, write_graphs
from calibrant.graphs.data.dataset import clean_name

FORMATS = ["jsonl", "vrd", "gqa200", "gqa", "vg_graphs", "vg_relationships", "psg", "coco", "vg150"]
FORMATS += [
    "vg150_floats",
    "jsonl_relationships",
    "list_relationships",
    "coco_relations",
    "gqa_relationships",
]
SCENE = [
    ((512, 256), [("man", [10, 20, 50, 90]), ("horse", [30, 40, 120, 100])], [(0, 1, "riding")])
]


def content(data):
    return [
        (
            graph.size,
            [
                (data.classes[c], box)
                for c, box in zip(graph.labels, graph.boxes.tolist(), strict=True)
            ],
            [(s, o, data.predicates[p]) for s, o, p in graph.relations.tolist()],
        )
        for graph in data
    ]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return path


@pytest.mark.parametrize("name", [*FORMATS, "dump", "legacy_dump"])
def test_every_format_gives_the_same_scene(sample, name):
    data = read_graphs(sample(name))
    assert content(data) == SCENE
    assert Path(data[0].image).name == "7.jpg"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_json_lines_as_people_save_them(sample, encoding):
    path = sample("jsonl")
    line = path.read_text().replace('"man"', '" garçon "')
    packed = path.with_name("A.JSONL.gz")
    packed.write_bytes(gzip.compress(f"\r\n{line}\r\n  \r\n{line}".encode(encoding)))
    data = read_graphs(packed)
    assert (len(data), data.classes) == (2, ["garçon", "horse"])


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (
            "jsonl",
            '"object": 1',
            '"object": 2',
            "line 1, image 7.jpg: relation 0 points at object 2",
        ),
        ("jsonl", '"label": "horse", ', "", r"objects\[1\].label is missing"),
        ("jsonl", '"man"', "3", r"objects\[0\].label is 3"),
        ("jsonl", '"man"', '"man", "score": 0.5', "only some objects have a score"),
        ("jsonl", "}]}", "", "line 1: this is not valid JSON"),
        ("vrd", '"category": 1', '"category": 2', "image 7.jpg: class 2 is unknown"),
        ("vrd", '"predicate": 1', '"predicate": -1', "predicate -1 is unknown"),
        ("gqa200", "[[2, 1]]", "[[2, 0]]", "image 7.jpg: class 0 is unknown"),
        ("coco", '"man"', '" "', "not blank"),
        ("coco", '"subject_id": 8', '"subject_id": 1', "annotation 1 is used, but is not listed"),
    ],
)
def test_errors_name_the_place(sample, name, old, new, message):
    path = edit(sample(name), old, new)
    with pytest.raises(DataError, match=message) as caught:
        read_graphs(path)
    assert str(path) in str(caught.value)


def test_our_records_as_one_json_list(sample):
    path = sample("jsonl")
    path.with_suffix(".json").write_text(json.dumps([json.loads(path.read_text())] * 2, indent=1))
    assert content(read_graphs(path.with_suffix(".json"))) == SCENE * 2


def test_missing_companions(sample):
    path = sample("vrd")
    path.with_name("train_image_metadata.json").unlink()
    with pytest.warns(CalibrantWarning, match="no size"):
        assert read_graphs(path)[0].size == (120, 100)
    path.with_name("objects.json").unlink()
    with pytest.raises(DataError, match=r"objects\.json"):
        read_graphs(path)


def test_dangling_relations_are_counted(sample):
    with pytest.warns(CalibrantWarning, match="1 relations lack"):
        read_graphs(edit(sample("vg_graphs"), '"subject_id": 5', '"subject_id": 6'))


def test_vg150_has_the_standard_splits(sample, monkeypatch):
    monkeypatch.setattr("calibrant.graphs.formats.vg150._VISUAL_GENOME_IMAGES", 5005)
    path = sample("vg150", split=[0] * 5003 + [2] * 2)
    infos = [{"image_id": index, "width": 512, "height": 256} for index in range(5009)]
    path.with_name("image_data.json").write_text(json.dumps(infos))
    with h5py.File(path, "r+") as file:
        file["img_to_first_rel"][0] = -2147483648
    with pytest.warns(CalibrantWarning, match="1 relations belong to no image"):
        data = read_graphs(path)
    assert len(data) == 5005
    assert [graph.image for graph in data.part("train")] == ["5005.jpg", "5006.jpg"]
    assert (data.splits["val"][0], len(data.part("val")), len(data.part("test"))) == (1, 5000, 2)


def test_a_split_that_the_file_lacks(sample):
    with pytest.raises(SettingError, match="Choose from test"):
        read_graphs(sample("psg"), split="train")


def test_limits_are_met_before_allocating(sample, monkeypatch):
    path = sample("vg150")
    with h5py.File(path, "r+") as file:
        del file["labels"]
        file.create_dataset("labels", (10**12, 1), "i8", chunks=(10, 1))
    with pytest.raises(DataError, match="over 1 GB"):
        read_graphs(path)
    monkeypatch.setattr("calibrant.text_files.MAX_LINE_CHARACTERS", 50)
    monkeypatch.setattr("calibrant.text_files._BLOCK_CHARACTERS", 10)
    with pytest.raises(DataError, match="line 1: it has over"):
        read_graphs(sample("jsonl"))


def test_photos_stay_reachable_from_another_folder(tmp_path):
    data = render_scenes(tmp_path / "in" / "images", 1)
    moved = data.path.rename(tmp_path / "in" / "scenes.jsonl")
    write_graphs(tmp_path / "copy.jsonl", read_graphs(moved))
    assert read_graphs(tmp_path / "copy.jsonl")[0].image == "in/images/scene-0-0.png"


NAMES = st.lists(
    st.text().map(clean_name).filter(lambda name: name and "\0" not in name),
    min_size=3,
    max_size=3,
    unique=True,
)


@st.composite
def graphs(draw):
    count = draw(st.integers(0, 4))
    box = st.lists(st.integers(-999, 99_999).map(lambda value: value / 100), min_size=4, max_size=4)
    boxes = draw(st.lists(box, min_size=count, max_size=count))
    ends = st.integers(0, max(count - 1, 0))
    relations = draw(st.lists(st.tuples(ends, ends, st.integers(0, 2)), max_size=count))
    labels = [draw(st.integers(0, 2)) for _ in boxes]
    return SceneGraph(boxes, labels, relations, (640, 480), draw(st.none() | st.text(min_size=1)))


@pytest.mark.parametrize("format", ["jsonl", "coco", "psg"])
@given(st.lists(graphs(), min_size=1, max_size=3), NAMES, NAMES)
def test_round_trip(format, scenes, classes, predicates):
    data = GraphDataset(scenes, classes, predicates)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.jsonl" if format == "jsonl" else "a.json")
        write_graphs(path, data, format)
        back = read_graphs(path)
    for graph in data if format == "psg" else ():  # All are test images, whose repeats go.
        graph.relations = graph.relations[np.sort(np.unique(graph.relations, True, axis=0)[1])]
    assert content(back) == content(data)
    assert [graph.image for graph in back] == [graph.image for graph in data]


@pytest.mark.filterwarnings("ignore::calibrant.errors.CalibrantWarning")
@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("vrd", "annotations_test.json"),
        ("gqa200", "GQA_200_Test.json"),
        ("vg150_mini", "mini_VG-SGG.h5"),
    ],
)
def test_real_files_agree_with_an_independent_reader(real_data, reference_tool, name, file):
    expected, classes, predicates = reference_tool["load_truth"](name, real_data / "graphs")
    data = read_graphs(real_data / "graphs" / name / file)
    assert (len(data.classes), len(data.predicates)) == (classes, predicates)
    for graph, other in zip((g for g in data if len(g.relations)), expected, strict=True):
        assert all(np.array_equal(getattr(graph, key), value) for key, value in other.items())


def test_real_dialects(real_data):
    folder = real_data / "graphs/dialects"
    with pytest.warns(CalibrantWarning, match="no size"):
        data = read_graphs(folder / "vg_relationships.json")
    assert (len(data), sum(len(graph.relations) for graph in data)) == (50, 1650)
    assert content(data)[0][2][0] == (0, 1, "on")
    data = read_graphs(folder / "gqa_sceneGraphs.json")
    assert (len(data), data[0].image, content(data)[0][1][0][0]) == (4, "2375429.jpg", "pipe")
    with pytest.raises(DataError, match="only the names"):
        read_graphs(folder / "VG-SGG-dicts-with-attri.json")
    with pytest.raises(DataError, match="predictions, but no annotations"):
        read_graphs(folder / "custom_prediction.pytorch")

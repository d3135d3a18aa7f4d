import gzip
import hashlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from calibrant.datasets import downloads
from calibrant.datasets.vrd_photos import arrange
from calibrant.graphs import read_graphs

FILES = {"a.json": b"first", "b.json": b"second"}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The address of a server on loopback, which holds the folder `served`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def publish(sets, tmp_path, monkeypatch):
    for name, files in sets.items():
        (tmp_path / "served" / name).mkdir(parents=True)
        for file, content in files.items():
            (tmp_path / "served" / name / file).write_bytes(content)
    monkeypatch.setattr(
        downloads,
        "checksums",
        lambda name: {file: hashlib.sha256(data).hexdigest() for file, data in sets[name].items()},
    )


@pytest.fixture
def get(cli, mirror, tmp_path, monkeypatch):
    """Run `data get vrd`, for two stand-in files."""
    publish({"vrd": FILES}, tmp_path, monkeypatch)
    return partial(cli, "data", "get", "vrd", "--out", tmp_path / "out", "--mirror", mirror)


def fetched(tmp_path):
    return {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}


def test_files_are_fetched_once(get, tmp_path):
    assert get().out.split() == [str(tmp_path / "out" / name) for name in FILES]
    assert fetched(tmp_path) == FILES
    again = get()
    assert again.status == 0
    assert "GET" not in again.err


def test_a_wrong_or_missing_file_leaves_nothing_behind(get, tmp_path):
    (tmp_path / "served/vrd/b.json").write_text("tampered")
    run = get()
    assert (run.status, "wrong checksum" in run.err) == (2, True)
    (tmp_path / "served/vrd/b.json").unlink()
    run = get()
    assert (run.status, "Cannot download" in run.err) == (2, True)
    assert fetched(tmp_path) == {"a.json": b"first"}


def test_a_users_own_file_is_not_replaced(get, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/b.json").write_text("mine")
    assert get().status == 2
    assert fetched(tmp_path) == {"b.json": b"mine"}


def test_photos_come_with_files_to_train_on(cli, mirror, tmp_path, monkeypatch):
    ends = {"subject": {"category": 0, "bbox": [1, 5, 2, 6]}, "predicate": 0}
    rows = [ends | {"object": {"category": 1, "bbox": [4, 8, 0, 9]}}]
    pictured = dict.fromkeys([f"{number}.png" for number in range(20)], rows)
    documents = {
        "annotations_test.json": pictured,
        "annotations_train.json": {"other.jpg": rows},
        "objects.json": ["cup", "table"],
        "predicates.json": ["on"],
        "image_metadata.json": {n: {"width": 9, "height": 9} for n in [*pictured, "other.jpg"]},
    }
    sets = {"vrd": {name: json.dumps(content).encode() for name, content in documents.items()}}
    sets["vrd-photos"] = {f"{number}.jpg": b"%d" % number for number in range(19)}
    publish(sets, tmp_path, monkeypatch)
    run = cli("data", "get", "vrd-photos", "--out", tmp_path / "out", "--mirror", mirror)
    train, test, rest = map(read_graphs, run.out.split())
    assert len(train) > len(test) > 0
    found = [part.image_path(graph).read_bytes() for part in (train, test) for graph in part]
    assert sorted(found) == sorted(sets["vrd-photos"].values())
    assert train[0].boxes.tolist() == [[2, 1, 6, 5], [0, 4, 9, 8]]
    assert [graph.image for graph in rest] == ["other.jpg"]


def test_the_photos_are_split_as_in_the_figures(real_data, tmp_path):
    photos = [tmp_path / "images" / name for name in downloads.checksums("vrd-photos")]
    for path in arrange(tmp_path, real_data / "graphs/vrd", photos)[:2]:
        ours, measured = map(read_graphs, (path, real_data / "graphs/vrd_photos" / path.name))
        assert [(g.image, len(g.relations)) for g in ours] == [
            (g.image, len(g.relations)) for g in measured
        ]


@pytest.mark.parametrize("name", sorted(downloads.SOURCES.keys() - {"vrd-photos"}))
def test_checksums_are_those_of_the_public_files(real_data, name):
    (folder,) = real_data.glob(f"*/{name}")
    assert len(downloads.checksums(name)) >= 3
    for file, digest in downloads.checksums(name).items():
        (path,) = folder.glob(f"{file}*")
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert hashlib.sha256(content).hexdigest() == digest

import gzip
import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from calibrant.datasets import downloads

FILES = {"a.json": b"first", "b.json": b"second"}


@pytest.fixture
def get(cli, tmp_path, monkeypatch):
    """Run `data get vrd` against a server on loopback that holds two stand-in files."""
    (tmp_path / "served/vrd").mkdir(parents=True)
    for name, content in FILES.items():
        (tmp_path / "served/vrd" / name).write_bytes(content)
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
    monkeypatch.setattr(downloads, "checksums", lambda _: digests)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        mirror = f"http://127.0.0.1:{server.server_port}"
        yield partial(cli, "data", "get", "vrd", "--out", tmp_path / "out", "--mirror", mirror)
        server.shutdown()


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


@pytest.mark.parametrize("name", downloads.SOURCES)
def test_checksums_are_those_of_the_public_files(real_data, name):
    (folder,) = real_data.glob(f"*/{name}")
    assert len(downloads.checksums(name)) >= 3
    for file, digest in downloads.checksums(name).items():
        (path,) = folder.glob(f"{file}*")
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert hashlib.sha256(content).hexdigest() == digest

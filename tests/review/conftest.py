import os
import re
import secrets
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager

import httpx
import psycopg
import pytest
import uvicorn

from calibrant.datasets import make_documents, make_scenes
from calibrant.graphs.formats.jsonl import image_record
from calibrant.labels import train
from calibrant.labels.targets import decode_names
from calibrant.review.desk import Desk
from calibrant.review.store import Store
from calibrant.serve.app import make_app


@pytest.fixture
def postgres():
    """The URL of an empty schema, in the database that `.ci/postgres` starts."""
    if not (url := os.environ.get("CALIBRANT_POSTGRES")):
        pytest.skip("CALIBRANT_POSTGRES is not set")
    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {name}")
        yield f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{name}"
        connection.execute(f"DROP SCHEMA IF EXISTS {name} CASCADE")


@pytest.fixture(params=["sqlite", "postgres"])
def address(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "queue.db")
    return request.getfixturevalue("postgres")


@pytest.fixture(scope="session")
def label_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "documents.calibrant"
    model = train(make_documents(2000, seed=0), accuracy=0.8, n_jobs=1)
    assert model.certificate_.certified
    model.save(path)
    return path


@pytest.fixture(scope="session")
def documents():
    """New rows for that model, and each one's true labels by its id."""
    data = make_documents(3000, seed=1)
    rows = [{"id": f"d{at}", "text": text} for at, text in enumerate(data.X.values["text"])]
    truth = decode_names(data.Y, data.label_names)
    return rows, {row["id"]: labels for row, labels in zip(rows, truth, strict=True)}


@pytest.fixture(scope="session")
def graph_model(tmp_path_factory):
    from calibrant.graphs.training import train

    path = tmp_path_factory.mktemp("models") / "scenes.calibrant"
    model = train(make_scenes(250, seed=0), method="ce", epochs=3, members=1)
    assert model.certify(make_scenes(300, seed=2), 0.5).certificate.certified
    model.save(path)
    return path


@pytest.fixture(scope="session")
def scenes():
    data = make_scenes(500, seed=1)
    return [{"id": f"s{at}"} | image_record(graph, data.classes) for at, graph in enumerate(data)]


@pytest.fixture
def serving():
    """Serve a model in a thread, on a free port of loopback. The client has `.desk`."""

    @contextmanager
    def serve(model, address=None, spot_check=0.05, token=None, **options):
        with ExitStack() as stack:
            store = address and stack.enter_context(Store(address, spot_check, seed=0))
            desk = Desk(model, store, **options)
            listening = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            server = uvicorn.Server(
                uvicorn.Config(make_app(desk, token), log_config=None, lifespan="off")
            )
            thread = threading.Thread(target=server.run, args=([listening],))
            client = stack.enter_context(_client(f"http://127.0.0.1:{listening.getsockname()[1]}"))
            client.desk = desk
            thread.start()
            try:
                yield client
            finally:
                server.should_exit = server.force_exit = True
                thread.join()

    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(serve(*arguments, **options))


@pytest.fixture
def server_process():
    """Start `calibrant serve` on a free port of loopback. The client has `.process`."""

    @contextmanager
    def start(*arguments):
        command = [sys.executable, "-m", "calibrant", "serve", *map(str, arguments), "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                lines = (re.search(r"Serving .* at (\S+)", line) for line in process.stderr)
                with _client(next(filter(None, lines))[1]) as client:
                    client.process = process
                    yield client
            finally:
                process.kill()

    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(start(*arguments))


def _client(url):
    return httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False)

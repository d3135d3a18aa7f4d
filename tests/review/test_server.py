import asyncio
import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from calibrant import load
from calibrant.datasets import make_documents
from calibrant.labels import read_dataset, train
from calibrant.review.store import Store
from calibrant.serve import batching

TOKEN = "a long and random text"


def predicted(cli, model, rows, folder, *options):
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    run = cli(
        "labels", "predict", model, folder / "rows.jsonl", "--out", folder / "out.jsonl", *options
    )
    assert run.status == 0, run.err
    return list(map(json.loads, (folder / "out.jsonl").read_text().splitlines()))


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {s.name: s.value for family in families for s in family.samples if not s.labels}


def test_concurrent_requests_are_answered_as_predict_does(
    serving, cli, label_model, documents, tmp_path
):
    rows = [*documents[0][:60], {"id": 7, "TEXT": None}, {"id": "x", "text": 12.0, "more": [1]}]
    client = serving(label_model)
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda row: client.post("/predict", json=[row]).json()[0], rows))
    rows[60] = {"id": 7, "text": None}
    assert answers == predicted(cli, label_model, rows, tmp_path)
    assert {answer["decision"] for answer in answers} == {"accept", "review"}
    assert client.get("/status").json()["predictions"] == 62
    assert "--store" in client.get("/queue").json()["detail"]
    assert [line["id"] for line in client.post("/predict", json=[{"text": "a"}] * 2).json()] == [
        1,
        2,
    ]


def test_tables_of_numbers_and_categories_too(serving, cli, tmp_path):
    rows = [
        {"id": at, "size": at % 17 / 3, "kind": "abc"[at % 3], "labels": ["big"] * (at % 17 > 8)}
        for at in range(200)
    ]
    (tmp_path / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    train(read_dataset(tmp_path / "train.jsonl"), "br").save(model := tmp_path / "model")
    rows = [{"id": 1, "Size": "2,5", "kind": "b"}, {"id": 2, "Size": None, "kind": "new"}]
    client = serving(model, tmp_path / "queue.db")
    assert client.post("/predict", json=rows).json() == predicted(cli, model, rows, tmp_path)
    queued = {item["id"]: item["row"] for item in client.get("/queue").json()}
    assert queued == {"1": {"size": 2.5, "kind": "b"}, "2": {"size": None, "kind": "new"}}
    assert client.get("/status").json()["promise"] == "none"


def test_the_loop_from_rows_to_a_broken_promise(
    serving, cli, label_model, documents, address, tmp_path
):
    (rows, truth), client = documents, serving(label_model, address, spot_check=0.5)
    answers = {line["id"]: line for line in client.post("/predict", json=rows[:600]).json()}
    assert client.get("/status").json()["promise"] == "unknown"
    items = client.get("/queue", params={"limit": 1000}).json()
    assert {id for id in answers if answers[id]["decision"] == "review"} < {i["id"] for i in items}
    assert {tuple(item) for item in items} == {
        ("id", "row", "labels", "photos", "alternatives", "explanation")
    }
    assert client.get("/queue").json() == []

    client.post("/verdicts", json=[{"id": i["id"], "labels": truth[i["id"]]} for i in items])
    status = client.get("/status").json()
    assert (status["promise"], status["predictions"], status["waiting"]) == ("holds", 600, 0)
    assert cli("review", "status", address, "--json").json["promises"] == status["promises"]

    client.post("/predict", json=rows[600:900])
    items = client.get("/queue", params={"limit": 1000}).json()
    client.post("/verdicts", json=[{"id": item["id"], "labels": ["changed"]} for item in items])
    assert client.get("/status").json()["promise"] == "broken"
    assert metrics(client)["calibrant_promise_broken"] == 1
    assert "is broken" in client.get("/overview").text
    assert cli("review", "status", address).status == 1
    served = client.post("/predict", json=rows[900:950]).json()
    assert {line["decision"] for line in served} == {"review"}
    assert served == predicted(cli, label_model, rows[900:950], tmp_path, "--store", address)


def test_files_without_ids_share_a_queue(cli, label_model, tmp_path):
    for texts in (["one", "two"], ["one", "two"], ["three", "four"]):
        rows = [{"text": text} for text in texts]
        predicted(cli, label_model, rows, tmp_path, "--store", tmp_path / "q.db", "--spot-check", 1)
    assert cli("review", "status", tmp_path / "q.db", "--json").json["waiting"] == 4


def test_bad_requests_are_told_what_is_wrong(serving, label_model, tmp_path):
    client = serving(label_model, tmp_path / "queue.db")
    client.post("/predict", json=[{"id": 1, "text": "first"}])
    for body, status, message in [
        (b"{", 422, "not valid JSON"),
        (b'["\\ud800"]', 422, "not valid JSON"),
        (b"[" * 100_000, 422, "not valid JSON"),
        (b'{"text": "a"}', 422, "must be a list"),
        (b'["a"]', 422, "not an object"),
        (b'[{"body": "a"}]', 422, "no column 'text'"),
        (b'[{"id": "a\\u0000b", "text": "a"}]', 422, "cannot be an id"),
        (b'[{"id": 1, "text": "second"}]', 409, "another row"),
        (json.dumps([{"text": "a"}] * 10_001), 413, "at most 10,000"),
        (json.dumps([{"text": "a", f"k{at}": 1} for at in range(3000)]), 413, "cells"),
        (b" " * (33 << 20), 413, "over 32 MB"),
        ((b" " * (1 << 20) for _ in range(33)), 413, "over 32 MB"),
    ]:
        response = client.post("/predict", content=body)
        assert response.status_code == status and message in response.json()["detail"]
    assert client.post("/predict", json=[]).json() == []
    assert client.post("/verdicts", json=[{"id": "2", "labels": []}]).status_code == 404
    assert client.get("/status").json()["predictions"] == 1
    assert {"/predict", "/queue", "/verdicts"} <= client.get("/openapi.json").json()["paths"].keys()


def test_another_site_can_link_to_the_pages_and_nothing_more(serving, label_model, tmp_path):
    client = serving(label_model, tmp_path / "queue.db")
    for headers in (
        {"origin": "http://other.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "same-site"},
        {"host": "other.example"},
    ):
        assert client.post("/predict", json=[{"text": "a"}], headers=headers).status_code == 403
        assert client.get("/queue", headers=headers).status_code == 403
    page = client.get("/", headers={"sec-fetch-site": "cross-site"})
    assert page.status_code == 200
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert client.get("/queue", headers={"origin": str(client.base_url)}).status_code == 200


def test_any_address_but_loopback_needs_a_token(serving, cli, label_model):
    assert "needs a token" in cli("serve", "absent", "--host", "0.0.0.0", "--port", 0).err
    assert "12 characters" in cli("serve", "absent", "--token", "", "--port", 0).err
    client = serving(label_model, token=TOKEN)
    for path in ("/", "/status", "/metrics", "/openapi.json"):
        assert client.get(path).status_code == client.get(path, auth=("", "x")).status_code == 401
        assert client.get(path, auth=("anyone", TOKEN)).status_code == 200
        assert client.get(path, headers={"authorization": f"Bearer {TOKEN}"}).status_code == 200
    assert client.get("/health").status_code == 200


def test_waiting_requests_share_a_batch_and_overload_is_refused(monkeypatch):
    monkeypatch.setattr(batching, "MAX_WAITING_ROWS", 5)
    batches = []

    async def send():
        batcher = batching.Batcher(lambda requests: batches.append(requests) or requests)
        sent = (batcher.answer([at]) for at in range(7))
        return await asyncio.gather(*sent, return_exceptions=True), await batcher.answer([9])

    with ThreadPoolExecutor(1) as pool:  # The browser's tests may own this thread's event loop.
        answers, later = pool.submit(asyncio.run, send()).result()
    assert answers[:5] == batches[0] == [[0], [1], [2], [3], [4]] and later == [9]
    assert [type(answer) for answer in answers[5:]] == [batching.Overloaded] * 2


def test_a_lost_store_gives_503(serving, label_model, tmp_path):
    client = serving(label_model, tmp_path / "queue.db")
    (tmp_path / "queue.db").rename(tmp_path / "moved.db")
    response = client.post("/predict", json=[{"text": "a"}])
    assert response.status_code == client.get("/health").status_code == 503
    assert "moved" in response.json()["detail"] and metrics(client)["calibrant_store_failing"] == 1
    (tmp_path / "moved.db").rename(tmp_path / "queue.db")
    assert client.get("/health").status_code == 200


def test_a_new_model_is_taken_up_under_load_and_a_kill_loses_nothing(
    server_process, label_model, documents, address, tmp_path
):
    model, other = shutil.copy(label_model, tmp_path / "model"), make_documents(100, seed=5)
    client = server_process(model, "--store", address, "--spot-check", 1)
    killed, predictions, verdicts = threading.Event(), [], []

    def work(rows):
        for row in rows:
            try:
                predictions.extend(client.post("/predict", json=[row]).raise_for_status().json())
                client.post("/verdicts", json=[{"id": row["id"], "labels": []}]).raise_for_status()
                verdicts.append(row["id"])
            except httpx.TransportError:
                assert killed.is_set()
                return

    def wait_for(condition):
        assert any(condition() or time.sleep(0.05) for _ in range(600))

    with ThreadPoolExecutor(3) as pool:
        workers = [pool.submit(work, documents[0][at::3]) for at in range(3)]
        try:
            wait_for(lambda: verdicts)
            model.write_bytes(b"half a file")
            wait_for(lambda: client.get("/status").json()["model_error"])
            train(other, "br").save(model)
            wait_for(lambda: "decision" not in predictions[-1])
        finally:
            killed.set()
            client.process.kill()
        for worker in workers:
            worker.result()
    assert predictions[0]["decision"] and load(model).promise is None
    with Store(address) as store:
        kept = {item.id: item for item in store.items()}
    assert all(kept[line["id"]].answer == line for line in predictions)
    assert all(kept[id].verdict == [] for id in verdicts)


def test_two_servers_share_one_queue(serving, label_model, documents, address):
    clients = [serving(label_model, address, spot_check=1) for _ in range(2)]

    def work(at):
        client = clients[at % 2]
        client.post("/predict", json=documents[0][5 * at : 5 * at + 10]).raise_for_status()
        return [item["id"] for item in client.get("/queue", params={"limit": 10}).json()]

    with ThreadPoolExecutor(6) as pool:
        handed = [id for ids in pool.map(work, range(20)) for id in ids]
    assert sorted(handed) == sorted(row["id"] for row in documents[0][:105])


@pytest.mark.parametrize("arguments", [["--balance", "1"], ["--spot-check", "5"]])
def test_wrong_options_are_refused(cli, label_model, arguments):
    assert cli("serve", label_model, "--port", 0, *arguments).status == 2

import base64
import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from calibrant import load
from calibrant.datasets import render_scenes
from calibrant.graphs import training
from calibrant.labels import read_dataset, train
from calibrant.review.graphs.items import scene_of
from calibrant.review.store import Store

KEPT = Path(__file__).parents[1] / "store/kept"


def png(colour="red", size=(40, 30)):
    noise = np.random.default_rng(list(colour.encode())).integers(0, 60, (*size[::-1], 3))
    pixels = np.asarray(Image.new("RGB", size, colour)) * 0.7 + noise
    Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def predicted(cli, model, rows, folder, *options):
    (folder / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    run = cli(
        "graphs", "predict", model, folder / "in.jsonl", "--out", folder / "out.jsonl", *options
    )
    assert run.status == 0, run.err
    return list(map(json.loads, (folder / "out.jsonl").read_text().splitlines()))


def agrees(scene, relation):
    """A made-up person, who agrees with whatever is said of two boxes that overlap."""
    boxes = np.array([scene["objects"][relation[end]]["box"] for end in ("subject", "object")])
    return bool((boxes[:, :2].max(axis=0) < boxes[:, 2:].min(axis=0)).all())


def answer_all(client, judge):
    items = client.get("/queue", params={"limit": 1000}).json()
    found = [{"id": i["id"], "right": [judge(i, r) for r in i["relations"]]} for i in items]
    assert client.post("/verdicts", json=found).json() == {"kept": len(items)}
    return items


def test_boxes_are_answered_as_predict_does_until_the_promise_breaks(
    serving, cli, graph_model, scenes, tmp_path
):
    client = serving(graph_model, store := tmp_path / "queue.db", spot_check=1)
    answers = client.post("/predict", json=scenes[:30]).json()
    assert [answer.pop("id") for answer in answers] == [row["id"] for row in scenes[:30]]
    assert answers == predicted(cli, graph_model, scenes[:30], tmp_path)
    assert client.post("/verdicts", json=[{"id": "s0", "right": [1]}]).status_code == 422

    client.post("/predict", json=scenes[30:80])
    items = answer_all(client, lambda *_: False)
    assert {tuple(r) for item in items for r in item["relations"]} == {
        ("subject", "predicate", "object")
    }
    assert client.get("/status").json()["promise"] == "broken"
    served = client.post("/predict", json=scenes[:30]).json()
    written = predicted(cli, graph_model, scenes[:30], tmp_path, "--store", store)
    for lines in (served, written):
        assert {r["decision"] for line in lines for r in line["relations"]} == {"review"}


def test_verdicts_make_confidence_the_chance_that_a_person_agrees(
    serving, cli, graph_model, scenes, tmp_path
):
    def gap(lines):
        marks = [(r["confidence"], agrees(x, r)) for x in lines for r in x["relations"]]
        return abs(np.subtract(*np.mean(marks, axis=0)))

    client = serving(graph_model, store := tmp_path / "queue.db", spot_check=0.5)
    client.post("/predict", json=scenes[:400])
    answer_all(client, agrees)
    found = cli("review", "update", store, graph_model, "--out", tmp_path / "new", "--json").json
    assert found["new"]["triplet_ece"] < found["old"]["triplet_ece"] / 2
    old, new = (predicted(cli, m, scenes[400:], tmp_path) for m in (graph_model, tmp_path / "new"))
    assert gap(new) < 0.08 < gap(old)
    accepted = [agrees(x, r) for x in new for r in x["relations"] if r["decision"] == "accept"]
    assert np.mean(accepted) >= 0.5

    annotated, page = tmp_path / "annotated.jsonl", tmp_path / "page.html"
    few = [line | {"relations": line["relations"][-1:]} for line in map(scene_of, new)]
    annotated.write_text("\n".join(map(json.dumps, few)))
    run = cli("graphs", "evaluate", tmp_path / "new", annotated, "--json", "--report", page)
    assert "R@100" in run.json and not run.json.keys() & {"promise_broken", "triplet_ece"}
    assert "a person agrees" in run.err and "a person agrees" in page.read_text()
    run = cli("graphs", "certify", tmp_path / "new", annotated, "--accuracy", 0.5)
    assert run.status == 2 and "review update" in run.err


def test_triplets_go_out_and_come_back_in_files(cli, graph_model, scenes, tmp_path):
    store, sheet, tasks = (tmp_path / name for name in ("queue.db", "items.csv", "tasks.json"))
    predicted(cli, graph_model, scenes[:4], tmp_path, "--store", store, "--spot-check", 1)
    cli("review", "export", store, "--out", sheet, "--limit", 2)
    cli("review", "export", store, "--out", tasks)
    lines = list(csv.DictReader(sheet.open()))
    assert Image.open(tmp_path / lines[0]["picture"]).width > 720

    def save(marks):
        with sheet.open("w") as file:
            writer = csv.DictWriter(file, lines[0])
            writer.writeheader()
            writer.writerows(line | {"right": marks(line)} for line in lines[::-1])
        return cli("review", "import", store, sheet)

    assert "Mark all of them" in save(lambda line: "yes" * (line["triplet"] == "1")).err
    assert save(lambda line: "Yes" if line["triplet"] == "1" else "no").status == 0
    done = json.loads(tasks.read_text())
    for task in done:
        ticked = {
            "from_name": "labels",
            "value": {"choices": [task["data"]["triplets"][0]["value"]]},
        }
        task["annotations"] = [{"result": [ticked]}]
    tasks.write_text(json.dumps(done))
    assert cli("review", "import", store, tasks).status == 0
    with Store(store) as opened:
        assert [(item.verdict[0], sum(item.verdict)) for item in opened.items()] == [(True, 1)] * 4


def test_a_photo_comes_as_an_upload_or_in_base64_and_never_as_a_path(serving, cli, tmp_path):
    model, photo = KEPT / "graphs-pixels.calibrant", KEPT / "photos/scene-1-0.png"
    row = json.loads((KEPT / "photos/scenes-1.jsonl").read_text().splitlines()[0])
    row["image"] = str(photo)
    client = serving(model, tmp_path / "queue.db")
    for refused in (row, row | {"photo": str(photo)}, row | {"photo": "AAAA"}):
        assert client.post("/predict", json=[refused]).status_code == 422
    encoded = row | {"id": "a", "photo": base64.b64encode(photo.read_bytes()).decode()}
    (first,) = client.post("/predict", json=[encoded]).json()
    upload = {"data": {"rows": json.dumps([row])}, "files": {"photo": photo.read_bytes()}}
    (second,) = client.post("/predict", **upload).json()
    (expected,) = predicted(cli, model, [row], tmp_path)
    assert first["relations"] == second["relations"] == expected["relations"]
    shown = client.get("/photo", params={"id": "a", "name": "photo"})
    assert Image.open(io.BytesIO(shown.content)).size == Image.open(photo).size
    assert client.post("/predict", json=[encoded] * 33).status_code == 413


def test_bare_photos_are_served_reviewed_and_learned_from(serving, cli, tmp_path):
    known, new = render_scenes(tmp_path, 16, seed=0), render_scenes(tmp_path, 30, seed=1)
    tiny = {"task": "sgdet", "backbone": "pixels", "image_side": 168, "members": 1, "method": "ce"}
    training.train(known, detector_epochs=10, epochs=2, **tiny).save(model := tmp_path / "model")
    photos, client = list(map(new.image_path, new)), serving(model, tmp_path / "q.db", spot_check=1)
    lines = client.post("/predict", files=[("photo", path.read_bytes()) for path in photos]).json()
    expected = load(model).predict_photos(photos)
    assert [line["relations"] for line in lines] == [g.record["relations"] for g in expected]
    assert "no photo" in client.post("/predict", json=[{"image": str(photos[0])}]).json()["detail"]
    answer_all(client, lambda *_: True)
    found = cli("review", "update", tmp_path / "q.db", model, "--out", model, "--json").json
    assert "mean_confidence" not in found["old"] and found["new"]["mean_confidence"] > 0.6


def test_a_detectors_objects_need_their_scores(serving, cli, tmp_path):
    model, found = KEPT / "graphs-sgdet.calibrant", KEPT / "found.jsonl"
    rows = list(map(json.loads, found.read_text().splitlines()))
    client = serving(model, detector=str(found))
    answers = client.post("/predict", json=rows).json()
    expected = predicted(cli, model, rows, tmp_path, "--detector", found)
    assert [answer["relations"] for answer in answers] == [line["relations"] for line in expected]
    rows[0]["objects"] = [{"label": o["label"], "box": o["box"]} for o in rows[0]["objects"]]
    assert "its score" in client.post("/predict", json=rows).json()["detail"]


def test_label_models_take_photos_too(serving, cli, tmp_path):
    colours, lines = ["red", "blue", "green"], ["image,labels"]
    for at in range(60):
        (tmp_path / f"{at}.png").write_bytes(png(colours[at % 3], (40 + at, 30)))
        lines.append(f"{at}.png,{colours[at % 3]}")
    (table := tmp_path / "photos.csv").write_text("\n".join(lines))
    train(read_dataset(table, backbone="pixels"), "br").save(model := tmp_path / "model")
    store, out = tmp_path / "queue.db", tmp_path / "out.jsonl"
    client = serving(model, store, spot_check=1)
    (line,) = client.post("/predict", files={"image": (tmp_path / "1.png").read_bytes()}).json()
    assert client.post("/predict", json=[{"image": str(tmp_path / "1.png")}]).status_code == 422
    assert cli("labels", "predict", model, table, "--out", out, "--store", store).status == 0
    written = json.loads(out.read_text().splitlines()[1])
    assert line["labels"] == written["labels"] == ["blue"]
    assert line["confidence"] == pytest.approx(written["confidence"])
    items = client.get("/queue", params={"limit": 100}).json()
    assert len(items) == 61 and {tuple(item["photos"]) for item in items} == {("image",)}
    assert load(model).layout.photos == ["image"]

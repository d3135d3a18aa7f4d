import csv
import io
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps
from rich.console import Console

from calibrant import load
from calibrant.errors import CalibrantWarning, DataError, SettingError
from calibrant.labels import BRRerank, explain, read_dataset, train
from calibrant.labels.features import Preparer, as_columns, photo_column
from calibrant.labels.features.photos import PhotoBackbone
from calibrant.labels.scorers.experts import Lesson
from calibrant.labels.scorers.regions import RegionScorer, train_on_regions
from calibrant.labels.sets import as_sets
from calibrant.labels.training_rows import TrainingRows
from calibrant.pretrained.regions import merge_patches

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}


def draw(seed):
    """Blotches of other colours, with a small square of each label's colour."""
    random = np.random.default_rng(seed)
    palette = np.array([c for c in np.ndindex(3, 3, 3) if sorted(c) != [0, 0, 2]]) * 127
    blotches = random.choice(random.permutation(palette)[:12], (7, 7)).astype(np.uint8)
    photo = Image.fromarray(blotches).resize((140, 140), Image.Resampling.NEAREST)
    labels = [name for name in COLOURS if random.random() < 0.5] or ["red"]
    for name, cell in zip(labels, random.permutation(49), strict=False):
        x, y = 20 * np.array(divmod(cell, 7))
        photo.paste(COLOURS[name], (x, y, x + 16, y + 16))
    return photo, labels


def write(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def read(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def album(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("album"), []
    (folder / "photos").mkdir()
    for seed in range(260):
        photo, labels = draw(seed)
        photo.save(folder / f"photos/{seed}.png")
        rows.append({"file": f"photos/{seed}.png", "labels": "|".join(labels)})
    write(folder / "train.csv", rows[:200])
    write(folder / "test.csv", rows[200:])
    return folder


@pytest.fixture(scope="module")
def saved(album):
    data = read_dataset(album / "train.csv", backbone="pixels")
    train(data, accuracy=0.7).save(album / "tags.calibrant")
    return album / "tags.calibrant"


def test_small_objects_are_found_and_the_promise_holds(cli, album, saved):
    found = cli("labels", "evaluate", saved, album / "test.csv", "--json").json
    assert found["set_accuracy"] > 0.9
    assert found["accepted_share"] > 0.7
    assert found["promise_broken"] == 0


def test_a_folder_keeps_a_row_for_each_photo_and_says_what_is_wrong(cli, album, saved, tmp_path):
    (folder := tmp_path / "new/deeper").mkdir(parents=True)
    shutil.copy(album / "photos/200.png", folder / "good.png")
    (folder / "cut.png").write_bytes((album / "photos/201.png").read_bytes()[:200])
    Image.new("RGB", (50, 50), "grey").save(folder / "plain.jpg")
    other = Image.new("RGB", (50, 50), "white")
    other.paste("black", (0, 0, 9, 9))
    other.save(folder / "other.png")
    run = cli("labels", "predict", saved, folder.parent, "--out", tmp_path / "out.csv")
    assert run.status == 1
    assert run.err.count("cut.png") >= 1
    rows = {row["id"].removeprefix("deeper/"): row for row in read(tmp_path / "out.csv")}
    assert {name: (row["decision"], row["reason"]) for name, row in rows.items()} == {
        "good.png": ("accept", ""),
        "cut.png": ("review", "unreadable file"),
        "plain.jpg": ("review", "blank"),
        "other.png": ("review", "unfamiliar"),
    }
    assert float(rows["cut.png"]["confidence"]) == 0
    assert set(rows["good.png"]["labels"].split("|")) == set(draw(200)[1])


def test_an_unreadable_photo_gets_no_further_guesses(cli, album, saved, tmp_path):
    paths = [album / "photos/200.png", album / "gone.png"]
    table = write(tmp_path / "rows.csv", [{"file": path} for path in paths])
    options = "--top", 2, "--probabilities", "--explain", "--out", tmp_path / "out.csv"
    assert cli("labels", "predict", saved, table, *options).status == 1
    good, gone = read(tmp_path / "out.csv")
    for column in ("explanation", "labels_2", "confidence_2", "p_red"):
        assert (bool(good[column]), gone[column]) == (True, "")
    assert good["explanation"].endswith(": file")
    with pytest.warns(CalibrantWarning, match="gone.png") as caught:
        good, gone = load(saved).predict_top(paths, 3)
    assert (len(good), [chance for _, chance in gone], len(caught)) == (3, [0], 1)


def test_the_backbone_has_a_bar_of_its_own(cli, album, saved, tmp_path, monkeypatch):
    terminal = Console(file=io.StringIO(), force_terminal=True)
    monkeypatch.setattr("calibrant.cli.output._console", lambda: terminal)
    monkeypatch.setenv("CALIBRANT_CACHE", str(tmp_path))
    options = "--backbone", "pixels", "--accuracy", 0.5, "--out", tmp_path / "model"
    assert cli("labels", "train", album / "test.csv", *options).status == 0
    assert "Looking at the photos" in terminal.file.getvalue()


def test_paths_are_relative_to_the_table_however_they_are_written(cli, album, saved, tmp_path):
    cells = ["photos/200.png", " photos\\200.png ", album / "photos/200.png", "gone.png", "NA"]
    table = write(album / "spellings.csv", [{"file": cell, "other": 1} for cell in cells])
    assert cli("labels", "predict", saved, table, "--out", tmp_path / "out.csv").status == 1
    rows = read(tmp_path / "out.csv")
    assert [row["reason"] for row in rows] == ["", "", "", "unreadable file", "blank"]
    assert len({row["confidence"] for row in rows[:3]}) == 1


def test_paths_images_and_bytes_give_the_same_answer_in_any_batch(album, saved):
    model, paths = load(saved), [album / f"photos/{seed}.png" for seed in range(200, 204)]
    expected = model.predict_proba(paths)
    for same in (
        list(map(str, paths)),
        [draw(seed)[0] for seed in range(200, 204)],
        {"file": photo_column([path.read_bytes() for path in paths])},
    ):
        np.testing.assert_allclose(model.predict_proba(same), expected, atol=1e-4)
    np.testing.assert_allclose(model.predict_proba(paths[2:3]), expected[2:3], atol=1e-4)


def test_photos_in_memory_leave_nothing_in_the_cache(saved, tmp_path, monkeypatch):
    monkeypatch.setenv("CALIBRANT_CACHE", str(tmp_path))
    load(saved).predict([draw(999)[0]])
    assert not list(tmp_path.rglob("*.npy"))


def test_rows_from_no_file_cannot_have_a_photo_read(album, saved):
    from calibrant.labels.formats.request import DatasetRequest
    from calibrant.labels.formats.table import dataset_of
    from calibrant.tables.json_lines import table_of

    table = table_of([{"file": str(album / "photos/200.png")}], "the request")
    data = dataset_of(DatasetRequest("the request", 1, load(saved).layout, False), table, 0)
    assert load(saved).reasons(data.X).tolist() == ["blank"]


def test_copies_of_a_photo_are_one_group_and_no_news(saved):
    model = load(saved)
    memory, preparer = model.training_rows_, model.preparer_
    new = [draw(seed)[0] for seed in range(300, 330)]
    X = as_columns([new[0].resize((280, 280), 0), ImageOps.mirror(new[0]), *new])
    groups = memory.groups(X, as_sets(np.ones((32, 3))), preparer, None)
    assert len(set(groups[:3])) == 1
    assert len(set(groups)) >= 28
    assert memory.overlap(X, preparer, None).seen[2:].mean() < 0.1
    mirrored = as_columns([ImageOps.mirror(draw(seed)[0]) for seed in range(30)])
    assert memory.overlap(mirrored, preparer, None).seen.mean() > 0.6  # A fifth was set aside.


def test_photos_stand_beside_text_and_numbers_and_may_be_absent(album):
    random, columns, sets = np.random.default_rng(0), {"photo": [], "note": [], "size": []}, []
    for seed in range(260):
        urgent, size = random.random() < 0.5, random.choice([-2, 2]) + random.random()
        columns["photo"].append(str(album / f"photos/{seed}.png") if seed % 20 else None)
        columns["note"].append(f"{'come at once' if urgent else 'no hurry at all'} {seed}")
        columns["size"].append(size)
        sets.append(draw(seed)[1] + ["urgent"] * urgent + ["large"] * bool(size > 0))
    model = BRRerank(backbone="pixels").fit({n: c[:200] for n, c in columns.items()}, sets[:200])
    kinds = model.preparer_.texts, model.preparer_.photos, model.preparer_.numbers
    assert list(map(list, kinds)) == [["note"], ["photo"], ["size"]]
    assert model.score({n: c[200:] for n, c in columns.items()}, sets[200:]) > 0.8
    why = explain(model, {n: c[201:210] for n, c in columns.items()})
    assert {row[label][0] for row in why for label in row.keys() & COLOURS} == {"photo"}


def test_a_placeholder_joins_no_rows(album):
    photos = [album / f"photos/{seed * (seed < 60)}.png" for seed in range(120)]
    X = as_columns({"photo": photos, "size": np.random.default_rng(0).random(120)}, True)
    preparer = Preparer.fit(X, backbone="pixels")
    assert len(set(TrainingRows.fit(X, as_sets(np.ones((120, 2))), preparer, None)[1])) > 100


def test_held_out_log_odds_know_nothing_of_their_own_labels(album):
    X, folds = read_dataset(album / "train.csv", backbone="pixels").X, np.arange(200) % 5
    Y, preparer = np.random.default_rng(0).random((200, 2)) < 0.5, Preparer.fit(X)
    lesson = Lesson(X, as_sets(Y), preparer, ["a", "b"], folds, folds == 0, 0, 1, None)
    flipped = replace(lesson, Y=as_sets(Y ^ (folds == 0)[:, None]))
    before, after = (train_on_regions(each, "file").log_odds for each in (lesson, flipped))
    np.testing.assert_allclose(before[folds == 0], after[folds == 0], atol=1e-5)
    assert np.abs(before - after)[folds != 0].mean() > 0.05


def test_the_gradient_is_that_of_the_loss():
    random = np.random.default_rng(0)
    weights, truth = random.normal(size=(7, 2)), np.array([[1, 0], [0, np.nan], [1, 1]])
    scorer = RegionScorer("photo", np.zeros((2, 3)), np.ones((2, 3)), weights, np.zeros(2))
    inputs = scorer.inputs(random.normal(size=(3, 6, 4)))

    def loss(change):
        log_odds = replace(scorer, weights=weights + change.reshape(7, 2)).score(inputs)
        return np.nansum(np.logaddexp(0, log_odds) - truth * log_odds)

    slopes = [(loss(step) - loss(-step)) / 2e-6 for step in 1e-6 * np.eye(14)]
    np.testing.assert_allclose(scorer.gradient(inputs, truth).ravel(), slopes, atol=1e-6)


def test_one_odd_patch_is_a_region_of_its_own():
    patches = np.random.default_rng(0).normal([1, 0], 0.01, (10, 10, 2))
    patches[3, 4] = 0, 1
    whole, *regions = merge_patches(patches, None, 4).astype(float)
    np.testing.assert_allclose(whole, [0.99, 0.01, 1], atol=0.01)
    np.testing.assert_allclose(max(regions, key=lambda r: r[1]), [0, 1, 0.01], atol=1e-3)
    assert sum(region[2] for region in regions) == pytest.approx(1, abs=0.01)
    assert merge_patches(np.ones((10, 10, 2)), None, 4).shape == (5, 3)


def test_the_report_shows_the_photos_of_mistakes(cli, album, saved, tmp_path):
    shutil.copy(album / "photos/200.png", album / "<b>.png")
    rows = [*read(album / "test.csv"), {"file": "<b>.png", "labels": "violet"}]
    table, page = write(album / "mistaken.csv", rows), tmp_path / "page.html"
    assert cli("labels", "evaluate", saved, table, "--report", page).status == 0
    assert '<img src="data:image/jpeg;base64,' in page.read_text()
    assert "&lt;b&gt;.png" in page.read_text()


def test_rivals_get_pooled_features(album):
    data = read_dataset(album / "train.csv", backbone="pixels")
    PhotoBackbone.named("pixels").look_at(data.X.values["file"])
    model = train(pickle.loads(pickle.dumps(data)), "br")  # `compare` sends it to a worker.
    assert model.evaluate(read_dataset(album / "test.csv", like=data)).correct.mean() > 0.7


def test_wrong_paths_are_never_passed_over_in_silence(album, tmp_path):
    rows = [row | {"text": "a note"} for row in read(album / "train.csv")]
    moved = write(tmp_path / "moved.csv", rows)
    with pytest.warns(CalibrantWarning, match="'file' names photos, but there is no .*0.png"):
        assert read_dataset(moved).layout.features == ["text"]
    with pytest.raises(DataError, match="200 of 200 photos cannot be read"):
        train(read_dataset(moved, image="file", backbone="pixels"))
    with pytest.raises(SettingError, match="needs a column of photos"):
        read_dataset(moved, ignore="file", backbone="pixels")
    with pytest.raises(DataError, match="photos alone have no labels"):
        read_dataset(album / "photos/0.png")


def test_a_network_is_used_and_other_weights_are_noticed(cli, album, tmp_path):
    import transformers as hf

    def save(seed):
        hf.set_seed(seed)
        sizes = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8}
        config = hf.ViTConfig(num_hidden_layers=1, image_size=56, patch_size=28, **sizes)
        hf.ViTModel(config).save_pretrained(tmp_path / "network")
        hf.ViTImageProcessor().save_pretrained(tmp_path / "network")

    save(0)
    model, table = tmp_path / "tags.calibrant", album / "test.csv"
    options = "--image", "file", "--backbone", tmp_path / "network"
    assert "'file' as photos" in cli("labels", "train", table, "--out", model, *options).err
    assert cli("labels", "predict", model, table, "--out", tmp_path / "out.csv").status == 0
    save(1)
    run = cli("labels", "predict", model, table, "--out", tmp_path / "out.csv")
    assert run.status == 2
    assert "other weights" in run.err

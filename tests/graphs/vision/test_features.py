from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from calibrant.datasets import render_scenes
from calibrant.errors import DataError, SettingError
from calibrant.graphs.vision.features import FeatureSpec, load_backbone, open_features

PIXELS = FeatureSpec("pixels")


@pytest.fixture
def data(tmp_path):
    return render_scenes(tmp_path / "photos", 4)


def computed(data, spec, cache):
    calls = []
    open_features(data, spec, cache, lambda *counts: calls.append(counts))
    return len(calls)


def test_the_cache_resumes_and_notices_every_change(data, tmp_path):
    def interrupt(done, _):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        open_features(data, PIXELS, tmp_path, interrupt)
    assert computed(data, PIXELS, tmp_path) == 1
    before = open_features(data, PIXELS, tmp_path)

    entry = next(tmp_path.rglob("*.npy"))
    entry.write_bytes(entry.read_bytes()[:500])
    assert computed(data, PIXELS, tmp_path) == 1

    Image.new("RGB", (9, 9), "red").save(data.image_path(data[0]))
    after = open_features(data, PIXELS, tmp_path)
    assert after[0][..., 18].min() == 1
    assert after.key != before.key
    assert computed(data, replace(PIXELS, side=112), tmp_path) == 4


def test_bad_photos_are_named_before_any_work(data, tmp_path):
    data.image_path(data[3]).write_text("not a photo")
    with pytest.raises(DataError, match=r"scenes-0.jsonl: image scene-0-3.png: cannot read"):
        open_features(data, PIXELS, tmp_path)
    assert not list(tmp_path.rglob("*.npy"))


def test_other_weights_under_the_same_name_are_refused():
    with pytest.raises(SettingError, match="other weights"):
        load_backbone(replace(PIXELS, fingerprint="0123"))


def test_own_features(data, tmp_path):
    for index in range(4):
        np.save(tmp_path / f"scene-0-{index}.npy", np.full((2, 3, 5), index))
    maps = open_features(data, FeatureSpec("own"), tmp_path)
    assert (maps.channels, maps[2].dtype, maps[2].mean()) == (5, np.float16, 2)
    for array, message in [(np.ones((2, 3, 6)), "every map"), (np.full((2, 3, 5), np.nan), "NaN")]:
        np.save(tmp_path / "scene-0-0.npy", array)
        with pytest.raises(DataError, match=message):
            open_features(data, maps.spec, tmp_path)


@pytest.mark.parametrize("kind", ["vit", "resnet"])
def test_a_map_keeps_the_layout_of_the_photo(tmp_path, kind):
    import transformers as hf

    hf.set_seed(0)
    if kind == "vit":
        config = hf.ViTConfig(
            hidden_size=8, num_hidden_layers=0, num_attention_heads=1, image_size=32
        )
    else:
        config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], layer_type="basic")
    hf.AutoModel.from_config(config).save_pretrained(tmp_path)
    hf.ViTImageProcessor().save_pretrained(tmp_path)
    backbone, photo = load_backbone(FeatureSpec(str(tmp_path), 128)), Image.new("RGB", (300, 100))
    plain = backbone(photo)
    photo.paste("white", (270, 0, 300, 10))
    change = np.abs(backbone(photo) - plain).sum(axis=2, dtype=float)
    row, column = np.divide(np.unravel_index(change.argmax(), change.shape), change.shape)
    assert plain.shape[2] == 8
    assert row < 0.2 < 0.7 < column

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from calibrant.datasets import render_scenes
from calibrant.errors import DataError, SettingError
from calibrant.graphs.vision.features import FeatureSpec, open_features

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


def test_other_weights_under_the_same_name_are_refused(data, tmp_path):
    with pytest.raises(SettingError, match="other weights"):
        open_features(data, replace(PIXELS, fingerprint="0123"), tmp_path)


def test_own_features(data, tmp_path):
    for index in range(4):
        np.save(tmp_path / f"scene-0-{index}.npy", np.full((2, 3, 5), index))
    maps = open_features(data, FeatureSpec("own"), tmp_path)
    assert (maps.channels, maps[2].dtype, maps[2].mean()) == (5, np.float16, 2)
    for array, message in [(np.ones((2, 3, 6)), "every map"), (np.full((2, 3, 5), np.nan), "NaN")]:
        np.save(tmp_path / "scene-0-0.npy", array)
        with pytest.raises(DataError, match=message):
            open_features(data, maps.spec, tmp_path)

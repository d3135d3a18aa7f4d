import threading

import numpy as np
import pytest
import timm
import torch
import transformers as hf
from PIL import Image

from calibrant.errors import DataError, SettingError
from calibrant.pretrained.backbone import find_backbone
from calibrant.pretrained.batching import prefetched, run_on_photos
from calibrant.pretrained.detector import Detector
from calibrant.pretrained.devices import best_device
from calibrant.pretrained.networks.attention import use_patch_attention

VIT = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
RESNET = {"embedding_size": 8, "hidden_sizes": [8], "depths": [1], "layer_type": "basic"}


def save_backbone(kind, folder):
    hf.set_seed(0)
    if kind == "timm":
        network = timm.create_model("test_resnet")
        timm.models.save_for_hf(network, folder, safe_serialization=True)
        return str(folder)
    settings = RESNET if kind == "resnet" else VIT | {"image_size": 32}
    hf.AutoModel.from_config(hf.AutoConfig.for_model(kind, **settings)).save_pretrained(folder)
    hf.ViTImageProcessor().save_pretrained(folder)
    return str(folder)


def outputs(network, photos, cache=None):
    found = run_on_photos(network, photos, "row {}".format, cache)
    return [found[index] for index in range(len(photos))]


@pytest.fixture
def photos(tmp_path):
    """A plain photo, and the same with a mark at the top right."""
    photo = Image.new("RGB", (300, 100))
    photo.save(tmp_path / "plain.png")
    photo.paste("white", (270, 0, 300, 10))
    photo.save(tmp_path / "marked.png")
    return [tmp_path / "plain.png", tmp_path / "marked.png"]


@pytest.mark.parametrize("kind", ["vit", "vit_mae", "resnet", "timm"])
def test_a_map_keeps_the_layout_of_the_photo_in_any_batch(tmp_path, photos, kind):
    backbone = find_backbone(save_backbone(kind, tmp_path / "network"), 128)
    plain, marked = outputs(backbone, photos)
    change = np.abs(marked - plain).sum(axis=2, dtype=float)
    row, column = np.divide(np.unravel_index(change.argmax(), change.shape), change.shape)
    assert row < 0.2 < 0.7 < column
    assert plain.shape[:2] == {"resnet": (32, 32), "timm": (4, 4)}.get(kind, (8, 8))
    (alone,) = outputs(backbone, photos[1:], tmp_path / "other cache")
    assert np.abs(alone - marked).max() <= 0.01 * np.abs(marked).max()


def test_patch_attention_agrees_with_the_librarys_own():
    hf.set_seed(0)
    sizes = VIT | {"num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    network = hf.Dinov2Model(hf.Dinov2Config(**sizes, initializer_range=0.3)).eval()
    pixels = torch.randn(3, 3, 32, 32)
    expected = network(pixels).last_hidden_state
    use_patch_attention(network)
    assert network.config._attn_implementation == "calibrant_patches"
    assert torch.allclose(network(pixels).last_hidden_state, expected, atol=1e-4)


def test_a_fingerprint_covers_statistics_and_no_weights_drawn_by_chance(tmp_path):
    name = save_backbone("resnet", tmp_path / "resnet")
    before, network = find_backbone(name, 64).fingerprint, hf.AutoModel.from_pretrained(name)
    network.embedder.embedder.normalization.running_mean += 1
    network.save_pretrained(name)
    assert find_backbone(name, 64).fingerprint != before

    classifier = hf.ViTForImageClassification(hf.ViTConfig(**VIT))  # It has no pooler.
    found = set()
    for seed in (1, 2):
        classifier.save_pretrained(folder := tmp_path / f"vit{seed}")
        hf.ViTImageProcessor().save_pretrained(folder)
        hf.set_seed(seed)
        found.add(find_backbone(str(folder), 64).fingerprint)
    assert len(found) == 1


def test_a_detector_saved_in_half_precision(tmp_path, photos):
    hf.set_seed(0)
    config = hf.YolosConfig(**VIT, image_size=[32, 32], num_detection_tokens=3, num_labels=2)
    network, found = hf.YolosForObjectDetection(config).half(), []
    for dtype in (torch.float16, torch.float32):
        network.to(dtype).save_pretrained(folder := tmp_path / str(dtype))
        size = {"shortest_edge": 32, "longest_edge": 96}
        hf.YolosImageProcessor(size=size).save_pretrained(folder)
        detector = Detector(str(folder))
        found.append(
            (detector.fingerprint, outputs(detector, photos, folder / "cache")[1].tolist())
        )
    assert found[0] == found[1]
    assert np.shape(found[0][1]) == (3, 6)
    network.class_labels_classifier.layers[0].bias.data += 1
    network.save_pretrained(folder)
    assert Detector(str(folder)).fingerprint != found[0][0]


def test_a_photo_that_fails_in_a_thread_is_named(photos):
    photos[1].write_bytes(photos[1].read_bytes()[:60])
    with pytest.raises(DataError, match=r"row 1: cannot read the photo .*marked"):
        outputs(find_backbone("pixels", 56), photos)


def test_prefetching_works_ahead_but_not_far():
    started = [threading.Event() for _ in range(9)]
    results = prefetched(lambda item: started[item].set() or item, range(9), ahead=2)
    assert next(results) == 0
    assert started[2].wait(10)
    assert not started[3].is_set()
    assert list(results) == list(range(1, 9))


def test_the_choice_of_device(monkeypatch):
    monkeypatch.delenv("CALIBRANT_DEVICE", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert best_device().type == "mps"
    monkeypatch.setenv("CALIBRANT_DEVICE", "cpu")
    assert best_device().type == "cpu"
    monkeypatch.setenv("CALIBRANT_DEVICE", "cuda")
    with pytest.raises(SettingError, match="Choose from mps, cpu"):
        best_device()

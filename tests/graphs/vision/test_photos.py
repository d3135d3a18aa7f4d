import numpy as np
import pytest
from PIL import ExifTags, Image

from calibrant.errors import DataError
from calibrant.graphs.vision.photo_sets import check_frame, read_photos
from calibrant.pretrained.photos import check_photo, load_photo

GREYS = np.tile(np.linspace(0, 255, 64).astype(np.uint8), (32, 1))


def save_turned(path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(GREYS).rotate(90, expand=True).save(path, exif=exif, quality=95)


@pytest.mark.parametrize(
    "kind", ["L.png", "RGBA.png", "LA.png", "P.gif", "CMYK.jpg", "16.png", "exif.jpg"]
)
def test_every_kind_loads_as_upright_rgb(tmp_path, kind):
    path = tmp_path / kind
    if kind == "exif.jpg":
        save_turned(path)
    elif kind == "16.png":
        Image.fromarray(GREYS.astype(np.uint16) * 257).save(path)
    else:
        Image.fromarray(GREYS).convert(path.stem).save(path)
    assert check_photo(path) == (64, 32)
    assert np.abs(np.asarray(load_photo(path), int) - GREYS[..., None]).max() <= 3


def test_boxes_in_the_unturned_frame_are_refused(tmp_path):
    save_turned(tmp_path / "a.jpg")
    check_frame(tmp_path / "a.jpg", (64, 32))
    with pytest.raises(DataError, match="upright frame"):
        check_frame(tmp_path / "a.jpg", (32, 64))


def test_a_folder_skips_and_names_bad_photos(tmp_path):
    (tmp_path / "sub").mkdir()
    Image.effect_noise((200, 100), 50).save(tmp_path / "sub/good.JPG")
    content = (tmp_path / "sub/good.JPG").read_bytes()
    for name, part in {
        "cut.jpg": content[:3000],
        "empty.png": b"",
        "._x.jpg": b"",
        "a.txt": b"",
    }.items():
        (tmp_path / name).write_bytes(part)
    # A header alone, for 30,000 by 30,000 pixels.
    (tmp_path / "huge.gif").write_bytes(b"GIF89a0u0u\0\0\0,\0\0\0\0" + b"0u0u\0\2\0;")
    data, faults = read_photos(tmp_path)
    assert [(graph.image, graph.size) for graph in data] == [("sub/good.JPG", (200, 100))]
    for fault, words in zip(faults, ["cut.jpg", "empty.png", "million pixels"], strict=True):
        assert words in fault

"""Find photos, and open each as upright RGB."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from calibrant.errors import DataError
from calibrant.graphs.data.dataset import is_file

MAX_PIXELS = 120_000_000
SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif", ".heic")

# Named, since Pillow would hand some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF")
_QUARTER_TURNS = (5, 6, 7, 8)


def load_photo(path: Path, enough: int | None = None) -> Image.Image:
    """Return the photo in RGB, turned as its EXIF data says, with white behind any transparency.

    Given a side that is `enough`, a large JPEG is decoded smaller, which is far quicker.
    """
    with _opened(path) as photo:
        if enough:
            photo.draft(None, (enough, enough))
        photo.load()
        ImageOps.exif_transpose(photo, in_place=True)
        if photo.mode.startswith("I"):
            photo = Image.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
        if photo.has_transparency_data:
            white = Image.new("RGBA", photo.size, "white")
            photo = Image.alpha_composite(white, photo.convert("RGBA"))
        return photo if photo.mode == "RGB" else photo.convert("RGB")


def check_photo(path: Path) -> tuple[int, int]:
    """Read the whole photo, and return its upright width and height."""
    load_photo(path, enough=1)
    (width, height), turned = _stored_size(path)
    return (height, width) if turned else (width, height)


def check_frame(path: Path, size: tuple[int, int]) -> None:
    """Refuse a photo whose annotations lie on their side. A resized photo is fine."""
    (width, height), turned = _stored_size(path)
    if turned and width != height and size == (width, height):
        raise DataError(
            f"{path} is {height} by {width} once its EXIF data turns it upright, but the file says "
            f"{width} by {height}. Give its boxes in the upright frame, or remove the rotation."
        )


def _stored_size(path: Path) -> tuple[tuple[int, int], bool]:
    with _opened(path) as photo:
        return photo.size, photo.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = DataError(f"{path} has over {MAX_PIXELS // 10**6} million pixels. Scale it down.")
    if not is_file(path):
        raise DataError(
            f"there is no photo {path}. Check the path, or name its folder as --images."
        )
    Image.init()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's own, about odd metadata and large sizes.
            with Image.open(
                path, formats=[name for name in _FORMATS if name in Image.OPEN]
            ) as photo:
                if photo.width * photo.height > MAX_PIXELS:
                    raise too_large
                yield photo
    except DataError:
        raise
    except Image.DecompressionBombError as error:
        raise too_large from error
    except Exception as error:  # Decoders raise errors of many kinds.
        raise DataError(
            f"cannot read the photo {path} ({error}). Save it again as JPEG or PNG."
        ) from error

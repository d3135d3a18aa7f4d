"""Find photos, and open each as upright RGB."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from calibrant.errors import DataError

type PhotoSource = Path | bytes | Image.Image  # bytes are those of a file

MAX_PIXELS = 120_000_000
SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif", ".heic")

# Named, since Pillow would hand some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF")
_QUARTER_TURNS = (5, 6, 7, 8)


def find_photos(folder: Path, ignored: Path | None = None) -> list[Path]:
    """Return the photos in and below a folder, but not hidden ones or those below `ignored`."""
    skipped = ignored.resolve() if ignored else None
    if skipped and folder.resolve() not in skipped.parents:
        skipped = None
    photos = [
        photo
        for photo in sorted(folder.rglob("*"))
        if photo.suffix.lower() in SUFFIXES
        and not photo.is_dir()
        and not any(part.startswith(".") for part in photo.relative_to(folder).parts)
        and not (skipped and skipped in photo.resolve().parents)
    ]
    if not photos:
        raise DataError(f"{folder}: there is no photo in it. Give a folder of JPEG or PNG files.")
    return photos


def load_photo(source: PhotoSource, enough: int | None = None) -> Image.Image:
    """Return the photo in RGB, turned as its EXIF data says, with white behind any transparency.

    Given a side that is `enough`, a large JPEG is decoded smaller, which is far quicker.
    """
    with _opened(source) as photo:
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


def check_photo(source: PhotoSource) -> tuple[int, int]:
    """Read the whole photo, and return its upright width and height."""
    load_photo(source, enough=1)
    (width, height), turned = stored_size(source)
    return (height, width) if turned else (width, height)


def stored_size(source: PhotoSource) -> tuple[tuple[int, int], bool]:
    """Return the width and height in the file, and whether its EXIF data swaps them."""
    with _opened(source) as photo:
        return photo.size, photo.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS


@contextmanager
def quiet_pillow() -> Iterator[None]:
    """Hide Pillow's warnings about odd metadata and large sizes.

    Threads share the filters, so whoever starts threads that open photos must enter this first.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield


@contextmanager
def _opened(source: PhotoSource) -> Iterator[Image.Image]:
    """Yield an image that may be changed, so of a caller's own a copy."""
    in_memory = isinstance(source, bytes | Image.Image)
    name = "the photo" if in_memory else f"the photo {source!s}"
    too_large = DataError(f"{name} has over {MAX_PIXELS // 10**6} million pixels. Scale it down.")
    if isinstance(source, Path) and not source.is_file():
        raise DataError(
            f"there is no photo {source}. Check the path, or name its folder as --images."
        )
    Image.init()
    try:
        with quiet_pillow(), _open(source) as photo:
            if photo.width * photo.height > MAX_PIXELS:
                raise too_large
            yield photo
    except DataError:
        raise
    except Image.DecompressionBombError as error:
        raise too_large from error
    except Exception as error:  # Decoders raise errors of many kinds.
        raise DataError(f"cannot read {name} ({error}). Save it again as JPEG or PNG.") from error


def _open(source: PhotoSource) -> Image.Image:
    if isinstance(source, Image.Image):
        return source.copy()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=formats)

"""Photos that come in a request, and the copies that people are shown."""

import binascii
import io
from base64 import b64decode

from PIL import Image

from calibrant.errors import DataError
from calibrant.pretrained.photos import check_photo, load_photo, stored_size
from calibrant.review.records import TooLarge

MAX_PHOTOS = 32  # in a request
MAX_PHOTO_BYTES = 16 << 20
MAX_PHOTO_PIXELS = 50_000_000

_SIDE_SHOWN = 1280


def received_photo(cell: object) -> tuple[bytes, tuple[int, int]]:
    """Return the file and the upright size of an upload or of base64. It is never a path."""
    content = cell if isinstance(cell, bytes) else _decoded(cell)
    if len(content) > MAX_PHOTO_BYTES:
        raise TooLarge(f"its photo is over {MAX_PHOTO_BYTES >> 20} MB. Scale it down.")
    (width, height), _ = stored_size(content)
    if width * height > MAX_PHOTO_PIXELS:
        raise TooLarge(f"its photo has over {MAX_PHOTO_PIXELS:,} pixels. Scale it down.")
    return content, check_photo(content)


def check_photo_count(count: int) -> None:
    if count > MAX_PHOTOS:
        raise TooLarge(f"The request has {count:,} photos. Send at most {MAX_PHOTOS} at a time.")


def blank_photo() -> bytes:
    """Something for a model to warm up on."""
    return as_jpeg(Image.linear_gradient("L").convert("RGB"))


def shown_photo(content: bytes) -> Image.Image:
    photo = load_photo(content, _SIDE_SHOWN)
    photo.thumbnail((_SIDE_SHOWN, _SIDE_SHOWN))
    return photo


def as_jpeg(photo: Image.Image) -> bytes:
    photo.save(buffer := io.BytesIO(), "JPEG", quality=88)
    return buffer.getvalue()


def _decoded(cell: object) -> bytes:
    text = cell if isinstance(cell, str) else "?"
    text = text.partition(",")[2] if text.startswith("data:") else text
    try:
        return b64decode("".join(text.split()), validate=True)
    except binascii.Error, ValueError:
        raise DataError(
            f"{cell!r:.60} is not a photo. The server opens no path or address: send the photo "
            "itself, as an upload or in base64."
        ) from None

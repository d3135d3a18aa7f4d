"""The lists that requests hold, as JSON or as uploads, and how `/openapi.json` describes them."""

from typing import Any

from pydantic_core import from_json
from starlette.datastructures import UploadFile
from starlette.requests import Request

from calibrant.errors import DataError
from calibrant.review.photos import MAX_PHOTOS
from calibrant.review.records import Record, TooLarge
from calibrant.serve.guard import MAX_BODY_BYTES

MAX_ROWS = 10_000

_ID = {"type": ["string", "integer"]}
ROW: Record = {
    "type": "object",
    "description": "The model's columns, as in a JSON Lines file. For a scene graph: `photo` in "
    "base64, or `width`, `height` and `objects`, or both.",
    "properties": {"id": _ID},
    "examples": [{"id": "7", "text": "The invoice came twice."}],
}
VERDICT: Record = {
    "type": "object",
    "required": ["id"],
    "properties": {
        "id": _ID,
        "labels": {"type": "array", "items": {"type": "string"}},
        "right": {
            "type": "array",
            "items": {"type": "boolean"},
            "description": "For a scene graph: one for each of the item's relations, in order.",
        },
    },
}
_UPLOADS = {
    "type": "object",
    "description": "Each file is one row's photo, and its field is named like its column.",
    "properties": {"rows": {"type": "string", "description": "The rest of each row, as JSON."}},
    "additionalProperties": {"type": "string", "format": "binary"},
}


def described(item: Record, uploads: bool = False) -> Record:
    listed = {"type": "array", "items": item, "maxItems": MAX_ROWS}
    content: Record = {"application/json": {"schema": listed}}
    if uploads:
        content["multipart/form-data"] = {"schema": _UPLOADS}
    return {"requestBody": {"required": True, "content": content}}


async def read_list(request: Request) -> list[Any]:
    return _parsed(await request.body())


async def read_rows(request: Request) -> list[Any]:
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        return await read_list(request)
    limits = {"max_files": MAX_PHOTOS, "max_fields": 1, "max_part_size": MAX_BODY_BYTES}
    async with request.form(**limits) as form:
        texts = [value for _, value in form.multi_items() if isinstance(value, str)]
        files = {
            name: [file for file in form.getlist(name) if isinstance(file, UploadFile)]
            for name in form
        }
        count = max(map(len, files.values()), default=0)
        rows = _parsed(texts[0]) if texts else [{} for _ in range(count)]
        for name, uploads in files.items():
            if uploads and len(uploads) != len(rows):
                raise DataError(
                    f"The request has {len(rows):,} rows, but {len(uploads)} files as {name!r:.60}."
                    " Upload one for each row, in the rows' order."
                )
            for row, upload in zip(rows, uploads, strict=False):
                if isinstance(row, dict):
                    row[name] = await upload.read()
        return rows


def _parsed(text: str | bytes) -> list[Any]:
    try:
        found = from_json(text.removeprefix(b"\xef\xbb\xbf") if isinstance(text, bytes) else text)
    except ValueError as error:
        raise DataError(f"The request is not valid JSON in UTF-8: {error}.") from None
    if not isinstance(found, list):
        raise DataError('The request must be a list, even of one: [{"id": "7", ...}].')
    if len(found) > MAX_ROWS:
        raise TooLarge(f"The request lists {len(found):,}. Send at most {MAX_ROWS:,} at a time.")
    return found

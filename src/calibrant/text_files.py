"""Read users' files as text: in UTF-8, UTF-16 or cp1252, or in the encoding that they name."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, filterfalse, islice
from typing import IO

import chardet

from calibrant.errors import DataError, SettingError
from calibrant.files import StrPath, open_bytes

MAX_LINE_CHARACTERS = 50_000_000

_PIECE_BYTES, _SAMPLE_PIECES = 64, 1 << 14
_BLOCK_CHARACTERS = 1 << 14
# Those of the web, and the one in which Excel saves a CSV "for Macintosh".
_ENCODINGS = (
    "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp874 cp932 cp949 gb18030 big5 euc-jp "
    "koi8-r cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 mac-roman"
)
_UTF8_LETTERS = re.compile(
    rb"[\xc2-\xc5][\x80-\xbf]|\xe2\x80|\xf0\x9f|(?:[\xce-\xe9][\x80-\xbf]+){3}"
)


@contextmanager
def open_text(
    path: StrPath, encoding: str | None = None, newline: str | None = None, *, option: bool = True
) -> Iterator[IO[str]]:
    """Open a text file in UTF-8, UTF-16 or cp1252, or else in the given encoding.

    `option` says whether users have an `--encoding` that an error can point to.
    """
    encoding = encoding or _encoding_of(path, option)
    with open_bytes(path) as file:
        try:
            text = io.TextIOWrapper(file, encoding, newline=newline)
        except LookupError as error:
            raise SettingError(f"Unknown encoding: {encoding!r}. Try utf-8 or cp1252.") from error
        try:
            yield text
        except UnicodeError as error:
            raise _undecodable(path, f"it is not all in {encoding}", option) from error


def read_lines(
    path: StrPath, encoding: str | None = None, newline: str | None = None, *, option: bool = True
) -> Iterator[str]:
    """Yield a text file's lines, and refuse one so long that it could fill the memory."""

    def blocks() -> Iterator[list[str]]:
        count = 0
        with open_text(path, encoding, newline, option=option) as file:
            while start := file.read(_BLOCK_CHARACTERS):
                if len(rest := file.readline(MAX_LINE_CHARACTERS)) == MAX_LINE_CHARACTERS:
                    number = count + len(io.StringIO(f"{start}.", newline).readlines())
                    raise DataError(
                        f"{path}, line {number}: it has over {MAX_LINE_CHARACTERS:,} characters. "
                        "Put one record on each line."
                    )
                yield (lines := io.StringIO(start + rest, newline).readlines())
                count += len(lines)

    return chain.from_iterable(blocks())


def _encoding_of(path: StrPath, option: bool) -> str:
    sample = b"".join(islice(_beyond_ascii(path), _SAMPLE_PIECES))
    found = chardet.detect(sample, include_encodings=_ENCODINGS.split(), compat_names=False)
    name, kind = found["encoding"] or "", found["mime_type"]
    if name.startswith("utf"):
        return "utf-8-sig" if name == "utf-8" else name
    western = name and sample.decode(name, "replace") == sample.decode("cp1252", "replace")
    if western and not _UTF8_LETTERS.search(sample):
        return "cp1252"
    if not name and kind != "application/octet-stream":
        raise DataError(
            f"{path}: this is not text, but {kind}. If it is an archive, unpack it and give the "
            "file inside. Otherwise give it the name ending of its format, or export it as text."
        )
    problem = "its encoding is unclear, or differs between rows"
    raise _undecodable(path, problem, option, "" if western else name)


def _beyond_ascii(path: StrPath) -> Iterator[bytes]:
    """Yield a file less its stretches of ASCII, which would pass any encoding off as English."""
    with open_bytes(path) as file:
        rest = b""
        while len(rest) < MAX_LINE_CHARACTERS and (block := file.read(_BLOCK_CHARACTERS)):
            block += (rest := file.readline(MAX_LINE_CHARACTERS))
            pieces = (block[at : at + _PIECE_BYTES] for at in range(0, len(block), _PIECE_BYTES))
            if b"\0" in block:  # In UTF-16, they are what tells.
                yield from pieces
            elif not block.isascii():
                yield from filterfalse(bytes.isascii, pieces)


def _undecodable(path: StrPath, problem: str, option: bool, guess: str = "") -> DataError:
    perhaps = f"perhaps --encoding {guess}, or " if guess else ""
    named = f", or name its encoding: {perhaps}--encoding cp1252 for Excel's usual"
    return DataError(f"{path}: {problem}. Save all of it as UTF-8{named * option}.")

"""Open users' files, plain or compressed, and write ours whole or not at all."""

import bz2
import gzip
import io
import lzma
import os
import secrets
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

import charset_normalizer

from calibrant.errors import DataError, OutputError, SettingError

StrPath: TypeAlias = str | os.PathLike[str]

MAX_LINE_CHARACTERS = 50_000_000

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_CODECS = {"utf_16": "utf_16", "utf_8": "utf_8_sig", "cp1252": "cp1252"}
_SAMPLE_BYTES = 1 << 22


def plain_name(path: StrPath) -> Path:
    """Return the path without its compression suffix: `a.csv.gz` gives `a.csv`."""
    path = Path(path)
    return path.with_suffix("") if path.suffix.lower() in _OPENERS else path


@contextmanager
def open_bytes(path: StrPath) -> Iterator[IO[bytes]]:
    """Open a file for reading, unpacked. A missing, empty or cut-off file raises `DataError`."""
    try:
        with _OPENERS.get(Path(path).suffix.lower(), open)(path, "rb") as file:
            if not file.peek(1):
                raise DataError(f"{path}: the file is empty. Check that it was saved in full.")
            yield file
    except FileNotFoundError as error:
        raise DataError(f"{path}: there is no such file. Check the path.") from error
    except (EOFError, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"{path}: the file is cut short or damaged. Copy it again.") from error
    except OSError as error:
        raise DataError(f"{path}: cannot read it: {error.strerror or error}.") from error


@contextmanager
def open_text(
    path: StrPath, encoding: str | None = None, newline: str | None = None
) -> Iterator[IO[str]]:
    """Open a text file in UTF-8, UTF-16 or cp1252, or else in the given encoding."""
    encoding = encoding or _encoding_of(path)
    with open_bytes(path) as file:
        try:
            text = io.TextIOWrapper(file, encoding, newline=newline)
        except LookupError as error:
            raise SettingError(f"Unknown encoding: {encoding!r}. Try utf-8 or cp1252.") from error
        try:
            yield text
        except UnicodeError as error:
            raise _not_text(path) from error


def read_lines(
    path: StrPath, encoding: str | None = None, newline: str | None = None
) -> Iterator[str]:
    """Yield a text file's lines, and refuse one so long that it could fill the memory."""
    with open_text(path, encoding, newline) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
            if len(line) == MAX_LINE_CHARACTERS:
                raise DataError(
                    f"{path}, line {number}: it has over {MAX_LINE_CHARACTERS:,} characters. "
                    "Put one record on each line."
                )
            yield line


def _encoding_of(path: StrPath) -> str:
    with open_bytes(path) as file:
        sample = file.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES:
        sample = sample[: sample.rfind(b"\n")]  # Never end inside a character.
    matches = charset_normalizer.from_bytes(sample, cp_isolation=list(_CODECS), threshold=100)
    # Nearly any bytes are valid cp1252, so it comes last however well it seems to read.
    for name, codec in _CODECS.items():
        if any(name in match.could_be_from_charset for match in matches):
            return codec
    raise _not_text(path)


def _not_text(path: StrPath) -> DataError:
    return DataError(
        f"{path}: cannot read it as text. Check that this is the right file; "
        "if so, save it as UTF-8, or give --encoding where the command has it."
    )


def check_output(path: StrPath, inputs: Iterable[StrPath | None] = ()) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is an input."""
    path = Path(path)
    if path.is_dir():
        raise OutputError(f"{path}: this is a folder. Name a file to write.")
    if not path.parent.is_dir():
        raise OutputError(f"{path}: there is no folder {path.parent}. Create it first.")
    if not os.access(path.parent, os.W_OK):
        raise OutputError(f"{path}: cannot write in {path.parent}. Choose another folder.")
    if path.exists() and any(s and Path(s).exists() and path.samefile(s) for s in inputs):
        raise OutputError(f"{path}: this is one of the inputs. Choose another name to write to.")


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path to write, which takes the place of `path` only if all goes well."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise OutputError(f"{path}: this is not a regular file. Name a file to write.")
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OutputError(f"{path}: cannot write it: {error.strerror or error}.") from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def write_text(path: StrPath) -> Iterator[IO[str]]:
    """Write UTF-8 text through `replacing`, compressed if the name says so."""
    opener = _OPENERS.get(Path(path).suffix.lower(), open)
    with replacing(path) as partial, opener(partial, "wt", encoding="utf-8", newline="") as file:
        yield file

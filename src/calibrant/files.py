"""Open users' files, plain or compressed, and write ours whole or not at all."""

import bz2
import gc
import gzip
import io
import lzma
import os
import re
import secrets
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import IO, Any, TypeAlias

import chardet

from calibrant.errors import DataError, OutputError, SettingError

StrPath: TypeAlias = str | os.PathLike[str]

MAX_LINE_CHARACTERS = 50_000_000

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_OPENERS[".gzip"] = gzip.open
_PACKED = re.compile(rb"(?P<gz>\x1f\x8b)|(?P<bz2>BZh\d1AY)|(?P<xz>\xfd7zXZ)")
_BLOCK_BYTES = 1 << 20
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
# How each kind of file that we write begins.
_BEGINNINGS = {
    "model": re.compile(rb"PK.{28}arrays\.safetensors", re.DOTALL),
    "report": re.compile(rb"\s*<(!doctype )?html", re.IGNORECASE),
    "list of doubtful rows": re.compile(rb".*likelier_labels"),
    "table of labels": re.compile(rb".*precision"),
    "table of predictions": re.compile(rb".*confidence"),
    "file of predicted scene graphs": re.compile(
        rb'(?s:\x89HDF.*calibrant_predictions)|\{.*("calibrant_format"|"object": \d+, "score")'
    ),
    "converted list of scene graphs": re.compile(
        rb'\{(?!.*("calibrant_format"|"object": \d+, "score"))'
        rb'("image": .*)?"width": \d+, "height": \d+, "objects"'
    ),
    "table of predicates": re.compile(rb'(\{")?predicate\W.*R@100'),
    "table of a comparison": re.compile(
        rb'% A comparison by Calibrant|method[,\t](.*[,\t])?error\r|\{"method":.*"error":'
    ),
    "converted COCO file": re.compile(rb'\{"info": \{\}, "images"'),
    "COCO file of predictions": re.compile(rb'\{"info": \{"calibrant_predictions"'),
    "converted PSG file": re.compile(rb'\{"thing_classes": \[.*?\], "stuff_classes": \[\]'),
    "submission to SGBench": re.compile(rb'\{"version": 1, "images"'),
}


def plain_name(path: StrPath) -> Path:
    """Return the path without its compression suffix: `a.csv.gz` gives `a.csv`."""
    path = Path(path)
    return path.with_suffix("") if path.suffix.lower() in _OPENERS else path


def is_file(path: Path | None) -> bool:
    """Unlike `Path.is_file`, this takes any name that a data file may hold, however long."""
    return path is not None and os.path.isfile(path)  # noqa: PTH113


def files_beside(path: Path, pattern: str) -> list[Path]:
    """Return the matches in order, without the `._` files that macOS leaves on other disks."""
    return sorted(file for file in path.parent.glob(pattern) if not file.name.startswith("._"))


@contextmanager
def reading_whole() -> Iterator[None]:
    """Pause the garbage collector, which would search the growing heap of rows again and again."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextmanager
def open_bytes(path: StrPath) -> Iterator[IO[bytes]]:
    """Open a file for reading, unpacked. A missing, empty or cut-off file raises `DataError`."""
    try:
        if Path(path).is_fifo() or Path(path).is_char_device():
            raise DataError(
                f"{path}: this is a pipe or a device, which cannot be read twice. "
                "Save its content to a file, and give that."
            )
        if Path(path).is_dir():
            raise DataError(f"{path}: this is a folder. Name the file in it that has the data.")
        with Path(path).open("rb") as raw:
            # Names mislead: a .parquet.gz is often packed only inside, and browsers unpack a .gz.
            packed = _PACKED.match(raw.peek())
            with _OPENERS[f".{packed.lastgroup}"](raw) if packed else raw as file:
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


def check_output(
    path: StrPath, inputs: Iterable[StrPath | None] = (), kind: str | None = None
) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is an input.

    With `kind` (a key of `_BEGINNINGS`), only such a file may be replaced.
    """
    path = Path(path)
    with _writing(path):
        if path.is_dir():
            raise OutputError(f"{path}: this is a folder. Name a file to write.")
        if not path.parent.is_dir():
            raise OutputError(f"{path}: there is no folder {path.parent}. Create it first.")
        if not os.access(path.parent, os.W_OK):
            raise OutputError(f"{path}: cannot write in {path.parent}. Choose another folder.")
        if not path.exists():
            return
        if any(source and Path(source).exists() and path.samefile(source) for source in inputs):
            raise OutputError(
                f"{path}: this is one of the inputs. Choose another name to write to."
            )
        if not os.access(path, os.W_OK):
            raise OutputError(f"{path}: this file is read-only. Choose another name to write to.")
        if kind and path.is_file() and path.stat().st_size and not _is_a(kind, path):
            raise OutputError(
                f"{path}: this file exists and is not a {kind}, so it is kept. "
                "Choose another name, or delete it first."
            )


def make_folder(folder: StrPath) -> Path:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(
            f"{folder}: cannot make this folder: {error.strerror}. Name another."
        ) from error
    return Path(folder)


def _is_a(kind: str, path: Path) -> bool:
    with suppress(DataError), open_bytes(path) as file:
        return bool(_BEGINNINGS[kind].match(file.read(_BLOCK_BYTES)))
    return False


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path to write, which takes the place of `path` only if all goes well.

    The new file has the permissions of the one that it replaces.
    """
    with _writing(path):
        target = Path(path).resolve()
        before = target.stat() if target.exists() else None
        if before and not stat.S_ISREG(before.st_mode):
            raise OutputError(f"{path}: this is not a regular file. Name a file to write.")
        partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
        try:
            if before:
                partial.touch(0o600)
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            if before:
                with suppress(OSError, AttributeError):  # Not ours to give, or not on Windows.
                    os.chown(partial, -1, before.st_gid)
                partial.chmod(stat.S_IMODE(before.st_mode))
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def _writing(path: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path}: cannot write it: {error.strerror or error}.") from error


@contextmanager
def write_text(path: StrPath) -> Iterator[IO[str]]:
    """Write UTF-8 text through `replacing`, compressed if the name says so."""
    opener = _OPENERS.get(Path(path).suffix.lower(), open)
    with replacing(path) as partial, opener(partial, "wt", encoding="utf-8", newline="") as file:
        yield file

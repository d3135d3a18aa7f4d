"""Public data sets, fetched from fixed commits and checked against `downloads.sha256`."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from calibrant.errors import DataError, OutputError, choose
from calibrant.files import StrPath, replacing

_GITHUB = "https://raw.githubusercontent.com"
_MULAN = f"{_GITHUB}/tsoumakas/mulan/43f6389095ad71984264db4387a8074b22bc7d4a/data/multi-label"
_VRD = f"{_GITHUB}/StanfordVL/ReferringRelationships/c479ec870763afb879cd98fb98da85e97e9b7a4d/data"


class Source(NamedTuple):
    address: str
    credit: str


SOURCES = {
    "bibtex": Source(f"{_MULAN}/bibtex", "Katakis, Tsoumakas and Vlahavas, 2008"),
    "delicious": Source(f"{_MULAN}/delicious", "Tsoumakas, Katakis and Vlahavas, 2008"),
    "emotions": Source(f"{_MULAN}/emotions", "ISMIR 2008, paper 275"),
    "enron": Source(f"{_MULAN}/enron", "Read, Pfahringer and Holmes, 2008"),
    "medical": Source(f"{_MULAN}/medical", "Pestian and others, 2007"),
    "yeast": Source(f"{_MULAN}/yeast", "Elisseeff and Weston, 2001"),
    "vrd": Source(f"{_VRD}/VRD", "Lu, Krishna, Bernstein and Fei-Fei, 2016"),
}


def checksums(name: str) -> dict[str, str]:
    """Return the SHA-256 of each of a data set's files."""
    lines = (files("calibrant.datasets") / "downloads.sha256").read_text().splitlines()
    entries = (line.split() for line in lines)
    return {Path(path).name: digest for digest, path in entries if path.startswith(f"{name}/")}


def download(
    name: str,
    folder: StrPath,
    mirror: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Path]:
    """Fetch the files that `folder` lacks, and return them all. `mirror` serves `NAME/FILE`."""
    import pooch

    source, folder = choose(SOURCES, name, "data set"), Path(folder)
    address = f"{mirror.rstrip('/')}/{name}" if mirror else source.address
    wanted = {folder / file: digest for file, digest in checksums(name).items()}
    for path, digest in wanted.items():
        if path.exists() and not (path.is_file() and pooch.file_hash(path) == digest):
            raise OutputError(
                f"{path} is there already, and is not the published file. Move it away, "
                "or name another folder with --out."
            )
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"{folder}: cannot make this folder: {error.strerror}.") from error
    for done, (path, digest) in enumerate(wanted.items(), 1):
        if not path.exists():
            _fetch(f"{address}/{path.name}", path, digest)
        if progress:
            progress(done, len(wanted))
    return list(wanted)


def _fetch(url: str, path: Path, digest: str) -> None:
    import pooch

    with replacing(path) as partial:
        with partial.open("wb") as file:
            try:
                pooch.HTTPDownloader(timeout=30, chunk_size=1 << 16)(url, file, None)
            except OSError as error:
                raise DataError(
                    f"Cannot download {url} ({error}). Check the connection and run this again; "
                    "finished files are kept."
                ) from error
        if pooch.file_hash(partial) != digest:
            raise DataError(f"{url} has the wrong checksum, so it was not kept. Try again later.")

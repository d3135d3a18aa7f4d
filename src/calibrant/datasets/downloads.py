"""Public data sets, fetched from fixed commits and checked against `downloads.sha256`."""

from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from calibrant.errors import DataError, OutputError, choose
from calibrant.files import StrPath, make_folder, replacing
from calibrant.progress import Progress

_GITHUB = "https://raw.githubusercontent.com"
_MULAN = f"{_GITHUB}/tsoumakas/mulan/43f6389095ad71984264db4387a8074b22bc7d4a/data/multi-label"
_K_VRD = f"{_GITHUB}/laigroup/K-VRD/9b4587a3404fe4edf98674fc99927a198ecff98f/data"
_VRD = f"{_GITHUB}/StanfordVL/ReferringRelationships/c479ec870763afb879cd98fb98da85e97e9b7a4d/data"


class PublicSet(NamedTuple):
    address: str
    credit: str


SOURCES = {
    "bibtex": PublicSet(f"{_MULAN}/bibtex", "Katakis, Tsoumakas and Vlahavas, 2008"),
    "delicious": PublicSet(f"{_MULAN}/delicious", "Tsoumakas, Katakis and Vlahavas, 2008"),
    "emotions": PublicSet(f"{_MULAN}/emotions", "ISMIR 2008, paper 275"),
    "enron": PublicSet(f"{_MULAN}/enron", "Read, Pfahringer and Holmes, 2008"),
    "medical": PublicSet(f"{_MULAN}/medical", "Pestian and others, 2007"),
    "yeast": PublicSet(f"{_MULAN}/yeast", "Elisseeff and Weston, 2001"),
    "vrd": PublicSet(f"{_VRD}/VRD", "Lu, Krishna, Bernstein and Fei-Fei, 2016"),
    "vrd-photos": PublicSet(f"{_K_VRD}/sg_test_images", "Lu, Krishna, Bernstein and Fei-Fei, 2016"),
}
_AT_ONCE = 8  # downloads


def checksums(name: str) -> dict[str, str]:
    """Return the SHA-256 of each of a data set's files."""
    lines = (files("calibrant.datasets") / "downloads.sha256").read_text().splitlines()
    entries = (line.split() for line in lines)
    return {Path(path).name: digest for digest, path in entries if path.startswith(f"{name}/")}


def download(
    name: str,
    folder: StrPath,
    mirror: str | None = None,
    progress: Progress | None = None,
) -> list[Path]:
    """Fetch what `folder` lacks, and return the files to use. `mirror` serves `NAME/FILE`."""
    folder = Path(folder)
    if name != "vrd-photos":
        return _fetch_all(name, folder, mirror, progress)
    from calibrant.datasets.vrd_photos import arrange

    _fetch_all("vrd", folder / "original", mirror, None)
    photos = _fetch_all(name, folder / "images", mirror, progress)
    return arrange(folder, folder / "original", photos)


def _fetch_all(
    name: str, folder: Path, mirror: str | None, progress: Progress | None
) -> list[Path]:
    import pooch

    source = choose(SOURCES, name, "data set")
    address = f"{mirror.rstrip('/')}/{name}" if mirror else source.address
    wanted = {folder / file: digest for file, digest in checksums(name).items()}
    for path, digest in wanted.items():
        if path.exists() and not (path.is_file() and pooch.file_hash(path) == digest):
            raise OutputError(
                f"{path} is there already, and is not the published file. Move it away, "
                "or name another folder with --out."
            )
    make_folder(folder)
    missing = [path for path in wanted if not path.exists()]
    with ThreadPoolExecutor(_AT_ONCE) as pool:  # An error cancels those that have not begun.
        fetched = pool.map(lambda p: _fetch(f"{address}/{p.name}", p, wanted[p]), missing)
        for done, _ in enumerate(fetched, 1):
            if progress:
                progress(done, len(missing))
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

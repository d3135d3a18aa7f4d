"""Find a network's files, by a Hugging Face name or a folder, and remember what they held."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from calibrant.errors import CalibrantError, OutputError, SettingError, needs_extra
from calibrant.files import write_text
from calibrant.pretrained.cache import default_cache

_FINGERPRINT_RULES = 1  # Raise it when a fingerprint is worked out in another way.


class Role(NamedTuple):
    """What a network is used as, for messages."""

    title: str
    example: str
    extra: str

    @contextmanager
    def loading(self, name: str) -> Iterator[None]:
        """Turn a failure to load into advice."""
        try:
            with needs_extra(self.extra):
                yield
        except CalibrantError:
            raise
        except Exception as error:  # The libraries raise errors of many kinds for a wrong file.
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise SettingError(
                f"Cannot load the {self.title} {name!r}: {reason}. Give a name such as "
                f"{self.example}, or a folder that holds such a model. The first use of a name "
                "needs the network."
            ) from error

    def check(self, name: str, trained_with: str | None, current: str) -> None:
        """Refuse weights that a model was not trained with."""
        # Format 1 stored only the first part of a backbone's fingerprint.
        if not current.startswith(trained_with or ""):
            raise SettingError(
                f"The {self.title} {name} has other weights than the model was trained with, so "
                "its confidences and any promise would not hold. Restore those weights, or train "
                "again."
            )


@dataclass(frozen=True)
class Source:
    """A network's files as they are now. After any change to them, `find` gives another."""

    name: str
    folder: Path
    revision: str | None  # the commit, if the files come from the hub
    stamp: str
    complete: bool = False  # whether nothing is left to download

    @classmethod
    def find(cls, name: str) -> Source:
        """What has been downloaded is used as it is, so a change on the hub moves no result."""
        if Path(name).is_dir():
            folder, revision = Path(name).resolve(), None
        elif Path(name).is_absolute() or name.startswith(".") or name.count("/") > 1:
            raise FileNotFoundError("there is no such folder")
        else:
            from huggingface_hub import hf_hub_download, try_to_load_from_cache

            config = try_to_load_from_cache(name, "config.json")
            config = config if isinstance(config, str) else hf_hub_download(name, "config.json")
            folder = Path(config).parent
            revision = folder.name
        return cls(name, folder, revision, _stamp(folder))

    def file(self, name: str) -> Path | None:
        """Return one of the files, downloaded if need be, or `None` if there is no such file."""
        path = self.folder / name
        if self.revision and not path.exists():
            self._download(name)
        return path if path.is_file() else None

    def settings(self, name: str) -> Any:
        """Return what a JSON file holds, which is nothing if it is absent."""
        return json.loads(path.read_bytes()) if (path := self.file(name)) else {}

    def remembered(self, question: object, answer: Callable[[], Any]) -> Any:
        """Return `answer()`, which is plain data. While the files stay, it is worked out once."""
        note = _note(_FINGERPRINT_RULES, self.stamp, question)
        with suppress(OSError, ValueError):
            return json.loads(note.read_bytes())
        _keep(note, found := answer())
        return found

    @contextmanager
    def completed(self, use: str) -> Iterator[Source]:
        """Yield the source to load from. Once that has worked, this `use` needs no network.

        Behind a mirror, transformers would ask for each optional file again at every load.
        """
        note, complete = _note(self.folder, use), False
        with suppress(OSError, ValueError):
            complete = all((self.folder / name).exists() for name in json.loads(note.read_bytes()))
        yield replace(self, complete=complete)
        if self.revision and not complete:
            _keep(note, [path.name for path in self.folder.iterdir()])

    def _download(self, name: str) -> None:
        from huggingface_hub import constants, errors, hf_hub_download, try_to_load_from_cache

        if try_to_load_from_cache(self.name, name, revision=self.revision) is not None:
            return  # It is known to be absent.
        try:
            hf_hub_download(self.name, name, revision=self.revision)
        except errors.LocalEntryNotFoundError as error:
            # A failed connection must not pass for a missing file. Mirrors answer with a bare 404.
            answer = getattr(error.__cause__, "response", None)
            if not constants.HF_HUB_OFFLINE and getattr(answer, "status_code", None) != 404:
                raise
        except errors.EntryNotFoundError:
            pass


def _note(*key: object) -> Path:
    name = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    return default_cache() / "networks" / f"{name}.json"


def _keep(note: Path, value: object) -> None:
    with suppress(OSError, OutputError):
        default_cache().mkdir(0o700, parents=True, exist_ok=True)
        note.parent.mkdir(exist_ok=True)
        with write_text(note) as file:
            json.dump(value, file)


def _stamp(folder: Path) -> str:
    """Return a digest that changes when a file is written or replaced, without reading any."""
    parts: list[object] = [folder]
    for path in sorted([*folder.glob("*"), *folder.glob("[0-9]*/*")]):
        if path.is_file():
            facts = path.stat()
            parts.append((path, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns))
    return hashlib.sha256(repr(parts).encode()).hexdigest()

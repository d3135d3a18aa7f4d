"""Which attributes of an ARFF file are labels: Mulan's XML says, or else MEKA's `-C`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from calibrant.errors import DataError
from calibrant.files import files_beside, open_bytes, plain_name
from calibrant.labels.formats.request import DatasetRequest
from calibrant.labels.formats.selection import select_columns
from calibrant.tables.cells import clean_name

_MEKA_COUNT = re.compile(r"(?<![\w-])-[Cc]\s*(-?\d{1,9})")
_SPLIT_SUFFIX = re.compile(r"[-_. ]?(train|test|val|valid|validation|dev)\w*$", re.IGNORECASE)


def find_labels(request: DatasetRequest, relation: str, attributes: Sequence[str]) -> list[str]:
    """Return the labels' names, in the file's order."""
    path = plain_name(request.path)
    if request.labels and not request.labels.lower().endswith(".xml"):
        return select_columns(request.labels, attributes, request.path)
    stems = (path.stem, _SPLIT_SUFFIX.sub("", path.stem))
    named = [Path(request.labels)] if request.labels else []
    named += [xml for stem in stems if (xml := path.with_name(f"{stem}.xml")).is_file()]
    if named:
        names = _listed(named[0])
        if absent := sorted(names.difference(attributes)):
            raise DataError(
                f"{request.path}: {named[0]} lists the label {absent[0]!r}, which is no attribute "
                "here. Name the right XML file with --labels."
            )
    else:
        names = _beside(path, attributes) or _counted(request, relation, attributes)
    names = names or set(request.known_labels).intersection(attributes)
    if not names:
        raise DataError(
            f"{request.path}: nothing says which attributes are labels. Put Mulan's XML file "
            "beside it, add MEKA's `-C n` to the @relation line, or name them with --labels."
        )
    return [name for name in attributes if name in names]


def _listed(xml: Path) -> set[str]:
    try:
        with open_bytes(xml) as file:
            labels = ElementTree.parse(file).iterfind(".//{*}label")
    except (ElementTree.ParseError, LookupError) as error:
        raise DataError(f"{xml}: this is not valid XML ({error}). Copy it again.") from error
    return {clean_name(label.get("name", "")) for label in labels}


def _beside(path: Path, attributes: Sequence[str]) -> set[str]:
    """Return the labels of the XML file, of any name, that fits these attributes."""
    fitting = {}
    for xml in files_beside(path, "*.xml"):
        with suppress(DataError):
            if (names := _listed(xml)) and names.issubset(attributes):
                fitting[frozenset(names)] = xml.name
    if len(fitting) > 1:
        raise DataError(
            f"{path}: {' and '.join(fitting.values())} both fit. Pick one with --labels."
        )
    return set(next(iter(fitting), ()))


def _counted(request: DatasetRequest, relation: str, attributes: Sequence[str]) -> set[str]:
    match = _MEKA_COUNT.search(relation)
    count = int(match[1]) if match else 0
    if abs(count) >= len(attributes):
        raise DataError(
            f"{request.path}: @relation says -C {count}, but there are only {len(attributes)} "
            "attributes. Correct the count."
        )
    return set(attributes[count:] if count < 0 else attributes[:count])

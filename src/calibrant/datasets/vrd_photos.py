"""Arrange VRD for learning from photos, which can be had only for its official test images."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from calibrant.graphs import read_graphs, write_graphs

_TEST_FROM = 192  # of a digest's first byte, so a quarter


def arrange(folder: Path, annotations: Path, photos: Sequence[Path]) -> list[Path]:
    """Write the photos' training and test files, and one of VRD's other images, and return them.

    A file that is there already stays, since its user may have corrected it.
    """
    # By stem, since one photo has another suffix in the annotations.
    names = {photo.stem: photo.relative_to(folder).as_posix() for photo in photos}
    data = read_graphs(annotations / "annotations_test.json")
    graphs = [
        replace(graph, image=name)
        for graph in data
        if (name := names.get(PurePath(str(graph.image)).stem))
    ]
    graphs.sort(key=lambda graph: str(graph.image))
    data = replace(data, graphs=graphs, image_folder=folder)
    for_test = [hashlib.sha256(str(g.image).encode()).digest()[0] >= _TEST_FROM for g in data]
    parts = {
        folder / "train.jsonl": data.take(row for row, test in enumerate(for_test) if not test),
        folder / "test.jsonl": data.take(row for row, test in enumerate(for_test) if test),
        folder / "no-photos.jsonl": read_graphs(annotations / "annotations_train.json"),
    }
    for path, part in parts.items():
        if not path.exists():
            write_graphs(path, part)
    return list(parts)

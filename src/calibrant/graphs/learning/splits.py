"""Check the data, and choose the images to train on and to validate on."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from calibrant.arrays import Bools, Ints
from calibrant.errors import DataError, SettingError, warn
from calibrant.graphs.data.checks import check_boxes, check_known_classes, check_training_data
from calibrant.graphs.data.copies import SeenImages, copy_groups
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.data.joining import join
from calibrant.graphs.settings import Settings
from calibrant.graphs.vision.features import OWN, has_photos

MOST_VALIDATION_IMAGES = 5000


class Part(NamedTuple):
    """Some images of a file. Detections may be numbered by their places in the whole of it."""

    whole: GraphDataset
    rows: Ints

    @property
    def data(self) -> GraphDataset:
        return self.whole.take(self.rows)


def standard_splits(
    files: Sequence[GraphDataset], val: GraphDataset | None
) -> tuple[GraphDataset, GraphDataset | None]:
    """Join the files. Of one that holds all of a data set's splits, never take the test images."""
    if not files:
        raise DataError("There is nothing to train on. Give a data set.")
    own = [data.part("val") for data in files if {"train", "val"} <= data.splits.keys()]
    if val is not None:
        own = [val.part("val")]
    return join([data.part("train") for data in files]), join(own) if own else None


def hold_out(data: GraphDataset, val: GraphDataset | None, settings: Settings) -> tuple[Part, Part]:
    """Return the annotated images to train on and to validate on, in the training vocabulary.

    No image has a copy on the other side, since the calibrator would learn too much trust from it.
    """
    check_training_data(data)
    if val is None:
        return _split(data, settings)
    check_boxes(val)
    if settings.task == "predcls":
        check_known_classes(val, data.classes)
    name = val.path or "The validation data"
    if not len(_annotated(val)):
        raise DataError(
            f"{name} has no relation between two objects. "
            "Give annotated images, or leave it out to split some off the training file."
        )
    val = val.with_vocabulary(data.classes, data.predicates)
    rows = _fit_to_validate(val, settings)
    seen = SeenImages.of(data).knows(val.take(rows))
    if seen.all():
        warn(
            f"{name} holds only training images, or copies, so others are split off to validate on."
        )
        return _split(data, settings)
    if seen.any():
        warn(f"{name}: {seen.sum():,} images are left out, as copies of training images.")
    return Part(data, _annotated(data)), Part(val, rows[~seen])


def pictured(data: GraphDataset, backbone: str) -> Bools:
    """Mark the images that can have a feature map."""
    return np.ones(len(data), bool) if backbone == OWN else has_photos(data)


def _split(data: GraphDataset, settings: Settings) -> tuple[Part, Part]:
    fit = np.random.default_rng(0).permutation(_fit_to_validate(data, settings))
    if len(fit) < 2:
        what = "image with a photo" if settings.learns_detector else "image"
        raise DataError(
            f"{data.path or 'The data'} has one annotated {what}, and training needs two: "
            "one to learn from and one to validate on. Add images."
        )
    groups = copy_groups(data.graphs)
    if len(set(groups[fit])) == 1:  # All look alike, so new images will too.
        groups = np.arange(len(data))
    drawn, sizes = np.array(list(Counter(groups[fit]).items())).T
    # A group that is most of the data must be trained on, and so comes last.
    order = np.argsort(2 * sizes > len(fit), kind="stable")
    wanted = min(max(round(settings.validation_share * len(fit)), 1), MOST_VALIDATION_IMAGES)
    enough = np.searchsorted(sizes[order].cumsum(), wanted) + 1
    held = np.isin(groups, drawn[order][: min(enough, len(drawn) - 1)])
    rows = _annotated(data)
    return Part(data, rows[~held[rows]]), Part(data, np.sort(fit[held[fit]]))


def _fit_to_validate(data: GraphDataset, settings: Settings) -> Ints:
    """A learned detector can be judged only on photos."""
    rows = _annotated(data)
    if not settings.learns_detector:
        return rows
    if settings.pixels is False:
        raise SettingError("A detector learns from photos. Drop --no-pixels, or give --detector.")
    if not len(rows := rows[pictured(data, settings.backbone)[rows]]):
        raise SettingError(
            f"{data.path or 'The data'}: no annotated image has its photo on disk, and SGDet "
            "needs photos for its detector. Name their folder with --images, or give --detector."
        )
    return rows


def _annotated(data: GraphDataset) -> Ints:
    return np.flatnonzero([np.diff(graph.relations[:, :2]).any() for graph in data])

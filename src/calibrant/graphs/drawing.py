"""Draw a photo with its boxes, and its triplets beside it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path, PureWindowsPath

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from calibrant.arrays import Floats
from calibrant.errors import OutputError
from calibrant.files import DRAWING_MARK, is_another_file, make_folder, replacing
from calibrant.graphs.data.boxes import areas, intersections, safe_boxes
from calibrant.graphs.data.containers import GraphPrediction
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.pretrained.photos import load_photo

_PHOTO_SIDE = 720
_ROW, _CHIP, _PAD, _MARGIN = 46, 24, 7, 20
_MOST_ROWS = 30
_LONGEST_NAME = 28
_MAY_BE_HIDDEN = 0.08  # of a box, by one name
_FURTHEST, _COST_OF_A_STEP = 4, 0.02  # A name may stand some steps away from its box, on a line.
_INK, _FAINT, _ACCEPT = "#1b1b1b", "#6b6b6b", "#0a7d32"
# All are dark enough for white text.
_COLOURS = ["#0b63c5", "#d1490b", "#11823b", "#a626a4", "#8a6d00", "#00828c"]
_COLOURS += ["#c4163a", "#5546d6", "#6b4226", "#4d5b66", "#5b7f00", "#d12f86"]


class Drawer:
    """Writes one JPEG for each image, and only ever directly inside its folder."""

    def __init__(self, folder: Path, data: GraphDataset) -> None:
        self._folder, self._data, self._used = folder, data, set[str]()
        photos = (photo for photo in map(data.image_path, data) if photo and photo.is_file())
        if folder.resolve() in {photo.parent.resolve() for photo in photos}:
            raise OutputError(f"{folder}: the photos are in it. Name another folder to draw in.")
        make_folder(folder)

    def draw(self, index: int, prediction: GraphPrediction, names: GraphDataset) -> Path:
        """Draw image `index` of the data. If its photo is not on disk, the boxes stand alone."""
        graph = self._data[index]
        source = self._data.image_path(graph)
        photo = load_photo(source, _PHOTO_SIDE) if source and source.is_file() else None
        picture = draw_graph(prediction, names.classes, names.predicates, photo)
        path = self._free_path(graph.image or str(index + 1))
        with replacing(path) as partial:
            picture.save(partial, "JPEG", quality=90, subsampling=0, comment=DRAWING_MARK)
        return path

    def _free_path(self, image: str) -> Path:
        """An earlier run's drawing may be replaced, but no other file."""
        name = stem = re.sub(r"[^\w-]", "_", PureWindowsPath(image).stem)[:60] or "image"
        number = 1
        while name.lower() in self._used or is_another_file(self._path(name), "drawing"):
            name = f"{stem}-{(number := number + 1)}"
        self._used.add(name.lower())
        return self._path(name)

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.jpg"


def draw_graph(
    prediction: GraphPrediction,
    classes: Sequence[str],
    predicates: Sequence[str],
    photo: Image.Image | None = None,
) -> Image.Image:
    """Draw a short list of triplets, grouped by subject, with the objects that they use."""
    prediction = prediction.ranked(_MOST_ROWS)
    shown = list(dict.fromkeys(prediction.pairs.ravel().tolist()))
    shown = shown or list(range(min(len(prediction.boxes), len(_COLOURS))))
    chips = _chips(shown, prediction, classes)
    scene, panel = _scene(prediction, chips, photo), _panel(prediction, chips, predicates)
    size = scene.width + panel.width, max(scene.height, panel.height)
    picture = Image.new("RGB", size, "white")
    picture.paste(scene)
    picture.paste(panel, (scene.width, 0))
    return picture


class _Chip:
    """An object's name on its colour."""

    def __init__(self, text: str, colour: str) -> None:
        self.text, self.colour = text, colour
        self.width = round(_font(15).getlength(text)) + 2 * _PAD

    def draw(self, pen: ImageDraw.ImageDraw, x: float, y: float) -> None:
        pen.rounded_rectangle((x, y, x + self.width, y + _CHIP), 4, self.colour)
        pen.text((x + _PAD, y + _CHIP / 2), self.text, "white", _font(15), "lm")


def _chips(
    shown: list[int], prediction: GraphPrediction, classes: Sequence[str]
) -> dict[int, _Chip]:
    """Objects of one class are numbered from left to right."""
    totals, seen = Counter(prediction.labels[shown].tolist()), Counter[int]()
    chips = {}
    for position, index in sorted(enumerate(shown), key=lambda item: prediction.boxes[item[1], 0]):
        label = int(prediction.labels[index])
        seen[label] += 1
        text = _one_line(classes[label]) + (f" {seen[label]}" if totals[label] > 1 else "")
        chips[index] = _Chip(text, _COLOURS[position % len(_COLOURS)])
    return chips


def _scene(
    prediction: GraphPrediction, chips: dict[int, _Chip], photo: Image.Image | None
) -> Image.Image:
    frame = prediction.size or (photo.size if photo else (_PHOTO_SIDE, _PHOTO_SIDE))
    width, height = (max(round(side * _PHOTO_SIDE / max(frame)), _ROW) for side in frame)
    blank = Image.new("RGB", (width, height), "#eeeeee")
    scene = photo.resize(blank.size, Image.Resampling.BICUBIC) if photo else blank
    boxes = safe_boxes(prediction.boxes * np.divide(scene.size * 2, frame * 2), scene.size)
    pen = ImageDraw.Draw(scene)
    order = sorted(chips, key=lambda index: -areas(boxes[index]))
    for index in order:
        if (boxes[index, 2:] - boxes[index, :2]).min() < 2 * _CHIP:
            boxes[index] += (-4, -4, 4, 4)  # Its frame would cover a small object.
        pen.rectangle((boxes[index] + (-1, -1, 1, 1)).tolist(), outline="white", width=5)
        pen.rectangle(boxes[index].tolist(), outline=chips[index].colour, width=3)
    places: dict[int, Floats] = {}
    for index in reversed(order):
        names = np.reshape(list(places.values()), (-1, 4))
        place = _place(boxes[index], chips[index].width, boxes[order], names, scene.size)
        middle = (place[:2] + place[2:]) / 2
        nearest = middle.clip(boxes[index, :2], boxes[index, 2:])
        pen.line([*middle.tolist(), *nearest.tolist()], chips[index].colour, 2)
        places[index] = place
    for index, place in places.items():
        chips[index].draw(pen, *place[:2])
    return scene


def _place(box: Floats, width: int, boxes: Floats, names: Floats, size: tuple[int, int]) -> Floats:
    """Put a name as near its box as it can be without hiding another name or much of any box."""
    (left, top, right, bottom), extent = box, (width, _CHIP)
    gaps = np.arange(_FURTHEST + 1) * _CHIP
    xs = [left, right - width, *(left - width - gaps), *(right + gaps)]
    ys = [top - _CHIP, top, bottom - _CHIP, *(bottom + gaps), *(top - _CHIP - gaps[1:])]
    spots = np.minimum([(x, y) for x in xs for y in ys], np.subtract(size, extent)).clip(0)
    places = np.hstack([spots, spots + extent])
    apart = np.maximum(np.maximum(box[:2] - places[:, 2:], places[:, :2] - box[2:]), 0).sum(axis=1)
    of_boxes, of_names = (
        intersections(places[:, None], others[None]) / areas(others) for others in (boxes, names)
    )
    hidden = np.maximum(of_boxes - _MAY_BE_HIDDEN, 0).sum(axis=1) + of_names.sum(axis=1)
    return np.asarray(places[(hidden + apart / _CHIP * _COST_OF_A_STEP).argmin()])


def _panel(
    prediction: GraphPrediction, chips: dict[int, _Chip], predicates: Sequence[str]
) -> Image.Image:
    subjects = prediction.pairs[:, 0].tolist()
    rows = sorted(range(len(subjects)), key=lambda row: subjects.index(subjects[row]))
    words = [_one_line(predicates[index]) for index in np.asarray(prediction.predicates)]
    notes = [_note(prediction, row) for row in range(len(subjects))]
    start = _MARGIN + _widest(chips[index].width for index in subjects) + _MARGIN
    lengths = [*map(_font(15).getlength, words), *map(_font(12).getlength, notes)]
    end = start + _widest(lengths) + 2 * _MARGIN
    width = end + _widest(chips[index].width for index in prediction.pairs[:, 1]) + _MARGIN
    panel = Image.new("RGB", (max(width, 260), 2 * _MARGIN + _ROW * max(len(rows), 1)), "white")
    pen = ImageDraw.Draw(panel)
    if not rows:
        pen.text((_MARGIN, _MARGIN), "No two objects to relate.", _FAINT, _font(15))
    for position, row in enumerate(rows):
        subject, target = (chips[index] for index in prediction.pairs[row])
        y = _MARGIN + _ROW * (position + 0.5)
        if position and subjects[rows[position - 1]] == subjects[row]:
            pen.line([(start - _PAD, y - _ROW), (start - _PAD, y), (end - 8, y)], subject.colour, 2)
        else:
            pen.line((_MARGIN, y, end - 8, y), subject.colour, 2)
            subject.draw(pen, _MARGIN, y - _CHIP / 2)
        pen.polygon([(end - 2, y), (end - 12, y - 5), (end - 12, y + 5)], subject.colour)
        target.draw(pen, end, y - _CHIP / 2)
        accepted = prediction.accepted is not None and prediction.accepted[row]
        middle = (start + end - 12) / 2
        pen.text((middle, y - 5), words[row], _INK, _font(15), "ms")
        pen.text((middle, y + 5), notes[row], _ACCEPT if accepted else _FAINT, _font(12), "mt")
    return panel


def _note(prediction: GraphPrediction, row: int) -> str:
    parts = [] if prediction.confidence is None else [f"{prediction.confidence[row]:.0%}"]
    if prediction.accepted is not None:
        parts.append("accept" if prediction.accepted[row] else "review")
    return ", ".join(parts)


def _one_line(name: str) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in name)
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"


def _widest(widths: Iterable[float]) -> int:
    return round(max(widths, default=0))


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Borrow Matplotlib's font, which has many more scripts than Pillow's, without importing it."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)

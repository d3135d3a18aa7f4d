"""Map a detector's class names to a model's."""

from collections.abc import Mapping, Sequence

from calibrant.errors import SettingError
from calibrant.graphs.formats.records import tidy_phrase

# Names of one thing.
_SAME = [
    ("airplane", "aeroplane", "plane"),
    ("bicycle", "bike"),
    ("couch", "sofa"),
    ("doughnut", "donut"),
    ("motorcycle", "motorbike"),
    ("refrigerator", "fridge"),
    ("tv", "television", "tvmonitor", "monitor", "screen"),
    ("cell phone", "cellphone", "mobile phone", "phone"),
    ("tennis racket", "racket", "racquet"),
    ("fire hydrant", "hydrant"),
    ("traffic light", "traffic signal"),
    ("remote", "remote control"),
    ("skis", "ski"),
    ("tie", "necktie"),
    ("dining table", "diningtable"),
    ("potted plant", "pottedplant"),
]

# Wider names that are still true of the thing, best first. The last word is no guide: a hot dog
# is not a dog.
_WIDER = {
    "table": ("dining table", "diningtable", "coffee table", "desk"),
    "plant": ("potted plant", "pottedplant"),
    "ball": ("sports ball",),
    "bat": ("baseball bat",),
    "glove": ("baseball glove",),
    "glass": ("wine glass",),
    "sign": ("stop sign", "street sign"),
    "meter": ("parking meter",),
    "light": ("traffic light",),
    "bag": ("backpack", "handbag", "purse"),
    "luggage": ("suitcase",),
    "stove": ("oven",),
    "person": ("man", "woman", "boy", "girl", "child", "pedestrian"),
    "animal": ("bear", "bird", "cat", "cow", "dog", "elephant", "giraffe", "horse", "sheep"),
    "fruit": ("apple", "banana", "orange"),
    "vegetable": ("broccoli", "carrot"),
    "food": ("cake", "donut", "hot dog", "pizza", "sandwich"),
    "vehicle": ("bus", "car", "truck"),
}


def map_class_names(
    names: Sequence[str], classes: Sequence[str], chosen: Mapping[str, str] | None = None
) -> list[int | None]:
    """Return the id in `classes` of each name, or `None`.

    The user's `chosen` names come first, then the same name in any letter case, then a synonym,
    then a wider term.
    """
    exact = {name: index for index, name in enumerate(classes)}
    ids = {_key(name): index for name, index in exact.items()}
    chosen = {_key(name): target for name, target in (chosen or {}).items()}
    for target in chosen.values():
        if _key(target) not in ids:
            raise SettingError(f"The model has no class {target!r}. It has: {', '.join(classes)}.")

    def find(name: str) -> int | None:
        key = _key(name)
        if key in chosen:
            return ids[_key(chosen[key])]
        synonyms = [other for group in _SAME if key in group for other in group]
        wider = [term for term, narrower in _WIDER.items() if key in narrower]
        return exact.get(name, next((ids[k] for k in (key, *synonyms, *wider) if k in ids), None))

    return [find(name) for name in names]


def _key(name: str) -> str:
    return tidy_phrase(name.replace("_", " "))

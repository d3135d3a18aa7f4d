"""Items as Label Studio's tasks, with the labelling setup that shows them."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from pydantic_core import to_json

from calibrant.files import plain_name, write_text
from calibrant.review.pictures import picture_of
from calibrant.review.records import Item, ModelCard, Record, kind_named
from calibrant.review.sheets import KEY, cells_of, key_of, triplets_of
from calibrant.review.store import Store
from calibrant.tables.cells import as_text

_MANY_LABELS = 20


def write(out: Path, store: Store, card: ModelCard, items: Sequence[Item]) -> str:
    graphs = card.kind == "graphs"
    pictured = graphs or any(item.photo_names for item in items)
    shown, labels = "image" if pictured else "text", set(card.details.get("labels", ()))
    with write_text(out) as file:
        for place, item in enumerate(items):
            data: Record = {KEY: key_of(item)}
            task: Record = {"data": data}
            if pictured:
                picture = b64encode(picture_of(store, item) or b"").decode()
                data["image"] = f"data:image/jpeg;base64,{picture}"
            if graphs:
                named = ("{}. {} – {} – {}".format(*t.values()) for t in triplets_of(item))
                data["triplets"] = [{"value": text} for text in named]
            else:
                data["text"] = _text(cells_of(card, item))
                labels.update(suggested := kind_named(card.kind).question(item)["labels"])
                result = {"from_name": "labels", "to_name": shown, "type": "choices"}
                results = [result | {"value": {"choices": suggested}}] if suggested else []
                task["predictions"] = [{"model_version": card.name, "result": results}]
            file.write(("," if place else "[") + to_json(task).decode() + "\n")
        file.write("]\n")
    setup = out.with_name(f"{plain_name(out).stem}-setup.xml")
    with write_text(setup) as file:
        file.write(_setup(shown, None if graphs else sorted(labels)))
    return f"In Label Studio, paste {setup} as the labelling interface, and import the items."


def _text(cells: Record) -> str:
    if len(cells) == 1:
        return as_text(*cells.values())
    return "\n".join(f"{name}: {as_text(cell)}" for name, cell in cells.items())


def _setup(shown: str, labels: list[str] | None) -> str:
    add, view = ElementTree.SubElement, ElementTree.Element("View")
    if shown == "image":
        add(view, "Image", name="image", value="$image", maxWidth="100%")
    choices = {"name": "labels", "toName": shown, "choice": "multiple"}
    if labels is None:
        add(view, "Header", value="Tick the triplets that are right")
        add(view, "Choices", choices, value="$triplets")
    else:
        add(view, "Text", name="text", value="$text")
        add(view, "Header", value="Tick all labels that apply")
        layout = "select" if len(labels) > _MANY_LABELS else "inline"
        listed = add(view, "Choices", choices, layout=layout)
        for label in labels:
            add(listed, "Choice", value=label)
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode") + "\n"

"""Scene graphs in the queue: see `records.ItemKind`. An image is one item."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from calibrant.arrays import Ints
from calibrant.errors import DataError
from calibrant.graphs.data.copies import copy_groups
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.formats.jsonl import read_list
from calibrant.review.records import STOPPED, Claim, Item, ModelCard, Record, Verdict

UNIT = "triplets"


def decisions(answer: Record) -> list[str | None]:
    return [relation.get("decision") for relation in answer["relations"]]


def withheld(answer: Record) -> Record:
    relations = [relation | {"decision": "review"} for relation in answer["relations"]]
    return answer | {"relations": relations, "reason": STOPPED}


def question(item: Item) -> Record:
    scene = scene_of(item.answer)
    for found, name in zip(scene["objects"], _object_names(scene), strict=True):
        found["name"] = name
    return {"id": item.id, **scene}


def scene_of(answer: Record) -> Record:
    """Return the boxes and the triplets, without any number that says how sure they are."""
    return {
        "width": answer["width"],
        "height": answer["height"],
        "objects": [{"label": found["label"], "box": found["box"]} for found in answer["objects"]],
        "relations": [
            {part: relation[part] for part in ("subject", "predicate", "object")}
            for relation in answer["relations"]
        ],
    }


def _object_names(scene: Record) -> list[str]:
    """As in drawings, the related objects of one class are numbered from left to right."""
    objects, seen = scene["objects"], Counter[str]()
    used = dict.fromkeys(r[end] for r in scene["relations"] for end in ("subject", "object"))
    names = [found["label"] for found in objects]
    totals = Counter(names[at] for at in used)
    for at in sorted(used, key=lambda at: objects[at]["box"][0]):
        if totals[label := names[at]] > 1:
            seen[label] += 1
            names[at] = f"{label} {seen[label]}"
    return names


def read_verdict(given: Mapping[str, Any], item: Item) -> Verdict:
    right, count = given.get("right"), len(item.answer["relations"])
    if not (isinstance(right, list) and [type(mark) for mark in right] == [bool] * count):
        raise DataError(f'"right" must list true or false for each of its {count} relations.')
    return right


def mark(claim: Claim, answer: Record, verdict: Verdict | None) -> tuple[int, int]:
    accepted = [at for at, decision in enumerate(decisions(answer)) if decision == "accept"]
    return len(accepted), sum(not verdict[at] for at in accepted) if verdict else 0


def groups(card: ModelCard, items: Sequence[Item]) -> Ints:
    return copy_groups(shown_graphs(items).graphs)


def shown_graphs(items: Sequence[Item]) -> GraphDataset:
    """Return what people were asked about. An image's name is left out, since names recur."""
    return read_list(Path("the store"), [scene_of(item.answer) for item in items])

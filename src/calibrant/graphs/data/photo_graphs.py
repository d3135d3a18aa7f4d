"""A photo's scene graph in names, as `predict_photos` gives it."""

from dataclasses import dataclass, field
from typing import Any, Self

type Box = tuple[float, float, float, float]  # x1, y1, x2, y2 in the upright photo's pixels


@dataclass(frozen=True)
class Triplet:
    subject: str
    predicate: str
    object: str
    subject_box: Box
    object_box: Box
    confidence: float | None  # that all of it is right, if calibrated for this detector
    predicate_confidence: float | None  # given two right and related objects
    decision: str | None  # "accept" or "review", under a promise

    def __str__(self) -> str:
        notes = [] if self.confidence is None else [f"{self.confidence:.0%}"]
        notes += [self.decision] if self.decision else []
        words = f"{self.subject} {self.predicate} {self.object}"
        return f"{words} ({', '.join(notes)})" if notes else words


@dataclass(frozen=True)
class PhotoGraph:
    image: str | None  # the photo's path or name, if it has one
    size: tuple[int, int]
    triplets: list[Triplet]  # the best first
    record: dict[str, Any] = field(repr=False)  # its line of `predict`'s JSON Lines

    @classmethod
    def of(cls, record: dict[str, Any]) -> Self:
        def triplet(relation: dict[str, Any]) -> Triplet:
            subject, target = (record["objects"][relation[end]] for end in ("subject", "object"))
            return Triplet(
                subject["label"],
                relation["predicate"],
                target["label"],
                tuple(subject["box"]),
                tuple(target["box"]),
                relation.get("confidence"),
                relation.get("predicate_confidence"),
                relation.get("decision"),
            )

        size = record["width"], record["height"]
        return cls(record.get("image"), size, list(map(triplet, record["relations"])), record)

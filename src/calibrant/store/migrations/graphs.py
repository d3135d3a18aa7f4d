"""Graph models, their deciders and their calibrators of format 1."""

import numpy as np

from calibrant.arrays import Ints
from calibrant.store.digests import digest
from calibrant.store.migrations.steps import Steps
from calibrant.store.tree import Node

STEPS = Steps()


@STEPS.of("training-counts")
def _counts(node: Node) -> None:
    """No layouts were counted, so with no limits none is odd."""
    node["images"] = _seen_images(node["images"])
    node["layouts"] = np.empty((len(node["counts"]), 0), np.int32)
    node["layout_limits"] = np.empty((3, 0))
    node["repeats"] = np.zeros((len(node["counts"]), 4), np.int32)


@STEPS.of("graph-decider")
def _decider(node: Node) -> None:
    """Each calibrator held its own certificate."""
    entries = []
    for calibrator in node["calibrators"]:
        certificate, balance = calibrator.pop("certificate"), calibrator.pop("certified_balance")
        _calibrator(calibrator)
        if certificate is not None:
            scope = {name: calibrator[name] for name in ("task", "detector")}
            coverage = Node(
                "coverage",
                scope=scope | {"balance": balance, "rel_nms": False},
                fingerprints={"the calibrator": digest(calibrator)},
            )
            entries.append(Node("promise", certificate=certificate, coverage=coverage))
    node.update(promises=Node("promises", entries=entries), added_count=3, lowest_likely=0.02)
    node["listing"] = None  # Its promises are about one predicate a pair.


@STEPS.of("graph-predictor")
def _predictor(node: Node) -> None:
    node.update(lowest_trusted_score=0.5, learned_detector=None)


def _calibrator(node: Node) -> None:
    del node["balanced_confidence"]
    node.update(
        detector_weights=None,
        predicate=node.pop("confidence"),
        triplet=node.pop("match"),
        images=_seen_images(node["images"]),
        features=Node(
            "triplet-features", predicate_knots=(-2, 0), triplet_knots=(-3, -1), prior_smoothing=2
        ),
        ceiling=Node("layout-ceiling", usual_share=1.0, lowest=1.0, smoothing=1.0),
        judged=False,
    )


def _seen_images(digests: Ints) -> Node:
    """Only exact copies can be known again."""
    boxes, owners = np.empty((0, 4), np.uint8), np.empty(0, np.int64)
    return Node(
        "seen-images", digests=digests, boxes=boxes, labels=np.empty(0, np.int32), owners=owners
    )

"""Refit a graph model's calibrator, so that `confidence` is the chance that a person agrees."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from calibrant.arrays import Bools, Floats, Ints
from calibrant.calibration import ece
from calibrant.errors import DataError
from calibrant.graphs.data.containers import GraphPrediction, SceneGraph
from calibrant.graphs.data.copies import SeenImages
from calibrant.graphs.decisions.correction import LogitCorrection
from calibrant.graphs.decisions.rule import UNIT, Rule
from calibrant.graphs.decisions.triplet_calibrator import TripletCalibrator
from calibrant.graphs.metrics.matching import MATCHES, PAIR, ROW
from calibrant.graphs.metrics.triplets import find_links, matching_triplets
from calibrant.graphs.predictor import GraphPredictor
from calibrant.review.graphs.items import shown_graphs
from calibrant.review.graphs.predictor import ServedGraphModel
from calibrant.review.old_and_new import UpdatedModel, is_broken, split_verdicts, why_old_is_better
from calibrant.review.records import Item, Prediction
from calibrant.review.store import Store

_PENALTY = 20
_IMAGES_AT_ONCE = 32
_UNSHOWN_PAIRS, _UNSHOWN_WEIGHT = 20, 0.03  # an image, and of each


@dataclass(frozen=True)
class _Judged:
    """An image's raw prediction, the triplets that a person was shown, and which were right."""

    raw: GraphPrediction
    shown: SceneGraph
    right: Bools

    @property
    def truth(self) -> SceneGraph:
        """A triplet that was not shown counts as wrong."""
        return replace(self.shown, relations=self.shown.relations[self.right])


def update_graphs(
    store: Store, old: GraphPredictor, accuracy: float | None = None, seed: int = 0
) -> UpdatedModel:
    """It is for the task, detector and balance that the store was last used with."""
    served = ServedGraphModel(old, "the model", **store.latest_card().details["options"])
    verdicts, before = split_verdicts(store), served.rule
    fitted, learned = _refitted(before, _judged(store, served, verdicts.to_learn), seed)
    decider = replace(old.decider, promises=copy.copy(old.promises))
    decider.adopt(fitted, before.origin)

    held_out = list(_judged(store, served, verdicts.held_out))
    graphs = [image.shown for image in held_out]
    known = old.counts.images.knows(graphs) | learned.knows(graphs)
    answered = list(compress((item.verdict is not None for item in verdicts.held_out), ~known))
    if not any(answered):
        raise DataError(
            f"{store.name}: every spot check is an image that the model has learned from. Wait "
            "for spot checks of new images."
        )
    held_out, notes = list(compress(held_out, ~known)), verdicts.notes
    asked = before.promise.certificate if before.promise else None
    after = decider.rule(before.origin, before.balance, before.rel_nms)
    if accuracy := accuracy or (asked.accuracy if asked else None):
        examples = ((image.truth, image.raw) for image in held_out)
        attempt = decider.attempt(examples, after, accuracy, asked.level if asked else 0.9)
        notes += [attempt.describe(UNIT), "A triplet that nobody was shown counts as wrong."]
        after = decider.rule(before.origin, before.balance, before.rel_nms)

    fair = list(compress(held_out, answered))
    (old_figures, old_errors), (new_figures, new_errors) = (
        _measure(r, fair) for r in (before, after)
    )
    gone = is_broken(store, served.card.key) or old_figures.pop("promise_broken", 0)
    stands = not gone and asked and asked.accuracy == accuracy
    old_work = old_figures.get("accepted_triplets", 0) if stands else 0
    new_work = new_figures.get("accepted_triplets", 0)
    new_figures.pop("promise_broken", None)
    why_not = why_old_is_better(old_work, new_work, old_errors - new_errors)
    new = replace(old, decider=decider)
    return UpdatedModel(new, old_figures, new_figures, len(fair), why_not, notes)


def _judged(store: Store, served: ServedGraphModel, items: Sequence[Item]) -> Iterator[_Judged]:
    """Predict again, so that verdicts on an older model's triplets count where they still apply."""
    for start in range(0, len(items), _IMAGES_AT_ONCE):
        some = items[start : start + _IMAGES_AT_ONCE]
        inputs = served.prepare(
            [Prediction(item.id, item.row, store.photos(item)) for item in some]
        )
        shown = shown_graphs(some).with_vocabulary(inputs.objects.classes, served.model.predicates)
        for item, raw, graph in zip(some, served.model.raw_predictions(inputs), shown, strict=True):
            right = np.array(item.verdict or [False] * len(graph.relations), bool)
            known = graph.relations[:, 2] < len(served.model.predicates)
            yield _Judged(raw, replace(graph, relations=graph.relations[known]), right[known])


def _refitted(
    rule: Rule, images: Iterator[_Judged], seed: int
) -> tuple[TripletCalibrator, SeenImages]:
    """Move the calibrator as far as the verdicts show. Return it, and the images that they are of.

    Nobody was shown the unlikely pairs, so a sample of those is held at what it was.
    """
    start = TripletCalibrator.fit([], rule.counts, rule.origin)
    if rule.calibrator:
        start = (
            rule.calibrator
            if rule.calibrated
            else replace(start, predicate=rule.calibrator.predicate)
        )
    random, tables, graphs = np.random.default_rng(seed), [], []
    for image in images:
        graphs.append(image.shown)
        pairs, rows = _shown_pairs(image, rule.origin.task)
        if not len(pairs):
            continue
        unshown = random.permutation(np.setdiff1d(np.arange(len(image.raw.pairs)), pairs))
        unshown = unshown[:_UNSHOWN_PAIRS]
        predicates = np.r_[image.shown.relations[rows, 2], image.raw.probs[unshown].argmax(axis=1)]
        _, features = start.features(image.raw, rule.counts, np.r_[pairs, unshown], predicates)
        right = np.r_[image.right[rows], start.triplet.predict(features[len(pairs) :])]
        weights = np.r_[np.ones(len(pairs)), np.full(len(unshown), _UNSHOWN_WEIGHT)]
        tables.append(np.c_[features, right, weights])
    if not tables:
        raise DataError("No verdict is about a triplet of this model. Give the model in use.")
    table, was = np.vstack(tables), start.triplet
    features = np.c_[table[:, :-2] @ was.weights + was.intercept, table[:, :-2]]
    move = LogitCorrection.fit(features, table[:, -2], table[:, -1], _PENALTY)
    scale = move.weights[0]
    triplet = LogitCorrection(
        scale * was.weights + move.weights[1:], float(scale * was.intercept + move.intercept)
    )
    learned = SeenImages.of(graphs)
    return replace(
        start, triplet=triplet, images=_both(start.images, learned), judged=True
    ), learned


def _shown_pairs(image: _Judged, task: str) -> tuple[Ints, Ints]:
    """Return the predicted pairs that a shown triplet is about, and that triplet's row."""
    links = find_links(image.shown, image.raw, task)
    links = links[links[:, MATCHES] > 0]
    return links[:, PAIR], links[:, ROW]


def _both(first: SeenImages, second: SeenImages) -> SeenImages:
    second = replace(second, owners=second.owners + len(first.digests))
    return SeenImages(
        *map(np.concatenate, zip(vars(first).values(), vars(second).values(), strict=True))
    )


def _measure(rule: Rule, images: Sequence[_Judged]) -> tuple[dict[str, float], Floats]:
    """Return the figures, and each image's squared error over the triplets that were judged."""
    confidences, marks, task = [], [], rule.origin.task
    for image in images:
        decided = rule(image.raw).listed()
        judged = matching_triplets(image.shown, decided, task)
        chances = np.asarray(decided.scores if decided.confidence is None else decided.confidence)
        confidences.append(chances[judged].clip(0, 1))
        marks.append(matching_triplets(image.truth, decided, task)[judged])
    errors = np.array([np.sum((c - m) ** 2) for c, m in zip(confidences, marks, strict=True)])
    confidence, right, figures = np.concatenate(confidences), np.concatenate(marks), {}
    if rule.calibrated and len(right):
        figures["people_agree"] = float(right.mean())
        figures["mean_confidence"] = float(confidence.mean())
        figures["triplet_ece"] = ece(confidence, right)
    if rule.promise and (outcomes := rule.outcomes((i.truth, i.raw) for i in images)):
        check = rule.promise.check(outcomes)
        figures |= {"accepted_triplets": check.accepted, **check.metrics}
        del figures["accepted_share"]
    return figures, errors

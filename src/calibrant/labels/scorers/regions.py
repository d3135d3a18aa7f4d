"""Each label looks for itself among a photo's regions, so that a small object is not drowned."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from calibrant.arrays import Array, Bools, Floats, Ints
from calibrant.errors import ModelFileError
from calibrant.labels.features import Preparer
from calibrant.labels.features.photos import PhotoRegions
from calibrant.labels.scorers.experts import Expert, Lesson, Trained
from calibrant.labels.threads import single_threaded_blas
from calibrant.pretrained.batching import prefetched
from calibrant.progress import start_stage
from calibrant.store import fields, storable

_SAMPLE = 256
_BATCH = 80
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 8, 100, 5000
_RATE, _BIAS_RATE, _DECAY, _DROPOUT = 0.06, 0.05, 0.3, 0.3  # The rate is for a single channel.
_WHOLE_WEIGHT = 0.3  # The photo as a whole is easy to learn by heart, so it learns more slowly.
_HEAD_START = 3.0  # The best of many regions scores about this much, even where a label is absent.
_LABELS_AT_ONCE = 256


class _Inputs(NamedTuple):
    whole: Floats  # (photos, channels + 1), with a 1 for the bias
    regions: Floats  # (photos, regions, channels)


@storable("region-scorer")
@dataclass
class RegionScorer(Expert):
    """A label's log-odds are a soft maximum of its linear score for each region, plus a linear
    score for the whole photo.

    `weights` has those of the regions' channels, of the whole's, and the bias. A row without a
    photo gets the `priors`.
    """

    stored = fields.declare(
        column=str,
        means=fields.array("float32", 2, "channels"),
        scales=fields.array("float32", 2, "channels"),
        weights=fields.array("float32", "2 * channels + 1", "labels"),
        priors=fields.array("float32", "labels"),
        sharpness=fields.number(0, 100),
    )

    column: str
    means: Floats
    scales: Floats
    weights: Floats
    priors: Floats
    sharpness: float = 2.0

    def __call__(self, X: Any, preparer: Preparer) -> Floats:
        log_odds = np.tile(self.priors, (X.shape[0], 1))
        for rows, arrays in _regions(X, preparer, self.column).chunks():
            with single_threaded_blas():
                log_odds[rows] = self.score(self.inputs(arrays))
        return log_odds

    def inputs(self, arrays: Array) -> _Inputs:
        whole = (arrays[:, 0, :-1] - self.means[0]) * self.scales[0]
        regions = (arrays[:, 1:, :-1] - self.means[1]) * self.scales[1]
        return _Inputs(np.hstack([whole, np.ones_like(whole[:, :1])]), regions)

    def score(self, inputs: _Inputs) -> Floats:
        return np.hstack([self._attend(inputs, labels)[0] for labels in self._blocks()])

    def gradient(self, inputs: _Inputs, truth: Floats) -> Floats:
        """Return that of the summed log loss. Where `truth` is NaN, nothing is learned."""
        gradient, channels = np.empty_like(self.weights), inputs.regions.shape[-1]
        for labels in self._blocks():
            log_odds, attention, gaps = self._attend(inputs, labels)
            errors = np.nan_to_num(expit(log_odds) - truth[:, labels])
            attention *= (1 + self.sharpness * gaps) * errors[:, None]
            by_region = attention.reshape(-1, errors.shape[1])
            gradient[:channels, labels] = inputs.regions.reshape(-1, channels).T @ by_region
            gradient[channels:, labels] = inputs.whole.T @ errors
        return gradient

    def _attend(self, inputs: _Inputs, labels: slice) -> tuple[Floats, Floats, Floats]:
        """Return log-odds, each region's share of them, and its score less the pooled one."""
        photos, count, channels = inputs.regions.shape
        scores = inputs.regions.reshape(-1, channels) @ self.weights[:channels, labels]
        scores = scores.reshape(photos, count, -1)
        # Without the floor there would be subnormal numbers, which are very slow.
        attention = np.exp(np.maximum(self.sharpness * (scores - scores.max(1)[:, None]), -30))
        attention /= attention.sum(axis=1, keepdims=True)
        pooled = np.einsum("prl,prl->pl", attention, scores)
        scores -= pooled[:, None]
        return pooled + inputs.whole @ self.weights[channels:, labels], attention, scores

    def _blocks(self) -> Iterator[slice]:
        return (
            slice(at, at + _LABELS_AT_ONCE) for at in range(0, len(self.priors), _LABELS_AT_ONCE)
        )


def train_on_regions(lesson: Lesson, column: str) -> Trained:
    """Train a scorer without each fold, side by side, so that the photos are read once for all.

    The mean of their weights is the scorer for new rows.
    """
    regions = _regions(lesson.X, lesson.preparer, column)
    folds = np.unique(lesson.folds, return_inverse=True)[1]
    taught = folds[:, None] != np.arange(count := folds.max() + 1)  # (rows, folds)
    scorers = _untrained(column, regions, lesson, taught)
    with single_threaded_blas():
        _descend(scorers, regions, lesson, taught)
    weights, priors = np.split(scorers.weights, count, axis=1), np.split(scorers.priors, count)
    log_odds = np.empty(lesson.Y.shape, np.float32)
    for fold in range(count):
        scorer = replace(scorers, weights=weights[fold], priors=priors[fold])
        log_odds[folds == fold] = scorer(lesson.X[folds == fold], lesson.preparer)
    mean = replace(scorers, weights=np.mean(weights, axis=0), priors=np.mean(priors, axis=0))
    return Trained(mean, log_odds)


def _regions(X: Any, preparer: Preparer, column: str) -> PhotoRegions:
    photos = preparer.photos_in(X)
    if column not in photos:
        raise ModelFileError(f"The model is damaged: it has no photos in {column!r}. Train again.")
    return preparer.photos[column].backbone.look_at(photos[column])


def _untrained(column: str, regions: PhotoRegions, lesson: Lesson, taught: Bools) -> RegionScorer:
    """Return one scorer whose labels are those of each fold's in turn."""
    sample = regions[np.random.default_rng(0).permutation(regions.rows)[:_SAMPLE]][..., :-1]
    parts = sample[:, 0], sample[:, 1:].reshape(-1, sample.shape[-1])
    deviations = np.array([part.std(axis=0) for part in parts])
    scales = 1 / (deviations + 0.05 * deviations.mean(axis=1, keepdims=True) + np.float32(1e-6))
    scales[0] *= _WHOLE_WEIGHT
    shares = (taught.T.astype(float) @ lesson.Y + 0.5) / (taught.sum(axis=0)[:, None] + 1)
    priors = logit(shares).ravel().astype(np.float32)
    weights = np.zeros((2 * sample.shape[-1] + 1, len(priors)), np.float32)
    weights[-1] = priors - _HEAD_START
    return RegionScorer(column, np.array([p.mean(axis=0) for p in parts]), scales, weights, priors)


def _descend(scorers: RegionScorer, regions: PhotoRegions, lesson: Lesson, taught: Bools) -> None:
    """AdamW, with a rate that rises briefly and then falls to 0."""
    channels, weights = scorers.means.shape[1], scorers.weights
    steps = int(np.clip(_EPOCHS * len(regions.rows) / _BATCH, _FEWEST_STEPS, _MOST_STEPS))
    progress = start_stage(lesson.stages, "Learning from the photos")
    rates = np.full((len(weights), 1), _RATE / math.sqrt(channels), np.float32)
    rates[-1] = _BIAS_RATE
    mean, square = np.zeros_like(weights), np.zeros_like(weights)

    def load(batch: tuple[Ints, int]) -> tuple[_Inputs, Floats]:
        rows, seed = batch
        inputs = scorers.inputs(regions[rows])
        kept = np.random.default_rng(seed).random((len(rows), channels)) > _DROPOUT
        inputs.whole[:, :-1] *= (factors := kept / np.float32(1 - _DROPOUT))
        inputs.regions[:] *= factors[:, None]
        truth = np.where(taught[rows, :, None], lesson.Y[rows].toarray()[:, None], np.nan)
        return inputs, truth.reshape(len(rows), -1).astype(np.float32)

    with closing(prefetched(load, _batches(regions.rows, steps, lesson.seed))) as batches:
        for step, (inputs, truth) in enumerate(batches, 1):
            gradient = scorers.gradient(inputs, truth) / len(truth)
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            pace = rates * (min(20 * step / steps, 1) * (1 - (step - 1) / steps))
            weights[:-1] *= 1 - _DECAY * pace[:-1]
            spread = np.sqrt(square / (1 - 0.999**step)) + 1e-6
            weights -= pace / (1 - 0.9**step) * mean / spread
            progress(step, steps)


def _batches(rows: Ints, steps: int, seed: int) -> list[tuple[Ints, int]]:
    """Return each step's rows, and a seed of its own."""
    random, size = np.random.default_rng(seed), min(_BATCH, len(rows))
    epochs = math.ceil(steps * size / len(rows))
    order = np.concatenate([random.permutation(rows) for _ in range(epochs)])[: steps * size]
    return list(zip(np.split(order, steps), random.integers(2**31, size=steps), strict=True))

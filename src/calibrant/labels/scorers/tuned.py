"""Fine-tune an encoder once, and still have log-odds for rows that it has not seen."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calibrant.arrays import Floats, Ints
from calibrant.labels.features import Preparer
from calibrant.labels.scorers.embedded import EmbeddedScorer, joined_texts, reading_order
from calibrant.labels.scorers.experts import Lesson, Trained
from calibrant.labels.scorers.linear import LinearScorer
from calibrant.pretrained.encoder import ENCODER, Encoder
from calibrant.progress import start_stage
from calibrant.store import fields, storable

MANY_ROWS = 3000  # From here on, a held-out fifth is enough for the second stage.

_ROWS_TO_SEE = 24_000
_FEWEST_PASSES, _MOST_PASSES = 2, 4


@storable("tuned-scorer")
@dataclass
class TunedScorer(EmbeddedScorer):
    """After the embedding, its encoder gives a score to add for each of the `detected` labels."""

    stored = fields.declare(detected=fields.indices("_", into="labels"))

    detected: Ints

    def __call__(self, X: Any, preparer: Preparer) -> Floats:
        found = self.embed(self.texts(X, preparer))
        embeddings, scores = np.split(found, [len(self.head.weights)], axis=1)
        log_odds = self.head(embeddings)
        log_odds[:, self.detected] += scores
        return log_odds

    @property
    def width(self) -> int:
        return len(self.head.weights) + len(self.detected)


def fine_tune(encoder: Encoder, lesson: Lesson) -> Trained:
    """Many rows get one run, which leaves out those that are held out.

    Learning from those afterwards gained nothing. Few rows are all needed by the second stage. So
    they get a short run without each fold, and the runs' weights are averaged.
    """
    with ENCODER.loading(encoder.name):
        from calibrant.pretrained.tuning.runs import tune

    progress = start_stage(lesson.stages, "Fine-tuning")
    columns = reading_order(lesson.X, lesson.preparer)
    texts = joined_texts(lesson.X, lesson.preparer, columns)
    if len(texts) >= MANY_ROWS:
        left_out = [lesson.held_out]
        passes = int(np.clip(round(_ROWS_TO_SEE / len(texts)), _FEWEST_PASSES, _MOST_PASSES))
    else:
        left_out, passes = [lesson.folds == f for f in np.unique(lesson.folds)], _FEWEST_PASSES
    found = tune(encoder, texts, lesson.Y, left_out, passes, lesson.seed, progress)
    encoder = replace(encoder, tuned=found.weights)
    head = LinearScorer(found.by_text, found.intercepts)
    return Trained(TunedScorer(encoder, columns, head, found.detected), found.log_odds)

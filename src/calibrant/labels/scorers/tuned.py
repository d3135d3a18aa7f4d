"""Fine-tune an encoder once, and still have log-odds for rows that it has not seen."""

from dataclasses import replace

import numpy as np

from calibrant.arrays import Bools
from calibrant.labels.scorers.embedded import EmbeddedScorer, joined_texts, reading_order
from calibrant.labels.scorers.experts import Lesson, Trained
from calibrant.labels.scorers.linear import LinearScorer, fit_linear
from calibrant.pretrained.encoder import ENCODER, Encoder
from calibrant.progress import start_stage

MANY_ROWS = 3000  # From here on, a held-out fifth is enough for the second stage.

_ROWS_TO_SEE = 32_000
_FEWEST_PASSES, _MOST_PASSES = 2, 4
_PROBED_ROWS, _PROBE_C = 1500, 10.0


def fine_tune(encoder: Encoder, lesson: Lesson) -> Trained:
    """Many rows get one run, which leaves out those that are held out.

    Few rows are all needed by the second stage. So their training is divided into a short run
    without each fold, and the runs' weights are averaged.
    """
    with ENCODER.loading(encoder.name):
        from calibrant.pretrained.tuning import Run, tune

    progress = start_stage(lesson.stages, "Fine-tuning")
    columns = reading_order(lesson.X, lesson.preparer)
    texts = joined_texts(lesson.X, lesson.preparer, columns)
    if len(texts) >= MANY_ROWS:
        left_out = [lesson.held_out]
        passes = int(np.clip(round(_ROWS_TO_SEE / len(texts)), _FEWEST_PASSES, _MOST_PASSES))
    else:
        left_out, passes = [lesson.folds == f for f in np.unique(lesson.folds)], _FEWEST_PASSES
    heads = [_probe(encoder, texts, lesson, rows) for rows in left_out]
    runs = [Run(rows, h.weights, h.intercepts) for rows, h in zip(left_out, heads, strict=True)]
    found = tune(encoder, texts, lesson.Y, runs, passes, lesson.seed, progress)
    head = LinearScorer(found.head, found.intercepts)
    expert = EmbeddedScorer(replace(encoder, tuned=found.weights), columns, head)
    return Trained(expert, found.log_odds)


def _probe(encoder: Encoder, texts: list[str], lesson: Lesson, left_out: Bools) -> LinearScorer:
    """Fit the head to the frozen encoder first, or its first errors would undo the pretraining."""
    rows = np.random.default_rng(lesson.seed).permutation(np.flatnonzero(~left_out))[:_PROBED_ROWS]
    embeddings = encoder.embed([texts[row] for row in rows])
    return fit_linear(embeddings, lesson.Y[rows], _PROBE_C, tol=0.01, n_jobs=lesson.n_jobs)

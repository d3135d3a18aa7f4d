"""The public rerankers: on features, and on another model's probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from calibrant.arrays import Bools, Floats
from calibrant.errors import DataError, SettingError, warn
from calibrant.labels.features import Columns, Preparer
from calibrant.labels.limits import dense_memory
from calibrant.labels.rerank.folding import as_if_prepared_on
from calibrant.labels.rerank.plans import Shortlisted
from calibrant.labels.rerank.score_columns import column_of, further_labels
from calibrant.labels.rerank.training import TrainableReranker
from calibrant.labels.scorers import Rows, Scorer
from calibrant.labels.scorers.estimator import EstimatorScorer
from calibrant.labels.scorers.experts import Lesson, Trained
from calibrant.labels.scorers.given import GivenScorer
from calibrant.labels.scorers.linear import as_rows
from calibrant.labels.scorers.meanings import train_meanings
from calibrant.labels.scorers.regions import train_on_regions
from calibrant.labels.scorers.regression import Penalty, RegressionScorer
from calibrant.labels.scorers.shortlist import ShortlistScorer
from calibrant.labels.scorers.tuned import MANY_ROWS, fine_tune
from calibrant.labels.search import check_probabilities
from calibrant.labels.sets import Sets
from calibrant.pretrained.encoder import ENCODER, Encoder
from calibrant.progress import Progress, Stages
from calibrant.store import fields, storable


@storable("br-rerank")
class BRRerank(TrainableReranker):
    """Predicts whole label sets, each with the calibrated chance that it is exactly right.

    X may be a matrix, a list of texts or photos, or a DataFrame of text, photos, numbers and
    categories with missing values. A photo is a path or a PIL image. Scaling, the penalty and the
    length of training are chosen inside `fit`.

    Parameters
    ----------
    estimator : A scikit-learn classifier to fit for each label, in place of our regression.
        Such a model can be pickled, but not saved as a model file.
    encoder : A Hugging Face sentence encoder, whose embeddings join the features of text.
    finetune : Train the encoder on these rows too. With no `encoder`, all-MiniLM-L6-v2 is taken.
    backbone : The Hugging Face or timm network that looks at photos, if not DINOv2-small.
    decode : "set" for the set most likely to be exactly right; "f1" for the best expected F1.
    min_labels, max_labels : Bounds on a set's size. They and `decode` may change after `fit`.
    random_state : The same seed gives the same model, with any `n_jobs`.
    n_jobs : Threads, or workers of the joblib backend in use. -1 takes all cores.
    """

    stored = fields.declare(
        estimator=None,
        encoder=str | None,
        finetune=bool,
        scorer_=fields.nested(RegressionScorer | ShortlistScorer, "labels", features="expanded"),
        backbone=str | None,
    )

    def __init__(
        self,
        estimator: Any = None,
        *,
        encoder: str | None = None,
        finetune: bool = False,
        backbone: str | None = None,
        decode: str = "set",
        min_labels: int = 0,
        max_labels: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.encoder = encoder
        self.finetune = finetune
        self.backbone = backbone
        self.decode = decode
        self.min_labels = min_labels
        self.max_labels = max_labels
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit_preparer(self, X: Any) -> Preparer:
        if not self.finetune:
            return super()._fit_preparer(X)
        # Tuned on many rows, the network leaves nothing to add for a second, frozen pass.
        few = X.shape[0] < MANY_ROWS
        encoder = (self.encoder or ENCODER.example) if few else None
        preparer = Preparer.fit(X, True, encoder, self.form_.names, self.backbone)
        if not preparer.texts:
            raise SettingError("Fine-tuning needs a text column, and there is none. Leave it out.")
        return preparer

    def _train_experts(self, lesson: Lesson) -> list[Trained]:
        trained: list[Trained] = []
        if self.preparer_.encoder:
            trained += train_meanings(self.preparer_.encoder, lesson)
        if self.finetune:
            trained.append(fine_tune(Encoder.named(self.encoder or ENCODER.example), lesson))
        trained += [train_on_regions(lesson, column) for column in lesson.preparer.photos]
        return trained

    def _memory_needed(self, features: Any, Y: Sets) -> float:
        # A user's classifier is fitted for every label, whether or not there is a shortlist.
        dense = 0 if self.estimator is None else 2 * dense_memory(features.shape[1], Y)
        return dense + super()._memory_needed(features, Y)

    def _as_if_prepared_on(self, given: Any, fitted: Bools) -> Any:
        return as_if_prepared_on(as_rows(given), fitted)

    def _fit_scorer(self, rows: Rows, Y: Sets, penalty: Penalty) -> Scorer:
        if self.estimator is None:
            return RegressionScorer(penalty.fit_logits(rows.expanded, Y, self.n_jobs))
        return EstimatorScorer.fit(self.estimator, rows.features, Y, self.n_jobs)

    def _fit_shortlist_scorer(
        self, rows: Rows, Y: Sets, plan: Shortlisted, progress: Progress
    ) -> Scorer:
        if self.estimator is not None:
            return super()._fit_shortlist_scorer(rows, Y, plan, progress)
        return ShortlistScorer.fit(rows.features, Y, plan.names, plan.length, self.n_jobs, progress)

    def _label_probabilities(self, X: Any) -> Floats:
        if self.judge_:
            return super()._label_probabilities(X)
        # No feature can say anything about a label that was always off, or always on.
        counts, rows = self.label_counts_, len(self.training_keys_)
        constant = (counts == 0) | (counts == rows)
        return np.where(constant, (counts + 0.5) / (rows + 1), super()._label_probabilities(X))


@storable("set-reranker")
class SetReranker(TrainableReranker):
    """Calibrated label sets on top of any model's probabilities, of shape (rows, labels).

    Fit it on rows that the other model was not trained on. The columns of a DataFrame are matched
    to labels by name, with or without a prefix such as `p_`. A label that has a column is
    predicted even if no fitting row has it. The parameters are `BRRerank`'s.
    """

    stored = fields.declare(scorer_=GivenScorer)
    scorer_: GivenScorer

    def __init__(
        self,
        *,
        decode: str = "set",
        min_labels: int = 0,
        max_labels: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.decode = decode
        self.min_labels = min_labels
        self.max_labels = max_labels
        self.random_state = random_state
        self.n_jobs = n_jobs

    def extra_labels(self, X: Any, names: Sequence[Any]) -> list[str]:
        if not (isinstance(X, Columns) and names and all(isinstance(n, str) for n in names)):
            return []
        if found := further_labels(names, X):
            warn(
                f"No row has {', '.join(map(repr, found[:5]))}{' and more' * (len(found) > 5)}, "
                "so such scores are taken as they are. Leave out a column that is no label's score."
            )
        return found

    def _fit_preparer(self, X: Any) -> Preparer:
        names = self.form_.names
        if isinstance(X, Columns) and self.form_.named:
            return Preparer(numbers=[column_of(str(name), X) for name in names])
        if X.shape[1] != len(names):
            raise DataError(
                f"There are probabilities for {X.shape[1]} labels, but Y has {len(names)}. "
                "Give one column for each label, or name the columns with label_names."
            )
        return Preparer(numbers=list(X.values) if isinstance(X, Columns) else [])

    def _prepared(self, X: Any) -> Any:
        prepared = self.preparer_(X)
        dense = prepared.toarray() if sparse.issparse(prepared) else prepared
        return check_probabilities(dense, self.preparer_.numbers)

    def _fit_with_columns(self, X: Any, given: Any, Y: Sets, stages: Stages | None) -> None:
        self.scorer_ = GivenScorer()
        super()._fit_with_columns(X, given, Y, stages)

    def _features(self, given: Any) -> sparse.csr_array:
        return self.scorer_.features(given)

    def _fit_scorer(self, rows: Rows, Y: Sets, penalty: Penalty) -> Scorer:
        return self.scorer_

    def check_stored(self, sizes: fields.Sizes) -> None:
        super().check_stored(sizes)
        sizes.match("labels", sizes["features"], "the number of scores")

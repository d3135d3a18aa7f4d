"""What every label-set method shares as an estimator: preparing rows, batching and saving."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.special import logit

from calibrant.arrays import Array, Bools, Floats
from calibrant.errors import SettingError
from calibrant.files import StrPath
from calibrant.labels.batches import Batches
from calibrant.labels.dataset import Layout
from calibrant.labels.familiarity import Familiarity
from calibrant.labels.features import Preparer
from calibrant.labels.features.giveaways import warn_of_giveaways
from calibrant.labels.folds import fold_groups
from calibrant.labels.inputs import checked_examples, checked_rows
from calibrant.labels.limits import LESS_DATA, dense_memory
from calibrant.labels.memory import check_memory, refusing_to_run_out
from calibrant.labels.scikit import BaseEstimator, ClassifierMixin, NotFittedError, available_if
from calibrant.labels.search import likeliest
from calibrant.labels.sets import (
    Sets,
    as_sets,
    keys,
    label_counts,
    sets_from,
    sizes,
    with_unused_labels,
)
from calibrant.labels.targets import TargetForm
from calibrant.labels.training_rows import TrainingRows, exact_keys
from calibrant.labels.unlabelled import labelled_only
from calibrant.progress import Stages, start_stage
from calibrant.store import fields, write_model

BATCH_ROWS = 1024
LISTED_LABELS = 512

_TINY = 1e-7
_BATCH_CELLS = 1 << 24


class SetEstimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The scikit-learn side of `SetClassifier`, from which the methods inherit."""

    stored = fields.declare(
        n_features_in_=int,
        feature_names_in_=fields.optional(fields.array("object", "_")),
        form_=fields.nested(TargetForm, "labels"),
        preparer_=fields.nested(Preparer, "features"),
        training_keys_=fields.array("uint64", "_", ascending=True),
        label_counts_=fields.array("int", "labels", low=0),
        largest_set_=fields.integer(),
        layout_=fields.optional(Layout | None),
        training_rows_=TrainingRows | None,
        familiarity_=Familiarity | None,
    )
    min_rows: ClassVar[int] = 2
    layout_: Layout | None = None  # Set by `calibrant.labels.train`.
    largest_set_: int  # Of the training rows, or 0 if that is not known.
    # Models of format 1 have neither.
    training_rows_: TrainingRows | None
    familiarity_: Familiarity | None

    def check_stored(self, sizes: fields.Sizes) -> None:
        numbers = len(self.preparer_.numbers) if self.preparer_.columns else self.n_features_in_
        fits = self.training_rows_ is None or len(self.training_rows_.steps) == numbers
        fields.require(fits, "it remembers training rows with other columns")

    def fit(
        self,
        X: Any,
        y: Any,
        label_names: Sequence[str] | None = None,
        groups: Any = None,
        stages: Stages | None = None,
    ) -> Self:
        """Learn from rows and their label sets. `label_names` names the columns of a matrix.

        Near copies stay in one fold, and so do rows with the same value in `groups`.
        `stages` is told how far the work has come.
        """
        for stale in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, stale)
        X = self._checked(X, reset=True)
        X, form, Y, named = checked_examples(X, y, label_names, groups, self.min_rows)
        if extra := self.extra_labels(X, form.names):
            form, Y = form.with_labels(extra), with_unused_labels(Y, len(extra))
        self.form_ = form
        warn_of_giveaways(X, Y)
        with refusing_to_run_out("Training", LESS_DATA):
            self._fit_checked(X, Y, named, stages)
        return self

    def _fit_checked(self, X: Any, Y: Sets, named: Array | None, stages: Stages | None) -> None:
        progress = start_stage(stages, "Preparing the rows")
        progress(0, 4)
        self.preparer_ = self._fit_preparer(X)
        progress(1, 4)
        features = self._prepared(X)
        job = f"Training on {Y.shape[0]:,} rows with {Y.shape[1]:,} labels"
        check_memory(self._memory_needed(features, Y), job, LESS_DATA)
        progress(2, 4)
        self.training_keys_ = np.sort(exact_keys(features, Y))
        self.label_counts_ = label_counts(Y)
        self.largest_set_ = int(sizes(Y).max())
        self.training_rows_, groups = TrainingRows.fit(X, Y, self.preparer_, named)
        self.groups_ = fold_groups(groups, named)
        progress(3, 4)
        self.familiarity_ = Familiarity.fit(X, self.preparer_, self.groups_)
        progress(4, 4)
        self._fit_with_columns(X, features, Y, stages)
        del self.groups_

    def extra_labels(self, X: Any, names: Sequence[Any]) -> list[str]:
        """Return the labels beside `names` that the method can predict from these rows."""
        return []

    def predict(self, X: Any) -> Any:
        """Return one label set for each row, in the form that Y had."""
        return self.predict_with_confidence(X)[0]

    def predict_with_confidence(self, X: Any) -> tuple[Any, Floats]:
        """Return the sets, and for each the chance that it is exactly right."""
        sets, confidence = self.predict_sets(X)
        return self.form_.write(sets), confidence

    def predict_sets(self, X: Any) -> tuple[Sets, Floats]:
        """Like `predict_with_confidence`, but the sets are always a sparse 0/1 matrix."""
        X = self._batched(X)
        return self._joined(self._in_batches(self._likeliest_sets, X), X)

    def predict_with_chances(self, X: Any) -> tuple[Sets, Floats, sparse.csr_array]:
        """Return what `predict_sets` and `label_chances` do, for about the cost of one."""
        X = self._batched(X)
        both = self._in_batches(lambda rows: (self._likeliest_sets(rows), self._listing(rows)), X)
        sets, chances = zip(*both, strict=True)
        return *self._joined(sets, X), sparse.vstack(chances, format="csr")

    def _likeliest_sets(self, rows: Any) -> tuple[Sets, Floats]:
        return self._predict_class(rows) if self.form_.kind == "classes" else self._predict(rows)

    def _joined(self, batches: Sequence[tuple[Sets, Floats]], X: Batches) -> tuple[Sets, Floats]:
        sets, confidence = batches[0]
        if len(batches) > 1:
            sets = sparse.vstack([batch[0] for batch in batches], format="csr")
            confidence = np.concatenate([batch[1] for batch in batches])
        return sets, np.where(self._unreadable(X), 0, confidence)

    def _unreadable(self, batches: Batches) -> Bools | bool:
        """Return which rows name a photo that cannot be read. Their sets are only guesses."""
        return self.preparer_.unreadable(batches.X) if self.preparer_.photos else False

    def predict_proba(self, X: Any) -> Floats:
        """Return the chance of each label, as (rows, labels)."""
        X = self._batched(X)
        rows, labels = X.inputs.shape[0], len(self.form_.names)
        job = f"A table of {rows:,} rows by {labels:,} labels"
        check_memory(16 * rows * labels, job, "Use label_chances, or fewer rows at a time.")
        return np.vstack(self._in_batches(self._chances, X))

    # scikit-learn's scorers take two labels for two classes, and would keep only one column of
    # `predict_proba`. They leave this whole, but would negate it for a single label.
    @available_if(lambda self: not hasattr(self, "form_") or len(self.form_.names) > 1)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        """Return the log-odds of each label; of two classes, only those of the second."""
        odds = np.asarray(logit(self.predict_proba(X)))
        return odds[:, 1] if self.form_.kind == "classes" and odds.shape[1] == 2 else odds

    def label_chances(self, X: Any) -> sparse.csr_array:
        """Like `predict_proba`, but sparse: only each row's likeliest labels, up to 512.

        It needs little memory however many labels there are. One that is not listed has next to no
        chance.
        """
        return sparse.vstack(self._in_batches(self._listing, X), format="csr")

    def _listing(self, rows: Any) -> sparse.csr_array:
        if self.form_.kind == "classes":
            return likeliest(self._chances(rows), LISTED_LABELS)
        chances = self._listed_probabilities(rows)
        chances.data = chances.data.clip(_TINY, 1 - _TINY)
        return chances

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose set is exactly right."""
        predicted = keys(self.predict_sets(X)[0])
        rows, y = labelled_only(y, len(predicted))
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        return float(np.average(predicted[rows] == keys(self.form_.align(y)), weights=weights))

    def prepare(self, X: Any) -> Any:
        """Return the features that the method sees."""
        self._fitted_form()
        return self._prepared(self._checked(X, reset=False))

    def prepare_once(self, X: Any) -> Batches:
        """Return a stand-in for X, with which several predictions share their work."""
        return replace(self._batched(X), kept={})

    def save(self, path: StrPath) -> None:
        """Write a model file, which `calibrant.load` opens."""
        self._fitted_form()
        write_model(path, "labels", self)

    @property
    def classes_(self) -> Array:
        """The name of each label, or its number if it has none."""
        return np.array(self._fitted_form().names)

    @property
    def layout(self) -> Layout:
        """What a file must be like to be read for this model."""
        form = self._fitted_form()
        names = list(map(str, form.names)) if form.named else []
        layout = self.layout_ or Layout(names, self.n_features_in_)
        if backbone := self.preparer_.backbone:
            layout = replace(layout, photos=list(self.preparer_.photos), backbone=backbone.name)
        if columns := self.preparer_.columns:
            return replace(layout, features=columns, numbers=self.preparer_.numbers)
        return layout

    def configure(self, n_jobs: int | None = None, **settings: Any) -> Self:
        """Set the settings that are not None, and `n_jobs` if the method has a use for it."""
        known = self.get_params()
        settings = {key: value for key, value in settings.items() if value is not None}
        if unknown := sorted(settings.keys() - known.keys()):
            raise SettingError(f"{type(self).__name__} has no setting {unknown[0]}. Leave it out.")
        if n_jobs == 0:
            raise SettingError("There cannot be 0 jobs. Give 1 or more, or -1 for all cores.")
        if n_jobs is not None and "n_jobs" in known:
            settings["n_jobs"] = n_jobs
        self.set_params(**settings)
        return self

    def _fit_with_columns(self, X: Any, features: Any, Y: Sets, stages: Stages | None) -> None:
        """For a method that also reads the rows as they were given."""
        self._fit(features, Y)

    def _inputs(self, X: Any) -> Any:
        """Return what `_predict` takes batches of."""
        return self.prepare(X)

    def _fingerprints(self) -> dict[str, str]:
        """Return a digest of each pretrained network as it is now, for a promise to depend on."""
        return self.preparer_.fingerprints()

    def _fit(self, X: Any, Y: Sets) -> None:
        raise NotImplementedError

    def _predict(self, X: Any) -> tuple[Sets, Floats]:
        raise NotImplementedError

    def _label_probabilities(self, X: Any) -> Floats:
        """A method that has no probabilities for labels is sure of those that it chose."""
        return np.asarray(as_sets(self._predict(X)[0]).toarray(), np.float64)

    def _memory_needed(self, features: Any, Y: Sets) -> float:
        """Return about the bytes that `_fit` takes. Here, of a method with dense weights."""
        return dense_memory(features.shape[1], Y)

    def _chances(self, X: Any) -> Floats:
        chances = np.asarray(self._label_probabilities(X), np.float64).clip(_TINY, 1 - _TINY)
        if self.form_.kind == "classes":
            chances /= chances.sum(axis=1, keepdims=True)
        return chances

    def _predict_class(self, X: Any) -> tuple[Sets, Floats]:
        chances = self._chances(X)
        offsets = np.arange(len(chances) + 1)
        return sets_from(offsets, chances.argmax(axis=1), chances.shape[1]), chances.max(axis=1)

    def _listed_probabilities(self, X: Any) -> sparse.csr_array:
        return likeliest(self._label_probabilities(X), LISTED_LABELS)

    def _fit_preparer(self, X: Any) -> Preparer:
        scale, encoder = getattr(self, "scale", True), getattr(self, "encoder", None)
        return Preparer.fit(X, scale, encoder, self.form_.names, getattr(self, "backbone", None))

    def _prepared(self, X: Any) -> Any:
        return self.preparer_(X)

    def _batch_rows(self) -> int:
        return int(np.clip(_BATCH_CELLS // len(self.form_.names), 64, BATCH_ROWS))

    def _in_batches[T](self, work: Callable[[Any], T], X: Any) -> list[T]:
        return self._batched(X).map(work, getattr(self, "n_jobs", None))

    def _batched(self, X: Any) -> Batches:
        if isinstance(X, Batches):
            return X
        self._fitted_form()
        # Paths become photos at the start, so that each is read and reported only once.
        X = self._checked(X, reset=False) if self.preparer_.photos else X
        return Batches(X, self._inputs(X), self._batch_rows())

    def _checked(self, X: Any, reset: bool) -> Any:
        X = X.X if isinstance(X, Batches) else X
        return checked_rows(self, X, None if reset else self.preparer_)

    def _fitted_form(self) -> TargetForm:
        if not hasattr(self, "form_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.form_

    def __getstate__(self) -> dict[str, Any]:
        # scikit-learn would add its own version, and warn when that changes. Our state is plain.
        return dict(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = getattr(self, "scale", True)
        tags.classifier_tags.multi_label = True
        return tags

"""Label sets in the queue: see `records.ItemKind`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from calibrant.arrays import Ints
from calibrant.errors import DataError
from calibrant.review.records import STOPPED, Claim, Item, ModelCard, Record, Verdict
from calibrant.tables.cells import as_text, clean_name

UNIT = "rows"
MAX_LABELS = 1000  # in one verdict
MAX_LABEL_LENGTH = 300


def decisions(answer: Record) -> list[str | None]:
    """Where only tags are promised, a row is settled if none is left between sure and possible."""
    if "decision" in answer or "reason" not in answer:
        return [answer.get("decision")]
    sure = answer.get("sure_labels", ())
    open_ = set(answer.get("possible_labels", answer["labels"]) or ()).difference(sure)
    promised = sure or "possible_labels" in answer
    return ["accept" if promised and not (open_ or answer["reason"]) else "review"]


def withheld(answer: Record) -> Record:
    nothing: Record = {"decision": "review", "sure_labels": [], "possible_labels": None}
    changes = {name: value for name, value in nothing.items() if name in answer}
    return answer | changes | {"reason": answer.get("reason") or STOPPED}


def question(item: Item) -> Record:
    row = {name: cell for name, cell in item.row.items() if name not in item.photo_names}
    return {"id": item.id, "row": row, "labels": names_of(item.answer["labels"])}


def read_verdict(given: Mapping[str, Any], item: Item) -> Verdict:
    labels = given.get("labels")
    if not isinstance(labels, list) or any(type(name) not in (str, int) for name in labels):
        raise DataError('"labels" must be a list of names, such as ["a", "b"], or [] for none.')
    if len(labels) > MAX_LABELS or any(len(str(name)) > MAX_LABEL_LENGTH for name in labels):
        raise DataError(
            f"a verdict may have {MAX_LABELS:,} labels of {MAX_LABEL_LENGTH} characters at most."
        )
    return sorted(set(names_of(labels)) - {""})


def mark(claim: Claim, answer: Record, verdict: Verdict | None) -> tuple[int, int]:
    def tags(names: Sequence[Any] | None) -> set[str]:
        return {name for name in names_of(names or ()) if claim.label in (None, name)}

    if claim.measure == "accuracy":
        accepted = answer["decision"] == "accept"
        wrong = verdict is not None and tags(verdict) != tags(answer["labels"])
        return int(accepted), int(accepted and wrong)
    if claim.measure == "precision":
        sure = tags(answer["sure_labels"])
        return len(sure), 0 if verdict is None else len(sure - tags(verdict))
    if answer["possible_labels"] is None:
        return 0, 0
    if verdict is None:
        return claim.cap, 0
    return len(tags(verdict)), len(tags(verdict) - tags(answer["possible_labels"]))


def groups(card: ModelCard, items: Sequence[Item]) -> Ints:
    # Imported here, so that reading the status does not wait for scikit-learn and Numba.
    from calibrant.labels.features import Preparer
    from calibrant.labels.targets import encode_names
    from calibrant.labels.training_rows import TrainingRows
    from calibrant.review.labels.rows import RowForm

    form, rows = RowForm(**card.details["form"]), [item.row for item in items]
    named = form.groups(rows)
    if named is None and form.photos:
        named = np.array([row.get(form.photos[0], "") for row in rows], object)
    form = replace(form, photos=[])  # Their digests stand in for them.
    X, guesses = form.features(rows), encode_names(item.answer["labels"] for item in items)[0]
    # Only which columns are of which kind matters here, so nothing is fitted.
    kinds = Preparer()
    if not form.matrix:
        others = set(form.columns) - {*form.numbers, *form.texts}
        kinds = Preparer(form.numbers, {name: [] for name in sorted(others)})
        kinds.texts = dict.fromkeys(form.texts)  # type: ignore[assignment]
    return np.asarray(TrainingRows.fit(X, guesses, kinds, named)[1])


def names_of(labels: Sequence[Any]) -> list[str]:
    """A model's labels may be numbers, and a person's are text."""
    return [clean_name(as_text(name)) for name in labels]

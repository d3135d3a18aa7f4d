"""The rows that `predict` gives: for one batch, and for a file of any size."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from calibrant.calibration import DriftCheck
from calibrant.errors import SettingError, located, warn
from calibrant.files import StrPath
from calibrant.labels.base import SetClassifier
from calibrant.labels.dataset import Dataset
from calibrant.labels.decisions import Decisions, tag_certificates
from calibrant.labels.explaining import explain as explanations
from calibrant.labels.formats import read_batches
from calibrant.labels.rerank.reranker import Reranker
from calibrant.labels.targets import decode_names
from calibrant.progress import Progress
from calibrant.promises.tags import rules_out
from calibrant.tables import write_table

# Sees each batch before it is written, and may take back what is accepted in its columns.
Keep = Callable[[Dataset, dict[str, Any], Decisions], None]


def output_columns(
    model: SetClassifier, top: int = 1, probabilities: bool = False, explain: bool = False
) -> list[str]:
    """Name the columns that `predict_rows` gives."""
    if top > 1 and not (isinstance(model, Reranker) and model.decode == "set"):
        raise SettingError("--top needs the method rerank or scores, decoding sets. Leave it out.")
    promises = model.promises
    tags = tag_certificates(promises)
    wanted = {
        "decision": len(promises) > len(tags),
        "reason": bool(promises),
        "sure_labels": any(certificate.measure == "precision" for certificate in tags),
        "possible_labels": any(map(rules_out, tags)),
        "explanation": explain,
    }
    columns = ["id", "labels", "confidence", *filter(wanted.get, wanted)]
    columns += [f"{key}_{rank}" for rank in range(2, top + 1) for key in ("labels", "confidence")]
    return columns + [f"p_{name}" for name in model.classes_.tolist() if probabilities]


def predict_rows(
    model: SetClassifier,
    batch: Dataset,
    top: int = 1,
    probabilities: bool = False,
    explain: bool = False,
) -> dict[str, Any]:
    """Return each output column as a list or an array, with one value for each row of `batch`.

    `top` adds the next likeliest sets, `probabilities` a column `p_NAME` for each label, and
    `explain` the words or columns that speak for each predicted label.
    """
    return predict_and_decide(model, batch, top, probabilities, explain)[0]


def predict_file(
    model: SetClassifier,
    source: StrPath,
    out: StrPath,
    top: int = 1,
    probabilities: bool = False,
    explain: bool = False,
    queue: Keep | None = None,
    progress: Progress | None = None,
    **reading: Any,
) -> tuple[int, int | None]:
    """Write one row for each row of `source`. Return how many there are, and how many accepted.

    `reading` has `read_dataset`'s options and `keep`, the columns to write beside the predictions.
    The others are those of `predict_rows`.
    """
    model.warn_if_void()
    for failed in tag_certificates(model.promises):
        if failed.measure == "recall" and not failed.certified:
            warn(f"{failed.verdict()} So they are not listed under possible_labels.")
    made = [promise.certificate for promise in model.promises if promise.certificate.certified]
    drift = DriftCheck(made[0]) if made else None
    rows = accepted = 0
    columns = output_columns(model, top, probabilities, explain)
    batches = read_batches(source, model, **reading)
    first = next(batches)
    ours = set(map(str.casefold, columns))
    kept = {name: f"input_{name}" if name.casefold() in ours else name for name in first.kept}
    with write_table(out, [*columns, *kept.values()]) as write:
        for batch in chain([first], batches):
            found, decisions = predict_and_decide(model, batch, top, probabilities, explain)
            if queue:
                queue(batch, found, decisions)
            blank = [None] * len(batch)
            write(found | {new: batch.kept.get(name, blank) for name, new in kept.items()})
            rows += len(batch)
            if progress:
                progress(rows, 0)
            accepted += found.get("decision", []).count("accept")
            if drift:
                drift.update(decisions.watched_by(drift.certificate))
    if drift and (warning := drift.warning()):
        warn(warning)
    return rows, accepted if model.promise else None


def predict_and_decide(
    model: SetClassifier,
    batch: Dataset,
    top: int = 1,
    probabilities: bool = False,
    explain: bool = False,
) -> tuple[dict[str, Any], Decisions]:
    """Return what `predict_rows` does, and the decisions behind it."""
    columns, names = output_columns(model, top, probabilities, explain), model.classes_.tolist()
    with located(batch.source):
        X = model.prepare_once(batch.X) if top > 1 or probabilities else batch.X
        found = model.decide(X)
    values = [batch.ids.tolist(), decode_names(found.sets, names), found.confidence]
    if found.accepted is not None:
        values.append(np.where(found.accepted, "accept", "review").tolist())
    if found.reasons is not None:
        values.append([reason or None for reason in found.reasons])
    values += [
        decode_names(tags, names) for tags in (found.sure, found.possible) if tags is not None
    ]
    details = len(values)
    if explain:
        values.append(explanations(model, batch.X, found.sets))
    if top > 1:
        lists = model.predict_top(X, top)
        for rank in range(1, top):
            values += zip(*(r[rank] if rank < len(r) else (None, None) for r in lists), strict=True)
    if probabilities:
        values += list(model.predict_proba(X).T)
    if model.preparer_.photos and (unseen := model.preparer_.unreadable(batch.X)).any():
        # Nothing is known of a photo that cannot be read, so its row gets no details.
        values[details:] = [
            [None if blank else value for value, blank in zip(column, unseen, strict=True)]
            for column in values[details:]
        ]
    return dict(zip(columns, values, strict=True)), found

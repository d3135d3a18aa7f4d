"""The rows that `predict` gives: for one batch, and for a file of any size."""

from typing import Any

import numpy as np

from calibrant.calibration import DriftCheck
from calibrant.errors import SettingError, located, warn
from calibrant.files import StrPath
from calibrant.labels.base import SetClassifier
from calibrant.labels.dataset import Dataset
from calibrant.labels.formats import read_batches
from calibrant.labels.rerank.reranker import Reranker
from calibrant.labels.targets import decode_names
from calibrant.tables import write_table


def output_columns(model: SetClassifier, top: int = 1, probabilities: bool = False) -> list[str]:
    """Name the columns that `predict_rows` gives."""
    if top > 1 and not (isinstance(model, Reranker) and model.decode == "set"):
        raise SettingError("--top needs the method rerank or scores, decoding sets. Leave it out.")
    columns = ["id", "labels", "confidence", *(["decision", "reason"] if model.promise else [])]
    columns += [f"{key}_{rank}" for rank in range(2, top + 1) for key in ("labels", "confidence")]
    return columns + [f"p_{name}" for name in model.classes_.tolist() if probabilities]


def predict_rows(
    model: SetClassifier, batch: Dataset, top: int = 1, probabilities: bool = False
) -> dict[str, Any]:
    """Return each output column as a list or an array, with one value for each row of `batch`.

    `top` adds the next likeliest sets, and `probabilities` a column `p_NAME` for each label.
    """
    columns = output_columns(model, top, probabilities)
    with located(batch.source):
        found = model.decide(batch.X)
    labels = decode_names(found.sets, model.classes_.tolist())
    values = [batch.ids.tolist(), labels, found.confidence]
    if found.accepted is not None and found.reasons is not None:
        values.append(np.where(found.accepted, "accept", "review").tolist())
        values.append([reason or None for reason in found.reasons])
    if top > 1:
        lists = model.predict_top(batch.X, top)
        for rank in range(1, top):
            values += zip(*(r[rank] if rank < len(r) else (None, None) for r in lists), strict=True)
    if probabilities:
        values += list(model.predict_proba(batch.X).T)
    return dict(zip(columns, values, strict=True))


def predict_file(
    model: SetClassifier,
    source: StrPath,
    out: StrPath,
    top: int = 1,
    probabilities: bool = False,
    **reading: Any,
) -> tuple[int, int | None]:
    """Write one row for each row of `source`. Return how many there are, and how many accepted.

    `top` and `probabilities` are those of `predict_rows`; `reading` has `read_dataset`'s options.
    """
    model.warn_if_void()
    certificate = model.certificate_
    drift = DriftCheck(certificate) if certificate else None
    rows = accepted = 0
    with write_table(out, output_columns(model, top, probabilities)) as write:
        for batch in read_batches(source, model, **reading):
            found = predict_rows(model, batch, top, probabilities)
            write(found)
            rows += len(batch)
            if drift:
                accepted += found["decision"].count("accept")
                # A row that is held back has no confidence to act on.
                held_back = np.array(found["reason"], object).astype(bool)
                drift.update(np.where(held_back, 0, found["confidence"]))
    if drift and (warning := drift.warning()):
        warn(warning)
    return rows, accepted if certificate else None

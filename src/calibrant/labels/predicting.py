"""Predict a file of any size into another, a batch at a time."""

from typing import Any

import numpy as np

from calibrant.calibration import DriftCheck
from calibrant.errors import SettingError, located, warn
from calibrant.files import StrPath
from calibrant.labels.base import SetClassifier
from calibrant.labels.formats import read_batches
from calibrant.labels.rerank.reranker import Reranker
from calibrant.labels.targets import decode_names
from calibrant.tables import write_table


def predict_file(
    model: SetClassifier,
    source: StrPath,
    out: StrPath,
    top: int = 1,
    probabilities: bool = False,
    **reading: Any,
) -> tuple[int, int | None]:
    """Write one row for each row of `source`. Return how many there are, and how many accepted.

    `top` adds the next likeliest sets, and `probabilities` a column `p_NAME` for each label.
    `reading` has the options of `read_dataset`.
    """
    if top > 1 and not (isinstance(model, Reranker) and model.decode == "set"):
        raise SettingError("--top needs the method rerank or scores, decoding sets. Leave it out.")
    names, certificate = model.classes_.tolist(), model.certificate_
    columns = ["id", "labels", "confidence", *(["decision"] if certificate else [])]
    columns += [f"{key}_{rank}" for rank in range(2, top + 1) for key in ("labels", "confidence")]
    columns += [f"p_{name}" for name in names] if probabilities else []
    drift = DriftCheck(certificate) if certificate else None
    rows = accepted = 0
    with write_table(out, columns) as write:
        for batch in read_batches(source, model, **reading):
            with located(batch.source):
                sets, confidence = model.predict_sets(batch.X)
            values = [batch.ids.tolist(), decode_names(sets, names), confidence]
            if certificate and drift:
                accepts = certificate.accepts(confidence)
                values.append(np.where(accepts, "accept", "review").tolist())
                accepted += int(accepts.sum())
                drift.update(confidence)
            if top > 1:
                lists = model.predict_top(batch.X, top)
                for rank in range(1, top):
                    values += zip(
                        *(r[rank] if rank < len(r) else (None, None) for r in lists), strict=True
                    )
            if probabilities:
                values += list(model.predict_proba(batch.X).T)
            write(dict(zip(columns, values, strict=True)))
            rows += len(batch)
    if drift and (warning := drift.warning()):
        warn(warning)
    return rows, accepted if certificate else None

"""Make a better model from people's verdicts, and save it only if it is one."""

from pathlib import Path
from typing import Any

from calibrant.calibration.checks import check_fraction
from calibrant.errors import OutputError, SettingError, needs_extra
from calibrant.files import StrPath, check_output
from calibrant.loading import load
from calibrant.review.old_and_new import UpdatedModel
from calibrant.review.store import Store


def update_file(
    store: Store,
    path: StrPath,
    out: StrPath,
    train: StrPath | None = None,
    accuracy: float | None = None,
    seed: int = 0,
    **reading: Any,
) -> UpdatedModel:
    """Write `out`, unless the model at `path` is better. By default they promise alike.

    `reading` has options of `labels.read_dataset`, for `train`.
    """
    check_output(out, [train, store.name], "model")
    if Path(out).exists() and Path(path).exists() and not Path(out).samefile(path):
        raise OutputError(
            f"{out}: this file exists, and may be the better model. Give it as MODEL too, so that "
            "it is compared, or name a new file."
        )
    if accuracy is not None:
        check_fraction(accuracy, "accuracy")
    kind = store.latest_card().kind
    if kind == "labels":
        from calibrant.review.labels.updating import update_labels

        found = update_labels(store, load(path, kind=kind), train, accuracy, **reading)
    elif train:
        raise SettingError("For scene graphs only the calibrator is refitted. Leave out --train.")
    else:
        with needs_extra("graphs"):
            from calibrant.review.graphs.updating import update_graphs

            found = update_graphs(store, load(path, kind=kind), accuracy, seed)
    if found.better:
        found.model.save(out)
    return found

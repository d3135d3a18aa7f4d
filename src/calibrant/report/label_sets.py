"""The report on a label-set model."""

from calibrant.files import StrPath
from calibrant.labels.base import SetClassifier
from calibrant.labels.by_label import label_figures
from calibrant.labels.dataset import Dataset
from calibrant.labels.features import Columns
from calibrant.labels.features.photo_cells import Photo
from calibrant.labels.metrics import Evaluation
from calibrant.labels.targets import decode_names
from calibrant.report import Audit, write_report
from calibrant.report.page import Picture
from calibrant.report.tags import label_table, precision_and_recall, weak_labels


def write_label_report(
    path: StrPath, model: SetClassifier, data: Dataset, result: Evaluation, subject: str
) -> None:
    """Rows are broken down by their rarest true label, since that is what makes a set hard."""
    truth = decode_names(data.Y, data.label_names)
    counts = dict(zip(data.label_names, model.label_counts_.tolist(), strict=False))
    rarest = [min(names, key=lambda name: counts.get(name, 0), default="(none)") for names in truth]
    counts["(none)"] = rarest.count("(none)") * len(model.training_keys_) // len(data)
    photos = model.preparer_.photos_in(data.X)

    def describe(row: int) -> dict[str, str]:
        shown = {"Id": str(data.ids[row])}
        if isinstance(data.X, Columns):
            shown |= {name: data.X.values[name][row] for name in model.preparer_.texts}
            shown |= {name: _pictured(column[row]) for name, column in photos.items()}
        (predicted,) = decode_names(result.sets[[row]], data.label_names)
        return shown | {"Predicted": _listed(predicted), "True": _listed(truth[row])}

    # Without a promise the page tries for one, which takes some rows that are not held back.
    held_back = model.reasons(data.X) != ""
    audit = Audit(
        result.confidence,
        result.correct,
        rarest,
        counts,
        describe,
        model.certificate_,
        groups=model.groups_in(data),
        held_back=held_back if model.promise or not held_back.all() else None,
    )
    figures = label_figures(data, result)
    write_report(
        path,
        audit,
        subject,
        result.metrics,
        [*precision_and_recall(data, result), label_table(figures)],
        [check for check in result.checks if check is not result.check],
        list(weak_labels(figures, model.certificate_)),
    )


def _pictured(photo: Photo) -> str:
    return Picture(photo, jpeg) if (jpeg := photo.thumbnail()) else photo


def _listed(names: list[str]) -> str:
    return ", ".join(names) or "(none)"

"""`calibrant graphs evaluate`, `calibrate` and `certify`: judge a system on annotated images."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from calibrant.cli import graph_options as shared
from calibrant.cli.options import AsJson, Level, Report, Seed
from calibrant.cli.output import format_metric, print_json, print_metrics, print_table, say
from calibrant.errors import SettingError

if TYPE_CHECKING:
    from calibrant.graphs.held_out.evaluating import Assessment

Source = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL_OR_PREDICTIONS", help="A model, our predictions, or the toolkit's dump."
    ),
]
Out = Annotated[
    Path | None, typer.Option(metavar="MODEL", help="Where to write. By default the model itself.")
]


def evaluate(
    source: Source,
    file: shared.Annotations,
    task: shared.Task = None,
    train: shared.Train = None,
    balance: shared.Balance = None,
    report: Report = None,
    as_json: AsJson = False,
    split: shared.Split = None,
    images: shared.Images = None,
    detector: shared.Detector = None,
    class_map: shared.ClassMap = None,
    features: shared.Features = None,
    calibrator: shared.Calibrator = None,
    rel_nms: shared.RelNms = False,
) -> None:
    """Measure recall and calibration. A file with its own splits is judged on its test split."""
    from calibrant.files import check_output
    from calibrant.graphs import read_predictions
    from calibrant.graphs.data.checks import warn_of_oddities
    from calibrant.graphs.formats.reading import is_model_file
    from calibrant.graphs.held_out.evaluating import CURVE, assess
    from calibrant.graphs.held_out.paired import PairedPredictions

    if report:
        check_output(report, [source, file, train, detector, calibrator])
    data = shared.read_part(file, split, images, "test")
    with shared.stage_bars() as stages:
        if is_model_file(source):
            from calibrant.graphs.vision.model_inputs import prepare_run

            _refuse("a model", calibrator=calibrator)
            model, mapping = shared.load_model(source), shared.parse_class_map(class_map)
            trial = PairedPredictions.of_run(
                prepare_run(model, data, task, detector, features, mapping, stages)
            )
        else:
            _refuse("predictions", detector=detector, features=features, map=class_map)
            trained_on = shared.read_part(train, None, None, "train") if train else None
            fitted = shared.load_calibrator(calibrator) if calibrator else None
            trial = PairedPredictions.of_predictions(
                read_predictions(source), data, task, trained_on, fitted
            )
        if rel_nms:
            trial.needed_decider().rel_nms = True
        assessment = assess(trial, balance, CURVE if report else ())
    warn_of_oddities(data, "They are kept, as the standard evaluator keeps them.")
    _explain(assessment)
    if report:
        from calibrant.report.graph_evaluation import write_evaluation

        write_evaluation(report, f"{source.name} on {file.name}", assessment)
    if as_json:
        print_json(assessment.metrics)
    else:
        _print_tables(assessment.metrics)


def calibrate(
    source: Source,
    file: shared.Annotations,
    out: Out = None,
    task: shared.Task = None,
    train: shared.Train = None,
    split: shared.Split = None,
    images: shared.Images = None,
    detector: shared.Detector = None,
    class_map: shared.ClassMap = None,
    features: shared.Features = None,
    seed: Seed = 0,
) -> None:
    """Fit the triplet calibrator on held-out images: for another detector, or another system."""
    from calibrant.files import check_output
    from calibrant.graphs import read_predictions
    from calibrant.graphs.formats.reading import is_model_file
    from calibrant.graphs.held_out.paired import PairedPredictions, SystemCalibrator

    data = shared.read_part(file, split, images, "val")
    if is_model_file(source):
        from calibrant.graphs.vision.model_inputs import prepare_run

        check_output(out := out or source, [file, detector])
        model, mapping = shared.load_model(source), shared.parse_class_map(class_map)
        with shared.stage_bars() as stages:
            trial = PairedPredictions.of_run(
                prepare_run(model, data, task, detector, features, mapping, stages)
            )
            trial.calibrate(seed)
        model.save(out)
    else:
        _refuse("predictions", detector=detector, features=features, map=class_map)
        if out is None or train is None:
            raise SettingError("Predictions need --train, for the counts, and --out, to write to.")
        check_output(out, [source, file, train])
        found, trained_on = read_predictions(source), shared.read_part(train, None, None, "train")
        trial = PairedPredictions.of_predictions(found, data, task, trained_on)
        SystemCalibrator(found.classes, found.predicates, trial.task, trial.calibrate(seed)).save(
            out
        )
    say(f"Calibrated for {trial.setting}. Wrote {out}.")


def certify(
    source: Annotated[Path, typer.Argument(metavar="MODEL", help="A scene-graph model.")],
    file: shared.Annotations,
    accuracy: Annotated[
        float, typer.Option(help="The share of accepted triplets that must match an annotation.")
    ],
    level: Level = 0.9,
    out: Out = None,
    balance: shared.Balance = None,
    task: shared.Task = None,
    split: shared.Split = None,
    images: shared.Images = None,
    detector: shared.Detector = None,
    class_map: shared.ClassMap = None,
    features: shared.Features = None,
    seed: Seed = 0,
) -> None:
    """Find the match probability above which triplets can be accepted, on held-out images."""
    from calibrant.calibration.checks import check_fraction
    from calibrant.files import check_output
    from calibrant.graphs.held_out.paired import PairedPredictions
    from calibrant.graphs.vision.model_inputs import prepare_run

    check_fraction(accuracy, "accuracy")
    check_fraction(level, "level")
    check_output(out := out or source, [file, detector])
    data = shared.read_part(file, split, images, "val")
    model, mapping = shared.load_model(source), shared.parse_class_map(class_map)
    with shared.stage_bars() as stages:
        trial = PairedPredictions.of_run(
            prepare_run(model, data, task, detector, features, mapping, stages)
        )
        certificate = trial.certify(accuracy, level, balance, seed)
    model.save(out)
    print(certificate.describe("likely triplets").replace("a confidence", "a match_probability"))
    at = model.decider.balance if balance is None else balance
    say(f"This holds for {trial.setting}, at --balance {at:g}. Wrote {out}.")


def _refuse(source: str, **options: object) -> None:
    for name, value in options.items():
        if value:
            raise SettingError(f"--{name} does not apply to {source}. Leave it out.")


def _explain(assessment: "Assessment") -> None:
    decider = assessment.trial.decider
    dial = "" if assessment.balance is None else f", at --balance {assessment.balance:g}"
    say(f"Evaluated {assessment.trial.setting}{dial}.")
    if absent := assessment.absent_predicates:
        say(
            f"{absent:,} of {assessment.metrics['predicates']:,} predicates have no annotation "
            "here, and count as 0 in mR."
        )
    if decider and decider.calibrators and assessment.balance == 1:
        say(shared.BALANCED_CONFIDENCE)


def _print_tables(metrics: Mapping[str, float]) -> None:
    from calibrant.graphs.metrics.evaluation import DEPTHS

    names = dict.fromkeys(key.partition("@")[0] for key in metrics if "@" in key)
    rows = [(name, *(format_metric(metrics[f"{name}@{k}"]) for k in DEPTHS)) for name in names]
    print_table(("recall", *(f"@{depth}" for depth in DEPTHS)), rows)
    print()
    print_metrics({key: value for key, value in metrics.items() if "@" not in key}, as_json=False)

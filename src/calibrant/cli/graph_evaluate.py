"""`calibrant graphs evaluate`, `calibrate` and `certify`: judge a system on annotated images."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from calibrant.cli import graph_options as shared
from calibrant.cli.options import AsJson, Level, Report, Seed, refuse
from calibrant.cli.output import format_metric, print_json, print_metrics, print_table, say
from calibrant.errors import SettingError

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
    by_predicate: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write each predicate's recall to a .csv or .jsonl."),
    ] = None,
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
    from calibrant.graphs.held_out.evaluating import CURVE, evaluate_paired
    from calibrant.graphs.held_out.paired import PairedPredictions
    from calibrant.tables.writing import separator_for, write_table

    if report:
        check_output(report, [source, file, train, detector, calibrator], "report")
    if by_predicate:
        separator_for(by_predicate)
        check_output(by_predicate, [source, file, train, detector], "table of predicates")
    data, curve = shared.read_part(file, split, images, "test"), CURVE if report else ()
    if is_model_file(source):
        refuse("a model", calibrator=calibrator, train=train)
        model = shared.load_model(source)
        with shared.input_options(task, detector, class_map, features) as options:
            result = model.evaluate(data, balance, rel_nms=rel_nms, curve=curve, **options)
    else:
        refuse("predictions", detector=detector, features=features, map=class_map)
        trained_on = shared.read_part(train, None, None, "train") if train else None
        fitted = shared.load_calibrator(calibrator) if calibrator else None
        paired = PairedPredictions.of_file(read_predictions(source), data, task, trained_on, fitted)
        result = evaluate_paired(paired, balance, rel_nms, curve)
    warn_of_oddities(data, "They are kept, as the standard evaluator keeps them.")
    for note in result.notes():
        say(note)
    if report:
        from calibrant.report.graph_evaluation import write_evaluation

        write_evaluation(report, f"{source.name} on {file.name}", result)
    if by_predicate:
        with write_table(by_predicate, list(columns := result.by_predicate())) as add:
            add(columns)
    if as_json:
        print_json(result.metrics)
    else:
        _print_tables(result.metrics)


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
    from calibrant.graphs.held_out.certifying import calibrate_system

    data = shared.read_part(file, split, images, "val")
    if is_model_file(source):
        refuse("a model", train=train)
        check_output(out := out or source, [file, detector], "model")
        model = shared.load_model(source)
        with shared.input_options(task, detector, class_map, features) as options:
            origin = model.calibrate(data, seed=seed, **options)
        model.save(out)
    else:
        refuse("predictions", detector=detector, features=features, map=class_map)
        if out is None or train is None:
            raise SettingError("Predictions need --train, for the counts, and --out, to write to.")
        check_output(out, [source, file, train], "model")
        found, trained_on = read_predictions(source), shared.read_part(train, None, None, "train")
        fitted = calibrate_system(found, data, trained_on, task, seed)
        fitted.save(out)
        origin = fitted.origin
    say(f"Calibrated for {origin}. Wrote {out}.")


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
    """Find the confidence above which triplets can be accepted, on held-out images."""
    from calibrant.files import check_output
    from calibrant.graphs.decisions.rule import UNIT

    model = shared.load_model(source)
    check_output(out or source, [file, detector], "model")
    data = shared.read_part(file, split, images, "val")
    with shared.input_options(task, detector, class_map, features) as options:
        attempt = model.certify(data, accuracy, level, balance, seed=seed, **options)
    print(attempt.describe(UNIT))
    if attempt.certificate.certified:
        at = model.decider.balance if balance is None else balance
        say(f"This holds for this task and detector, at --balance {at:g}.")
    if attempt.changed or out:
        model.save(out or source)
        say(f"Wrote {out or source}.")


def _print_tables(metrics: Mapping[str, float]) -> None:
    from calibrant.graphs.metrics.evaluation import DEPTHS

    names = [key.partition("@")[0] for key in metrics if key.endswith(f"@{DEPTHS[-1]}")]
    rows = [(name, *(format_metric(metrics[f"{name}@{k}"]) for k in DEPTHS)) for name in names]
    print_table(("recall", *(f"@{depth}" for depth in DEPTHS)), rows)
    print()
    others = {key: value for key, value in metrics.items() if key.partition("@")[0] not in names}
    print_metrics(others, as_json=False)

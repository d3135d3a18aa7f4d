"""`calibrant graphs train` and `calibrant graphs compare`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from calibrant.cli.graph_options import Detector, Features, Images, stage_bars
from calibrant.cli.options import AsJson, Report
from calibrant.cli.output import print_json, print_table, say
from calibrant.errors import needs_extra

if TYPE_CHECKING:
    from calibrant.graphs.settings import Settings

Val = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Validation images. By default a tenth is split off."),
]
Task = Annotated[str | None, typer.Option(help="predcls (the default), sgcls or sgdet.")]
Model = Annotated[
    str | None,
    typer.Option(
        help="motifs (the default), vctree, transformer, frequency, penet, bgnn or runet."
    ),
]
Epochs = Annotated[int | None, typer.Option(help="Passes over the training images.")]
Seed = Annotated[int | None, typer.Option(help="The same seed gives the same model. Default: 0.")]
SettingsFile = Annotated[
    str | None,
    typer.Option("--settings", metavar="FILE", help="A TOML file, or the preset vg150 or gqa200."),
]
Pixels = Annotated[
    bool | None, typer.Option(help="Look at the photos. By default, if they are on disk.")
]
Backbone = Annotated[
    str | None, typer.Option(help='A Hugging Face or timm model, or "own" with --features.')
]


def train(
    file: Annotated[Path, typer.Argument(help="Annotated scene graphs.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    val: Val = None,
    task: Task = None,
    model: Model = None,
    method: Annotated[
        str | None, typer.Option(help="coc-plus (the default), coc, ce, or a comparison method.")
    ] = None,
    epochs: Epochs = None,
    seed: Seed = None,
    settings: SettingsFile = None,
    images: Images = None,
    pixels: Pixels = None,
    backbone: Backbone = None,
    features: Features = None,
    detector: Detector = None,
) -> None:
    """Train a model. If it is interrupted, the same command goes on from its last checkpoint."""
    from calibrant.files import check_output
    from calibrant.graphs import read_graphs

    check_output(out, [file, val, settings, detector])
    given = _settings(
        settings,
        task=task,
        model=model,
        method=method,
        epochs=epochs,
        seed=seed,
        pixels=pixels,
        backbone=backbone,
        detector=detector,
    )
    data = read_graphs(file, images=images)
    val_data = read_graphs(val, images=images) if val else None
    with needs_extra("graphs"):
        from calibrant.graphs import training
        from calibrant.graphs.learning.checkpoints import clear_folder

    checkpoints = out.with_name(f"{out.name}.checkpoints")
    with stage_bars() as stages:
        material = training.gather(data, val_data, [given], features, stages)
        outcome = training.train_on(material, given, checkpoints, stages)
    if _is_first_process():
        outcome.model.save(out)
        clear_folder(checkpoints)
        say(f"{outcome.describe()} Wrote {out}.")


def compare(
    train: Annotated[Path, typer.Argument(help="Annotated scene graphs to train on.")],
    test: Annotated[Path, typer.Argument(help="Annotated scene graphs to test on.")],
    methods: Annotated[
        str | None,
        typer.Option(
            metavar="A,B", help='Names, or "all". By default, those of the paper\'s Table 1.'
        ),
    ] = None,
    val: Val = None,
    task: Task = None,
    model: Model = None,
    epochs: Epochs = None,
    seed: Seed = None,
    seeds: Annotated[int, typer.Option(min=1, help="Repeat with this many, for the spread.")] = 1,
    settings: SettingsFile = None,
    images: Images = None,
    pixels: Pixels = None,
    backbone: Backbone = None,
    features: Features = None,
    detector: Detector = None,
    runs: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where runs are kept, if not in the cache.")
    ] = None,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Train and test several methods. Runs are kept, so a second try goes on from the first."""
    from calibrant.files import check_output
    from calibrant.graphs import read_graphs

    if report:
        check_output(report, [train, test, val, settings, detector])
    given = _settings(
        settings,
        task=task,
        model=model,
        epochs=epochs,
        seed=seed,
        pixels=pixels,
        backbone=backbone,
        detector=detector,
    )
    data, test_data = read_graphs(train, images=images), read_graphs(test, images=images)
    val_data = read_graphs(val, images=images) if val else None
    with needs_extra("graphs"):
        from calibrant.graphs import comparison
        from calibrant.graphs.vision.cache import default_cache
        from calibrant.report.graph_comparison import write_comparison

    variants = comparison.by_method(given, methods and [n.strip() for n in methods.split(",")])
    with stage_bars() as stages:
        results = comparison.compare(
            data,
            test_data,
            variants,
            val_data,
            seeds=seeds,
            runs=runs or default_cache() / "runs",
            features=features,
            stages=stages,
        )
    if not _is_first_process():
        return
    if as_json:
        print_json({name: comparison.summarise(found) for name, found in results.items()})
    else:
        print_table(*comparison.tabulate(results))
    if report:
        write_comparison(report, test.name, results)


def _settings(source: str | None, **options: object) -> "Settings":
    from calibrant.graphs.settings import Settings, read_settings

    stored = {} if source is None else read_settings(source).given()
    return Settings.of(
        stored, {name: value for name, value in options.items() if value is not None}
    )


def _is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"

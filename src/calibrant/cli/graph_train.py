"""`calibrant graphs train` and `calibrant graphs compare`."""

from pathlib import Path
from typing import Annotated

import typer

from calibrant.cli.comparison import Table, check_outputs, show_comparison
from calibrant.cli.graph_options import Detector, Features, Images
from calibrant.cli.options import AsJson, Report
from calibrant.cli.output import say, stage_bars
from calibrant.errors import needs_extra, warn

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
    files: Annotated[
        list[Path], typer.Argument(help="Annotated scene graphs. Not every image needs a photo.")
    ],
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
    from calibrant.graphs.settings import settings_from

    check_output(out, [*files, val, settings, detector], "model")
    given = settings_from(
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
    if detector and given.task != "sgdet":
        warn(f"--detector plays no part in training for {given.task}. To use it, add --task sgdet.")
    data = [read_graphs(file, images=images) for file in files]
    val_data = read_graphs(val, images=images) if val else None
    with needs_extra("graphs"):
        from calibrant.graphs.learning.processes import is_first_process
        from calibrant.graphs.training import train_to_file

    with stage_bars() as stages:
        trained = train_to_file(out, data, val_data, given, features, stages)
    if is_first_process():
        say(f"{trained.describe()} Wrote {out}.")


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
    table: Table = None,
    as_json: AsJson = False,
) -> None:
    """Train and test several methods. Runs are kept, so a second try goes on from the first."""
    from calibrant.graphs import read_graphs
    from calibrant.graphs.settings import settings_from

    check_outputs(report, table, [train, test, val, settings, detector])
    given = settings_from(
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
        from calibrant.graphs.learning.processes import is_first_process

    variants = comparison.by_method(given, methods and [n.strip() for n in methods.split(",")])
    with stage_bars() as stages:
        results = comparison.compare(
            data,
            test_data,
            variants,
            val_data,
            seeds=seeds,
            runs=runs or comparison.kept_runs(),
            features=features,
            stages=stages,
        )
    if is_first_process():
        show_comparison(results, train, test, as_json, report, table)

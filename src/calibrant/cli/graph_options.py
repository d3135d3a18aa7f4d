"""Options and steps that the commands which use a scene-graph model share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from calibrant.cli.output import stage_bars
from calibrant.errors import ModelFileError, SettingError, needs_extra

if TYPE_CHECKING:
    from calibrant.graphs import GraphDataset
    from calibrant.graphs.decisions.system_calibrator import SystemCalibrator
    from calibrant.graphs.predictor import GraphPredictor
    from calibrant.graphs.vision.model_inputs import InputOptions

Annotations = Annotated[Path, typer.Argument(metavar="FILE", help="Annotated scene graphs.")]
Task = Annotated[str | None, typer.Option(help="predcls, sgcls or sgdet. By default the model's.")]
Split = Annotated[
    str | None, typer.Option(metavar="NAME", help="train, val or test, of a file that has them.")
]
Images = Annotated[Path | None, typer.Option(metavar="DIR", help="The folder of photos.")]
Features = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The folder of feature maps, if not the cache.")
]
Detector = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="A Hugging Face detector or a detections file, in place of its own."
    ),
]
ClassMap = Annotated[
    list[str] | None,
    typer.Option(
        "--map", metavar="DETECTED=CLASS", help="Give a detector's class one of the model's."
    ),
]
Balance = Annotated[
    float | None,
    typer.Option(min=0, max=1, help="0 favours common predicates, and 1 rare ones."),
]
RelNms = Annotated[
    bool, typer.Option("--rel-nms", help="Give duplicate boxes different predicates (RelNms).")
]
Train = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="What the predicting system was trained on, for its counts."),
]
Calibrator = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="What `graphs calibrate` fitted on this system's predictions."
    ),
]


def load_model(path: Path) -> GraphPredictor:
    from calibrant import load

    with needs_extra("graphs"):
        model: GraphPredictor = load(path, kind="graphs")
    return model


def load_calibrator(path: Path) -> SystemCalibrator:
    from calibrant import load
    from calibrant.store import read_kind

    if read_kind(path) != "triplets":
        raise ModelFileError(
            f"{path}: --calibrator takes what `graphs calibrate PREDICTIONS` wrote, not a model."
        )
    calibrator: SystemCalibrator = load(path)
    return calibrator


def read_part(file: Path, split: str | None, images: Path | None, usual: str) -> GraphDataset:
    """Read the split that the user named, or else the `usual` one if the file has it."""
    from calibrant.graphs import read_graphs

    data = read_graphs(file, split, images)
    return data if split else data.part(usual)


def read_class_map(entries: list[str] | None) -> dict[str, str]:
    if wrong := [entry for entry in entries or () if "=" not in entry]:
        raise SettingError(f"--map {wrong[0]}: write it as DETECTED=CLASS, such as tv=screen.")
    return dict(entry.split("=", 1) for entry in entries or ())


@contextmanager
def input_options(
    task: str | None, detector: str | None, class_map: list[str] | None, features: Path | None
) -> Iterator[InputOptions]:
    """Yield these options as a model's methods take them, with progress bars."""
    with stage_bars() as stages:
        yield {
            "task": task,
            "detector": detector,
            "class_map": read_class_map(class_map),
            "features": features,
            "stages": stages,
        }

"""Everything that can be set for a training run, checked before it starts."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from calibrant.errors import SettingError, choose
from calibrant.files import StrPath
from calibrant.text_files import open_text

Count = Annotated[int, Field(ge=1)]
Width = Annotated[int, Field(ge=16, le=8192, multiple_of=16)]
Share = Annotated[float, Field(ge=0, lt=1)]
Limit = Annotated[float, Field(ge=1)]


class _Checked(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class COCSettings(_Checked):
    """The switches of the COC paper's Tables 4 to 6, and the constants that it leaves out."""

    separation: bool = True  # Eq. 11, which is parameter calibration's loss
    dispersion: bool = True  # Eq. 13, boundary calibration
    target_calibration: bool = True  # Eq. 16
    label_aware: bool = True  # Eq. 18
    curriculum: Literal["none", "linear", "convex", "concave", "piecewise"] = "piecewise"
    beta: Share = 0.999
    alpha: Share = 0.5  # the share of training that is Eq. 19's first stage
    early_limit: Limit = 5.0  # M, the bound on ε in that stage
    limit: Limit = 30.0  # the bound on ε throughout
    heads: Count | None = None  # head predicates; by default those with a count above the mean
    head_prior: bool = True  # weight head predicates by their prior, or else by 1
    background_weight: Annotated[float, Field(gt=0)] = 1.0


class Settings(_Checked):
    """A training run. What is not given here follows the method and the model, then these values.

    >>> Settings.of(method="coc", epochs=20, coc={"curriculum": "linear"}).coc.curriculum
    'linear'
    """

    task: Literal["predcls", "sgcls", "sgdet"] = "predcls"
    model: str = "motifs"
    method: str = "coc-plus"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    pixels: bool | None = None  # by default, if the photos are on disk
    backbone: str = "facebook/dinov2-small"
    image_side: Count | None = None  # by default 336, 224 for small photos, 392 to learn a detector
    detector: str | None = None  # for SGDet: a Hugging Face model or a file; else it learns one
    detector_epochs: Count | None = None  # of a learned one; by default fewer for more photos

    width: Width = 128  # of objects and their context
    pair_width: Width = 256
    embedding_width: Width = 64  # of labels
    dropout: Annotated[float, Field(ge=0, le=0.9)] = 0.15
    head: Literal["linear", "hyperspherical", "none"] = "linear"
    generated_weights: bool = False  # class weights come out of an MLP, as in COC's own code
    shared_words: bool = False  # predicates that share a word share part of their weights
    frequency_bias: Literal["none", "table", "learned"] = "none"
    contact: bool = False  # describe how boxes overlap, beyond COC's 28 numbers
    label_dropout: Share = 0.0
    predicate_sets: bool = False  # a second stage gives each predicate its own chance

    epochs: Count = 14  # unless this is given, small data gets more
    batch_size: Annotated[int, Field(ge=1, le=4096)] = 48  # images, over all processes together
    related_pairs: Count = 256  # at most, an image
    background_pairs: Count = 16
    learning_rate: Annotated[float, Field(gt=0)] = 0.006
    weight_decay: Annotated[float, Field(ge=0)] = 0.15
    averaging: Share = 0.0  # the share of training that a moving average of weights remembers
    flips: bool = False
    members: Count = 1  # networks that are trained apart, and averaged
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    select_by: Literal["MR@100", "R@100", "mR@100", "nll", "last"] = "MR@100"
    balance: Annotated[float, Field(ge=0, le=1)] = 0.0  # the model's own, when it predicts

    mixed_precision: bool = True  # where the GPU or CPU has it
    threads: Count = 1  # a setting, since sums over other threads round differently
    checkpoint_steps: Count = 500

    coc: COCSettings = COCSettings()

    @classmethod
    def of(cls, *layers: Mapping[str, Any], **values: Any) -> Self:
        """Check values, of which the later win. A wrong one raises `SettingError`."""
        merged: dict[str, Any] = {}
        for layer in (*layers, values):
            for name, value in layer.items():
                both_tables = isinstance(value, dict) and isinstance(merged.get(name), dict)
                merged[name] = merged[name] | value if both_tables else value
        try:
            return cls(**merged)
        except ValidationError as error:
            raise SettingError(_explain(error)) from None

    @property
    def learns_detector(self) -> bool:
        return self.task == "sgdet" and self.detector is None

    @property
    def labels_given(self) -> bool:
        """Whether the networks take objects' labels as they are: true, or a learned detector's."""
        return self.task == "predcls" or self.learns_detector

    @property
    def blind_networks(self) -> bool:
        """Whether pixels, if there are any, are left to the second stage."""
        return self.predicate_sets and self.labels_given

    def given(self) -> dict[str, Any]:
        """The values that were set, as against left to their defaults."""
        return self.model_dump(exclude_unset=True)


def read_settings(source: StrPath) -> Settings:
    """Read a TOML file of settings, or the preset of that name."""
    presets = {
        preset.name.removesuffix(".toml"): preset
        for preset in files("calibrant.graphs").joinpath("presets").iterdir()
    }
    if str(source).isalnum():
        text = choose(dict(sorted(presets.items())), str(source), "preset").read_text("utf-8")
    else:
        with open_text(source, option=False) as file:
            text = file.read()
    try:
        return Settings.of(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingError(f"{source}: {error}. Write TOML, such as: epochs = 20") from None
    except SettingError as error:
        raise SettingError(f"{source}: {error}") from None


def settings_from(source: StrPath | None, **options: object) -> Settings:
    """Read a file or a preset, if one is named. Options that are not `None` win over it."""
    stored = {} if source is None else read_settings(source).given()
    return Settings.of(stored, {k: value for k, value in options.items() if value is not None})


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    name = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        known = (COCSettings if len(first["loc"]) > 1 else Settings).model_fields
        return f"Unknown setting: {name!r}. Choose from {', '.join(known)}."
    return f"The setting {name} cannot be {first['input']!r}. {first['msg']}."

"""Train and test several methods on the same rows, each within a time limit."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor
from scipy.stats import rankdata

from calibrant import plugins
from calibrant.calibration import binomial_interval
from calibrant.comparison import Column, Comparison, Presentation, Result
from calibrant.errors import CalibrantError, SettingError
from calibrant.labels import workflow
from calibrant.labels.dataset import Dataset
from calibrant.labels.features.photos import PhotoBackbone
from calibrant.labels.methods import METHODS, method_named
from calibrant.labels.metrics import set_metrics
from calibrant.labels.poster import SET_CALIBRATORS
from calibrant.labels.targets import warn_of_unseen

RANKED_METRICS = ("set_accuracy", "instance_f1", "micro_f1", "macro_f1")

# The other methods search for their own settings.
_PENALTIES = {"br": (5.0, 15.0, 50.0, 150.0), "poster": (5.0, 15.0, 50.0)}
_CALIBRATED_PENALTY = 15.0
_WARM_UP_ROWS = 100

_SET_ACCURACY = Column("set_accuracy", "set accuracy", "%")
_METHODS_TABLE = Presentation(
    "Methods",
    "Rank is the average over set accuracy and the three F1s. Seconds are those of training, with "
    "the search for settings.",
    [
        _SET_ACCURACY,
        Column("set_accuracy_low", "95% range", "%", up_to="set_accuracy_high"),
        *(Column(f"{kind}_f1", f"{kind} F1", "%") for kind in ("instance", "micro", "macro")),
        Column("ece", "ECE", "%"),
        *(Column(key, key, scale=1) for key in ("rank", "seconds")),
    ],
    headline=_SET_ACCURACY,
)
_SHARPNESS = Column("sharpness", "sharpness", "%", digits=2)
_CALIBRATORS_TABLE = Presentation(
    "Calibrators",
    "Each gives a confidence to the same BR predictions. Lower MSE and higher sharpness are "
    "better. The reranker is the poster's.",
    [Column("mse", "MSE", "%", digits=2), _SHARPNESS, Column("ece", "ECE", "%", digits=2)],
    headline=_SHARPNESS,
    subject="calibrator",
)


def check_methods(names: Sequence[str] | None) -> list[str]:
    """Return the names, once each. By default: all that learn from features."""
    if names is None:
        names = [n for n in plugins.names_in(METHODS, plugins.LABEL_METHODS) if n != "scores"]
    for name in names:
        method_named(name)
    return list(dict.fromkeys(names))


def compare(
    train: Dataset,
    test: Dataset,
    methods: Sequence[str] | None = None,
    time_limit: float = 600,
    seed: int = 0,
    n_jobs: int = -1,
    progress: Callable[[str], None] = lambda _: None,
    *,
    encoder: str | None = None,
    finetune: bool = False,
) -> Comparison:
    """Compare on `test`, which was read with `like=train`. No setting is chosen on it.

    Methods run in another process, so one that crashes or passes `time_limit` seconds is only
    listed among the failures. The others come best first. `encoder` and `finetune` each add a row
    for the default method with that setting. Fine-tuning has no time limit.
    """
    names, calibrators = check_methods(methods), Comparison(_CALIBRATORS_TABLE)
    comparison = Comparison(_METHODS_TABLE, calibrators=calibrators)
    if not time_limit > 0:
        raise SettingError(f"The time limit is {time_limit:g}. Give a positive number of seconds.")
    warn_of_unseen(test.Y, test.label_names, len(train.label_names))
    for data in (train, test):  # Once for all methods, and within no method's time.
        for column in data.layout.photos:
            PhotoBackbone.named(train.X.backbone).look_at(data.X.values[column])
    shared = {"seed": seed, "n_jobs": n_jobs}
    with _worker() as run:

        def attempt(
            part: Comparison, title: str, trial: Callable[..., Result], name: str, **more: Any
        ) -> None:
            limit = None if more.get("finetune") else time_limit
            result = run(limit, trial, train, test, name.partition("+")[0], shared | more)
            if isinstance(result, str):
                part.failures[name] = result
                progress(f"{title}: {result}")
            else:
                part.methods[name] = [result]
                progress(f"{title}: trained in {result.metrics['seconds']:.1f} s")

        for name in names:
            attempt(comparison, name, _try_method, name)
        if encoder:
            attempt(comparison, name := "rerank+encoder", _try_method, name, encoder=encoder)
        if finetune:
            name = "rerank+finetune"
            attempt(comparison, name, _try_method, name, encoder=encoder, finetune=True)
        for name in [*SET_CALIBRATORS, *["default"] * ("rerank" in comparison)]:
            attempt(calibrators, f"calibrator {name}", _try_calibrator, name)
    _rank(comparison)
    for name, (result,) in calibrators.items() if "br" in comparison else ():
        for key in ("mse", "sharpness"):
            comparison["br"][0].metrics[f"{name}_{key}"] = result.metrics[key]
    return comparison


def _rank(comparison: Comparison) -> None:
    """Put the best first, and give each its mean `rank` and the 95% range of its accuracy."""
    comparison.methods = dict(sorted(comparison.items(), key=lambda m: -m[1][0].correct.mean()))
    results = [result for (result,) in comparison.values()]
    scores = [[-result.metrics[key] for result in results] for key in RANKED_METRICS]
    for result, rank in zip(results, rankdata(scores, axis=1).mean(0), strict=True):
        low, high = binomial_interval(np.array(result.correct.sum()), np.array(len(result.correct)))
        result.metrics |= {"set_accuracy_low": float(low), "set_accuracy_high": float(high)}
        result.metrics["rank"] = float(rank)


@contextmanager
def _worker() -> Iterator[Callable[..., Any]]:
    """Yield a function that returns a call's result or, as text, why there is none."""
    executor = ProcessPoolExecutor(1)

    def run(time_limit: float | None, *call: Any) -> Any:
        nonlocal executor
        try:
            executor.submit(check_methods, []).result()  # Starting up is not the method's time.
            return executor.submit(*call).result(time_limit)
        except CalibrantError as error:
            return f"failed: {error}"
        except Exception as error:
            executor.shutdown(kill_workers=True)
            executor = ProcessPoolExecutor(1)
            if isinstance(error, TimeoutError):
                return f"passed the time limit of {time_limit:g} s"
            return f"failed: {type(error).__name__}: {str(error).partition(chr(10))[0]}"

    try:
        with warnings.catch_warnings():
            # Between jobs, loky replaces a worker whose memory has grown, which is harmless.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            yield run
    finally:
        executor.shutdown(kill_workers=True)


def _try_method(train: Dataset, test: Dataset, method: str, settings: dict[str, Any]) -> Result:
    with warnings.catch_warnings(action="ignore"):
        model, seconds, processor_seconds = _timed_training(train, method, settings)
        found = workflow.evaluate(model, test)
    metrics = {**found.metrics, "seconds": seconds}
    return Result(metrics, found.confidence, found.correct, processor_seconds=processor_seconds)


def _try_calibrator(train: Dataset, test: Dataset, name: str, settings: dict[str, Any]) -> Result:
    """With one candidate and one seed, the poster's model always predicts the same BR sets."""
    plain: dict[str, Any] = settings | {"k": 1, "C": _CALIBRATED_PENALTY}
    if name in SET_CALIBRATORS:
        return _try_method(train, test, "poster", plain | {"calibrator": name})
    with warnings.catch_warnings(action="ignore"):
        poster = workflow.train(train, "poster", calibrator="uncalibrated", **plain)
        found = workflow.evaluate(poster, test)
        model, seconds, processor_seconds = _timed_training(train, "rerank", settings)
    confidence = model.confidence_in(test.X, found.sets)
    metrics = {**set_metrics(test.Y, found.sets, confidence), "seconds": seconds}
    return Result(metrics, confidence, found.correct, processor_seconds=processor_seconds)


def _timed_training(
    data: Dataset, method: str, settings: dict[str, Any]
) -> tuple[Any, float, float]:
    """Return the model, and the clock's and the processor's seconds, its search included."""
    # Importing and compiling would count against whichever method needs them first.
    quick = {name: value for name, value in settings.items() if name != "finetune"}
    workflow.train(data[:_WARM_UP_ROWS], method, **quick)
    wall, processor = time.perf_counter(), time.process_time()
    if method in _PENALTIES and "C" not in settings:
        settings = settings | {"C": _choose_penalty(data, method, settings)}
    model = workflow.train(data, method, **settings)
    return model, time.perf_counter() - wall, time.process_time() - processor


def _choose_penalty(data: Dataset, method: str, settings: dict[str, Any]) -> float:
    held_out = workflow.set_aside(data, settings["seed"])

    def accuracy(C: float) -> float:
        model = workflow.train(data[~held_out], method, C=C, **settings)
        return float(workflow.evaluate(model, data[held_out]).correct.mean())

    return max(_PENALTIES[method], key=accuracy)

"""Train and test several methods on the same rows, each within a time limit."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor
from scipy.stats import rankdata

from calibrant.calibration import binomial_interval
from calibrant.errors import CalibrantError, SettingError, choose
from calibrant.labels import workflow
from calibrant.labels.dataset import Dataset
from calibrant.labels.methods import METHODS
from calibrant.labels.metrics import set_metrics
from calibrant.labels.poster import SET_CALIBRATORS
from calibrant.labels.targets import warn_of_unseen

RANKED_METRICS = ("set_accuracy", "instance_f1", "micro_f1", "macro_f1")

# The other methods search for their own settings.
_PENALTIES = {"br": (5.0, 15.0, 50.0, 150.0), "poster": (5.0, 15.0, 50.0)}
_CALIBRATED_PENALTY = 15.0
_WARM_UP_ROWS = 100


@dataclass
class Outcome:
    """How one method did. The times are those of training, its search included."""

    evaluation: workflow.Evaluation
    seconds: float
    processor_seconds: float


@dataclass
class Comparison:
    """The methods that finished, best first; the calibrators of BR's own sets; and what failed."""

    methods: dict[str, Outcome] = field(default_factory=dict)
    calibrators: dict[str, Outcome] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def metrics(self) -> dict[str, dict[str, float]]:
        """Return each method's metrics, `seconds`, 95% interval, and mean `rank`."""
        found = {name: dict(done.evaluation.metrics) for name, done in self.methods.items()}
        scores = [[-row[key] for row in found.values()] for key in RANKED_METRICS]
        for (name, done), rank in zip(
            self.methods.items(), rankdata(scores, axis=1).mean(0), strict=True
        ):
            correct = done.evaluation.correct
            low, high = binomial_interval(np.array(correct.sum()), np.array(len(correct)))
            found[name] |= {"set_accuracy_low": float(low), "set_accuracy_high": float(high)}
            found[name] |= {"rank": float(rank), "seconds": done.seconds}
        return found

    def as_dict(self) -> dict[str, dict[str, Any]]:
        """Add `error` for failed methods, and under `br` such keys as `isotonic_mse`."""
        found: dict[str, dict[str, Any]] = dict(self.metrics())
        for name, done in self.calibrators.items() if "br" in found else ():
            for key in ("mse", "sharpness"):
                found["br"][f"{name}_{key}"] = done.evaluation.metrics[key]
        return found | {
            name: {"error": why} for name, why in self.failures.items() if name in METHODS
        }


def check_methods(names: Sequence[str] | None) -> list[str]:
    """Return the names, once each. By default: all that learn from features."""
    names = [name for name in METHODS if name != "scores"] if names is None else names
    for name in names:
        choose(METHODS, name, "method")
    return list(dict.fromkeys(names))


def compare(
    train: Dataset,
    test: Dataset,
    methods: Sequence[str] | None = None,
    time_limit: float = 600,
    seed: int = 0,
    n_jobs: int = -1,
    progress: Callable[[str], None] = lambda _: None,
) -> Comparison:
    """Compare on `test`, which was read with `like=train`. No setting is chosen on it.

    Methods run in another process, so one that crashes or passes `time_limit` seconds is only
    listed among the failures.
    """
    names, result = check_methods(methods), Comparison()
    if not time_limit > 0:
        raise SettingError(f"The time limit is {time_limit:g}. Give a positive number of seconds.")
    warn_of_unseen(test.Y, test.label_names, len(train.label_names))
    shared = {"seed": seed, "n_jobs": n_jobs}
    with _worker(time_limit) as run:

        def attempt(title: str, trial: Callable[..., Outcome], name: str) -> dict[str, Outcome]:
            outcome = run(trial, train, test, name, shared)
            if isinstance(outcome, str):
                result.failures[title] = outcome
                progress(f"{title}: {outcome}")
                return {}
            progress(f"{title}: trained in {outcome.seconds:.1f} s")
            return {name: outcome}

        for name in names:
            result.methods |= attempt(name, _try_method, name)
        for name in [*SET_CALIBRATORS, *["default"] * ("rerank" in result.methods)]:
            result.calibrators |= attempt(f"calibrator {name}", _try_calibrator, name)
    result.methods = dict(
        sorted(result.methods.items(), key=lambda item: -item[1].evaluation.correct.mean())
    )
    return result


@contextmanager
def _worker(time_limit: float) -> Iterator[Callable[..., Any]]:
    """Yield a function that returns a call's result or, as text, why there is none."""
    executor = ProcessPoolExecutor(1)

    def run(*call: Any) -> Any:
        nonlocal executor
        try:
            executor.submit(check_methods, None).result()  # Starting up is not the method's time.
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


def _try_method(train: Dataset, test: Dataset, method: str, settings: dict[str, Any]) -> Outcome:
    with warnings.catch_warnings(action="ignore"):
        # Importing and compiling would count against whichever method needs them first.
        workflow.train(train[:_WARM_UP_ROWS], method, **settings)
        started = time.perf_counter(), time.process_time()
        if method in _PENALTIES and "C" not in settings:
            settings = settings | {"C": _choose_penalty(train, method, settings)}
        model = workflow.train(train, method, **settings)
        seconds = _since(*started)
        return Outcome(workflow.evaluate(model, test), *seconds)


def _try_calibrator(train: Dataset, test: Dataset, name: str, settings: dict[str, Any]) -> Outcome:
    """With one candidate and one seed, the poster's model always predicts the same BR sets."""
    plain = settings | {"k": 1, "C": _CALIBRATED_PENALTY}
    if name in SET_CALIBRATORS:
        return _try_method(train, test, "poster", plain | {"calibrator": name})
    outcome = _try_calibrator(train, test, "uncalibrated", settings)
    found, started = outcome.evaluation, (time.perf_counter(), time.process_time())
    model: Any = workflow.train(train, "rerank", **settings)
    seconds = _since(*started)
    found.confidence = model.confidence_in(test.X, found.sets)
    found.metrics = set_metrics(test.Y, found.sets, found.confidence)
    return Outcome(found, *seconds)


def _since(wall: float, processor: float) -> tuple[float, float]:
    return time.perf_counter() - wall, time.process_time() - processor


def _choose_penalty(data: Dataset, method: str, settings: dict[str, Any]) -> float:
    held_out = workflow.set_aside(data, settings["seed"])

    def accuracy(C: float) -> float:
        model = workflow.train(data[~held_out], method, C=C, **settings)
        return float(workflow.evaluate(model, data[held_out]).correct.mean())

    return max(_PENALTIES[method], key=accuracy)

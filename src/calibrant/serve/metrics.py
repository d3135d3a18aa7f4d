"""The status, and this server's own requests, for Prometheus."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from calibrant.promises.live import State
from calibrant.review.desk import Desk
from calibrant.review.records import StoreError

_TOTALS = {
    "predictions": "Rows or images predicted.",
    "accepted": "Rows or triplets accepted.",
    "queued": "Items sent to people.",
    "spot_checks": "Items drawn at random.",
}


class Metrics:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._registry = desk, CollectorRegistry()
        self._registry.register(self)
        self.seconds = Histogram(
            "calibrant_predict_seconds", "Time to answer /predict.", registry=self._registry
        )
        self.errors = Counter(
            "calibrant_errors", "Requests that failed.", ["status"], registry=self._registry
        )

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        try:
            status = self._desk.status()
        except StoreError:
            status = None
        yield _gauge("store_failing", "1 if the store cannot be read.", status is None)
        yield _gauge("model_failing", "1 if a new file is unusable.", bool(self._desk.model_error))
        if status is None:
            return
        for name, meaning in _TOTALS.items():
            yield CounterMetricFamily(f"calibrant_{name}", meaning, status.totals[name])
        yield _gauge("waiting", "Items that wait for a person.", status.waiting)
        yield _gauge("promise_broken", "1 if it is disproved.", status.promise == "broken")
        yield _gauge("drift", "1 if confidences drifted.", bool(status.as_json()["drift"]))
        states = GaugeMetricFamily("calibrant_promise", "1 for its state.", labels=["state"])
        for state in get_args(State.__value__):
            states.add_metric([state], state == status.promise)
        yield states


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"calibrant_{name}", meaning, value)

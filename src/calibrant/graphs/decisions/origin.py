"""Where predictions come from. A calibrator and a promise each hold for one origin only."""

from dataclasses import dataclass, field

from calibrant.errors import choose
from calibrant.graphs.data.containers import TASKS

OWN_DETECTOR = "its own detector"  # the name of one that a model has learned


@dataclass(frozen=True)
class Origin:
    task: str = "predcls"
    detector: str | None = None
    detector_weights: str | None = None  # their fingerprint, where it is known
    # Of all else that decides the probabilities, each under a name that is fit for a message.
    fingerprints: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        choose(TASKS, self.task, "task")

    def __str__(self) -> str:
        return TASKS[self.task] + (f" with {self.detector}" if self.detector else "")

"""How long work tells its caller how far it is. The caller decides whether and how to show it."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[int, int], None]  # of how much is done, and of how much in all
Stages: TypeAlias = Callable[[str], Progress]  # starts the stage of this title, and ends the last


def start_stage(stages: Stages | None, title: str) -> Progress:
    """Start a stage, whether or not anyone is watching."""
    return stages(title) if stages else lambda done, total: None


def under_heading(stages: Stages | None, heading: str) -> Stages:
    """Return stages whose titles begin with `heading`, for one part of a larger job."""
    return lambda title: start_stage(stages, f"{heading}: {title}")

"""Layouts and preparers of format 1."""

from calibrant.store.migrations.steps import Steps
from calibrant.store.tree import Node

STEPS = Steps()


@STEPS.of("layout")
def _layout(layout: Node) -> None:
    layout.update(group_column=None, time_column=None, day_first=None, blank=None, left_out={})
    layout.update(photos=[], backbone=None, scores=None)


@STEPS.of("preparer")
def _preparer(preparer: Node) -> None:
    preparer.update(category_weight=0.4, photos={})

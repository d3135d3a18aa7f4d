"""Layouts and preparers of format 1."""

from calibrant.store.migrations.steps import Steps
from calibrant.store.tree import Node

STEPS = Steps()


@STEPS.of("layout")
def _add_roles_of_columns(layout: Node) -> None:
    layout.update(group_column=None, time_column=None, day_first=None, blank=None, left_out={})
    layout.update(photos=[], backbone=None)
    layout["scores"] = None


@STEPS.of("preparer")
def _store_category_weight(preparer: Node) -> None:
    preparer["category_weight"] = 0.4


@STEPS.of("preparer")
def _add_columns_of_photos(preparer: Node) -> None:
    preparer["photos"] = {}

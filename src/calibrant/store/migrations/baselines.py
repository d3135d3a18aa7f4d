"""Calibrators and the comparison methods of format 1."""

from calibrant.store.migrations.steps import Steps

STEPS = Steps()

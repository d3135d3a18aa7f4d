"""Graph models, their deciders and their calibrators of format 1."""

from calibrant.store.migrations.steps import Steps

STEPS = Steps()

"""What all label models of format 1 share."""

from calibrant.store.migrations.steps import Steps

STEPS = Steps()

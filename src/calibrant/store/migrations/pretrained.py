"""How format 1 named pretrained networks."""

from calibrant.store.migrations.steps import Steps

STEPS = Steps()

"""What all label models of format 1 share."""

from calibrant.store.migrations.steps import Steps
from calibrant.store.tree import Node

STEPS = Steps()


@STEPS.having("form_", "preparer_")
def _certificate_becomes_a_promise(model: Node) -> None:
    """Such a model knows only its exact training rows, and finds no row unfamiliar."""
    certificate = model.pop("certificate_", None)
    model.update(training_rows_=None, familiarity_=None, largest_set_=0)
    if certificate is None:
        return
    scope = {name: model[name] for name in ("decode", "min_labels", "max_labels") if name in model}
    coverage = Node("coverage", scope=scope, fingerprints={})  # The model fills them in.
    promise = Node("promise", certificate=certificate, coverage=coverage)
    model["promises_"] = Node("promises", entries=[promise])

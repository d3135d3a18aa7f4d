"""How format 1 named pretrained networks."""

from calibrant.store.migrations.steps import Steps
from calibrant.store.tree import Node

STEPS = Steps()


@STEPS.of("preparer")
def _give_the_encoder_its_recipe(preparer: Node) -> None:
    """Every encoder was run in one way, whatever its makers meant, and known only by name."""
    if name := preparer["encoder"]:
        recipe = Node(
            "text-recipe",
            pooling=("mean",),
            prompt="",
            pool_prompt=True,
            lower_case=False,
            max_tokens=256,
            layers=(),
            full_precision=True,
        )
        preparer["encoder"] = Node(
            "text-encoder", name=name, recipe=recipe, fingerprint=None, tuned=None
        )
    else:
        preparer["encoder"] = None


@STEPS.of("feature-spec")
def _keep_maps_in_full_precision(spec: Node) -> None:
    spec["full_precision"] = True

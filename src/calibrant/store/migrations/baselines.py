"""Calibrators and the comparison methods of format 1."""

from calibrant.store.migrations.steps import Steps
from calibrant.store.tree import Node

STEPS = Steps()

_CONSTANTS: dict[str, dict[str, object]] = {
    "platt-calibrator": {"unit_": 1.0},
    "beta-calibrator": {"edge_": 1e-12},
    "cbm": {"depths_": (2, 8, 64)},
    "label-trees": {"lowest_logit": -30.0},
    "spen": {"inference_": {"steps": 10, "step_size": 0.1}},
    "dvn": {"inference_": {"steps": 20, "step_size": 0.5}},
    "predict-and-constrain": {
        "inference_": {"steps": 15, "step_size": 0.02, "momentum": 0.9, "rounds": 2}
    },
}


@STEPS.of(*_CONSTANTS)
def _store_constants(node: Node) -> None:
    node.update(_CONSTANTS[node.type])

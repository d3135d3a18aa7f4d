"""Graph networks, settings and adjustments of format 1."""

from calibrant.store.migrations.steps import Steps
from calibrant.store.tree import Node

STEPS = Steps()


@STEPS.of("graph-predictor")
def _gather_networks(node: Node) -> None:
    constants = Node(
        "network-constants",
        geometry_width=64,
        geometry_slope=0.1,
        region_cells=2,
        count_floor=0.001,
        repeat_overlap=0.5,
        most_pairs=16384,
        attention_heads=8,
        senders=128,
        doubt=0.06,
        wide_from=512,
        narrow_rounds=(1, 2),
        wide_rounds=(3, 3),
        near=0.5,
        far=1.0,
    )
    node["networks"] = Node(
        "graph-networks",
        settings=node.pop("settings"),
        schema=Node("network-schema", node.pop("schema"), constants=constants),
        weights=node.pop("weights"),
    )

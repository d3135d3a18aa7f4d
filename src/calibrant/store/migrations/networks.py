"""Graph networks, settings and adjustments of format 1."""

import numpy as np

from calibrant.store.migrations.steps import Steps
from calibrant.store.sizes import require
from calibrant.store.tree import Node

STEPS = Steps()

# The methods whose networks counted the annotations as they were given.
_KEEP_LABELS = {"coc-plus", "coc", "ce", "focal", "las", "la", "temperature", "fgpl", "inf"}
_KEEP_LABELS |= {"dkbl", "cfa", "gcl", "reweight", "resample"}


@STEPS.of("graph-predictor")
def _check_counts(node: Node) -> None:
    """Format 1 has no digest, but it holds the training counts twice, so lost rows show."""
    if node["settings"]["method"] in _KEEP_LABELS:
        own, given = node["schema"]["counts"], node["decider"]["counts"]
        own = own[own[:, 2] > 0] - np.array([0, 0, 1, 0])
        given = np.column_stack([given["triplets"], given["counts"]])
        # Networks left out self relations, and only a pair of one class can be one.
        own, given = (rows[rows[:, 0] != rows[:, 1]] for rows in (own, given))
        require(np.array_equal(own, given), "its two tables of training counts differ")


@STEPS.of("graph-predictor")
def _gather_networks(node: Node) -> None:
    constants = Node(
        "network-constants",
        geometry_width=64,
        geometry_slope=0.1,
        region_cells=2,
        count_floor=0.001,
        signed_trust=True,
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
    settings = node.pop("settings") | {"predicate_sets": False, "detector_epochs": None}
    node["networks"] = Node(
        "graph-networks",
        settings=dict(sorted(settings.items())),
        schema=Node("network-schema", node.pop("schema"), constants=constants),
        weights=node.pop("weights"),
        sets=None,
    )

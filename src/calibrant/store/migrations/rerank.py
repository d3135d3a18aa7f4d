"""Rerankers, scorers and text features of format 1, whose constants were in the code."""

import numpy as np

from calibrant.store.migrations.steps import Steps
from calibrant.store.tree import Node

STEPS = Steps()


@STEPS.of("text-features")
def _text_features(node: Node) -> None:
    node["kind_weights"] = np.sqrt([0.4, 0.2, 0.1, 0.1, 0.2])
    node.update(stem_letters=5, lead_words=16, spelled_words=32)


@STEPS.of("scaler")
def _scaler(node: Node) -> None:
    node.update(outlier=3.0, full_weight_columns=16)


@STEPS.of("kernel-expansion")
def _kernel_expansion(node: Node) -> None:
    node["linear_weight"] = 0.3


@STEPS.of("first-stage")
def _first_stage(node: Node) -> None:
    node["nearest"] = 24


@STEPS.of("remainder")
def _remainder(node: Node) -> None:
    node.update(shortlist=64, least_share=0.1)


@STEPS.of("set-network")
def _set_network(node: Node) -> None:
    """Its features had no bounds, and every candidate's score started from -3."""
    unbounded = np.full(np.shape(node["means"]), np.inf, np.float32)
    node.update(lowest=-unbounded, highest=unbounded, leak=0.2)
    node.update(slopes=np.zeros_like(unbounded), offset=-3.0)


@STEPS.of("br-rerank")
def _br_rerank(node: Node) -> None:
    node["finetune"] = False
    node["backbone"] = None


@STEPS.having("scorer_", "stage_", "network_")
def _reranker(node: Node) -> None:
    node["scorer_"] = (
        Node("given-scorer", least_chance=1e-6, negligible=0.002)
        if node["scorer_"] is None
        else Node("regression-scorer", linear=node["scorer_"])
    )
    node["panel_"] = None
    node["proposer_"] = Node(
        "proposer",
        searched=14,
        likely_known=12,
        scanned_known=3000,
        count_weight=0.5,
        by_whole_set=6,
        by_neighbour=4,
        longest_prefix=4,
    )
    node["describer_"] = Node("describer", large_gap=8.0, vote_sharpness=4, unmodelled_logit=-8.0)
    node["unseen_"] = Node(
        "unseen-labels", labels=np.zeros(0, np.int64), false_alarms=np.zeros((0, 0), np.float32)
    )

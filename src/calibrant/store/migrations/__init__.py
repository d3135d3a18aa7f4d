"""From format 1 to today's form, on plain data, before any class is built.

Each module lists `STEPS`. A node's parts are brought up to date before it is, and its own steps run
in the order below. They state old values outright and import no stored class, so that they stay
true whatever becomes of the code.
"""

from typing import Any

from calibrant.store.migrations import (
    baselines,
    columns,
    graphs,
    labels,
    networks,
    pretrained,
    rerank,
)
from calibrant.store.tree import Node, with_children

_IN_ORDER = (baselines, columns, pretrained, rerank, networks, labels, graphs)


def upgrade(value: Any) -> Any:
    value = with_children(value, upgrade)
    if isinstance(value, Node):
        for module in _IN_ORDER:
            for step in module.STEPS:
                step(value)
    return value

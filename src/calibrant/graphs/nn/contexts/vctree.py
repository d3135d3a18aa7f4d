"""VCTree (Tang et al. 2019): LSTMs over a tree that joins the objects most likely to be related."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from calibrant.graphs.nn.batch import Batch
from calibrant.graphs.nn.context import Context, ContextModel
from calibrant.graphs.nn.geometry import overlaps
from calibrant.graphs.nn.layers import reorder
from calibrant.graphs.nn.schema import Schema
from calibrant.graphs.settings import Settings


class SpanningTrees(NamedTuple):
    """Binary trees, each (images, objects). A node comes after its parent in `order`.

    Links are positions in that order, and the number of objects stands for no node.
    """

    order: Tensor
    parent: Tensor
    left: Tensor
    right: Tensor


class VCTree(ContextModel):
    """Departs from the standard toolkit's in that pair scores are learned with no table of class
    pairs, and labels come from a linear layer on the tree's context, not from a third tree LSTM.
    """

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__(settings, schema)
        width = settings.width
        self.roles = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.by_overlap = nn.Linear(2, 1)
        self.object_context = TreeLSTM(width)
        self.edge_context = TreeLSTM(width)

    def forward(self, objects: Tensor, union: Tensor, batch: Batch) -> Context:
        first, second = self.roles(objects).chunk(2, -1)
        iou = overlaps(batch.boxes)
        logits = (first @ second.mT).float() / first.shape[-1] ** 0.5
        logits = logits + logits.mT + self.by_overlap(torch.stack([iou, iou.sign()], -1))[..., 0]
        trees = grow_trees(logits.detach().sigmoid(), batch.present)
        decoded = self.decoder(self.object_context(objects, trees), batch)
        losses = {"tree": _relatedness_loss(logits, batch)} if self.training else {}
        return Context(self.edge_context(decoded.objects, trees), union, decoded, losses)


def _relatedness_loss(logits: Tensor, batch: Batch) -> Tensor:
    related = torch.zeros_like(logits)
    related.flatten(0, 1)[batch.relations[:, 0], batch.relations[:, 1] % logits.shape[1]] = 1
    real = (batch.present[:, :, None] & batch.present[:, None]).float()
    total = binary_cross_entropy_with_logits(
        logits, related.maximum(related.mT), real, reduction="sum"
    )
    return total / real.sum().clamp(min=1)


def grow_trees(scores: Tensor, present: Tensor) -> SpanningTrees:
    """Grow maximum spanning trees by Prim's method, as left child and right sibling."""
    count, none = len(scores), scores.shape[1]
    images = torch.arange(count, device=scores.device)
    others = present[:, None] & ~torch.eye(none, dtype=torch.bool, device=scores.device)
    order, parent, left, right, youngest = torch.full((5, count, none + 1), none).to(scores.device)
    best = torch.where(present, (scores * others).sum(2), -1)  # At first, the bids for the root.
    nearest, placed = order[:, :none].clone(), torch.zeros_like(present)
    for position in range(none):
        node = best.masked_fill(placed, -2).argmax(1)
        order[:, position], placed[images, node] = node, True
        if position:
            above = torch.where(present[images, node], nearest[images, node], none)
            sibling = torch.where(above < none, youngest[images, above], none)
            eldest = sibling == none
            parent[:, position] = torch.where(eldest, above, sibling)
            left[images, torch.where(eldest, above, none)] = position
            right[images, sibling] = position
            youngest[images, above] = position
        else:
            best = torch.full_like(best, -1)
        offered = torch.where(present, scores[images, node], -1)
        nearest, best = nearest.masked_fill(offered > best, position), best.maximum(offered)
    return SpanningTrees(order[:, :none], parent[:, :none], left[:, :none], right[:, :none])


class TreeLSTM(nn.Module):
    """Half the width goes from the leaves to the root, and half from the root to the leaves."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.up, self.down = TreePass(width, sources=2), TreePass(width, sources=1)

    def forward(self, objects: Tensor, trees: SpanningTrees) -> Tensor:
        nodes, positions = reorder(objects, trees.order), range(objects.shape[1])
        up = self.up(nodes, torch.stack([trees.left, trees.right], -1), positions[::-1])
        down = self.down(nodes, trees.parent[..., None], positions)
        return objects + reorder(torch.cat([up, down], -1), trees.order.argsort(1))


class TreePass(nn.Module):
    """An LSTM whose every step takes its state from the given earlier nodes."""

    def __init__(self, width: int, sources: int) -> None:
        super().__init__()
        self.hidden = width // 2
        self.from_input = nn.Linear(width, (3 + sources) * self.hidden)
        self.from_state = nn.Linear(sources * self.hidden, (3 + sources) * self.hidden, bias=False)

    def forward(self, nodes: Tensor, sources: Tensor, positions: range) -> Tensor:
        inputs = self.from_input(nodes).unbind(1)
        states: Tensor = inputs[0].new_zeros(len(nodes), len(inputs) + 1, 2 * self.hidden)
        for position in positions:
            hidden, cells = reorder(states, sources[:, position]).chunk(2, -1)
            gates = inputs[position] + self.from_state(hidden.flatten(1))
            gates = gates.unflatten(1, (-1, self.hidden))
            opened = gates[:, 1:].sigmoid()
            cell = opened[:, 0] * gates[:, 0].tanh() + (opened[:, 2:] * cells).sum(1)
            state = torch.cat([opened[:, 1] * cell.tanh(), cell], 1).to(states.dtype)
            states = states.select_scatter(state, 1, position)
        return states[:, :-1, : self.hidden]

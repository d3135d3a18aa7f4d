"""Describe each object, and outside PredCls decide its label."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from calibrant.graphs.nn.batch import Batch
from calibrant.graphs.nn.geometry import BOX_NUMBERS, describe_boxes, overlaps
from calibrant.graphs.nn.layers import LSTM, Dropout, mlp, reorder
from calibrant.graphs.nn.schema import Schema
from calibrant.graphs.settings import Settings


class LabelEmbedding(nn.Module):
    def __init__(self, classes: int, settings: Settings) -> None:
        super().__init__()
        self.table = nn.Embedding(classes + 1, settings.embedding_width)
        nn.init.normal_(self.table.weight, std=0.3)
        self.project = nn.Linear(settings.embedding_width, settings.width)

    def forward(self, labels: Tensor) -> Tensor:
        embedded: Tensor = self.project(self.table(labels))
        return embedded


class ObjectEncoder(nn.Module):
    """Sums what is known of an object: its box, its pixels, and its label or a detector's guess."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__()
        self.labels_given = settings.labels_given
        self.label = LabelEmbedding(schema.classes, settings)
        self.box = mlp(BOX_NUMBERS, 32, settings.width)
        self.norm = nn.Sequential(nn.LayerNorm(settings.width), Dropout(settings.dropout))

    def forward(self, batch: Batch, pixels: Tensor | None) -> Tensor:
        objects = self.box(4 * describe_boxes(batch.boxes) - 2)
        if self.labels_given:
            objects = objects + self.label(batch.labels)
        else:
            objects = objects + self.label(batch.hints) * batch.hint_scores[..., None]
        normed: Tensor = self.norm(objects if pixels is None else objects + pixels)
        return normed


class Decoded(NamedTuple):
    objects: Tensor  # with their labels' embeddings added
    labels: Tensor
    logits: Tensor | None


class ObjectDecoder(nn.Module):
    """Labels objects from their context. While training, the true labels are passed on."""

    def __init__(self, settings: Settings, schema: Schema, sequential: bool = False) -> None:
        super().__init__()
        self.task = "predcls" if settings.labels_given else settings.task
        self.none, width = schema.classes, settings.width
        self.repeat_overlap = schema.constants.repeat_overlap
        self.label = LabelEmbedding(schema.classes, settings)
        if self.task != "predcls":
            self.lstm = LSTM(width, width, batch_first=True) if sequential else None
            self.classify = nn.Sequential(
                Dropout(settings.dropout), nn.Linear(width, schema.classes + 1)
            )
            self.trust = nn.Parameter(torch.tensor(4.0))

    def forward(self, objects: Tensor, batch: Batch, order: Tensor | None = None) -> Decoded:
        """A `sequential` decoder reads the objects in the given `order`."""
        if self.task == "predcls":
            return Decoded(objects + self.label(batch.labels), batch.labels, None)
        if order is None:
            logits = self._logits(objects, batch.hints, batch.hint_scores)
        else:
            logits = reorder(self._in_sequence(objects, batch, order), order.argsort(1))
        if self.training:
            labels = batch.labels
        elif self.task == "sgcls":
            labels = logits[..., :-1].argmax(-1)
        else:
            probs = logits.softmax(-1)[..., :-1]
            labels = label_without_repeats(probs, batch.boxes, batch.present, self.repeat_overlap)
        return Decoded(objects + self.label(labels), labels, logits)

    def _logits(self, objects: Tensor, hints: Tensor, scores: Tensor) -> Tensor:
        """Where the detector names one of our classes, that class starts ahead."""
        logits: Tensor = self.classify(objects).float()
        lead = self.trust * scores * (hints != self.none)
        return logits.scatter_add(-1, hints[..., None], lead[..., None])

    def _in_sequence(self, objects: Tensor, batch: Batch, order: Tensor) -> Tensor:
        """Motifs' decoder: an LSTM that is also told the label before."""
        assert self.lstm is not None
        objects = reorder(objects, order)
        hints, scores = batch.hints.gather(1, order), batch.hint_scores.gather(1, order)
        if self.training:
            before = pad(batch.labels.gather(1, order)[:, :-1], (1, 0), value=self.none)
            return self._logits(objects + self.lstm(objects + self.label(before))[0], hints, scores)
        before, state, steps = torch.full_like(order[:, :1], self.none), None, []
        for step, hint, score in zip(
            *(x.split(1, 1) for x in (objects, hints, scores)), strict=True
        ):
            hidden, state = self.lstm(step + self.label(before), state)
            steps.append(self._logits(step + hidden, hint, score))
            before = steps[-1][..., :-1].argmax(-1)
        return torch.cat(steps, 1)


def label_without_repeats(probs: Tensor, boxes: Tensor, present: Tensor, overlap: float) -> Tensor:
    """Fix the likeliest box and class, deny that class to boxes that overlap it, and repeat."""
    probs = probs.masked_fill(~present[..., None], -2)
    crowded = overlaps(boxes) >= overlap
    images = torch.arange(len(probs), device=probs.device)
    labels = torch.zeros_like(present, dtype=torch.int64)
    for _ in range(probs.shape[1]):
        best, box = probs.amax(2).max(1)
        label = probs[images, box].argmax(1)
        labels[images, box] = torch.where(best >= 0, label, labels[images, box])
        column = probs[images, :, label]
        probs[images, :, label] = torch.where(crowded[images, box], column.clamp(max=0), column)
        probs[images, box] = -2
    return labels

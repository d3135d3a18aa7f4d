"""The whole network, in which any context model meets any head."""

import torch
from torch import Tensor, nn

from calibrant.graphs.nn import geometry
from calibrant.graphs.nn.batch import Batch, Output, PairParts
from calibrant.graphs.nn.context import ContextModel
from calibrant.graphs.nn.frequency import BIASES
from calibrant.graphs.nn.heads import HEADS
from calibrant.graphs.nn.layers import Dropout, rows
from calibrant.graphs.nn.objects import ObjectEncoder
from calibrant.graphs.nn.pixels import RegionPooling
from calibrant.graphs.nn.schema import Schema
from calibrant.graphs.settings import Settings


class RelationNetwork(nn.Module):
    def __init__(self, context: type[ContextModel], settings: Settings, schema: Schema) -> None:
        super().__init__()
        width, pair_width = settings.width, settings.pair_width
        self.schema, self.contact = schema, settings.contact
        self.label_dropout = settings.label_dropout
        self.regions = RegionPooling(schema, width, pair_width) if schema.channels else None
        self.objects = ObjectEncoder(settings, schema)
        numbers = geometry.PAIR_NUMBERS + self.contact * geometry.CONTACT_NUMBERS
        spatial, slope = schema.constants.geometry_width, schema.constants.geometry_slope
        self.geometry = nn.Sequential(
            nn.Linear(numbers, spatial),
            nn.LeakyReLU(slope),
            nn.Linear(spatial, spatial),
            nn.LeakyReLU(slope),
        )
        # Geometry stands in for the picture of two boxes in the standard union feature.
        self.union = nn.Linear(spatial, pair_width)
        self.context = context(settings, schema)
        self.ready = nn.Sequential(nn.LayerNorm(width), Dropout(settings.dropout))
        self.subject, self.object = nn.Linear(width, pair_width), nn.Linear(width, pair_width)
        # Their product starts out as their sum, which learns faster.
        for factor in (self.subject, self.object, self.union):
            nn.init.ones_(factor.bias)
        self.fusion = context.fusion(settings, schema)
        self.head = HEADS[settings.head](
            pair_width // 2, schema.predicates, settings.generated_weights, schema.words
        )
        self.bias = BIASES[settings.frequency_bias](schema, pair_width // 2)

    def forward(self, batch: Batch) -> Output:
        true_labels = batch.labels
        if self.training and self.label_dropout:
            hidden = torch.rand_like(batch.hint_scores) < self.label_dropout
            batch = batch._replace(labels=batch.labels.masked_fill(hidden, self.schema.classes))
        spatial = self.geometry(self._describe(*batch.ends(batch.boxes)))
        union, pixels = self.union(spatial), None
        if self.regions is not None:
            pixels, union_pixels = self.regions(batch)
            union = union + union_pixels
        context = self.context(self.objects(batch, pixels), union, batch)
        objects = self.ready(context.objects)
        parts = PairParts(
            rows(self.subject(objects), batch.pairs[:, 0]),
            rows(self.object(objects), batch.pairs[:, 1]),
            context.union,
            spatial,
        )
        features = self.fusion(parts)
        labels = true_labels if self.training else context.decoded.labels
        bias = self.bias(labels, features, batch)
        # Sampling thins the background. Allowing for it here keeps predictions true to all pairs.
        bias[:, 0] += batch.background_rates.log()
        output = Output(
            logits=self.head(features) + bias,
            features=features,
            class_weights=self.head.weight,
            bias=bias,
            parts=parts,
            labels=labels,
            object_logits=context.decoded.logits,
            losses=context.losses,
        )
        if self.training:
            output.losses.update(self.context.penalties(output, batch))
        return output

    def _describe(self, subjects: Tensor, objects: Tensor) -> Tensor:
        numbers = geometry.describe_pairs(subjects, objects)
        if self.contact:
            return torch.cat([numbers, geometry.describe_contact(subjects, objects)], 1)
        return numbers

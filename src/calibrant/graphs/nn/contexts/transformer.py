"""Self-attention among an image's objects, which have no order."""

from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from calibrant.graphs.nn.batch import Batch
from calibrant.graphs.nn.context import Context, ContextModel
from calibrant.graphs.nn.layers import Dropout, mlp
from calibrant.graphs.nn.schema import Schema
from calibrant.graphs.settings import Settings


class Transformer(ContextModel):
    """One layer before the labels for each 128 of width, and half as many after.

    At width 512 these are the standard toolkit's 4 and 2. Its second classifier is left out.
    """

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__(settings, schema)
        depth, heads = min(max(settings.width // 128, 1), 4), schema.constants.attention_heads
        self.object_context = nn.ModuleList(Attention(settings, heads) for _ in range(depth))
        self.edge_context = nn.ModuleList(
            Attention(settings, heads) for _ in range((depth + 1) // 2)
        )

    def forward(self, objects: Tensor, union: Tensor, batch: Batch) -> Context:
        for layer in self.object_context:
            objects = layer(objects, batch.present)
        decoded = self.decoder(objects, batch)
        objects = decoded.objects
        for layer in self.edge_context:
            objects = layer(objects, batch.present)
        return Context(objects, union, decoded, {})


class Attention(nn.Module):
    def __init__(self, settings: Settings, heads: int) -> None:
        super().__init__()
        width, self.heads = settings.width, heads
        self.roles = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Sequential(nn.Linear(width, width), Dropout(settings.dropout))
        self.feed = nn.Sequential(
            nn.LayerNorm(width), mlp(width, 4 * width, width, settings.dropout)
        )

    def forward(self, objects: Tensor, present: Tensor) -> Tensor:
        roles = self.roles(objects).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        heard = scaled_dot_product_attention(roles[0], roles[1], roles[2], present[:, None, None])
        objects = objects + self.merge(heard.transpose(1, 2).flatten(2))
        fed: Tensor = objects + self.feed(objects)
        return fed

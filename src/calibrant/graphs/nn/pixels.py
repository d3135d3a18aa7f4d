"""Features of objects and union boxes, pooled from a frozen backbone's map of the whole image."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from calibrant.graphs.nn.batch import Batch
from calibrant.graphs.nn.geometry import union_boxes
from calibrant.graphs.nn.schema import Schema


def pool_regions(maps: Tensor, boxes: Tensor, cells: int) -> Tensor:
    """Average (images, height, width, channels) maps over the cells of (images, regions, 4) boxes.

    This is RoIAlign with exact areas. As one matrix product it is several times faster on a CPU.
    """
    down = _coverage(boxes[..., 1], boxes[..., 3], maps.shape[1], cells).to(maps.dtype)
    across = _coverage(boxes[..., 0], boxes[..., 2], maps.shape[2], cells).to(maps.dtype)
    weights = down[:, :, :, None, :, None] * across[:, :, None, :, None, :]
    pooled = weights.flatten(4).flatten(1, 3) @ maps.flatten(1, 2)
    return pooled.view(*boxes.shape[:2], cells**2 * maps.shape[3])


def pool_pairs(maps: Tensor, boxes: Tensor, images: Tensor, cells: int) -> Tensor:
    """`pool_regions` for (pairs, 4) boxes, which are in order of their `images`."""
    slots = torch.arange(len(images), device=images.device) - torch.searchsorted(images, images)
    most = int(slots.max()) // 16 * 16 + 16 if len(slots) else 0
    padded = boxes.new_zeros(len(maps), most, 4)
    padded[images, slots] = boxes
    return pool_regions(maps, padded, cells).flatten(0, 1).index_select(0, images * most + slots)


def _coverage(low: Tensor, high: Tensor, length: int, cells: int) -> Tensor:
    """The share of each cell that lies on each of a map's rows or columns."""
    steps = torch.linspace(0, 1, cells + 1, device=low.device)
    edges = (low[..., None] + (high - low)[..., None] * steps)[..., None] * length
    covered = (edges - torch.arange(length, device=low.device)).clamp(0, 1).diff(dim=-2)
    return covered / covered.sum(-1, keepdim=True).clamp(min=1e-9)


class RegionPooling(nn.Module):
    def __init__(self, schema: Schema, width: int, pair_width: int) -> None:
        super().__init__()
        self.cells = schema.constants.region_cells
        self.narrow = nn.Sequential(nn.Linear(schema.channels, width), nn.GELU())
        self.objects = nn.Linear(self.cells**2 * width, width)
        self.unions = nn.Linear(self.cells**2 * width, pair_width)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the features of objects (images, objects, width) and of pairs (pairs, width)."""
        assert batch.maps is not None
        # One scale for the whole map: a place's own length may be what tells it from others.
        maps = self.narrow(layer_norm(batch.maps.float(), batch.maps.shape[1:]))
        unions = pool_pairs(maps, union_boxes(*batch.ends(batch.boxes)), batch.images, self.cells)
        return self.objects(pool_regions(maps, batch.boxes, self.cells)), self.unions(unions)

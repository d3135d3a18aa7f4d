"""A detection head for a frozen backbone's maps: each cell proposes a few boxes, with classes.

Boxes are `x1, y1, x2, y2`, counted in cells of the map.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu, normalize, pad

_DROPOUT = 0.3


class DetectionHead(nn.Module):
    """`sizes` has the side at which each of a cell's boxes starts out, so that they specialise.

    With several, a cell on a shirt can stand for both the shirt and the person in it.
    """

    mean: Tensor
    spread: Tensor

    def __init__(
        self,
        channels: int,
        classes: int,
        width: int,
        dilations: Sequence[int],
        reaches: Sequence[int],
        sizes: Sequence[int],
    ) -> None:
        super().__init__()
        self.reaches, self.slots = reaches, len(sizes)
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("spread", torch.ones(channels))
        self.narrow = nn.Linear(channels, width)
        self.alike = nn.Linear(4 * len(reaches), width)
        self.scene = nn.Linear(width, width)
        self.blocks = nn.ModuleList(_Block(width, dilation) for dilation in dilations)
        self.norm = nn.LayerNorm(width)
        self.seen = nn.Linear(channels, classes, bias=False)
        self.classify = nn.Linear(width, self.slots * classes)
        self.reach = nn.Linear(width, self.slots * 4)
        for layer in (self.scene, self.seen, self.classify, self.reach):
            nn.init.normal_(layer.weight, std=0.002)
        starts = (torch.tensor(sizes) / 2 + 0.5).log()
        self.reach.bias.data.copy_(starts.repeat_interleave(4))

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Of (images, rows, columns, channels), return each proposal's class logits, and box."""
        images, rows, columns, _ = maps.shape
        maps = (maps.float() - self.mean) / self.spread
        alike = self.alike(4 * _likeness(maps, self.reaches))
        if self.training:  # Whole channels, since neighbours would give a dropped number away.
            maps = maps * dropout(torch.ones_like(maps[:, :1, :1]), _DROPOUT)
        hidden = self.narrow(maps).float()
        hidden = hidden + alike + self.scene(gelu(hidden).mean((1, 2), keepdim=True))
        for block in self.blocks:
            hidden = block(hidden)
        hidden = self.norm(hidden)
        # Few photos teach a class best straight from the backbone's features.
        logits = self.classify(hidden).float().unflatten(3, (self.slots, -1))
        logits = (logits + self.seen(maps)[..., None, :]).flatten(1, 3)
        with torch.autocast(maps.device.type, enabled=False):
            # A box smaller than a cell need not hold the cell's centre.
            reach = self.reach(hidden).clamp(max=8).exp().view(images, -1, 4) - 0.5
        centres = cell_centres(rows, columns, self.slots, maps.device)
        low, high = centres - reach[..., :2], centres + reach[..., 2:]
        return logits, torch.cat([low, torch.maximum(high, low + 0.05)], -1)


class _Block(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.around = nn.Conv2d(width, width // 2, 3, padding=dilation, dilation=dilation)
        self.mix = nn.Linear(width // 2, width)

    def forward(self, hidden: Tensor) -> Tensor:
        around = self.around(self.norm(hidden).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        result: Tensor = hidden + self.mix(gelu(around))
        return result


def cell_centres(rows: int, columns: int, slots: int, device: torch.device) -> Tensor:
    """Return the x and y from which each proposal is made."""
    cells = torch.cartesian_prod(*(torch.arange(n, device=device) for n in (rows, columns)))
    return cells.flip(1).repeat_interleave(slots, 0) + 0.5


def _likeness(maps: Tensor, reaches: Sequence[int]) -> Tensor:
    """Each cell's cosine with the cells so far to its left, right, top and bottom.

    That shows where an object ends whatever its class, so all classes teach it together.
    """
    unit, most = normalize(maps, dim=-1), max(reaches)
    steps = torch.tensor([sign * reach for reach in reaches for sign in (-1, 1)]).to(maps.device)

    def along(lines: Tensor) -> Tensor:
        cosines = pad(lines @ lines.mT, (most, most), value=-0.5)
        others = torch.arange(lines.shape[2], device=maps.device)[:, None] + steps + most
        return cosines.gather(3, others.expand(*lines.shape[:2], -1, -1))

    return torch.cat([along(unit), along(unit.transpose(1, 2)).transpose(1, 2)], -1)

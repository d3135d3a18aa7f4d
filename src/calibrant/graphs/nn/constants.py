"""Numbers that nobody sets, but that decide what a trained network predicts."""

from dataclasses import dataclass

from calibrant.store import fields, storable


@storable("network-constants")
@dataclass(frozen=True)
class Constants:
    """A model file keeps its own, so these can change without changing any stored model."""

    geometry_width: int = 64
    geometry_slope: float = 0.1  # of its leaky ReLUs
    region_cells: int = 2  # a region is pooled to this many cells a side
    count_floor: float = 0.001  # added to each share of the frequency table
    signed_trust: bool = False  # whether the learned bias may hold a count against its predicate
    repeat_overlap: float = 0.5  # in SGDet, boxes with this IoU never get the same label
    most_pairs: int = 16384  # past this, one image's pairs go through the network in parts

    attention_heads: int = 8  # the Transformer's

    senders: int = 128  # BGNN: how many of an image's pairs send messages
    doubt: float = 0.06  # and the confidence below which they send none
    wide_from: int = 512
    narrow_rounds: tuple[int, int] = (1, 2)  # stages, and iterations in each
    wide_rounds: tuple[int, int] = (3, 3)

    near: float = 0.5  # RU-Net: objects whose features are closer than this count alike
    far: float = 1.0  # and from this distance on they do not count

    stored = fields.declare(
        geometry_width=fields.integer(1, 8192),
        geometry_slope=fields.number(0, 1),
        region_cells=fields.integer(1, 16),
        count_floor=fields.number(1e-12, 1),
        signed_trust=bool,
        repeat_overlap=fields.number(0, 1),
        most_pairs=fields.integer(1),
        attention_heads=fields.one_of(1, 2, 4, 8, 16),  # Widths are multiples of 16.
        senders=fields.integer(1),
        doubt=fields.number(0, 1),
        wide_from=fields.integer(1),
        narrow_rounds=fields.list_of(fields.integer(1, 16), 2),
        wide_rounds=fields.list_of(fields.integer(1, 16), 2),
        near=fields.number(1e-6, 2),
        far=fields.number(0, 2),
    )

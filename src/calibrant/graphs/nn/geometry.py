"""Numbers that describe boxes and pairs of boxes. Corners are fractions of the image's sides."""

import torch
from torch import Tensor

BOX_NUMBERS = 9
PAIR_NUMBERS = 28
CONTACT_NUMBERS = 20


def describe_boxes(boxes: Tensor) -> Tensor:
    """Corners, centre, sides and area."""
    centre, sides = _centre_and_sides(boxes)
    return torch.cat([boxes, centre, sides, sides.prod(-1, keepdim=True)], -1)


def union_boxes(first: Tensor, second: Tensor) -> Tensor:
    return torch.cat(
        [first[..., :2].minimum(second[..., :2]), first[..., 2:].maximum(second[..., 2:])], -1
    )


def describe_pairs(subjects: Tensor, objects: Tensor) -> Tensor:
    """COC's 28 numbers: shifts between subject, object and union, then the two boxes."""
    union = union_boxes(subjects, objects)
    centre_a, sides_a = _centre_and_sides(torch.stack([subjects, subjects, union], -2))
    centre_b, sides_b = _centre_and_sides(torch.stack([objects, union, objects], -2))
    shift = centre_b - centre_a
    # A speck beside a large box would otherwise give shifts in the hundreds.
    shifts = torch.cat([shift / sides_a, -shift / sides_b], -1).asinh()
    return torch.cat(
        [
            shifts.flatten(-2),
            (sides_b / sides_a).log().flatten(-2),
            subjects,
            area(subjects),
            objects,
            area(objects),
        ],
        -1,
    )


def describe_contact(subjects: Tensor, objects: Tensor) -> Tensor:
    """How two boxes overlap, and where the edges of each lie in the other."""
    sides_s, sides_o = subjects[..., 2:] - subjects[..., :2], objects[..., 2:] - objects[..., :2]
    shared = _shared_sides(subjects, objects)
    common = shared.clamp(min=0).prod(-1, keepdim=True)
    area_s, area_o = area(subjects), area(objects)
    unbounded = [
        (subjects - objects[..., :2].tile(2)) / sides_o.tile(2),
        (objects - subjects[..., :2].tile(2)) / sides_s.tile(2),
        shared / sides_s,
        shared / sides_o,
    ]
    return torch.cat(
        [
            torch.cat(unbounded, -1).asinh(),
            2 * common / area_s,
            2 * common / area_o,
            2 * common / (area_s + area_o - common),
            (common > 0).to(common.dtype),
            (sides_s[..., :1] / sides_s[..., 1:]).log(),
            (sides_o[..., :1] / sides_o[..., 1:]).log(),
            shared.mul(10).tanh(),
        ],
        -1,
    )


def overlaps(boxes: Tensor) -> Tensor:
    """The IoU of every two boxes of an image: (images, objects, objects)."""
    first, second = boxes[:, :, None], boxes[:, None]
    common = _shared_sides(first, second).clamp(min=0).prod(-1, keepdim=True)
    return (common / (area(first) + area(second) - common))[..., 0]


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:3] - boxes[..., :1]) * (boxes[..., 3:] - boxes[..., 1:2])


def _shared_sides(first: Tensor, second: Tensor) -> Tensor:
    """The sides of the intersection, negative where there is a gap."""
    return first[..., 2:].minimum(second[..., 2:]) - first[..., :2].maximum(second[..., :2])


def _centre_and_sides(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]

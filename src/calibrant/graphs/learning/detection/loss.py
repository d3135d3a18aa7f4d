"""The head's loss, with task-aligned assignment (Feng et al. 2021) of proposals to true boxes."""

import torch
from torch import Tensor
from torch.nn.functional import softplus
from torchvision.ops import box_iou, generalized_box_iou_loss

from calibrant.graphs.learning.detection.views import Views
from calibrant.graphs.vision.head import cell_centres

_PROPOSALS_FOR_A_BOX = 9
_BOX_WEIGHT = 2.0


def detection_loss(logits: Tensor, boxes: Tensor, views: Views) -> Tensor:
    """A proposal's score learns to be its IoU with the object that it stands for, and else 0."""
    _, rows, columns, _ = views.maps.shape
    centres = cell_centres(rows, columns, boxes.shape[1] // (rows * columns), boxes.device)
    images, proposals, objects, weights, fit = _assign(
        logits.detach(), boxes.detach(), centres, views
    )
    chosen = logits[images, proposals, views.labels[images, objects]]
    cross_entropy = softplus(logits).sum() - (weights * fit * chosen).sum()
    misfit = generalized_box_iou_loss(boxes[images, proposals], views.boxes[images, objects])
    loss: Tensor = cross_entropy + _BOX_WEIGHT * (weights * misfit).sum()
    return loss / weights.sum().clamp(min=1)


def _assign(logits: Tensor, boxes: Tensor, centres: Tensor, views: Views) -> tuple[Tensor, ...]:
    """Return the image, proposal, object and weight of each proposal that has an object.

    An object's best proposal weighs 1 however poor it is, or small objects would never be learned.
    Last comes the best IoU that the object has.
    """
    true = views.boxes[:, :, None]
    middles, sides = (true[..., :2] + true[..., 2:]) / 2, true[..., 2:] - true[..., :2]
    near = ((centres - middles).abs() <= (sides / 2).clamp(min=0.75)).all(-1) & (sides > 0).all(-1)
    overlap = torch.stack([box_iou(*pair) for pair in zip(views.boxes, boxes, strict=True)]) * near
    scores = logits.mT[torch.arange(len(logits))[:, None], views.labels].sigmoid()
    aligned = scores.sqrt() * overlap**4
    best = aligned.topk(min(_PROPOSALS_FOR_A_BOX, aligned.shape[2])).values
    claims = overlap * (aligned >= best[..., -1:])
    claimed, owners = claims.max(1)  # A proposal goes to the object that it fits best.
    images, proposals = claimed.nonzero().T
    objects = owners[images, proposals]
    standing = aligned[images, objects, proposals] / best[images, objects, 0].clamp(min=1e-30)
    return images, proposals, objects, standing.sqrt(), claims.amax(2)[images, objects]

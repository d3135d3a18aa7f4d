"""The detector that a model learns from its own training photos, as it is stored and run."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from calibrant.arrays import Floats
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.data.scenes import Maps
from calibrant.graphs.vision.detections import detected_graph
from calibrant.graphs.vision.head import DetectionHead
from calibrant.pretrained.devices import best_device
from calibrant.progress import Progress
from calibrant.store import fields, storable


@storable("learned-detector")
@dataclass(frozen=True, eq=False)
class LearnedDetector:
    """Finds objects of the model's classes in a feature map."""

    channels: int
    classes: int
    weights: dict[str, Floats] = field(default_factory=dict, repr=False)

    width: int = 128
    dilations: tuple[int, ...] = (1, 2, 4, 1)
    reaches: tuple[int, ...] = (1, 2, 3, 4, 6, 8, 11, 15)
    sizes: tuple[int, ...] = (1, 4, 11)

    candidates: int = 2000  # boxes with a class, which are then merged
    same_object: float = 0.3  # the IoU from which boxes of one class are merged
    most_objects: int = 40
    lowest_score: float = 0.004

    stored = fields.declare(
        channels=fields.size("channels"),
        classes=fields.size("classes"),
        weights=fields.dict_of(np.ndarray),
        width=fields.integer(2, 1024),
        dilations=fields.list_of(fields.integer(1, 64)),
        reaches=fields.list_of(fields.integer(1, 256)),
        sizes=fields.list_of(fields.integer(1, 256)),
        candidates=fields.integer(1, 10_000),
        same_object=fields.number(0, 1),
        most_objects=fields.integer(1, 1000),
        lowest_score=fields.number(0, 1),
    )

    def new_head(self) -> DetectionHead:
        shape = self.width, self.dilations, self.reaches, self.sizes
        return DetectionHead(self.channels, self.classes, *shape)

    def detect(self, data: GraphDataset, maps: Maps, progress: Progress) -> GraphDataset:
        """Return the images of `data` with the objects in their maps, and no relations."""
        graphs = []
        for row, graph in enumerate(data):
            graphs.append(detected_graph(self(maps[row]), graph))
            progress(len(graphs), len(data))
        return replace(data, graphs=graphs)

    @torch.inference_mode()
    def __call__(self, feature_map: Floats) -> Floats:
        """Return rows of x1, y1, x2, y2 as shares of the photo, score and class; the best first."""
        head, (rows, columns, _) = _trained_head(self), feature_map.shape
        maps = torch.tensor(feature_map, device=head.mean.device)
        # The head has learned from mirrored maps too, which gives a second opinion cheaply.
        logits, boxes = (part.cpu() for part in head(torch.stack([maps, maps.flip(1)])))
        boxes = (boxes / torch.tensor([columns, rows] * 2)).clamp(0, 1)
        boxes[1, :, ::2] = 1 - boxes[1][:, [2, 0]]
        scores, places = logits.flatten().topk(min(self.candidates, logits.numel()))
        views = places // logits[0].numel()
        boxes, labels = boxes.flatten(0, 1)[places // self.classes], places % self.classes
        return self.merged(boxes, scores.sigmoid(), labels, views).numpy()

    def merged(self, boxes: Tensor, scores: Tensor, labels: Tensor, views: Tensor) -> Tensor:
        """Keep the best box of each object, moved to the mean of all that agree with it.

        Its score is the mean of the two `views`' best, of the photo and of its mirror image.
        """
        from torchvision.ops import batched_nms, box_iou  # It takes as long to import as torch.

        kept = batched_nms(boxes, scores, labels, self.same_object)[: 2 * self.most_objects]
        overlap = box_iou(boxes[kept], boxes).nan_to_num()
        agreeing = (overlap > self.same_object) & (labels[kept, None] == labels)
        shares = torch.nn.functional.normalize(agreeing * scores * overlap, p=1, eps=1e-30)
        # A box vouches for one object only, or a stray part would borrow the score of its whole.
        votes = scores * (agreeing & (agreeing.cumsum(0) == 1))
        agreed = torch.stack([(votes * (views == view)).amax(1) for view in (0, 1)]).mean(0)
        table = torch.column_stack([shares @ boxes, agreed, labels[kept]])
        table = table[agreed.argsort(descending=True, stable=True)[: self.most_objects]]
        return table[table[:, 4] >= self.lowest_score]

    def check_stored(self, sizes: fields.Sizes) -> None:
        fields.require(self.reaches and self.sizes, "it lacks its reaches or its sizes")
        with torch.device("meta"):  # A wrong size takes no memory.
            wanted = {name: tuple(w.shape) for name, w in self.new_head().state_dict().items()}
        found = {name: values.shape for name, values in self.weights.items()}
        fields.require(found == wanted, "its weights do not fit its sizes")
        sound = (w.dtype == np.float32 and np.isfinite(w).all() for w in self.weights.values())
        fields.require(all(sound), "its weights are not all finite float32")
        fields.require(self.weights["spread"].min() > 0, "its spread is not positive")


@lru_cache(maxsize=1)
def _trained_head(detector: LearnedDetector) -> DetectionHead:
    with torch.random.fork_rng([]):
        head = detector.new_head()
    head.load_state_dict({name: torch.tensor(w) for name, w in detector.weights.items()})
    return head.eval().to(best_device())

"""COC in a network and a loop of your own. The lines marked COC are all that changes.

The data is synthetic. As in the standard toolkit, predicate 0 is background.
"""

import numpy as np
import torch
from torch import nn

from calibrant.datasets.scenes import make_scenes
from calibrant.graphs import all_pairs
from calibrant.graphs.nn import COCLoss, HypersphericalClassifier

STEPS, WIDTH = 400, 64


def pairs_of(data):
    """Return the inputs, the two classes and the predicate of every pair of objects."""
    inputs, classes, targets = [], [], []
    for graph in data:
        grid = np.zeros((len(graph.boxes),) * 2, np.int64)
        grid[graph.relations[:, 0], graph.relations[:, 1]] = graph.relations[:, 2] + 1
        first, second = all_pairs(len(graph.boxes)).T
        boxes = graph.boxes / np.tile(graph.size, 2)
        names = np.eye(len(data.classes))[graph.labels]
        inputs.append(np.hstack([names[first], names[second], 4 * (boxes[first] - boxes[second])]))
        classes.append(np.column_stack([graph.labels[first], graph.labels[second]]))
        targets.append(grid[first, second])
    inputs, classes, targets = (torch.tensor(np.concatenate(x)) for x in (inputs, classes, targets))
    return inputs.float(), classes, targets


def mean_recall(use_coc):
    torch.manual_seed(0)
    data = make_scenes(600, seed=0)
    inputs, classes, targets = pairs_of(data)
    outputs = len(data.predicates) + 1
    body = nn.Sequential(nn.Linear(inputs.shape[1], WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))
    head = nn.Linear(WIDTH, outputs)
    if use_coc:
        head = HypersphericalClassifier(WIDTH, outputs)  # COC
        triplets = torch.column_stack([classes, targets])[targets > 0]  # COC
        coc = COCLoss(triplets, outputs)  # COC

    optimizer = torch.optim.Adam([*body.parameters(), *head.parameters()], lr=0.005)
    for step in range(STEPS):
        rows = torch.randint(len(inputs), (256,))
        features = body(inputs[rows])
        logits = head(features)
        if use_coc:
            progress = step / STEPS  # COC
            loss = coc(logits, targets[rows], classes[rows], features, head.weight, progress)  # COC
        else:
            loss = nn.functional.cross_entropy(logits, targets[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    inputs, _, targets = pairs_of(make_scenes(400, seed=1))
    right = head(body(inputs))[:, 1:].argmax(1) + 1 == targets
    return np.mean([right[targets == p].float().mean() for p in targets.unique()[1:]])


if __name__ == "__main__":
    print(f"Mean recall with cross-entropy: {mean_recall(use_coc=False):.1%}")
    print(f"Mean recall with COC:           {mean_recall(use_coc=True):.1%}")

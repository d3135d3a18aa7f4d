"""COC's losses (Calibration for Long-tailed Scene Graph Generation), for any PyTorch loop.

As in the standard toolkit, class 0 is background here: the pair is not related.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from calibrant.arrays import Ints
from calibrant.errors import DataError, choose
from calibrant.graphs.nn.tables import PairTable
from calibrant.graphs.settings import COCSettings

Curriculum = Callable[[Tensor, float, COCSettings], Tensor]

# The paper's names are kept, although it swaps "convex" and "concave".
CURRICULA: dict[str, Curriculum] = {
    "none": lambda weights, progress, settings: weights,
    "linear": lambda weights, progress, settings: weights * progress,
    "convex": lambda weights, progress, settings: weights * math.sin(math.pi * progress / 2),
    "concave": lambda weights, progress, settings: weights * progress**2,
    "piecewise": lambda weights, progress, settings: (
        weights.clamp(max=settings.early_limit) if progress <= settings.alpha else weights
    ),
}


def separation_loss(class_weights: Tensor) -> Tensor:
    """Eq. 11: scatter the classes over the sphere. Orthogonal classes give the minimum, 1 / C."""
    unit = normalize(class_weights.float(), dim=1)
    lengths: Tensor = (unit @ unit.detach().T).float().norm(dim=1)
    return lengths.sum() / len(unit) ** 2


def dispersion_loss(features: Tensor, groups: Tensor) -> Tensor:
    """Eq. 13: the mean of exp(-distance) over every two unit features of the same group."""
    first, second = _pairs_within(groups)
    unit = normalize(features.float(), dim=1)
    cosines = (unit.index_select(0, first) * unit.index_select(0, second)).sum(1)
    distances = (2 - 2 * cosines).clamp(min=1e-8).sqrt()
    return (-distances).exp().sum() / max(len(distances), 1)


def _pairs_within(groups: Tensor) -> tuple[Tensor, Tensor]:
    """List the i < j of equal group without comparing all rows, which would take rows² memory."""
    ordered, order = groups.sort(stable=True)
    places = torch.arange(len(groups), device=groups.device)
    later = torch.searchsorted(ordered, ordered, right=True) - places - 1
    first = torch.repeat_interleave(later)
    steps = torch.arange(len(first), device=groups.device) - (later.cumsum(0) - later)[first]
    return order[first], order[first + 1 + steps]


def label_aware_factors(counts: Tensor, is_tail: Tensor, beta: float) -> Tensor:
    """Eq. 18's factor: 1 for the largest tail class, and more for smaller ones.

    The paper prints its inverse, which falls below 1 against what the text asks for.
    """
    effective = 1 - beta ** counts.double().clamp(min=1)
    return torch.where(is_tail, (effective * is_tail).max() / effective, 1.0).float()


def transfer_factors(prior: Tensor, predicted: Tensor) -> Tensor:
    """Eq. 16 for tail classes: how far the true label's probability is below its prior."""
    return (prior / predicted.detach().clamp(min=1e-6)).clamp(min=1)


def head_classes(counts: Tensor, how_many: int | None = None) -> Tensor:
    """Mark the most frequent predicates: by default, those with a count above the mean."""
    if how_many is None:
        return counts > counts.double().mean()
    return counts.argsort(descending=True, stable=True).argsort() < how_many


class COCLoss(nn.Module):
    """Eq. 20: the separation, dispersion and target calibration losses.

    Args:
        triplets: (relations, 3) training annotations: subject class, object class and predicate.
            Predicates count from 1, since 0 is background.
        classes: The number of logits, background included.
        settings: The constants and the ablation switches.
    """

    is_tail: Tensor
    label_factors: Tensor

    def __init__(
        self, triplets: Tensor | Ints, classes: int, settings: COCSettings | None = None
    ) -> None:
        super().__init__()
        triplets = torch.as_tensor(triplets, dtype=torch.int64).cpu()
        if not len(triplets) or triplets[:, 2].min() < 1 or triplets[:, 2].max() >= classes:
            raise DataError(
                f"COCLoss needs training triplets whose predicates run from 1 to {classes - 1}. "
                "Class 0 is background: if your ids start at 0, add 1."
            )
        self.settings = settings or COCSettings()
        self.curriculum = choose(CURRICULA, self.settings.curriculum, "curriculum")
        self.counts = PairTable.counting(triplets, classes)
        totals = triplets[:, 2].bincount(minlength=classes)
        is_tail = torch.cat([torch.tensor([False]), ~head_classes(totals[1:], self.settings.heads)])
        factors = label_aware_factors(totals, is_tail, self.settings.beta)
        self.register_buffer("is_tail", is_tail, persistent=False)
        self.register_buffer("label_factors", factors, persistent=False)

    def forward(
        self,
        logits: Tensor,
        targets: Tensor,
        class_pairs: Tensor,
        features: Tensor,
        class_weights: Tensor,
        progress: float,
    ) -> Tensor:
        """Return the loss of a batch.

        Args:
            logits: (pairs, classes).
            targets: (pairs,) true predicates, 0 for background.
            class_pairs: (pairs, 2) classes of subject and object.
            features: (pairs, width), as given to the classifier.
            class_weights: (classes, width), the classifier's `weight`.
            progress: The share of training that is done, from 0 to 1.
        """
        terms = self.terms(logits, targets, class_pairs, features, class_weights, progress)
        return torch.stack(list(terms.values())).sum()

    def terms(
        self,
        logits: Tensor,
        targets: Tensor,
        class_pairs: Tensor,
        features: Tensor,
        class_weights: Tensor,
        progress: float,
    ) -> dict[str, Tensor]:
        """Like `forward`, but each of the losses by name."""
        losses = cross_entropy(logits.float(), targets, reduction="none")
        if self.settings.target_calibration:
            losses = losses * self.weights((-losses).exp(), targets, class_pairs, progress)
        terms = {"predicates": losses.sum() / max(len(losses), 1)}
        if self.settings.separation:
            terms["separation"] = separation_loss(class_weights)
        if self.settings.dispersion:
            background = (targets == 0).nonzero()[:, 0]
            groups = PairTable.key(class_pairs[background])
            terms["dispersion"] = dispersion_loss(features.index_select(0, background), groups)
        return terms

    @torch.no_grad()
    def weights(
        self, predicted: Tensor, targets: Tensor, class_pairs: Tensor, progress: float
    ) -> Tensor:
        """Each pair's ε (Eq. 16, 18 and 19), given the probability of its true label."""
        settings = self.settings
        prior = self.counts.shares(class_pairs).gather(1, targets[:, None])[:, 0]
        tail = transfer_factors(prior, predicted)
        if settings.label_aware:
            tail = tail * self.label_factors[targets]
        # Unbounded, a few pairs drown the batch, so every curriculum ends at `limit`.
        tail = self.curriculum(tail.clamp(max=settings.limit), progress, settings).clamp(min=1)
        head = prior if settings.head_prior else torch.ones_like(prior)
        weights = torch.where(self.is_tail[targets], tail, head)
        return weights.masked_fill(targets == 0, settings.background_weight)

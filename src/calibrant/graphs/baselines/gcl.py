"""GCL (Dong et al. 2022): classifiers for ever rarer groups of predicates, each taught by the last.

Its source's floor of 200 annotations for a group scales with the data. The classifiers share the
network's frequency bias, where its source gives each its own.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from calibrant.errors import DataError
from calibrant.graphs.learning.study import Method, Study
from calibrant.graphs.nn.batch import Batch, Output
from calibrant.graphs.nn.network import RelationNetwork
from calibrant.graphs.nn.objective import Objective

_NEVER = -1e4  # the logit of a predicate that a classifier does not cover


def split_groups(counts: Tensor) -> Tensor:
    """Start a new group at a count below a quarter of the group's first, unless that is tiny."""
    groups, group, first = torch.zeros(len(counts), dtype=torch.int64), 0, counts.max()
    for predicate in counts.argsort(descending=True, stable=True):
        if counts[predicate] < first / 4 and first / 4 >= counts.sum() / 2000:
            group, first = group + 1, counts[predicate]
        groups[predicate] = group
    return groups


class GroupLoss(Objective):
    """The network's own head is the last classifier, which covers every predicate."""

    covers: Tensor  # (classifiers, predicates), like keep_rates
    keep_rates: Tensor

    def __init__(self, counts: Tensor, width: int) -> None:
        super().__init__()
        groups = split_groups(counts)
        covers = groups <= torch.arange(int(groups.max()) + 1)[:, None]
        medians = torch.stack([counts[covered].quantile(0.5) for covered in covers])
        rates = (medians[:, None] / counts.clamp(min=1)).clamp(0.01, 1).masked_fill(~covers, 1)
        self.register_buffer("covers", nn.functional.pad(covers, (1, 0), value=True))
        self.register_buffer("keep_rates", nn.functional.pad(rates, (1, 0)))
        self.earlier = nn.Linear(width, self.covers[:-1].numel())

    def trains(self, targets: Tensor) -> Tensor:
        """Draw which classifiers each pair trains: (classifiers, pairs)."""
        luck = torch.rand(len(targets), device=targets.device)
        levels = torch.arange(len(self.covers), device=targets.device)[:, None]
        last = torch.where(luck < self.keep_rates[:, targets], levels, -1).amax(0)
        return torch.where(targets > 0, levels <= last, levels == (luck * len(levels)).long())

    def forward(
        self, output: Output, batch: Batch, progress: float, network: RelationNetwork
    ) -> dict[str, Tensor]:
        targets = batch.predicates
        earlier = self.earlier(output.features).float().unflatten(1, self.covers[:-1].shape)
        logits = torch.cat([earlier.transpose(0, 1) + output.bias, output.logits[None]])
        logits = logits.masked_fill(~self.covers[:, None], _NEVER)
        trains, covered = self.trains(targets), self.covers[:, targets]
        losses = cross_entropy(logits[trains], (targets * covered)[trains], reduction="none")
        shares = (trains / trains.sum(1, keepdim=True).clamp(min=1))[trains]
        related = targets > 0
        return {
            "predicates": (losses * shares).sum(),
            "teaching": self.teaching(
                logits[:, related, 1:], trains[:, related], covered[:, related]
            ),
        }

    def teaching(self, logits: Tensor, trains: Tensor, covered: Tensor) -> Tensor:
        """The sum over j < k of KL(p_j ‖ p_k), among the predicates that j covers."""
        total = logits.new_zeros(())
        for j in range(len(logits) - 1):
            logs = logits[j:, :, self.covers[j, 1:]].log_softmax(2)
            teacher, pupils = logs[0].detach(), trains[j + 1 :]
            gaps = (teacher.exp() * (teacher - logs[1:])).sum(2) * torch.where(covered[j], 1, 0.1)
            total = total + ((gaps * pupils).sum(1) / pupils.sum(1).clamp(min=1)).sum()
        return total


def group_loss(study: Study) -> GroupLoss:
    return GroupLoss(study.predicate_counts, study.settings.pair_width // 2)


def check_long_tail(counts: Tensor) -> None:
    if not split_groups(counts).any():
        raise DataError(
            "gcl needs a predicate that is over four times rarer than the commonest, "
            "and this data has none. Choose another method."
        )


METHOD = Method(objective=group_loss, check=check_long_tail)

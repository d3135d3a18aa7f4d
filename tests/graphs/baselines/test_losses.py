"""What makes each loss its own, against values worked out by hand or by plain loops."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torchvision.ops import sigmoid_focal_loss

from calibrant.graphs.baselines import cfa, dkbl, fgpl, focal, gcl, las, nice
from calibrant.graphs.baselines.reweight import ClassBalancedLoss
from calibrant.graphs.nn.batch import PairParts
from calibrant.graphs.nn.constants import Constants
from calibrant.graphs.nn.contexts import bgnn, penet, runet

PROBS = [0.5, 0.3, 0.15, 0.05]
LOGITS = torch.tensor([PROBS] * 4).log()
EACH = torch.arange(4)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def terms(objective, logits, targets, progress=0.0, **more):
    output = SimpleNamespace(logits=logits, bias=torch.zeros_like(logits), **more)
    found = objective(output, SimpleNamespace(predicates=torch.tensor(targets)), progress, None)
    return {name: value.item() for name, value in found.items()}


def test_focal_loss_discounts_easy_pairs():
    expected = [-((1 - p) ** 3) * math.log(p) for p in PROBS]
    assert focal.FocalLoss().pair_losses(LOGITS, EACH).tolist() == pytest.approx(expected)


def test_label_aware_smoothing_softens_common_classes_most():
    losses = las.LabelAwareSmoothing(torch.tensor([100.0, 40, 10])).pair_losses(LOGITS, EACH)
    uniform = -sum(map(math.log, PROBS)) / 4
    smoothing = [0, 0.3, 0.3 * math.sin(math.pi / 6), 0]
    expected = [e * uniform - (1 - e) * math.log(p) for e, p in zip(smoothing, PROBS, strict=True)]
    assert losses.tolist() == pytest.approx(expected)


def test_reweighting_follows_the_effective_number_and_averages_1():
    counts = torch.tensor([300_000.0, 99_000, 1000])
    weights = ClassBalancedLoss(counts).pair_losses(LOGITS, EACH) / -LOGITS[0]
    assert weights[0] == 1
    assert weights[3] / weights[1] == pytest.approx((1 - 0.99999**300_000) / (1 - 0.99999**1000))
    assert (weights[1:] @ counts) / counts.sum() == pytest.approx(1)


def test_fgpl_equals_its_definition():
    confusion = [[1, 0, 0, 0], [0, 0.9, 0.1, 0], [0, 0.5, 0.4, 0.1], [0, 0.1, 0.5, 0.4]]
    targets, logits = [0, 0, 0, 0, 1, 1, 1, 2, 2, 3], torch.randn(10, 4)
    first = second = ratios = 0
    for i, z in zip(targets, logits.tolist(), strict=True):
        total = 0
        for j in range(4):
            rho = targets.count(j) / targets.count(i)
            confusable = confusion[i][j] / confusion[i][i] > 0.9
            omega = rho**2 if rho >= 1 and confusable else 1
            omega = rho**1.5 if rho < 1 and not confusable else omega
            total += math.log(1 + omega) * math.exp(z[j])
            if confusion[i][j]:
                second += rho * max(0, z[j] - z[i] + 0.6) / 4
                ratios += rho
        first += (math.log(total) - z[i]) / 10
    found = terms(fgpl.FineGrainedLoss(torch.tensor(confusion)), logits, targets)
    assert found == pytest.approx({"predicates": first, "entities": 0.1 * second / ratios}, 1e-5)


@pytest.mark.parametrize(("progress", "weight"), [(0, 0.1), (0.16, 0.4), (1, 0.7)])
def test_dkbl_equals_its_definition(progress, weight):
    counts, targets = np.array([399_000, 990, 10]), np.array([0, 0, 1, 1, 2, 3])
    logits = torch.randn(6, 4)
    probs = logits.softmax(1).double().numpy()
    wanted = np.maximum(counts, 100) ** -0.26
    dark = np.array([probs[targets != c, c].mean() for c in (1, 2, 3)])
    wanted, dark = wanted / wanted.sum(), dark / dark.sum()
    target = wanted + (dark - wanted) / max(2 * (dark - wanted).std() / wanted.std(), 1.05)
    expected = {
        "predicates": (1 - weight) * -np.log(probs[range(6), targets]).mean(),
        "balance": 4 * weight * (target * np.log(target / dark)).sum(),
    }
    loss = dkbl.DarkKnowledgeLoss(torch.tensor(counts).float())
    assert terms(loss, logits, targets, progress) == pytest.approx(expected, 1e-4)


def test_gcl_groups_by_quarters_until_counts_are_tiny():
    counts = torch.tensor([2400.0, 300_000, 99_000, 600, 590, 20, 1])
    assert gcl.split_groups(counts).tolist() == [1, 0, 0, 1, 2, 2, 2]


def test_gcl_thins_common_predicates_for_later_classifiers():
    loss = gcl.GroupLoss(torch.tensor([1000.0, 100, 10]), 8)
    shares = torch.stack([loss.trains(torch.full((20_000,), p)).float().mean(1) for p in range(4)])
    expected = [[1 / 3] * 3, [1, 0.55, 0.1], [1, 1, 1], [1, 1, 1]]
    assert torch.allclose(shares, torch.tensor(expected), atol=0.015)


def test_gcl_teaches_only_among_the_teachers_predicates():
    loss = gcl.GroupLoss(torch.tensor([100.0, 90, 5]), 8)
    logits = torch.tensor([[[0.8, 0.2, 0.0]] * 2, [[0.1, 0.1, 0.8]] * 2]).log()
    covered = torch.tensor([[True, False], [True, True]])
    divergence = 0.8 * math.log(0.8 / 0.5) + 0.2 * math.log(0.2 / 0.5)
    found = loss.teaching(logits, torch.ones(2, 2, dtype=torch.bool), covered)
    assert found.item() == pytest.approx((1 + 0.1) / 2 * divergence)


def test_nice_sells_hints_at_a_price_that_follows_the_doubt():
    loss, logits = nice.ConfidenceLoss(torch.tensor([9.0, 1])), torch.zeros(20_000, 3)
    found = terms(loss, logits, [0, 1] * 10_000)
    assert found["predicates"] == pytest.approx(-(math.log(0.5) + math.log(0.75)) / 2, abs=0.01)
    assert found["doubt"] == pytest.approx(0.1 * math.log(2))
    assert loss.price == pytest.approx(0.1 / 0.99)


def test_cfa_mixes_hosts_with_banked_triplets_and_swaps_kindred_entities():
    counts = SimpleNamespace(predicate_counts=np.array([69_300, 693, 7]))
    loss = cfa.CompositionLoss(counts, clusters=torch.tensor([0, 0, 1, 2]), width=1)
    right, left = [1.0, 0], [-1.0, 0]
    banked = PairParts(*torch.tensor([2.0, 4, 6, 0]).view(4, 1, 1).expand(4, 2, 1))
    loss.deposit(banked, torch.tensor([[0, 2, 3], [1, 2, 1]]), torch.tensor([right] * 2))
    triplets = torch.tensor([[0, 2, 0], [0, 2, 0], [1, 2, 0]] + [[1, 2, 3], [2, 2, 3]] * 2000)
    offsets = torch.tensor([right, left] + [right] * 4001)
    parts, guests = loss.compose(PairParts(*torch.zeros(4, 4003, 1)), triplets, offsets)
    assert guests[:5].tolist() == [3, 0, 0, 3, 3]
    assert torch.cat(parts[:3], 1)[:3].tolist() == [[1, 2, 3], [0, 0, 0], [0, 0, 0]]
    repeats = math.sqrt(0.07 / 0.0001)
    assert (parts.subject[3::2] == 2).float().mean() == pytest.approx(0.5 - 0.5 / repeats, abs=0.04)
    assert not parts.subject[4::2].any()
    assert not parts.object[3:].any()


def test_penet_losses_of_a_worked_case():
    prototypes, features = (
        torch.tensor([[0.0, 0], [2, 0], [0, 5]]),
        torch.tensor([[0.0, 4], [0, 0]]),
    )
    losses = penet.prototype_losses(features, prototypes, torch.tensor([0, 0]))
    assert losses["prototype gap"] == pytest.approx((3 + 3 + 0) / 3)
    assert losses["margin"] == pytest.approx((16 - (20 + 1) / 2 + 1) / 2)


def test_bgnn_lets_only_each_images_surest_pairs_send():
    confidence, images = torch.tensor([0.16, 0.9, 0.26, 0.05, 0.16]), torch.tensor([0, 0, 0, 1, 1])
    weights = bgnn.sending_weights(confidence, images, torch.tensor(3.0), Constants(senders=2))
    assert weights.tolist() == pytest.approx([0, 1, 0.6, 0, 0.3])


def test_bgnn_trains_its_confidence_with_focal_loss():
    logits, related = torch.randn(9), torch.arange(9) < 3
    expected = sigmoid_focal_loss(logits, related.float(), alpha=0.2, gamma=2).sum() / 3
    assert bgnn.confidence_loss(logits, related) == pytest.approx(expected)


def test_runet_prunes_by_distance_and_rewards_diverse_groups():
    weights = runet.distance_weights(torch.tensor([0, 0.4, 0.8, 1.1]), Constants())
    assert weights.tolist() == pytest.approx([4, 4, 1 / 0.64, 0])
    probs = torch.tensor([[1.0, 0], [0, 1], [1, 0], [1, 0], [0.5, 0.5]])
    diversity = runet.group_diversity(probs, torch.tensor([7, 7, 8, 8, 9]))
    assert diversity == pytest.approx((2 / 2 + math.sqrt(2) / 2) / 2, abs=1e-5)

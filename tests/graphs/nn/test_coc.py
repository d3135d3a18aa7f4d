import itertools
import math
import runpy
from pathlib import Path

import pytest
import torch

from calibrant.errors import DataError
from calibrant.graphs.nn import COCLoss, HypersphericalClassifier
from calibrant.graphs.nn.coc import (
    dispersion_loss,
    head_classes,
    label_aware_factors,
    separation_loss,
)
from calibrant.graphs.settings import COCSettings

# Predicate 1 is the head (20 annotations). The tail is 2 (4 annotations) and 3 (1).
TRIPLETS = [[0, 0, 1]] * 14 + [[0, 1, 1]] * 6 + [[0, 1, 2]] * 3 + [[0, 1, 3]] + [[1, 1, 2]]


def loss_with(**settings):
    return COCLoss(TRIPLETS, 4, COCSettings(**{"beta": 0.5, "head_prior": True} | settings))


def weight(loss, predicate, predicted, progress=1.0, pair=(0, 1)):
    arguments = torch.tensor([predicted]), torch.tensor([predicate]), torch.tensor([pair])
    return loss.weights(*arguments, progress).item()


def test_separation_is_least_for_orthogonal_classes():
    assert separation_loss(3 * torch.eye(5)).item() == pytest.approx(1 / 5)
    assert separation_loss(torch.ones(4, 7)).item() == pytest.approx(4 * 2 / 16)
    at_60_degrees = torch.tensor([[2.0, 0], [1, math.sqrt(3)]])
    assert separation_loss(at_60_degrees).item() == pytest.approx(2 * math.sqrt(1.25) / 4)


def test_dispersion_equals_a_loop_over_pairs():
    generator = torch.Generator().manual_seed(0)
    features = torch.randn(30, 5, generator=generator)
    groups = torch.randint(8, (30,), generator=generator)
    unit = [row / row.norm() for row in features]
    terms = [
        math.exp(-math.dist(unit[i], unit[j]))
        for i, j in itertools.combinations(range(30), 2)
        if groups[i] == groups[j]
    ]
    assert dispersion_loss(features, groups).item() == pytest.approx(sum(terms) / len(terms))


@pytest.mark.parametrize(("groups", "expected"), [([], 0), ([1, 2], 0), ([1, 1], 1)])
def test_dispersion_has_a_finite_gradient_without_pairs_and_for_equal_features(groups, expected):
    features = torch.ones(len(groups), 4, requires_grad=True)
    loss = dispersion_loss(features, torch.tensor(groups, dtype=torch.int64))
    loss.backward()
    assert loss.item() == pytest.approx(expected, abs=1e-3)
    assert features.grad.isfinite().all()


def test_label_aware_factor_is_1_for_the_largest_tail_class_and_grows_for_smaller():
    counts, is_tail = torch.tensor([50_000, 11_000, 1000, 100]), torch.tensor([0, 1, 1, 1]).bool()
    assert label_aware_factors(counts, is_tail, 0.999).tolist() == pytest.approx(
        [1, 1, 1.58, 10.5], abs=0.01
    )


def test_head_classes():
    counts = torch.tensor([1, 30, 9, 0])
    assert head_classes(counts).tolist() == [False, True, False, False]
    assert head_classes(counts, 2).tolist() == [False, True, True, False]


def test_head_predicates_weigh_their_prior_and_background_its_setting():
    assert weight(loss_with(), 1, 0.01) == pytest.approx(0.6)
    assert weight(loss_with(), 1, 0.01, pair=(5, 5)) == pytest.approx(20 / 25)
    assert weight(loss_with(head_prior=False), 1, 0.01) == 1
    assert weight(loss_with(background_weight=0.25), 0, 0.01) == 0.25


def test_tail_predicates_weigh_prior_over_prediction_within_bounds():
    plain = loss_with(label_aware=False, limit=30)
    assert weight(plain, 2, 0.05) == pytest.approx(0.3 / 0.05)
    assert weight(plain, 2, 0.9) == 1
    assert weight(plain, 2, 0.0) == 30
    assert weight(loss_with(), 3, 0.05) == pytest.approx(0.1 / 0.05 * (15 / 16) / (1 / 2))


@pytest.mark.parametrize(
    ("curriculum", "progress", "expected"),
    [
        ("none", 0.0, 12),
        ("linear", 0.25, 3),
        ("linear", 0.0, 1),
        ("convex", 1 / 3, 6),
        ("concave", 0.5, 3),
        ("piecewise", 0.4, 5),
        ("piecewise", 0.41, 12),
    ],
)
def test_curricula_scale_only_the_tail(curriculum, progress, expected):
    loss = loss_with(curriculum=curriculum, alpha=0.4, early_limit=5, limit=30)
    assert weight(loss, 2, 0.025, progress) == pytest.approx(expected)
    assert weight(loss, 1, 0.025, progress) == pytest.approx(0.6)


def test_whole_loss_of_a_worked_batch_treats_its_weights_as_constants():
    probs = torch.tensor([[0.5, 0.2, 0.2, 0.1]] * 4)
    logits, targets = probs.log().requires_grad_(), torch.tensor([0, 0, 1, 2])
    loss = loss_with()(logits, targets, torch.tensor([[0, 1]] * 4), torch.eye(4), torch.eye(4), 1.0)
    calibration = -(2 * math.log(0.5) + 0.6 * math.log(0.2) + 1.5 * math.log(0.2)) / 4
    assert loss.item() == pytest.approx(calibration + 1 / 4 + math.exp(-math.sqrt(2)))
    loss.backward()
    assert logits.grad[3].tolist() == pytest.approx([1.5 / 4 * g for g in (0.5, 0.2, -0.8, 0.1)])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_extreme_logits_in_low_precision_stay_finite(dtype):
    logits = torch.tensor([[1000, -1000, -1000, 0]] * 2, dtype=dtype)
    features, pairs = torch.zeros(2, 4, dtype=dtype), torch.tensor([[0, 1]] * 2)
    assert loss_with()(logits, torch.tensor([2, 0]), pairs, features, logits, 1.0).isfinite()


def test_predicates_that_count_from_0_are_refused():
    with pytest.raises(DataError, match="add 1"):
        COCLoss([[0, 0, 0], [0, 1, 1]], 3)


def test_hyperspherical_logits_are_scaled_cosines():
    head = HypersphericalClassifier(2, 2)
    head.seeds.data = torch.tensor([[5.0, 0], [0, 0.1]])
    logits = head(torch.tensor([[3.0, 4], [30, 40], [0, 0]]))
    assert torch.allclose(logits, torch.tensor([[0.6, 0.8], [0.6, 0.8], [0, 0]]) / 0.07)


def test_the_example_finds_more_rare_predicates_with_coc_than_without():
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "coc_in_your_loop.py"))
    assert example["mean_recall"](use_coc=True) > example["mean_recall"](use_coc=False) + 0.05

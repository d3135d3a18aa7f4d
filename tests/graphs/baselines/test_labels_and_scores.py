"""The methods that relabel the data, resample it, or adjust scores, on worked cases."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from calibrant.datasets.scenes import make_scenes, true_scene_probabilities
from calibrant.graphs import GraphPrediction, SceneGraph, TrainingCounts
from calibrant.graphs.baselines import ietrans, nice
from calibrant.graphs.baselines.groups import frequency_groups
from calibrant.graphs.baselines.resample import resample
from calibrant.graphs.baselines.temperature import fit_temperature
from calibrant.graphs.data.scenes import IGNORED, Scenes
from calibrant.graphs.decisions.adjustments import (
    LogitAdjustment,
    Temperature,
    WithinTripletInference,
)

BOXES = [[0, 0, 5, 5], [3, 3, 9, 9]]


def prediction(probs):
    return GraphPrediction(BOXES, [0, 1], [1, 1], [[0, 1], [1, 0]], probs)


def graph(*predicates):
    return SceneGraph(BOXES, [0, 1], [[0, 1, predicate] for predicate in predicates], (9, 9))


def test_logit_adjustment_leaves_the_background_logit_alone():
    adjusted = LogitAdjustment(np.array([64, 36]), tau=0.5)(prediction([[0.4, 0.3], [0, 0]]))
    np.testing.assert_allclose(adjusted.predicate_probs, [[0.5 / 1.3, 0.5 / 1.3], [0, 0]], 1e-6)


def test_temperature_scales_shares_and_keeps_the_chance_of_a_relation():
    scaled = Temperature(2.0)(prediction([[0.45, 0.05], [0, 0]]))
    np.testing.assert_allclose(scaled.predicate_probs, [[0.375, 0.125], [0, 0]], 1e-6)


def test_the_fitted_temperature_undoes_a_known_sharpening():
    data = make_scenes(400, seed=0)
    sharp = [Temperature(0.5)(true_scene_probabilities(one)) for one in data]
    study = SimpleNamespace(
        validation=SimpleNamespace(truth=data, predict=lambda networks: sharp),
        settings=SimpleNamespace(task="predcls"),
        counts=TrainingCounts.of(data),
    )
    assert fit_temperature(study, []).temperature == pytest.approx(2, rel=0.1)


def test_inf_relabels_without_reranking_and_keeps_labels_of_unseen_pairs():
    counts = TrainingCounts.of([graph(*[0] * 5, *[1] * 4)])
    counts.predicate_counts = np.array([100, 5])
    inferred = WithinTripletInference(counts)(prediction([[0.8, 0.1], [0.3, 0.2]]))
    assert inferred.predicates.tolist() == [1, 0]
    np.testing.assert_allclose(inferred.scores, [0.8, 0.3], 1e-6)
    np.testing.assert_allclose(inferred.predicate_probs, [[0.3, 0.6], [0.3, 0.2]], 1e-6)


def test_resampling_repeats_rare_images_and_drops_their_common_annotations():
    # The rare predicate's share is 0.07 / 16, so its images count four times.
    scenes = Scenes.of([graph(0, 1)] * 7 + [graph(0)] * 1586, 2)
    rng = np.random.default_rng(0)
    drawn = [resample(scenes, rng) for _ in range(100)]
    assert {len(epoch) for epoch in drawn} == {len(scenes)}
    with_rare = np.concatenate([e.relations[e.map_rows[e.relation_images] < 7, 2] for e in drawn])
    assert len(with_rare) / 2 / 100 == pytest.approx(28 / (28 + 1586) * 1593, rel=0.06)
    assert (with_rare[1::2] == 2).all()
    assert (with_rare[::2] == IGNORED).mean() == pytest.approx(0.7 * 3 / 4, abs=0.03)


def test_frequency_groups_have_visual_genomes_proportions():
    assert frequency_groups(np.arange(50)).tolist() == [2] * 22 + [1] * 21 + [0] * 7


def test_ietrans_moves_the_likeliest_70_percent_from_a_vague_predicate_to_a_telling_one():
    triplets = np.array([[0, 1, 1]] * 10 + [[0, 1, 2]] + [[3, 3, 1]] * 20)
    riding = np.r_[np.linspace(0.3, 0.1, 10), 0.3, np.full(20, 0.4)]
    probs = np.column_stack([0 * riding, 1 - riding, riding])
    assert ietrans.transfer_within(triplets, probs).tolist() == [2] * 7 + [1] * 3 + [2] + [1] * 20
    probs[10] = 0, 0.2, 0.8  # No longer confused, so nothing moves.
    assert (ietrans.transfer_within(triplets, probs) == triplets[:, 2]).all()


def tutored(monkeypatch, module, graphs, logits):
    def outputs(tutor, scenes, pairs):
        rows = torch.tensor([logits(*pair) for pair in pairs.tolist()])
        yield np.arange(len(pairs)), SimpleNamespace(logits=rows, bias=0 * rows)

    monkeypatch.setattr(module, "pair_outputs", outputs)
    scenes, counts = Scenes.of(graphs, 2), TrainingCounts.of(graphs, 3)
    return SimpleNamespace(scenes=scenes, counts=counts, tutor=lambda method: None)


def test_ietrans_labels_overlapping_pairs_with_rare_predicates_seen_between_their_classes(
    monkeypatch,
):
    apart = replace(graph(), boxes=[[0, 0, 2, 2], [5, 5, 9, 9]])
    graphs = [graph(), graph(), apart, graph(0, 0, 1)]
    study = tutored(monkeypatch, ietrans, graphs, lambda s, o: [0.0, 2 * (s == 2), 1, 5])
    assert ietrans.transfer_from_background(study, None).tolist() == [[0, 1, 2]]


def test_nice_labels_only_pairs_that_surely_have_a_tail_predicate(monkeypatch):
    logits = {0: [1.0, 0, 0, 1], 1: [0.0, 0, 0, 1], 2: [1.0, 0, 1, 0], 3: [1.0, 1, 0, 0]}
    study = tutored(monkeypatch, nice, [graph(), graph()], lambda s, o: logits[s])
    assert nice.missed_relations(study, np.array([0, 1, 2])).tolist() == [[0, 1, 3]]


def test_nice_calls_outliers_noisy_and_the_centre_clean():
    features = np.random.default_rng(0).normal(size=(300, 2)).astype(np.float32)
    features[0], features[1] = 0, 9
    noisy, clean = nice.sparsest_and_densest(features, 0.25)
    assert (noisy[:2].tolist(), clean[:2].tolist()) == ([False, True], [True, False])


def test_nice_votes_among_three_neighbours_or_takes_the_nearest_of_few():
    rows = [(0, 1, 0.0), (0, 2, 1.0), (0, 3, 1.1), (0, 3, 1.2), (0, 2, 5.0)]
    rows += [(1, 1, 0.0), (1, 2, 1.0), (1, 3, 1.1), (1, 3, 1.2), (2, 1, 0.0)]
    triplets = np.array([(subject, 0, predicate) for subject, predicate, _ in rows])
    noisy = triplets[:, 2] == 1
    voted = nice.vote(triplets, np.array(rows)[:, 2:], noisy, ~noisy)
    assert voted.tolist() == [3, 2, 3, 3, 2, 2, 2, 3, 3, 1]

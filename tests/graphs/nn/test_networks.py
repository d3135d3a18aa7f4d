import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import minimum_spanning_tree
from torchvision.ops import roi_align

from calibrant.datasets.scenes import make_scenes
from calibrant.graphs import SceneGraph
from calibrant.graphs.data.scenes import Scenes
from calibrant.graphs.models import MODELS, build_network
from calibrant.graphs.nn.batching import make_batch
from calibrant.graphs.nn.contexts.vctree import grow_trees
from calibrant.graphs.nn.frequency import CountEvidence, FrequencyBias
from calibrant.graphs.nn.geometry import describe_pairs
from calibrant.graphs.nn.heads import HypersphericalClassifier, LinearClassifier
from calibrant.graphs.nn.inference import answer, pair_outputs
from calibrant.graphs.nn.layers import Dropout
from calibrant.graphs.nn.objects import label_without_repeats
from calibrant.graphs.nn.pixels import pool_regions
from calibrant.graphs.nn.schema import Schema
from calibrant.graphs.settings import Settings


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class RandomMaps:
    channels, key = 3, "random"

    def __getitem__(self, index):
        return np.random.default_rng(index).random((5, 4, 3)).astype(np.float16)


def network_and_scenes(model, task):
    lonely = SceneGraph([[0, 0, 0, 0]], [1], [], (9, 9))
    graphs = [*make_scenes(4, seed=0), lonely, SceneGraph([], [], [], (9, 9))]
    schema = Schema(12, 13, 3, torch.tensor([[0, 1, 2, 5], [3, 1, 4, 1]]))
    settings = Settings(model=model, task=task, width=32, pair_width=32, frequency_bias="learned")
    return build_network(settings, schema), Scenes.of(graphs, 12, RandomMaps(), task == "sgdet")


@pytest.mark.parametrize("task", ["predcls", "sgcls", "sgdet"])
@pytest.mark.parametrize("model", MODELS)
def test_a_batch_gives_what_each_image_gives_alone(model, task):
    network, scenes = network_and_scenes(model, task)
    for image, together in enumerate(answer([network], scenes)):
        (alone,) = answer([network], scenes.take(np.array([image])))
        assert len(alone.probs) == scenes.sizes[image] * (scenes.sizes[image] - 1)
        assert np.isfinite(alone.probs).all()
        np.testing.assert_array_equal(together.labels, alone.labels)
        np.testing.assert_allclose(together.probs, alone.probs, atol=1e-5)


@pytest.mark.parametrize("model", MODELS)
def test_true_labels_do_not_leak_into_sgcls(model):
    network, scenes = network_and_scenes(model, "sgcls")
    batch = make_batch(scenes)
    other = batch._replace(labels=torch.zeros_like(batch.labels), relations=batch.relations[:0])
    assert torch.equal(network.eval()(batch).logits, network(other).logits)


def test_outputs_for_chosen_pairs_are_those_of_the_whole_image():
    network, scenes = network_and_scenes("motifs", "predcls")
    expected = np.vstack([found.probs for found in answer([network], scenes)])[::7]
    probs = np.zeros_like(expected)
    for rows, output in pair_outputs(network, scenes, scenes.all_pairs()[::7]):
        probs[rows] = output.logits.softmax(1)
    np.testing.assert_allclose(probs, expected, atol=1e-5)


@pytest.mark.parametrize("generated", [False, True])
def test_the_two_heads_differ_only_by_bias_and_scale(generated):
    linear, sphere = (
        sum(weights.numel() for weights in head(32, 9, generated).parameters())
        for head in (LinearClassifier, HypersphericalClassifier)
    )
    assert linear - 9 == sphere - 1


def test_pooling_equals_roi_align_over_whole_pixels():
    maps, boxes = torch.rand(2, 8, 12, 3), torch.tensor([[[2.0, 0, 8, 4]], [[0.0, 2, 12, 8]]])
    expected = roi_align(maps.permute(0, 3, 1, 2), list(boxes), 2, aligned=True)
    pooled = pool_regions(maps, boxes / torch.tensor([12, 8, 12, 8]), 2)
    assert torch.allclose(pooled[:, 0], expected.permute(0, 2, 3, 1).flatten(1), atol=1e-5)


def test_pair_geometry_of_a_worked_case():
    numbers = describe_pairs(torch.tensor([0, 0, 0.2, 0.4]), torch.tensor([0.2, 0, 0.6, 0.2]))
    assert len(numbers) == 28
    assert numbers[:4].sinh().tolist() == pytest.approx([1.5, -0.25, -0.75, 0.5])
    assert numbers[12:14].exp().tolist() == pytest.approx([2, 0.5])


def test_trees_are_maximum_spanning_trees_in_binary_form():
    scores = torch.rand(6, 9, 9)
    scores, sizes = (scores + scores.mT) / 2, [9, 8, 5, 3, 2, 1]
    trees = grow_trees(scores, torch.arange(9) < torch.tensor(sizes)[:, None])
    for image, size in enumerate(sizes):
        order, parent, left, right = (links[image].tolist() for links in trees)
        own = scores[image, :size, :size].numpy() * (1 - np.eye(size))
        assert order[0] == own.sum(1).argmax()
        edges = set()
        for above in range(size):
            before, child = above, left[above]
            while child < 9:
                assert parent[child] == before < child
                edges.add(frozenset((order[above], order[child])))
                before, child = child, right[child]
        assert edges == set(map(frozenset, np.argwhere(minimum_spanning_tree(-own).toarray())))


def test_overlapping_detections_do_not_get_the_same_label():
    boxes = torch.tensor(
        [[[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.45], [0.5, 0.5, 1, 1], [0, 0, 0.5, 0.5]]]
    )
    probs = torch.tensor([[[0.6, 0.3], [0.7, 0.1], [0.5, 0.4], [0.99, 0.0]]])
    labels = label_without_repeats(probs, boxes, torch.tensor([[True, True, True, False]]), 0.5)
    assert labels[0, :3].tolist() == [1, 0, 0]


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropped = Dropout(0.25)(torch.ones(100_003))
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert dropped.max() == pytest.approx(4 / 3)


def two_objects(relations):
    return SceneGraph([[0, 0, 5, 5], [3, 3, 9, 9]], [0, 1], relations, (9, 9))


def test_frequency_bias_is_the_log_share_with_one_more_background():
    batch = make_batch(Scenes.of([two_objects([])], 2))
    bias = FrequencyBias(Schema(2, 3, 0, torch.tensor([[0, 1, 0, 4], [0, 1, 2, 15]])), 4)
    shares = bias(batch.labels, torch.zeros(2, 4), batch).exp() - 0.001
    assert torch.allclose(shares, torch.tensor([[0.25, 0, 0.75], [1, 0, 0]]), atol=1e-6)


def test_count_evidence_leaves_out_only_the_image_that_it_trains_on():
    def evidence(counts, training):
        module = CountEvidence(Schema(2, 3, 0, torch.tensor(counts)), 4).train(training)
        module.table.totals = torch.tensor([5.0, 5])
        return module(batch.labels, torch.zeros(4, 4), batch)

    batch = make_batch(Scenes.of([two_objects([[0, 1, 1]]), two_objects([[0, 1, 0]])], 2))
    trained = evidence([[0, 1, 1, 3], [0, 1, 2, 1]], True)
    assert torch.allclose(trained[0], evidence([[0, 1, 1, 3]], False)[0])
    assert torch.allclose(trained[2], evidence([[0, 1, 1, 2], [0, 1, 2, 1]], False)[2])
    assert trained[0, 2] < trained[2, 2]

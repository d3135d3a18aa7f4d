import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from calibrant import load
from calibrant.datasets.scenes import make_scenes
from calibrant.errors import CalibrantWarning, OutputError, SettingError
from calibrant.graphs import SceneGraph, evaluate, read_graphs, write_graphs
from calibrant.graphs.learning import loop, study
from calibrant.graphs.settings import Settings, read_settings
from calibrant.graphs.training import train

SMALL = {"width": 32, "pair_width": 32, "epochs": 2, "batch_size": 8, "members": 1}
COMMAND = [sys.executable, "-m", "calibrant", "graphs", "train"]


@pytest.fixture(scope="module")
def data():
    return make_scenes(50, seed=0)


def weights(model):
    return torch.cat([w.flatten() for n in model.networks for w in n.state_dict().values()])


def files(folder, data, **settings):
    write_graphs(folder / "train.jsonl", data)
    lines = (f"{name} = {json.dumps(value)}\n" for name, value in (SMALL | settings).items())
    (folder / "settings.toml").write_text("".join(lines))
    return [str(folder / "train.jsonl"), "--settings", str(folder / "settings.toml")]


def test_the_default_comes_near_the_best_possible_and_is_calibrated():
    model, test = train(make_scenes(1000, seed=0), epochs=12, members=1), make_scenes(600, seed=1)
    likeliest, balanced = (evaluate(test, model.predict(test, b)) for b in (0, None))
    assert likeliest["R@100"] > 0.72  # The true probabilities get 0.77.
    assert balanced["mR@100"] > likeliest["mR@100"] + 0.03
    assert max(likeliest["ece"], balanced["ece"]) < 0.05


def test_sampling_little_background_does_not_inflate_the_chance_of_a_relation():
    data = make_scenes(400, seed=0)
    model = train(data, method="ce", background_pairs=4, **SMALL | {"epochs": 6, "batch_size": 20})
    expected = sum(found.predicate_probs.sum() for found in model.predict(data))
    assert expected == pytest.approx(sum(len(graph.relations) for graph in data), rel=0.2)


def test_the_seed_alone_decides_the_model(data):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first = weights(train(data, **SMALL))
    assert torch.equal(torch.get_rng_state(), state)
    torch.manual_seed(5)
    torch.set_num_threads(threads + 1)
    second = weights(train(data, **SMALL))
    torch.set_num_threads(threads)
    assert torch.equal(first, second)
    assert not torch.equal(first, weights(train(data, seed=1, **SMALL)))


def test_the_best_validation_epoch_is_kept(data, monkeypatch):
    scores, seen = iter([0.1, 0.9, 0.5]), []

    def judge(self, network):
        seen.append(network.head.seeds.detach().clone())
        return next(scores)

    monkeypatch.setattr(study.Study, "_judge", judge)
    model = train(data, method="ce", **SMALL | {"epochs": 6})
    kept = [torch.equal(model.networks[0].head.seeds, seeds) for seeds in seen]
    assert kept == [False, True, False]


@pytest.mark.parametrize("method", ["coc-plus", "coc", "cfa", "nice"])
def test_an_interrupted_run_resumes_to_the_same_weights(data, tmp_path, method):
    def stages(name):
        def progress(done, total):
            steps.append(done)
            if len(steps) == 11:
                raise KeyboardInterrupt

        return progress

    settings, steps = Settings(method=method, checkpoint_steps=4, **SMALL), []
    unbroken = train(data, settings=settings)
    with pytest.raises(KeyboardInterrupt):
        train(data, settings=settings, checkpoints=tmp_path, stages=stages)
    resumed = train(data, settings=settings, checkpoints=tmp_path, stages=stages)
    assert steps[11] == steps[8]
    assert torch.equal(weights(resumed), weights(unbroken))


def test_a_killed_command_goes_on_to_the_same_file(data, tmp_path, cli):
    arguments = files(tmp_path, data, method="coc", epochs=6, checkpoint_steps=7)
    out, folder = tmp_path / "killed", tmp_path / "killed.checkpoints"
    with subprocess.Popen([*COMMAND, *arguments, "--out", out]) as process:
        while not list(folder.glob("*.checkpoint")) and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(signal.SIGKILL)
    assert not out.exists()
    assert torch.load(next(folder.glob("*.checkpoint")))["place"]["step"] > 0
    for path in (out, tmp_path / "unbroken"):
        assert cli("graphs", "train", *arguments, "--out", path).status == 0
    assert out.read_bytes() == (tmp_path / "unbroken").read_bytes()
    assert not folder.exists()


def test_a_checkpoint_serves_only_its_own_data_and_a_damaged_one_is_redone(data, tmp_path):
    settings = Settings(method="ce", **SMALL)
    first = weights(train(data, settings=settings, checkpoints=tmp_path))
    (path,) = tmp_path.iterdir()
    other = train(make_scenes(50, seed=1), settings=settings, checkpoints=tmp_path)
    assert not torch.equal(weights(other), first)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.warns(CalibrantWarning, match="damaged"):
        assert torch.equal(weights(train(data, settings=settings, checkpoints=tmp_path)), first)


def test_a_full_disk_is_reported_and_leaves_no_checkpoint(data, tmp_path, monkeypatch):
    def refuse(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", refuse)
    with pytest.raises(OutputError, match="No space left"):
        train(data, checkpoints=tmp_path, **SMALL)
    assert not list(tmp_path.iterdir())


def test_two_processes_train_and_evaluate_as_one_does(data, tmp_path, cli):
    arguments = files(tmp_path, data, method="ce", dropout=0.0, mixed_precision=False)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    torchrun += ["--local-addr", "127.0.0.1"]
    subprocess.run([*torchrun, *COMMAND[1:], *arguments, "--out", tmp_path / "two"], check=True)
    assert cli("graphs", "train", *arguments, "--out", tmp_path / "one").status == 0
    one, two = load(tmp_path / "one"), load(tmp_path / "two")
    assert (weights(one) - weights(two)).abs().max() < 1e-3
    test = data.with_vocabulary(one.classes, one.predicates)
    metrics = [evaluate(test, model.predict(test)) for model in (one, two)]
    assert metrics[0] == pytest.approx(metrics[1], abs=1e-4)


@pytest.mark.parametrize("method", ["coc-plus", "coc"])
def test_odd_boxes_and_relations_train_and_bare_images_get_empty_graphs(data, method):
    boxes = [[-50, 5, 900, 9], [7, 7, 7, 7], [30, 30, 10, 10]]
    odd = SceneGraph(boxes, [0, 1, 2], [[0, 0, 1], [0, 1, 2], [0, 1, 2], [2, 1, 0]], (100, 80))
    bare = [SceneGraph([], [], [], (9, 9)), SceneGraph([[1, 1, 5, 5]], [3], [], (9, 9))]
    data = replace(data, graphs=[*bare, odd, odd, *data.graphs[:4]])
    with pytest.warns(CalibrantWarning, match="2 self relations"):
        model = train(data, method=method, **SMALL)
    assert [len(found.pairs) for found in model.predict(data)][:3] == [0, 0, 6]
    assert [len(found.pairs) for found in model.predict(data.take([0]))] == [0]
    assert not list(model.predict(data.take([])))


def test_names_are_matched_whatever_their_order(data):
    model = train(data, **SMALL)
    reordered = data.with_vocabulary(data.classes[::-1], data.predicates[::-1])
    for first, second in zip(model.predict(data), model.predict(reordered), strict=True):
        np.testing.assert_array_equal(first.predicate_probs, second.predicate_probs)
    with pytest.warns(CalibrantWarning, match="no class 'unicorn'"):
        model.predict(replace(data, classes=["unicorn", *data.classes[1:]]))
    with pytest.raises(SettingError, match="cannot do SGCls"):
        model.probabilities(data, "sgcls")


def test_the_test_images_of_a_file_with_splits_are_never_trained_on(data):
    splits = {"train": list(range(20)), "val": list(range(20, 30)), "test": list(range(30, 50))}
    whole = train(replace(data, splits=splits), **SMALL)
    apart = train(data.take(splits["train"]), data.take(splits["val"]), **SMALL)
    assert torch.equal(weights(whole), weights(apart))


def test_divergence_names_the_setting_to_change(data):
    with pytest.raises(SettingError, match="learning_rate below"):
        train(data, method="ce", learning_rate=1e30, **SMALL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "cocc"], "Unknown method: 'cocc'. Choose from coc-plus, coc, ce"),
        (["--model", "lstm"], "Unknown model: 'lstm'"),
        (["--task", "sgg"], "'predcls', 'sgcls' or 'sgdet'"),
        (["--task", "sgdet"], "needs photos for its detector"),
        (["--epochs", "0"], "epochs cannot be 0"),
        (["--model", "frequency", "--method", "coc"], "learns no predicates"),
        (["--pixels"], "none of its photos is on disk"),
        (["--settings", "vg"], "Choose from gqa200, vg150"),
        (["--val", "missing.jsonl"], "missing.jsonl: there is no such file"),
    ],
)
def test_mistakes_are_refused_before_training(data, tmp_path, cli, monkeypatch, options, message):
    monkeypatch.delattr(loop, "_Loop")
    before = (Path(__file__).parent / "kept/frequency.calibrant").read_bytes()
    (out := tmp_path / "model").write_bytes(before)
    run = cli("graphs", "train", files(tmp_path, data)[0], "--out", out, *options)
    assert (run.status, out.read_bytes()) == (2, before)
    assert message in run.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch = 3", "Unknown setting: 'epoch'. Choose from task"),
        ("[coc]\nbeta = 1.5", "coc.beta cannot be 1.5"),
        ("[coc]\ngamma = 1", "Unknown setting: 'coc.gamma'. Choose from separation"),
        ("dropout = nan", "dropout cannot be nan"),
        ("width = 1000000", "width cannot be"),
        ("epochs: 3", "line 1"),
    ],
)
def test_a_wrong_settings_file_is_named(tmp_path, text, message):
    (path := tmp_path / "run.toml").write_text(text)
    with pytest.raises(SettingError, match=rf"run\.toml: .*{message}"):
        read_settings(path)


@pytest.mark.parametrize("name", ["vg150", "gqa200"])
def test_presets_have_the_papers_scale_and_can_be_overridden(name):
    settings = Settings.of(read_settings(name).given(), coc={"beta": 0.5})
    assert (settings.pair_width, settings.coc.heads, settings.coc.beta) == (4096, 7, 0.5)


def test_coc_trades_recall_for_mean_recall_on_vrd(real_data):
    data = read_graphs(real_data / "graphs/vrd/annotations_train.json")
    test = read_graphs(real_data / "graphs/vrd/annotations_test.json")
    with pytest.warns(CalibrantWarning):
        models = [train(data, method=method, epochs=4) for method in ("ce", "coc")]
    ce, coc = (evaluate(test, model.predict(test)) for model in models)
    assert ce["R@100"] > 0.5
    assert coc["mR@100"] > 1.5 * ce["mR@100"]
    assert coc["sgece"] < ce["sgece"]

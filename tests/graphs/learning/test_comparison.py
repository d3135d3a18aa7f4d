import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from calibrant.datasets.scenes import make_scenes
from calibrant.graphs import write_graphs
from calibrant.graphs.comparison import compare
from calibrant.graphs.held_out.evaluating import CURVE
from calibrant.graphs.learning import loop
from calibrant.graphs.settings import Settings
from calibrant.graphs.training import train


@pytest.fixture
def command(tmp_path, cli):
    for seed, name in enumerate(("train", "test")):
        write_graphs(tmp_path / f"{name}.jsonl", make_scenes(60, seed))
    (tmp_path / "small.toml").write_text("width = 16\npair_width = 32\nepochs = 1\nmembers = 1")
    files = [tmp_path / "train.jsonl", tmp_path / "test.jsonl"]
    options = ["--settings", tmp_path / "small.toml", "--runs", tmp_path / "runs"]
    return lambda *more: cli("graphs", "compare", *files, *options, *more)


def test_methods_share_one_baseline_and_finished_runs_are_kept(command, tmp_path, monkeypatch):
    first = command("--methods", "ce,la,temperature,inf,fgpl", "--json").json
    assert len(list((tmp_path / "runs").iterdir())) == 2
    monkeypatch.delattr(loop, "_Loop")
    again = command("--methods", "fgpl, ce", "--json").json
    kept = [torch.load(path)["finished"]["seconds"] for path in (tmp_path / "runs").iterdir()]
    assert again["fgpl"]["seconds"] > sum(kept)  # its own run's and its baseline's
    for name, metrics in again.items():
        assert metrics | {"seconds": 0} == first[name] | {"seconds": 0}


def test_it_reports_what_train_and_evaluate_do(command, cli, tmp_path):
    compared = command("--methods", "coc-plus", "--json").json["coc-plus"]
    model, small = tmp_path / "model", tmp_path / "small.toml"
    cli("graphs", "train", tmp_path / "train.jsonl", "--settings", small, "--out", model)
    evaluated = cli("graphs", "evaluate", model, tmp_path / "test.jsonl", "--json").json
    shared = [name for name in compared if name != "seconds" and not name.startswith("best_")]
    assert [evaluated[name] for name in shared] == pytest.approx([compared[n] for n in shared])


def test_a_rival_gets_the_balance_that_is_best_on_the_validation_images():
    training, val, test = (make_scenes(80, seed) for seed in range(3))
    settings = Settings(method="la", width=16, pair_width=32)
    compared = compare(training, test, {"la": settings}, val)["la"][0].metrics
    model = train(training, val, settings)
    on_val = {at: model.evaluate(val, at).metrics["MR@100"] for at in CURVE}
    best = compared["best_balance"]
    assert on_val[best] == max(on_val.values()) > on_val[0]
    assert compared["best_MR@100"] == pytest.approx(model.evaluate(test, best).metrics["MR@100"])


def test_several_seeds_give_their_mean_and_spread(command):
    apart = [command("--methods", "ce", "--seed", s, "--json").json["ce"]["nll"] for s in (0, 1)]
    together = json.loads(command("--methods", "ce", "--seeds", 2, "--json").out)["ce"]
    assert together["nll"] == pytest.approx(np.mean(apart))
    assert together["nll_sd"] == pytest.approx(abs(apart[0] - apart[1]) / 2**0.5)
    assert f"{together['nll']:.3f} ± " in command("--methods", "ce", "--seeds", 2).out


def test_the_report_has_the_papers_figures(command, tmp_path):
    assert command("--methods", "ce,coc", "--report", tmp_path / "page.html").status == 0
    page = (tmp_path / "page.html").read_text()
    assert page.count("<svg") == 1 + 2 * 3
    for title in ("Reliability: coc", "Confidence by frequency: ce", "Classifier: ce"):
        assert title in page


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ("ce,gcI", "Unknown method: 'gcI'"),
        ("ce,gcl", "gcl needs a predicate that is over four times rarer"),
        ("ce,nice", "nice needs 3 predicates"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_training(command, tmp_path, methods, message):
    data = make_scenes(30, seed=0)
    for graph in data:
        graph.relations[:, 2] = np.arange(len(graph.relations)) % 2
    write_graphs(tmp_path / "train.jsonl", replace(data, predicates=data.predicates[:2]))
    run = command("--methods", methods)
    assert run.status == 2
    assert message in run.err
    assert not (tmp_path / "runs").exists()

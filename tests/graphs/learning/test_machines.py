"""Training beside other code, other runs and other processes."""

import subprocess
import sys

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState

from calibrant.datasets import make_scenes, render_scenes
from calibrant.errors import OutputError
from calibrant.graphs.learning import loop
from calibrant.graphs.settings import Settings
from calibrant.graphs.training import train, train_to_file
from calibrant.pretrained.devices import deterministic

SMALL = Settings(method="ce", model="transformer", width=16, pair_width=16, epochs=1, batch_size=4)

# Each process counts the photos that it decodes. The detector outlasts the group's own time limit.
SHARING = """
import os, sys, time
from datetime import timedelta
from pathlib import Path
from torch import distributed
from calibrant.graphs import read_graphs
from calibrant.graphs.learning import training_data
from calibrant.graphs.settings import Settings
from calibrant.graphs.training import prepare_runs
from calibrant.pretrained import batching

distributed.init_process_group("gloo")
distributed.distributed_c10d._set_pg_timeout(timedelta(seconds=1))
decoded, load, learn = [], batching.load_photo, training_data.learn_detector
batching.load_photo = lambda *given: decoded.append(1) or load(*given)
training_data.learn_detector = lambda *given: time.sleep(1.5) or learn(*given)
settings = Settings(task="sgdet", backbone="pixels", image_side=64, detector_epochs=1)
prepared = prepare_runs(read_graphs(sys.argv[1]), None, [settings])
result = Path(f"{sys.argv[1]}.{os.environ['RANK']}")
result.write_text(f"{len(decoded)} {prepared.detector_weights}")
"""


@pytest.mark.parametrize("theirs_first", [True, False])
def test_a_users_accelerator_and_our_training_leave_each_other_alone(theirs_first):
    try:
        if theirs_first:
            Accelerator(mixed_precision="no")
        train(make_scenes(10), settings=SMALL)
        assert Accelerator().mixed_precision == "no"
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)


@pytest.mark.parametrize("dtypes", [(torch.float32, torch.float16), (torch.float16, torch.float32)])
def test_a_run_goes_on_in_another_precision(tmp_path, monkeypatch, dtypes):
    def progress(done, total):
        steps.append(done)
        if len(steps) == 3:
            raise KeyboardInterrupt

    steps, data = [], make_scenes(20)
    options = {"checkpoints": tmp_path, "stages": lambda _: progress, "checkpoint_steps": 2}
    monkeypatch.setattr(loop, "training_dtype", lambda _: dtypes[0])
    with pytest.raises(KeyboardInterrupt):
        train(data, settings=SMALL, **options)
    monkeypatch.setattr(loop, "training_dtype", lambda _: dtypes[1])
    train(data, settings=SMALL, **options)
    assert steps[3] == steps[2]


def test_deterministic_mode_lasts_only_while_training(monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    with deterministic(torch.device("cuda")):
        assert torch.are_deterministic_algorithms_enabled()
    assert not torch.are_deterministic_algorithms_enabled()


def test_a_second_run_for_the_same_file_is_told_to_wait(tmp_path):
    def meanwhile(stage):
        with pytest.raises(OutputError, match="another run is training") as refusal:
            train_to_file(tmp_path / "model", make_scenes(10), None, SMALL)
        refusals.append(refusal)
        return lambda done, total: None

    refusals = []
    train_to_file(tmp_path / "model", make_scenes(10), None, SMALL, stages=meanwhile)
    assert refusals
    assert list(tmp_path.iterdir()) == [tmp_path / "model"]


def test_processes_share_the_photos_and_wait_for_one_detector(tmp_path, monkeypatch):
    monkeypatch.setenv("CALIBRANT_CACHE", str(tmp_path / "cache"))
    file = render_scenes(tmp_path / "photos", 8).path
    (script := tmp_path / "sharing.py").write_text(SHARING)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    subprocess.run([*torchrun, "--local-addr", "127.0.0.1", script, file], check=True)
    first, second = (file.with_name(f"{file.name}.{rank}").read_text() for rank in range(2))
    assert first == second
    assert first.startswith("4 ")

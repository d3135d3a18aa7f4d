"""Full disks and greedy files, each in a process with limits of its own."""

import pickle
import subprocess
import sys
from dataclasses import replace
from itertools import islice

import pytest

from calibrant.datasets import make_scenes, true_scene_probabilities
from calibrant.graphs import Predictions, write_predictions

LIMITED = """
import resource, sys
import calibrant.graphs, h5py
from calibrant.cli.app import main
resource.setrlimit(getattr(resource, sys.argv[1]), (int(sys.argv[2]),) * 2)
main(sys.argv[3:])
"""


def convert(limit, size, source, out):
    arguments = map(str, (limit, size, "graphs", "convert", source, "--out", out))
    command = [sys.executable, "-B", "-c", LIMITED, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("name", ["out.h5", "out.jsonl"])
def test_a_full_disk_leaves_the_previous_file(tmp_path, name):
    data = make_scenes(100)
    guesses = Predictions(
        lambda: map(true_scene_probabilities, data), data.classes, data.predicates
    )
    write_predictions(tmp_path / "in.h5", guesses)
    write_predictions(tmp_path / name, replace(guesses, read=lambda: islice(guesses, 1)))
    previous = (tmp_path / name).read_bytes()
    run = convert("RLIMIT_FSIZE", 50_000, tmp_path / "in.h5", tmp_path / name)
    assert (run.returncode, run.stderr.count("\n")) == (2, 1), run.stderr
    assert (tmp_path / name).read_bytes() == previous
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    "content",
    [
        pickle.NONE + pickle.LONG_BINPUT + b"\xff" * 4 + pickle.STOP,
        pickle.BINBYTES8 + (1 << 40).to_bytes(8, "little"),
        pickle.BYTEARRAY8 + (1 << 40).to_bytes(8, "little"),
    ],
)
def test_a_tiny_pickle_cannot_claim_much_memory(tmp_path, content):
    (tmp_path / "a.pytorch").write_bytes(content)
    run = convert("RLIMIT_DATA", 4 << 30, tmp_path / "a.pytorch", tmp_path / "out.h5")
    assert (run.returncode, "MemoryError" in run.stderr) == (2, False), run.stderr

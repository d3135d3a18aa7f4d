"""Input past our limits is refused before it can fill the memory."""

import gzip
import json
import subprocess
import sys

import pytest

CAPPED = """
import json, resource, sys
from pathlib import Path
from calibrant import CalibrantError
from calibrant.graphs import read_graphs
from calibrant.pretrained.photos import load_photo
from calibrant.labels import read_dataset, train
resource.setrlimit(resource.RLIMIT_DATA, (3 << 29, 3 << 29))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
errors = []
for path in map(Path, sys.argv[1:]):
    try:
        if path.suffix == ".gif":
            load_photo(path)
        elif path.name.startswith("graph"):
            read_graphs(path)
        else:
            train(read_dataset(path), n_jobs=1)
    except CalibrantError as error:
        errors.append(str(error))
print(json.dumps(errors))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_limits_hold_under_a_cap_on_memory_and_time(tmp_path):
    many = ",".join(map(str, range(49_000)))
    wide = " ".join(f"{feature}:{{0}}" for feature in range(50_000))
    endless = gzip.compress(b"1" * (1 << 24)) * 256, "over 50,000,000 characters"
    crowd = {"width": 9, "height": 9, "objects": [{"label": "a", "box": [0, 0, 1, 1]}] * 50_000}
    size = (60_000).to_bytes(2, "little") * 2
    gif_header = b"GIF89a" + size + b"\0\0\0,\0\0\0\0" + size + b"\0\2\0;"
    cases = {
        "index.svm": (b"1 2000000000:1\n" * 20, "index is over"),
        "header.svm": (b"1 99999999999 3\n1 1:1\n", "over 20,000,000 features"),
        "weights.svm": (
            (f"{many} {wide.format(1)}\n1 {wide.format(2)}\n" + "1 0:1\n" * 99).encode(),
            "Row 1 has 49,000 labels",
        ),
        "columns.csv": (",".join(map(str, range(300_000))).encode(), "over 200,000 columns"),
        "graph.jsonl": (json.dumps(crowd).encode(), "1,000 objects at most"),
        "photo.gif": (gif_header, "120 million pixels"),
        **dict.fromkeys(["a.svm.gz", "a.csv.gz", "a.jsonl.gz", "graph.jsonl.gz"], endless),
    }
    for name, (content, _) in cases.items():
        (tmp_path / name).write_bytes(content)
    command = [sys.executable, "-c", CAPPED, *cases]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    for error, (name, (_, reason)) in zip(json.loads(run.stdout), cases.items(), strict=True):
        assert name in error and reason in error

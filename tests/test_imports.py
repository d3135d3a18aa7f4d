"""What import-linter's contracts cannot see: packages' `__init__` files, and imports by name."""

import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

KEPT = Path(__file__).parent / "graphs/learning/kept"
ONLY_FOR_TRAINING = (
    "accelerate",
    "calibrant.graphs.baselines",
    "calibrant.graphs.comparison",
    "calibrant.graphs.learning",
    "calibrant.graphs.methods",
    "calibrant.graphs.nn.objective",
    "calibrant.graphs.training",
)
PREDICT = """
import sys
from pathlib import Path

import numpy as np

from calibrant import load
from calibrant.graphs import read_graphs

kept, maps = map(Path, sys.argv[1:])
data = read_graphs(kept / "scenes.jsonl")
for graph in data:
    np.save(maps / Path(graph.image).stem, np.ones((4, 4, 3)))
for path in kept.glob("*.calibrant"):
    model = load(path)
    found = model.predict(data, detector=model.detector and kept / "scenes.jsonl", features=maps)
    assert len(list(found)) == len(data)
print(*sys.modules)
"""


def test_no_module_imports_itself_by_any_way():
    graph = grimp.build_graph("calibrant", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_predicting_with_any_graph_model_imports_nothing_that_trains(tmp_path):
    command = [sys.executable, "-c", PREDICT, KEPT, tmp_path]
    imported = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    assert "calibrant.graphs.nn.contexts.penet" in imported
    assert [name for name in imported if name.startswith(ONLY_FOR_TRAINING)] == []

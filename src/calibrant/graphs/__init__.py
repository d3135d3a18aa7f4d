"""Scene graphs. Containers, files and evaluation need no torch; training and photos do."""

from calibrant.graphs.containers import TASKS, GraphPrediction, SceneGraph, all_pairs
from calibrant.graphs.dataset import GraphDataset
from calibrant.graphs.evaluation import Evaluator, evaluate
from calibrant.graphs.formats.prediction_file import Predictions
from calibrant.graphs.formats.reading import read_graphs, read_predictions
from calibrant.graphs.formats.writing import write_graphs, write_predictions
from calibrant.graphs.priors import TrainingCounts

__all__ = [
    "TASKS",
    "Evaluator",
    "GraphDataset",
    "GraphPrediction",
    "Predictions",
    "SceneGraph",
    "TrainingCounts",
    "all_pairs",
    "evaluate",
    "read_graphs",
    "read_predictions",
    "write_graphs",
    "write_predictions",
]

"""Scene graphs. Containers, files and evaluation need no torch; training and photos do."""

from calibrant.graphs.data.containers import TASKS, GraphPrediction, SceneGraph, all_pairs
from calibrant.graphs.data.counts import TrainingCounts
from calibrant.graphs.data.dataset import GraphDataset
from calibrant.graphs.formats.prediction_file import Predictions
from calibrant.graphs.formats.reading import read_graphs, read_predictions
from calibrant.graphs.formats.writing import write_graphs, write_predictions
from calibrant.graphs.metrics.evaluation import Evaluator, evaluate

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

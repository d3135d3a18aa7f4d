"""Seeded generators of synthetic data, and checksummed downloads of public data."""

from calibrant.datasets.downloads import download
from calibrant.datasets.labels import make_documents, true_set_probabilities
from calibrant.datasets.rendered import render_scenes
from calibrant.datasets.scenes import make_scenes, true_scene_probabilities

__all__ = [
    "download",
    "make_documents",
    "make_scenes",
    "render_scenes",
    "true_scene_probabilities",
    "true_set_probabilities",
]

"""Serving, reviewing and updating a scene-graph model."""

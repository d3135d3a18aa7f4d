"""Serving, reviewing and updating a label model."""
